package destination

import (
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// callsPerRouter is about how many contract calls read the Mailbox and ISM of one router.
const callsPerRouter = 3

// request waits for a read. One without a router needs only the validator set.
type request struct {
	messages.GetDestinationState
	onResult func(messages.DestinationState, error)
}

// readQueue merges the requests of one priority into reads of a bounded size.
type readQueue struct {
	ctx      *supervisor.Context
	priority rpc.Priority
	// maxCalls bounds the contract calls of one read, so that it ends within the reader's timeout at an endpoint that
	// has no multicall and serves ten calls per second.
	maxCalls int
	// freeSlots is how many more reads may start now.
	freeSlots int
	read      func(batch []request, priority rpc.Priority, onDone func())

	waiting          []request
	isFlushScheduled bool
}

// add queues requests. Those added in one turn share a read.
func (q *readQueue) add(requests ...request) {
	q.waiting = append(q.waiting, requests...)
	if q.isFlushScheduled || q.freeSlots == 0 || len(q.waiting) == 0 {
		return
	}
	q.isFlushScheduled = true
	q.ctx.Defer(q.flush)
}

func (q *readQueue) flush() {
	q.isFlushScheduled = false
	for q.freeSlots > 0 && len(q.waiting) > 0 {
		count := countRequestsWithinLimit(q.waiting, q.maxCalls)
		batch := q.waiting[:count:count]
		q.waiting = q.waiting[count:]
		if len(q.waiting) == 0 {
			q.waiting = nil
		}
		q.freeSlots--
		q.read(batch, q.priority, func() {
			q.freeSlots++
			q.add()
		})
	}
}

// countRequestsWithinLimit returns how many of requests, from the first, need at most maxCalls calls. The first always
// fits.
func countRequestsWithinLimit(requests []request, maxCalls int) int {
	callCount := 0
	for i, r := range requests {
		callCount += callsPerRouter + len(r.Messages)
		if i > 0 && callCount > maxCalls {
			return i
		}
	}
	return len(requests)
}
