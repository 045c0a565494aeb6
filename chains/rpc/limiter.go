package rpc

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

const (
	// rateWindow is the sliding window over which calls are counted: one second, and 5% for network jitter.
	rateWindow = 1050 * time.Millisecond
	// unlimited is the capacity of a window without a budget or a learned rate.
	unlimited = math.MaxInt32
	// ReservedSlots of the MaxInFlight requests are available to PrioritySigning only.
	ReservedSlots = 4
	// reservedCapacityDivisor divides a window's capacity to give the calls that are reserved for PrioritySigning.
	reservedCapacityDivisor = 8
	// MaxAttempts is the maximum number of times that one throttled call is sent.
	MaxAttempts = 6
	// MaxRetryWait is the longest Retry-After that the client waits for. A longer one is returned as an error.
	MaxRetryWait = 30 * time.Second
)

// callState is the state of a call, or of a batch, across its attempts.
type callState struct {
	priority Priority
	// sequence is the arrival order; zero until the first attempt.
	sequence      uint64
	throttleCount int
	// estimate and acceptedCount are the controller's values when the first attempt was throttled.
	estimate      rateEstimate
	acceptedCount int
}

// permit allows one HTTP request of callCount calls. It must be passed to limiter.release.
type permit struct {
	callCount int
	epoch     int
}

// permitOutcome counts the calls of one permit that the endpoint accepted and throttled.
type permitOutcome struct {
	acceptedCount, throttledCount int
	// wait is the longest pause that a throttled call's error asked for.
	wait time.Duration
}

// add counts one call that ended with failure, which is nil for a success, and reports whether it was throttled.
func (o *permitOutcome) add(failure *Error) (isThrottled bool) {
	switch {
	case failure != nil && failure.Class == RateLimited && !failure.Quota && !failure.mayBeSizeLimit:
		o.throttledCount++
		o.wait = max(o.wait, failure.Wait)
		return true
	case failure == nil || !IsEndpointDown(failure):
		o.acceptedCount++
	}
	return false
}

type sentRequest struct {
	sentAt    time.Time
	callCount int
}

// limiter schedules one endpoint's requests by priority, within the budget, the learned rate and MaxInFlight. A sliding
// window satisfies a token bucket and a fixed window of the same rate. It is safe for concurrent use.
type limiter struct {
	mu         sync.Mutex
	budget     float64
	controller rateController
	queue      waitQueue
	sequence   uint64
	timer      *time.Timer

	// sent lists the requests of the current window, oldest first; sentCount is the sum of their calls.
	sent      []sentRequest
	sentCount int

	inFlight, backgroundInFlight int
	// signingResumeAt and backgroundResumeAt are the earliest times of the next request of each class.
	signingResumeAt, backgroundResumeAt time.Time
	// nextBackgroundAt paces background requests evenly over the window, so that capacity is freed continuously.
	nextBackgroundAt time.Time
}

func (l *limiter) setBudget(budget float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.budget = budget
	l.dispatch()
}

func (l *limiter) getLearnedRate() float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.controller.rate
}

func (l *limiter) getMaxBatchSize(priority Priority) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.computeMaxBatchSize(priority)
}

