// Package logrange learns from an endpoint's behaviour how many blocks one log query may span, and which old blocks
// the endpoint does not serve. An error's message only speeds that up. The package has no clock and does no I/O.
package logrange

import (
	"errors"

	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

const (
	// MaxSize is the maximum number of blocks in one query.
	MaxSize = 10_000
	// shrinkFactor divides the size after a rejection that names no limit. Providers' limits are mostly powers of ten.
	shrinkFactor = 10
	// maxRetries is the number of consecutive failures that are retried at a size that has succeeded before.
	maxRetries = 2
	// The number of full-size queries that must succeed before a larger one is tried again, after an unexplained
	// rejection and after one that names the range as its cause.
	unhintedGrowthDelay = 32
	hintedGrowthDelay   = 256
)

// Limits is what has been learned of one endpoint. The zero value assumes no limit.
type Limits struct {
	// size is the size of the next query; zero means MaxSize. maxServedSize is the largest size that has succeeded.
	size, maxServedSize uint64
	growthDelay         int
	// failureCount counts consecutive unexplained failures of queries no larger than maxServedSize, or of one block.
	failureCount int
	// sizeBeforeFailures is size as of the last success. It is restored if the failures were caused by pruning.
	sizeBeforeFailures uint64
	// firstServed is the lowest block that the endpoint may still have.
	firstServed uint64
	// canProbe allows a query of one block below firstServed.
	canProbe bool
}

// Size returns the maximum number of blocks that the next query may span.
func (l *Limits) Size() uint64 {
	if l.size == 0 {
		return MaxSize
	}
	return l.size
}

// FirstServed returns the lowest block that the endpoint may still have; zero if it has rejected none.
func (l *Limits) FirstServed() uint64 { return l.firstServed }

// IsSizeKnownToWork reports whether a query of window's size has succeeded, so that several may be sent at once.
func (l *Limits) IsSizeKnownToWork(window messages.BlockRange) bool {
	return window.Size() <= l.maxServedSize
}

// NextWindow returns the newest part of blocks to query, or false if the endpoint is known to lack it. A window that
// would reach pruned blocks stops halfway, so that the boundary is found by bisection.
func (l *Limits) NextWindow(blocks messages.BlockRange) (messages.BlockRange, bool) {
	if blocks.To < l.firstServed {
		return blocks.Newest(1), l.canProbe
	}
	window := blocks.Newest(l.Size())
	if window.From < l.firstServed {
		window = window.Newest(max((window.To-l.firstServed+1)/2, 1))
	}
	return window, true
}

// AllowProbe lets NextWindow try one pruned block again, since an endpoint's backend can change.
func (l *Limits) AllowProbe() { l.canProbe = true }

// RecordSuccess records a window that the endpoint served.
func (l *Limits) RecordSuccess(window messages.BlockRange) {
	if window.From < l.firstServed {
		l.firstServed = 0
	}
	l.failureCount, l.maxServedSize = 0, max(l.maxServedSize, window.Size())
	switch {
	case window.Size() < l.Size():
	case l.growthDelay > 0:
		l.growthDelay--
	default:
		l.size = min(2*l.Size(), MaxSize)
	}
	l.sizeBeforeFailures = l.size
}

// RecordFailure records a window that the endpoint rejected while it served other requests.
func (l *Limits) RecordFailure(window messages.BlockRange, err error) {
	var hint rpc.LimitHint
	if failure, ok := errors.AsType[*rpc.Error](err); ok {
		hint = failure.Hint
	}
	if hint.To > 0 {
		hint.MaxBlocks = hint.To - hint.From + 1
	}
	size := window.Size()
	switch class := rpc.ClassOf(err); {
	case class == rpc.Pruned || window.From < l.firstServed:
		l.markPruned(window.From)
	case size > 1 && class == rpc.TooManyResults:
		// Log density is local to this range, so the size may grow again without a delay.
		l.shrink(rpc.ShrinkSize(size, hint.MaxBlocks), 0)
	case size > 1 && class == rpc.RangeTooLarge && hint.MaxBlocks > 0 && hint.MaxBlocks < size:
		l.shrink(hint.MaxBlocks, hintedGrowthDelay)
	case size > 1 && class == rpc.RangeTooLarge:
		l.shrinkWithoutHint(size, hintedGrowthDelay)
	case size > max(l.maxServedSize, 1):
		l.shrinkWithoutHint(size, unhintedGrowthDelay)
	case l.failureCount < maxRetries:
		// A size that has succeeded fails too, so the endpoint fails at random or lacks these blocks.
		l.failureCount++
		l.growthDelay = 0
	case size > 1:
		l.shrink(size/shrinkFactor, 0)
	default:
		l.markPruned(window.From)
	}
}

// shrinkWithoutHint falls back to a size that was served, or else to a fraction of rejectedSize from which it grows
// again.
func (l *Limits) shrinkWithoutHint(rejectedSize uint64, growthDelay int) {
	if fraction := rejectedSize / shrinkFactor; l.maxServedSize < max(fraction, 1) || l.maxServedSize >= rejectedSize {
		l.shrink(fraction, 0)
		return
	}
	l.shrink(l.maxServedSize, growthDelay)
}

func (l *Limits) shrink(size uint64, growthDelay int) {
	l.size, l.growthDelay = max(size, 1), growthDelay
	l.maxServedSize = min(l.maxServedSize, l.size)
}

func (l *Limits) markPruned(block uint64) {
	l.firstServed, l.canProbe = max(l.firstServed, block+1), false
	l.size, l.failureCount = l.sizeBeforeFailures, 0
}
