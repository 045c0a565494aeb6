package route

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

// The maximum intervals between probes of a router that is not known to be usable.
const (
	maxProbeInterval     = 4 * time.Minute
	maxIdleProbeInterval = time.Hour
)

// decideUsability returns a route's usability after a read of destination. A read that failed or lacks agreement
// changes nothing, and messages.Usable is permanent.
func decideUsability(current messages.Usability, destination messages.DestinationState) messages.Usability {
	switch {
	case current == messages.Usable || destination.ISM != common.Address{}:
		return messages.Usable
	case destination.IsUnbound:
		return messages.Unusable
	}
	return current
}

// hasRouterFault reports whether destination, whose validator set is agreed, lacks the ISM or a delivery state. A
// route's creator chooses the router, and with it the contract that answers as the Mailbox.
func hasRouterFault(destination messages.DestinationState) bool {
	return destination.ISM == common.Address{} || slices.Contains(destination.Deliveries, messages.DeliveryUnknown)
}

// updateUsability applies destination, and stores the result. A failed write is retried after the next read.
func (r *route) updateUsability(destination messages.DestinationState) {
	previous, current := r.usability, decideUsability(r.usability, destination)
	if destination.Set.ID != 0 {
		r.summary.HasRouterFault = hasRouterFault(destination)
	}
	if current != previous {
		r.usability, r.transfers.isSummaryStale = current, true
	}
	if previous == messages.Unusable && current == messages.Usable {
		r.ctx.Log().Info("route is now usable")
		r.usableSince = r.ctx.WallTime()
		r.ctx.Defer(r.startReview)
	}
	if current == messages.Usable {
		r.ctx.Cancel(probeTimer)
	}
	if current == r.storedUsability {
		return
	}
	r.storedUsability = current
	var batch store.Batch
	batch.PutUsability(r.resolved.Key, current)
	r.env.Commit(r.ctx, batch, func(err error) {
		if err != nil {
			r.storedUsability = messages.UsabilityUnknown
		}
	})
}

// scheduleProbe sets the probe timer, at intervals that double. They are aligned, so that routes share their reads.
func (r *route) scheduleProbe() {
	limit := maxIdleProbeInterval
	if len(r.transfers.open) > 0 {
		limit = maxProbeInterval
	}
	r.probeInterval = max(min(2*r.probeInterval, limit), r.env.Intervals.Retry)
	r.ctx.At(probeTimer, r.ctx.Now().Truncate(r.probeInterval)+r.probeInterval, func() {
		r.probeRouter()
		r.scheduleWork()
	})
}

// probeRouter reads the destination router's Mailbox and ISM, and no delivery state, unless the route is known to be
// usable.
func (r *route) probeRouter() {
	if r.isProbing || r.usability == messages.Usable {
		return
	}
	r.isProbing = true
	r.fetchRouteStatus(func(status messages.RouteStatus) {
		if !status.IsVerified {
			r.isProbing = false
			return
		}
		r.fetchDestinationState(status, nil, true, func(messages.DestinationState) { r.isProbing = false })
	})
}
