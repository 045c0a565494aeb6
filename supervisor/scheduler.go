package supervisor

import (
	"container/heap"
	"fmt"
	"slices"
	"time"
)

// timer is one registered deadline.
type timer struct {
	owner    *Context
	key      string
	due      time.Duration
	sequence uint64
	fn       func()
	// heapIndex is the timer's last index in a scheduler's heap. Only the scheduler accesses it; the other fields are
	// immutable.
	heapIndex int
}

// After runs fn once d has passed. It replaces the timer with the same key.
func (c *Context) After(key string, d time.Duration, fn func()) { c.At(key, c.Now()+d, fn) }

// Every runs fn at intervals of d. Missed runs are skipped.
func (c *Context) Every(key string, d time.Duration, fn func()) {
	var tick func()
	tick = func() {
		c.After(key, d, tick)
		fn()
	}
	c.After(key, d, tick)
}

// At runs fn when Now reaches due. It replaces the timer with the same key.
func (c *Context) At(key string, due time.Duration, fn func()) {
	sequence := c.actorNode.system.timerSequence.Add(1)
	c.actorNode.setTimer(key, &timer{owner: c, key: key, due: due, sequence: sequence, fn: fn})
}

// Cancel removes the timer key. Its callback does not run, even if it is already due.
func (c *Context) Cancel(key string) {
	if c.HasTimer(key) {
		c.actorNode.setTimer(key, nil)
	}
}

// HasTimer reports whether the timer key is set and has not run.
func (c *Context) HasTimer(key string) bool { return c.actorNode.timers[key] != nil }

// reschedule notifies the scheduler of a changed timer. It is lost if the scheduler is down, so each actor node keeps
// its timers for a new scheduler to reload.
type reschedule struct{ removed, added *timer }

// setTimer replaces the timer key with t, or removes it if t is nil.
func (node *actorNode) setTimer(key string, t *timer) {
	change := reschedule{removed: node.timers[key], added: t}
	node.recordTimer(key, t)
	node.system.TrySend(node.system.schedulerPath, change, unlimited)
}

func (node *actorNode) recordTimer(key string, t *timer) {
	node.mu.Lock()
	defer node.mu.Unlock()
	switch {
	case t == nil:
		delete(node.timers, key)
	case node.timers == nil:
		node.timers = map[string]*timer{key: t}
	default:
		node.timers[key] = t
	}
}

func (t *timer) fire() {
	t.owner.postCallback(t.key, func() {
		if node := t.owner.actorNode; node.timers[t.key] == t {
			node.recordTimer(t.key, nil)
			t.fn()
		}
	})
}

// scheduler is the actor that owns all deadlines. It sets one platform timer, for the earliest.
type scheduler struct {
	ctx   *Context
	queue timerQueue
	// wakeAt is when the platform timer expires. It is valid while cancelWake is not nil.
	wakeAt     time.Duration
	cancelWake func()
}

// SchedulerSummary is the scheduler's state.
type SchedulerSummary struct {
	Deadlines int `json:"deadlines"`
}

func (s SchedulerSummary) String() string { return fmt.Sprintf("%d deadlines", s.Deadlines) }

func newScheduler(ctx *Context) Actor {
	s := &scheduler{ctx: ctx}
	ctx.Describe(func() Summary { return SchedulerSummary{s.queue.Len()} })
	for _, node := range ctx.actorNode.system.listNodes() {
		node.mu.Lock()
		for _, t := range node.timers {
			heap.Push(&s.queue, t)
		}
		node.mu.Unlock()
	}
	s.fireDueTimers()
	return s
}

func (s *scheduler) Receive(message Message) {
	change, _ := message.(reschedule) // Any other message is a no-op.
	if s.queue.contains(change.removed) {
		heap.Remove(&s.queue, change.removed.heapIndex)
	}
	if change.added != nil && !s.queue.contains(change.added) {
		heap.Push(&s.queue, change.added)
	}
	s.fireDueTimers()
}

func (s *scheduler) fireDueTimers() {
	now := s.ctx.Now()
	for s.queue.Len() > 0 && s.queue[0].due <= now {
		heap.Pop(&s.queue).(*timer).fire()
	}
	if s.queue.Len() == 0 || s.cancelWake != nil && s.wakeAt <= s.queue[0].due {
		return
	}
	if s.cancelWake != nil {
		s.cancelWake()
	}
	wakeAt := s.queue[0].due
	s.wakeAt, s.cancelWake = wakeAt, s.ctx.actorNode.system.platform.AfterFunc(wakeAt-now, func() {
		s.ctx.postCallback("alarm", func() {
			if s.wakeAt == wakeAt {
				s.cancelWake = nil
			}
			s.fireDueTimers()
		})
	})
}

// timerQueue is a heap, by time and then by order of registration.
type timerQueue []*timer

func (q timerQueue) contains(t *timer) bool {
	return t != nil && t.heapIndex < len(q) && q[t.heapIndex] == t
}

func (q timerQueue) Len() int { return len(q) }

func (q timerQueue) Less(i, j int) bool {
	return q[i].due < q[j].due || q[i].due == q[j].due && q[i].sequence < q[j].sequence
}

func (q timerQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].heapIndex, q[j].heapIndex = i, j
}

func (q *timerQueue) Push(t any) {
	t.(*timer).heapIndex = len(*q)
	*q = append(*q, t.(*timer))
}

func (q *timerQueue) Pop() any {
	last := len(*q) - 1
	t := (*q)[last]
	*q = slices.Delete(*q, last, last+1)
	return t
}
