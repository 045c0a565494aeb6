package role

// NewJoin returns a function that runs onDone on its count-th call. It joins concurrent requests of one actor.
func NewJoin(count int, onDone func()) func() {
	return func() {
		count--
		if count == 0 {
			onDone()
		}
	}
}
