package role

import (
	"time"
)

// RateLimiter bounds the work that unverified input may cause in a fixed window of length Period: PerOrigin permits
// for each origin, and Total for all together. The caller refunds the permits of useful work, so that honest origins
// do not reach the limit.
type RateLimiter[K comparable] struct {
	PerOrigin, Total int
	Period           time.Duration

	usedByOrigin map[K]int
	usedTotal    int
	windowEnd    time.Duration
}

// TryAcquire takes one permit for origin at the monotonic time now, and reports whether one was available.
func (l *RateLimiter[K]) TryAcquire(now time.Duration, origin K) bool {
	if now >= l.windowEnd {
		l.usedByOrigin, l.usedTotal, l.windowEnd = map[K]int{}, 0, now+l.Period
	}
	if l.usedByOrigin[origin] >= l.PerOrigin || l.usedTotal >= l.Total {
		return false
	}
	l.usedByOrigin[origin]++
	l.usedTotal++
	return true
}

// Refund returns one permit of origin, if it holds any in the current window.
func (l *RateLimiter[K]) Refund(origin K) {
	if l.usedByOrigin[origin] == 0 {
		return
	}
	l.usedTotal--
	l.usedByOrigin[origin]--
	if l.usedByOrigin[origin] == 0 {
		delete(l.usedByOrigin, origin)
	}
}
