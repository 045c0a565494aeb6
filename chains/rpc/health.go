package rpc

import (
	"context"
	"errors"
	"time"
)

// MaxSuggestedWait caps a wait that a provider suggests. The minimum is the cool-down of the failure's class.
const MaxSuggestedWait = 10 * time.Minute

const (
	// maxConsecutiveFailures caps the count of failures, and so is the number of successes that reset the back-off.
	maxConsecutiveFailures = 7
	// maxJitterFraction is the largest fraction of a cool-down that jitter adds.
	maxJitterFraction = 0.25
)

// backoff is a cool-down that doubles with each failure, from initial up to maximum.
type backoff struct{ initial, maximum time.Duration }

var (
	backoffs = map[Class]backoff{
		Transient:   {time.Second, time.Minute},
		Redirect:    {time.Second, time.Minute},
		RateLimited: {2 * time.Second, 2 * time.Minute},
		Auth:        {time.Minute, 10 * time.Minute},
		WrongChain:  {time.Minute, 10 * time.Minute},
	}
	quotaBackoff = backoff{5 * time.Minute, 30 * time.Minute}
)

// Health decides when an endpoint may be used. It has no clock and no lock: its owner passes the time, counted from
// any fixed moment. The zero value is healthy.
type Health struct {
	coolDownEnd         time.Duration
	consecutiveFailures int
	lastErrorClass      Class
	isQuotaExhausted    bool
}

// Record updates the health with the outcome err of a read at time now. jitter is a random number in [0, 1).
func (h *Health) Record(now time.Duration, err error, jitter float64) {
	if err == nil {
		// One success does not reset the failure count, so a flapping endpoint keeps its long cool-downs.
		*h = Health{consecutiveFailures: max(0, h.consecutiveFailures-1)}
		return
	}
	if errors.Is(err, context.Canceled) || IsQueueTimeout(err) {
		return
	}
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		failure = &Error{Class: Transient}
	}
	isCoolingDown := now < h.coolDownEnd
	classBackoff, isPenalized := backoffs[failure.Class]
	if !isPenalized {
		if !isCoolingDown {
			*h = Health{consecutiveFailures: h.consecutiveFailures}
		}
		return
	}
	if failure.Quota {
		classBackoff = quotaBackoff
	}
	// A failure during a cool-down belongs to a call that was already under way, so it is the same failure.
	if !isCoolingDown {
		h.consecutiveFailures = min(h.consecutiveFailures+1, maxConsecutiveFailures)
	}
	coolDown := min(classBackoff.initial<<max(0, h.consecutiveFailures-1), classBackoff.maximum)
	coolDown = max(coolDown, min(failure.Wait, MaxSuggestedWait))
	isSameFailure := failure.Class == h.lastErrorClass && failure.Quota == h.isQuotaExhausted && failure.Wait == 0
	if isCoolingDown && (isSameFailure || now+coolDown <= h.coolDownEnd) {
		return
	}
	h.coolDownEnd = now + coolDown + time.Duration(float64(coolDown)*jitter*maxJitterFraction)
	h.lastErrorClass, h.isQuotaExhausted = failure.Class, failure.Quota
}

// RemainingCoolDown returns how long after now the endpoint must not be called; zero if it may be.
func (h Health) RemainingCoolDown(now time.Duration) time.Duration { return max(0, h.coolDownEnd-now) }

// LastErrorClass returns the class that caused the last cool-down, until the endpoint answers again; "" if it is
// healthy.
func (h Health) LastErrorClass() Class { return h.lastErrorClass }

// IsQuotaExhausted reports whether the last error was an exhausted quota, which the node operator must resolve.
func (h Health) IsQuotaExhausted() bool { return h.isQuotaExhausted }