// acquire blocks until a request of 1 to callCount calls may be sent, or ctx ends.
func (l *limiter) acquire(ctx context.Context, state *callState, callCount int) (permit, *Error) {
	if ctx.Err() != nil {
		return permit{}, newTransportError(ctx, ctx.Err())
	}
	w := &waiter{call: state, callCount: callCount, granted: make(chan permit, 1)}
	l.mu.Lock()
	if state.sequence == 0 {
		l.sequence++
		state.sequence = l.sequence
	}
	l.queue.push(w)
	l.dispatch()
	l.mu.Unlock()

	select {
	case granted := <-w.granted:
		return granted, nil
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.queue.remove(w) {
		l.addInFlight(state.priority, -1) // granted concurrently
	}
	l.dispatch()
	if errors.Is(ctx.Err(), context.Canceled) {
		return permit{}, newTransportError(ctx, ctx.Err())
	}
	return permit{}, &Error{Class: RateLimited, Kind: KindBudget, Detail: "the deadline expired in the request queue"}
}

// release returns a permit, learns from its outcome, and reports whether its throttled calls are to be sent again.
func (l *limiter) release(state *callState, granted permit, result permitOutcome) (shouldRetry bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.dispatch()
	l.addInFlight(state.priority, -1)
	now, controller := time.Now(), &l.controller
	if result.acceptedCount > 0 {
		controller.recordAccepted(now, granted.epoch, result.acceptedCount)
	}
	if result.throttledCount == 0 {
		return false
	}
	if state.throttleCount == 0 {
		state.estimate, state.acceptedCount = controller.rateEstimate, controller.acceptedCount
	}
	state.throttleCount++
	controller.recordThrottled(now, granted.epoch, result.throttledCount)
	switch {
	case controller.isPersistent():
		return false
	case state.throttleCount >= MaxAttempts:
		if controller.acceptedCount > state.acceptedCount {
			controller.restore(state.estimate)
		}
		return false
	case result.wait > MaxRetryWait:
		l.pause(state, now, 0)
		return false
	}
	l.pause(state, now, result.wait)
	return true
}

// pause delays requests for wait, and at least until the provider's window has passed. A background call delays
// signing calls for one window at most, and only on its first attempt.
func (l *limiter) pause(state *callState, now time.Time, wait time.Duration) {
	resumeAt := now.Add(max(wait, rateWindow))
	l.backgroundResumeAt = maxTime(l.backgroundResumeAt, resumeAt)
	if state.priority == PrioritySigning {
		l.signingResumeAt = maxTime(l.signingResumeAt, resumeAt)
	} else if state.throttleCount == 1 {
		l.signingResumeAt = maxTime(l.signingResumeAt, now.Add(rateWindow))
	}
}

// The methods below require l.mu.

func (l *limiter) addInFlight(priority Priority, delta int) {
	l.inFlight += delta
	if priority != PrioritySigning {
		l.backgroundInFlight += delta
	}
}

// capacity returns the maximum number of calls per window.
func (l *limiter) capacity() int {
	return min(toCapacity(l.budget), toCapacity(l.controller.rate))
}

func toCapacity(rate float64) int {
	if rate <= 0 {
		return unlimited
	}
	return int(min(max(rate, 1), unlimited))
}

// window returns rateWindow, extended for a budget below one call per second.
func (l *limiter) window() time.Duration {
	if l.budget > 0 && l.budget < 1 {
		return time.Duration(min(float64(rateWindow)/l.budget, float64(24*time.Hour)))
	}
	return rateWindow
}

// computeMaxBatchSize bounds a batch, which is throttled as a whole and delays the requests behind it.
func (l *limiter) computeMaxBatchSize(priority Priority) int {
	if priority == PrioritySigning {
		return max(1, l.capacity()/2)
	}
	return max(1, l.capacity()/5)
}

// dispatch grants every permit that is due, and sets the timer for the next one.
func (l *limiter) dispatch() {
	if l.timer != nil {
		l.timer.Stop()
	}
	now := time.Now()
	for len(l.sent) > 0 && now.Sub(l.sent[0].sentAt) >= l.window() {
		l.sentCount -= l.sent[0].callCount
		l.sent = l.sent[1:]
	}
	for l.inFlight < MaxInFlight {
		w := l.selectWaiter(now)
		if w == nil {
			return
		}
		callCount := min(w.callCount, l.computeMaxBatchSize(w.call.priority))
		if sendAt := l.findSendTime(w.call.priority, callCount); sendAt.After(now) {
			if l.capacity() < toCapacity(l.budget) {
				l.controller.saturatedAt = now
			}
			l.timer = time.AfterFunc(sendAt.Sub(now), func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.dispatch()
			})
			return
		}
		l.grant(w, callCount, now)
	}
}

// selectWaiter returns the waiter that is served next, or nil.
func (l *limiter) selectWaiter(now time.Time) *waiter {
	signing, background := l.queue.peekSigning(), l.queue.peekBackground()
	switch {
	case background == nil || l.backgroundInFlight >= MaxInFlight-ReservedSlots:
		return signing
	case signing == nil || l.queue.isBackgroundDue() && !l.backgroundResumeAt.After(now):
		return background
	}
	return signing
}

// findSendTime returns the earliest time at which a request of callCount calls is within all limits.
func (l *limiter) findSendTime(priority Priority, callCount int) time.Time {
	sendAt, capacity := l.signingResumeAt, l.capacity()
	if priority != PrioritySigning {
		sendAt = l.backgroundResumeAt
		if !l.queue.isBackgroundDue() {
			sendAt, capacity = maxTime(sendAt, l.nextBackgroundAt), capacity-capacity/reservedCapacityDivisor
		}
	}
	excess := l.sentCount + callCount - capacity
	for index := 0; excess > 0; index++ {
		excess -= l.sent[index].callCount
		sendAt = maxTime(sendAt, l.sent[index].sentAt.Add(l.window()))
	}
	return sendAt
}

func (l *limiter) grant(w *waiter, callCount int, now time.Time) {
	l.queue.pop(w, callCount)
	l.addInFlight(w.call.priority, 1)
	l.sent, l.sentCount = append(l.sent, sentRequest{now, callCount}), l.sentCount+callCount
	if w.call.priority != PrioritySigning {
		l.nextBackgroundAt = now.Add(l.window() / time.Duration(l.capacity()) * time.Duration(callCount))
	}
	w.granted <- permit{callCount: callCount, epoch: l.controller.epoch}
}

func maxTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
