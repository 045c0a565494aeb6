package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// MaxBatch is the maximum number of calls in one batch, until the endpoint reports a lower limit.
const MaxBatch = 20

// BatchSize returns the largest batch that the endpoint accepts; 1 means that batching is off. A rate limit may make
// batches smaller.
func (c *Client) BatchSize() int { return c.batchSizeLimit.Get(MaxBatch) }

// Batch sends independent calls in as few round trips as the endpoint allows, and sets each one's Result or Err. The
// calls are not atomic: different nodes may answer. Once the endpoint is down the remaining calls fail unsent, and
// Batch returns that error.
func (c *Client) Batch(ctx context.Context, requests []*Request) error {
	queueCtx, cancelQueued := context.WithCancel(ctx)
	defer cancelQueued()
	run := batchRun{client: c, queueCtx: queueCtx, cancelQueued: cancelQueued}
	run.sendChunks(ctx, requests, c.BatchSize(), callState{priority: PriorityOf(ctx)})
	if downError := run.downError.Load(); downError != nil {
		return downError
	}
	return nil
}

// batchRun is the state of one Batch call.
type batchRun struct {
	client    *Client
	downError atomic.Pointer[Error]
	// queueCtx bounds the waits for permits. cancelQueued ends it once downError is set; requests in flight continue.
	queueCtx     context.Context
	cancelQueued context.CancelFunc
}

// sendChunks sends requests concurrently in batches of at most size calls. Each batch gets its own copy of state.
func (b *batchRun) sendChunks(ctx context.Context, requests []*Request, size int, state callState) {
	size = min(size, b.client.limiter.getMaxBatchSize(state.priority))
	var group errgroup.Group
	group.SetLimit(MaxInFlight)
	for chunk := range slices.Chunk(requests, size) {
		group.Go(func() error {
			switch downError, learnedSize := b.downError.Load(), b.client.BatchSize(); {
			case downError != nil:
				b.setErrors(downError, chunk...)
			case len(chunk) > learnedSize:
				b.sendChunks(ctx, chunk, learnedSize, state)
			default:
				b.send(ctx, chunk, state)
			}
			return nil
		})
	}
	_ = group.Wait() // errors are kept in the requests
}

// setErrors sets the error of requests to failure, which may be nil, and cancels the queued calls if the endpoint is
// down.
func (b *batchRun) setErrors(failure *Error, requests ...*Request) {
	var err error
	if failure != nil {
		err = failure
	}
	for _, request := range requests {
		request.Err = err
	}
	if IsEndpointDown(err) {
		b.downError.CompareAndSwap(nil, failure)
		b.cancelQueued()
	}
}

// send waits for a permit and sends chunk. If the rate fell meanwhile, the permit allows only a prefix of chunk,
// and the remainder is queued again.
func (b *batchRun) send(ctx context.Context, chunk []*Request, state callState) {
	c := b.client
	granted, failure := c.limiter.acquire(b.queueCtx, &state, len(chunk))
	if failure != nil {
		b.setErrors(cmp.Or(b.downError.Load(), c.finishCall(chunk[0].Method, reply{}, failure)), chunk...)
		return
	}
	b.sendPermitted(ctx, chunk[:granted.callCount], granted, state)
	b.sendChunks(ctx, chunk[granted.callCount:], len(chunk), state)
}

// sendPermitted sends one request. It then retries the calls that were throttled and, in smaller batches, those that
// may have failed only for being in this one.
func (b *batchRun) sendPermitted(ctx context.Context, chunk []*Request, granted permit, state callState) {
	failures, isBatchFailure := b.client.sendBatch(ctx, chunk)
	var result permitOutcome
	var throttled, resend []*Request
	var sizeError *Error
	for i, failure := range failures {
		switch {
		case result.add(failure):
			throttled = append(throttled, chunk[i])
		case failure == nil || len(chunk) == 1:
		case failure.Class == BatchTooLarge:
			resend, sizeError = append(resend, chunk[i]), failure
		case failure.Class == TooManyResults || failure.Class == Transient:
			resend = append(resend, chunk[i])
		}
	}
	retryState := state
	shouldRetry := b.client.limiter.release(&retryState, granted, result)
	if isBatchFailure && !shouldRetry {
		b.handleBatchFailure(ctx, chunk, failures[0], state)
		return
	}
	for i, request := range chunk {
		if !slices.Contains(resend, request) && (!shouldRetry || !slices.Contains(throttled, request)) {
			b.setErrors(failures[i], request)
		}
	}
	if shouldRetry {
		b.sendChunks(ctx, throttled, len(chunk), retryState)
	}
	b.sendChunks(ctx, resend, b.shrinkBatchSize(len(chunk), sizeError), state)
}

