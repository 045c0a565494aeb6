package rpc

import (
	"cmp"
	"slices"
)

// The bounds on starvation, in calls that may overtake a waiting one.
const (
	// maxSigningBypass signing calls in a row are followed by one background request.
	maxSigningBypass = 16
	// maxBackgroundBypass background calls of other priorities are followed by one request of a waiting priority.
	maxBackgroundBypass = 4
)

// waiter is a request that waits for a permit.
type waiter struct {
	call *callState
	// callCount is the number of calls that the caller has ready. The permit may allow fewer.
	callCount int
	granted   chan permit
}

// waitQueue orders waiters by priority, then by arrival, and bounds how often a priority is overtaken.
type waitQueue struct {
	waiters [PriorityCount][]*waiter
	// signingBypassCount counts the signing calls that were served while a background request waited.
	signingBypassCount int
	// backgroundBypassCounts counts, per waiting priority, the calls served for other background priorities.
	backgroundBypassCounts [PriorityCount]int
}

// push inserts w by sequence number, so that a retry precedes the requests that arrived after its first attempt.
func (q *waitQueue) push(w *waiter) {
	list := q.waiters[w.call.priority]
	index, _ := slices.BinarySearchFunc(list, w.call.sequence+1, func(other *waiter, sequence uint64) int {
		return cmp.Compare(other.call.sequence, sequence)
	})
	q.waiters[w.call.priority] = slices.Insert(list, index, w)
}

// remove deletes w and reports whether it was queued.
func (q *waitQueue) remove(w *waiter) bool {
	list := q.waiters[w.call.priority]
	index := slices.Index(list, w)
	if index >= 0 {
		q.waiters[w.call.priority] = slices.Delete(list, index, index+1)
	}
	return index >= 0
}

// peekSigning returns the first signing waiter, or nil.
func (q *waitQueue) peekSigning() *waiter {
	if len(q.waiters[PrioritySigning]) == 0 {
		return nil
	}
	return q.waiters[PrioritySigning][0]
}

// peekBackground returns the background waiter to serve next, or nil.
func (q *waitQueue) peekBackground() (next *waiter) {
	highestBypass := maxBackgroundBypass - 1
	for priority := PriorityBackfill; priority < PriorityCount; priority++ {
		list, bypass := q.waiters[priority], q.backgroundBypassCounts[priority]
		if len(list) > 0 && (next == nil || bypass > highestBypass) {
			next, highestBypass = list[0], max(highestBypass, bypass)
		}
	}
	return next
}

// isBackgroundDue reports whether a background request must precede the next signing request.
func (q *waitQueue) isBackgroundDue() bool { return q.signingBypassCount >= maxSigningBypass }

// pop removes w, which is granted callCount calls, and charges them to the priorities that it overtook.
func (q *waitQueue) pop(w *waiter, callCount int) {
	q.remove(w)
	served := w.call.priority
	if served == PrioritySigning && q.peekBackground() != nil {
		q.signingBypassCount += callCount
		return
	}
	q.signingBypassCount = 0
	for priority := PriorityBackfill; priority < PriorityCount; priority++ {
		if priority == served || len(q.waiters[priority]) == 0 {
			q.backgroundBypassCounts[priority] = 0
		} else {
			q.backgroundBypassCounts[priority] += callCount
		}
	}
}
