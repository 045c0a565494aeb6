package route

import (
	"time"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

const (
	// maxCursorLag is how far the providers of the destination's scan may trail those that reported a delivery.
	maxCursorLag = 5 * time.Minute
	// maxWatchAge ends a watch on a chain without a `finalized` tag.
	maxWatchAge = 24 * time.Hour
	// minWatchUptime prevents a wall clock step from ending a watch immediately.
	minWatchUptime = time.Hour
)

// watchAge is how long a delivery has been watched.
type watchAge struct {
	// monotonic counts from the closing of the transfer, or from the actor's start if that is later.
	monotonic time.Duration
	wall      time.Duration
}

// isWatchDue reports whether the delivery of a watch in state must be read again, given the destination's progress.
func isWatchDue(state store.WatchState, age watchAge, progress messages.ChainProgress) bool {
	next, isExpired := advanceWatch(state, age, progress, messages.DeliveryLog{})
	return isExpired || next != state
}

// advanceWatch returns the next state of a watch, and whether the watch has expired. The delivery must have been read
// as final after progress was read. log is the delivery's log, or zero.
//
// SECURITY: log is one provider's unverified report, so the watch's expiry depends on the agreed cursor and
// never on log.Block.
func advanceWatch(
	state store.WatchState, age watchAge, progress messages.ChainProgress, log messages.DeliveryLog,
) (next store.WatchState, isExpired bool) {
	if state.ReorgCount != progress.ReorgCount {
		// The delivery may have moved to a block above MaxDeliveryBlock.
		return store.WatchState{ClosedUnixMilli: state.ClosedUnixMilli, ReorgCount: progress.ReorgCount}, false
	}
	if state.Stage != store.WatchReorgMonitored && progress.TipAge < age.monotonic {
		state.Stage = store.WatchProvisional
		if log.Block != 0 && log.Block <= progress.Tip || age.monotonic-progress.TipAge >= maxCursorLag {
			state.Stage, state.MaxDeliveryBlock = store.WatchReorgMonitored, progress.Tip
		}
	}
	if state.Stage != store.WatchReorgMonitored {
		return state, false
	}
	if progress.Finalized != 0 {
		return state, state.MaxDeliveryBlock <= progress.Finalized
	}
	return state, age.wall >= maxWatchAge && age.monotonic >= minWatchUptime
}