// sendBatch makes one attempt and returns each call's error. isBatchFailure is set if a batch of several calls failed
// as a whole. The caller holds a permit.
func (c *Client) sendBatch(ctx context.Context, chunk []*Request) (failures []*Error, isBatchFailure bool) {
	if len(chunk) == 1 {
		return []*Error{c.sendCall(ctx, chunk[0])}, false
	}
	envelopes, isIdempotent := make([]envelope, len(chunk)), true
	for i, request := range chunk {
		envelopes[i], isIdempotent = request.newEnvelope(i+1), isIdempotent && request.isIdempotent()
	}
	reply := c.post(ctx, envelopes, isIdempotent)
	defer c.releaseSemaphores(reply)
	responses, batchError := c.matchResponses(chunk, reply)
	for i, request := range chunk {
		failure := batchError
		if failure == nil {
			failure = c.decode(request, reply, responses[i])
		}
		failures = append(failures, c.finishCall(request.Method, reply, failure))
	}
	return failures, batchError != nil
}

// shrinkBatchSize learns a limit from sizeError, the rejection of a batch of sentCount calls, and returns the size for
// the retry. It returns 1 if sizeError is nil.
func (b *batchRun) shrinkBatchSize(sentCount int, sizeError *Error) int {
	if sizeError == nil {
		return 1
	}
	size := int(ShrinkSize(uint64(sentCount), sizeError.Hint.MaxCalls))
	b.client.batchSizeLimit.Lower(size)
	return size
}

// handleBatchFailure retries or fails the calls of chunk after failure of the batch as a whole.
func (b *batchRun) handleBatchFailure(ctx context.Context, chunk []*Request, failure *Error, state callState) {
	switch {
	case failure.Class == BatchTooLarge:
		b.sendChunks(ctx, chunk, b.shrinkBatchSize(len(chunk), failure), state)
	case failure.Class == TooManyResults:
		b.sendChunks(ctx, chunk, len(chunk)/2, state)
	case failure.Kind == KindTimeout:
		// A batch that is too slow for the timeout would never succeed.
		b.shrinkBatchSize(len(chunk), failure)
		b.setErrors(failure, chunk...)
	case failure.Class == RateLimited || failure.Kind == KindCanceled:
		b.setErrors(failure, chunk...)
	default:
		// A single call distinguishes an endpoint that rejects batches from one that is down.
		b.setErrors(b.client.call(ctx, chunk[0], state), chunk[0])
		if !IsEndpointDown(chunk[0].Err) {
			b.client.batchSizeLimit.Lower(1)
		}
		b.sendChunks(ctx, chunk[1:], 1, state)
	}
}

// matchResponses returns the responses in the order of chunk, with a missing one left empty, or an error for the reply
// as a whole.
func (c *Client) matchResponses(chunk []*Request, reply reply) ([]response, *Error) {
	if reply.failure != nil {
		return nil, reply.failure
	}
	var list []response
	if err := json.Unmarshal(reply.body, &list); err != nil || len(list) == 0 {
		var single response
		_ = json.Unmarshal(reply.body, &single) // the body may be one error object instead of an array
		return nil, c.classifyInvalidReply(chunk[0].Method, reply, single, err)
	}
	if !reply.isSuccess() && !slices.ContainsFunc(list, response.hasError) {
		return nil, c.classifyErrorBody(chunk[0].Method, KindHTTP, reply.status, nil)
	}
	if len(list) == 1 && list[0].hasError() {
		return nil, c.classifyInvalidReply(chunk[0].Method, reply, list[0], nil)
	}
	responses := make([]response, len(chunk))
	for _, response := range list {
		id := response.parseID()
		if !isPresent(response.ID) && response.hasError() {
			continue
		}
		if id < 1 || id > len(chunk) || responses[id-1].ID != nil {
			return nil, &Error{Class: Transient, Kind: KindMalformed, Detail: "an id is unknown or repeated"}
		}
		responses[id-1] = response
	}
	return responses, nil
}
