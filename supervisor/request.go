package supervisor

import (
	"context"
	"errors"
	"sync/atomic"
)

// The errors with which the runtime fails a request.
var (
	ErrUnavailable = errors.New("the actor is not available")
	ErrBusy        = errors.New("the actor is busy")
)

// maxExternalDepth is the mailbox depth at which requests from outside the actors fail with ErrBusy.
const maxExternalDepth = 4096

// Request is a message whose reply has the type R. The method only fixes R, and is never called.
type Request[R any] interface{ ReplyType() R }

// pendingRequest is answered exactly once: by its recipient, or by the runtime if the recipient cannot or does not. A
// caller therefore needs no timeout.
type pendingRequest struct {
	recipient  *actorNode
	isAnswered atomic.Bool
	callback   interface{ fail(error) }
}

// replyCallback receives the reply to a Request[R].
type replyCallback[R any] func(R, error)

func (callback replyCallback[R]) fail(err error) { callback(*new(R), err) }

// tryClaim returns true to exactly one caller, which must then answer request.
func (request *pendingRequest) tryClaim() bool {
	if request == nil || request.isAnswered.Swap(true) {
		return false
	}
	if request.recipient != nil {
		request.recipient.mu.Lock()
		delete(request.recipient.unansweredRequests, request)
		request.recipient.mu.Unlock()
	}
	return true
}

func (request *pendingRequest) fail(err error) {
	if request.tryClaim() {
		request.callback.fail(err)
	}
}

func postRequest[R any](s *System, path string, message Request[R], limit int, deliver replyCallback[R]) {
	request := &pendingRequest{recipient: s.findNode(path), callback: deliver}
	if request.recipient == nil {
		request.fail(ErrUnavailable)
	} else if err := request.recipient.postEnvelope(envelope{message: message, request: request}, limit); err != nil {
		request.fail(err)
	}
}

// Ask sends request to path. onResult runs in a later turn of the caller.
func (c *Context) Ask[R any](path string, request Request[R], onResult func(R, error)) {
	postRequest(c.actorNode.system, path, request, unlimited, func(result R, err error) {
		c.postCallback("answer", func() { onResult(result, err) })
	})
}

// SendRequest sends request to path from outside the actors. onResult runs on any goroutine, and must not block.
func SendRequest[R any](s *System, path string, request Request[R], onResult func(R, error)) {
	postRequest(s, path, request, maxExternalDepth, onResult)
}

// Call is SendRequest, and waits for the reply or the end of ctx.
func Call[R any](ctx context.Context, s *System, path string, request Request[R]) (R, error) {
	var result, zero R
	done := make(chan error, 1)
	SendRequest(s, path, request, func(r R, err error) { result = r; done <- err })
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// Reply answers one request, in this turn or a later one. The zero value discards the reply.
type Reply[R any] struct{ request *pendingRequest }

// ReplyTo takes the request that is being received. A request that is not taken, or whose reply type is not R, fails
// with ErrUnavailable when the turn ends.
func (c *Context) ReplyTo[R any](_ Request[R]) Reply[R] {
	request := c.request
	if request == nil {
		return Reply[R]{}
	}
	if _, isSameType := request.callback.(replyCallback[R]); !isSameType {
		return Reply[R]{}
	}
	c.request = nil
	c.actorNode.mu.Lock()
	defer c.actorNode.mu.Unlock()
	if c.actorNode.unansweredRequests == nil {
		c.actorNode.unansweredRequests = map[*pendingRequest]uint64{}
	}
	c.actorNode.unansweredRequests[request] = c.actorNode.processedCount
	return Reply[R]{request}
}

// Send answers the request with result. Only the first answer has an effect.
func (r Reply[R]) Send(result R) {
	if r.request.tryClaim() {
		r.request.callback.(replyCallback[R])(result, nil)
	}
}

// SendResult fails the request with err if that is not nil, and otherwise sends result.
func (r Reply[R]) SendResult(result R, err error) {
	if err != nil {
		r.Fail(err)
		return
	}
	r.Send(result)
}

// Fail answers the request with err.
func (r Reply[R]) Fail(err error) { r.request.fail(err) }
