package rpc

import (
	"math"
	"time"
)

// The parameters of rate learning. Rates are in calls per second.
const (
	// initialRate is the rate after the first throttled call. Slow start corrects it within seconds.
	initialRate = 8
	minRate     = 1
	// mildDecrease applies if the endpoint accepted most calls at the current rate, severeDecrease otherwise.
	mildDecrease   = 0.8
	severeDecrease = 0.5
	// slowStartIncrement and probeIncrement are added per accepted call, so the rate grows by 25% or 0.4% per second.
	// At 10 calls per second, at least 500 calls are accepted between two probes that exceed the provider's limit.
	slowStartIncrement = 0.25
	probeIncrement     = 0.004
	// slowStartFactor times the last throttled rate is where slow start resumes: the provider's limit was raised.
	slowStartFactor = 1.3
	// maxFailedEpochs consecutive decreases without an accepted call, the last at minRate, are persistent throttling.
	maxFailedEpochs = 5
	// saturationDuration is how long after the learned rate delayed a call it still counts as the bottleneck.
	saturationDuration = 2 * time.Second
)

// rateEstimate is a learned rate limit. The zero value is unlimited.
type rateEstimate struct {
	rate float64
	// slowStartThreshold is the rate from which growth uses slowStartIncrement.
	slowStartThreshold float64
}

// decrease returns the estimate after the endpoint throttled at e.rate.
func (e rateEstimate) decrease(factor float64) rateEstimate {
	if e.rate == 0 {
		return rateEstimate{rate: initialRate}
	}
	return rateEstimate{rate: max(minRate, e.rate*factor), slowStartThreshold: math.Ceil(e.rate*slowStartFactor) + 1}
}

// rateController learns an endpoint's rate limit by multiplicative decrease and slow increase. An epoch is the time
// between two decreases. It has no clock and no lock.
type rateController struct {
	rateEstimate
	epoch int
	// previous is the estimate of the previous epoch, and throttledCount the number of its calls that were throttled.
	previous       rateEstimate
	throttledCount int
	// acceptedCount is the total number of calls that were answered and not throttled.
	acceptedCount int
	// failedEpochCount counts the decreases since the last accepted call; estimateBeforeFailures is the estimate to
	// resume with.
	failedEpochCount       int
	estimateBeforeFailures rateEstimate
	saturatedAt            time.Time
}

// isPersistent reports whether the endpoint throttles every call, so that retries cannot succeed.
func (c *rateController) isPersistent() bool { return c.failedEpochCount >= maxFailedEpochs }

func (c *rateController) isSaturated(now time.Time) bool {
	return now.Sub(c.saturatedAt) < saturationDuration
}

// recordAccepted counts answered calls. The rate grows only while it is the bottleneck.
func (c *rateController) recordAccepted(now time.Time, epoch, count int) {
	c.acceptedCount += count
	c.failedEpochCount = 0
	if c.rate == 0 || epoch != c.epoch || !c.isSaturated(now) {
		return
	}
	increment := probeIncrement
	if c.rate >= c.slowStartThreshold {
		increment = slowStartIncrement
	}
	c.rate += increment * float64(count)
}

// recordThrottled counts throttled calls that were sent in epoch. All those of one epoch cause one decrease.
func (c *rateController) recordThrottled(now time.Time, epoch, count int) {
	if c.isPersistent() || epoch < c.epoch-1 {
		return
	}
	if epoch == c.epoch {
		c.startEpoch(now)
	}
	c.throttledCount += count
	switch {
	case c.isPersistent():
		c.rateEstimate = c.estimateBeforeFailures
	case c.failedEpochCount > 1 || float64(c.throttledCount) > c.previous.rate*severeDecrease+1:
		c.rateEstimate = c.previous.decrease(severeDecrease)
	default:
		c.rateEstimate = c.previous.decrease(mildDecrease)
	}
}

func (c *rateController) startEpoch(now time.Time) {
	if c.failedEpochCount == 0 {
		// Persistent throttling under load suggests a limit per minute. Without load it says nothing about the rate.
		c.estimateBeforeFailures = c.rateEstimate
		if c.rate == 0 || c.isSaturated(now) {
			c.estimateBeforeFailures = c.decrease(severeDecrease)
		}
	}
	c.epoch++
	c.failedEpochCount++
	c.previous, c.throttledCount = c.rateEstimate, 0
}

// restore undoes the decreases that one call caused, once its rejections have proved independent of the rate.
func (c *rateController) restore(estimate rateEstimate) {
	if estimate.rate == 0 || estimate.rate > c.rate {
		c.rateEstimate = estimate
		c.epoch += 2 // calls in flight no longer revise the estimate
	}
}
