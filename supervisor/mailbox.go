package supervisor

import (
	"math"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

const (
	unlimited = math.MaxInt
	// maxBackoffMailboxLength bounds the mailbox of an actor that is waiting to restart.
	maxBackoffMailboxLength = 4096
)

// envelope holds either a message, with its request if it expects a reply, or a callback bound to one incarnation.
type envelope struct {
	message Message
	request *pendingRequest

	name        string
	incarnation uint64
	run         func()
}

// isDroppedOnRestart reports whether e is discarded when its actor restarts: a request fails instead, and a new
// scheduler reloads the timers from the actor nodes.
func (e *envelope) isDroppedOnRestart() bool {
	_, isReschedule := e.message.(reschedule)
	return isReschedule || e.request != nil
}

// mailbox is the state of an actor node's queues. Unlike protoactor's mailboxes, it yields to the dispatcher after a
// fixed number of messages, never blocks a sender, and never lets a restart override a stop.
type mailbox struct {
	invoker        actor.MessageInvoker
	drainFunc      func()
	systemMessages []any
	envelopes      []envelope
	// current is the envelope being handled. protoactor receives a pointer to it, which saves an allocation.
	current envelope

	isStarted, isScheduled, isSuspended bool
	isBackingOff, isStopping, hasGrown  bool

	peakLength     int
	processedCount uint64
	// handlingSince is the start of the current turn, while isHandling is set.
	handlingSince, totalHandlingTime time.Duration
	isHandling                       bool
}

// postEnvelope queues e. It fails with ErrBusy if the mailbox holds limit envelopes, and with ErrUnavailable if the
// actor is stopping, or is backing off and cannot keep e.
func (node *actorNode) postEnvelope(e envelope, limit int) error {
	node.mu.Lock()
	if node.isStopping || node.isBackingOff && (e.isDroppedOnRestart() || e.run != nil ||
		len(node.envelopes) >= maxBackoffMailboxLength) {
		node.mu.Unlock()
		return ErrUnavailable
	}
	if len(node.envelopes) >= limit {
		node.mu.Unlock()
		return ErrBusy
	}
	node.envelopes = append(node.envelopes, e)
	node.peakLength = max(node.peakLength, len(node.envelopes))
	node.scheduleAndUnlock()
	return nil
}

// dequeue removes the first envelope. An emptied queue keeps one slot, and frees the capacity that a burst added.
func (node *actorNode) dequeue() (first envelope) {
	first, node.envelopes[0] = node.envelopes[0], envelope{}
	switch {
	case len(node.envelopes) > 1:
		node.envelopes = node.envelopes[1:]
		node.hasGrown = true
	case node.hasGrown:
		node.envelopes, node.hasGrown = nil, false
	default:
		node.envelopes = node.envelopes[:0]
	}
	return first
}

func (node *actorNode) isRunnable() bool {
	return len(node.systemMessages) > 0 || len(node.envelopes) > 0 && !node.isSuspended
}

func (node *actorNode) scheduleAndUnlock() {
	shouldSchedule := node.isStarted && !node.isScheduled && node.isRunnable()
	node.isScheduled = node.isScheduled || shouldSchedule
	node.mu.Unlock()
	if shouldSchedule {
		node.system.platform.Schedule(node.drainFunc)
	}
}

// failQueuedRequests fails the queued requests, which would otherwise wait for the backoff, or forever after a stop.
func (node *actorNode) failQueuedRequests() {
	var failed []*pendingRequest
	node.mu.Lock()
	node.envelopes = slices.DeleteFunc(node.envelopes, func(e envelope) bool {
		if e.request != nil {
			failed = append(failed, e.request)
		}
		return e.isDroppedOnRestart() || node.isStopping
	})
	node.mu.Unlock()
	for _, q := range failed {
		q.fail(ErrUnavailable)
	}
}

func (node *actorNode) drain() {
	platform := node.system.platform
	node.mu.Lock()
	for n := platform.Throughput(); n > 0 && node.isRunnable(); n-- {
		var systemMessage any
		if len(node.systemMessages) > 0 {
			systemMessage, node.systemMessages = node.systemMessages[0], node.systemMessages[1:]
		} else {
			node.current = node.dequeue()
			node.processedCount++
		}
		switch systemMessage.(type) {
		case *actor.SuspendMailbox:
			node.isSuspended = true
			continue
		case *actor.ResumeMailbox:
			node.isSuspended = false
			continue
		}
		node.handlingSince, node.isHandling = platform.Now(), true
		node.mu.Unlock()
		node.invoke(systemMessage)
		node.current = envelope{}
		node.mu.Lock()
		node.totalHandlingTime, node.isHandling = node.totalHandlingTime+platform.Now()-node.handlingSince, false
	}
	node.isScheduled = false
	node.scheduleAndUnlock()
}

// invoke passes protoactor systemMessage or, if that is nil, the current envelope.
func (node *actorNode) invoke(systemMessage any) {
	defer func() {
		if value := recover(); value != nil {
			node.handlePanic(value)
		}
	}()
	if systemMessage == nil {
		node.invoker.InvokeUserMessage(&node.current)
	} else {
		node.invoker.InvokeSystemMessage(systemMessage)
	}
}

// PostUserMessage implements protoactor's Mailbox, which has no error result. The runtime calls postEnvelope instead.
func (node *actorNode) PostUserMessage(message any) {
	_ = node.postEnvelope(envelope{message: message}, unlimited)
}

// PostSystemMessage drops a restart that follows a stop, which protoactor would perform. It empties the queue before a
// stop can be handled, because protoactor would drop the later requests unanswered.
func (node *actorNode) PostSystemMessage(message any) {
	if _, isStop := message.(*actor.Stop); isStop {
		node.mu.Lock()
		node.isStopping = true
		node.mu.Unlock()
		node.failQueuedRequests()
	}
	node.mu.Lock()
	if _, isRestart := message.(*actor.Restart); !isRestart || !node.isStopping {
		node.systemMessages = append(node.systemMessages, message)
	}
	node.scheduleAndUnlock()
}

// RegisterHandlers implements protoactor's Mailbox. The platform is the dispatcher.
func (node *actorNode) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	node.invoker, node.drainFunc = invoker, node.drain
}

// Start implements protoactor's Mailbox.
func (node *actorNode) Start() {
	node.mu.Lock()
	node.isStarted = true
	node.scheduleAndUnlock()
}

// UserMessageCount implements protoactor's Mailbox.
func (node *actorNode) UserMessageCount() int {
	node.mu.Lock()
	defer node.mu.Unlock()
	return len(node.envelopes)
}
