package retention

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	// historyBatchSize is how many entries one commit prunes.
	historyBatchSize = 1024
	// untrackedBatchSize is how many delivery states one step reads.
	untrackedBatchSize = 128
	untrackedTimer     = "untracked"
)

// pruneHistory deletes all expired history from the position from on, one batch after another.
func (r *retention) pruneHistory(from store.Position, onDone func(error)) {
	period := r.env.Intervals.HistoryRetention
	if period == 0 {
		onDone(nil)
		return
	}
	db, cutoff := r.env.Store, uint64(max(r.ctx.WallTime().Add(-period).UnixMilli(), 0))
	work := func(context.Context) (*store.Position, error) { return db.PruneHistory(from, cutoff, historyBatchSize) }
	effect := supervisor.Effect{Name: "prune history", QueueKey: r.ctx.Path()}
	r.ctx.Do(effect, work, func(next *store.Position, err error) {
		if err != nil || next == nil {
			onDone(err)
			return
		}
		r.pruneHistory(*next, onDone)
	})
}

// resolveUntracked reads the delivery state of the untracked entries from the position from on. Only a migration or an
// import creates such entries, so it stops permanently once a sweep resolves them all. hasUnresolved is true if the
// current sweep has left an entry unresolved.
func (r *retention) resolveUntracked(from store.Position, hasUnresolved bool) {
	db := r.env.Store
	load := func(context.Context) ([]store.HistoryEntry, error) { return db.ListUntracked(from, untrackedBatchSize) }
	effect := supervisor.Effect{Name: "list untracked", QueueKey: r.ctx.Path()}
	r.ctx.Do(effect, load, func(entries []store.HistoryEntry, err error) {
		if len(entries) == 0 || err != nil {
			if hasUnresolved || err != nil {
				r.untrackedDelay = max(min(2*r.untrackedDelay, maxUntrackedDelay), r.env.Intervals.Local)
				r.ctx.After(untrackedTimer, r.untrackedDelay, func() { r.resolveUntracked(store.Position{}, false) })
			}
			return
		}
		r.fetchDeliveries(entries, func(batch store.Batch, knownCount int) {
			r.env.Commit(r.ctx, batch, func(err error) {
				next := entries[len(entries)-1].Position.Next()
				r.resolveUntracked(next, hasUnresolved || err != nil || knownCount < len(entries))
			})
		})
	})
}

// fetchDeliveries passes to onResult a batch that records the delivery states of entries, and how many were readable.
func (r *retention) fetchDeliveries(entries []store.HistoryEntry, onResult func(batch store.Batch, knownCount int)) {
	idsByRoute := map[xita.RouteKey][]common.Hash{}
	for _, entry := range entries {
		idsByRoute[entry.Route] = append(idsByRoute[entry.Route], entry.MessageID)
	}
	var batch store.Batch
	var knownCount int
	done := role.NewJoin(len(idsByRoute), func() { onResult(batch, knownCount) })
	for _, key := range role.SortedRoutes(idsByRoute) {
		ids := idsByRoute[key]
		r.fetchRouteDeliveries(key, ids, func(deliveries []messages.Delivery) {
			for i, delivery := range deliveries {
				if delivery == messages.Undelivered || delivery == messages.FinallyDelivered {
					batch.PutOldDelivery(store.ArchiveKey{Route: key, MessageID: ids[i]}, delivery)
					knownCount++
				}
			}
			done()
		})
	}
}

// fetchRouteDeliveries passes the delivery states of ids to onResult, or nil if the route key cannot be read.
func (r *retention) fetchRouteDeliveries(key xita.RouteKey, ids []common.Hash, onResult func([]messages.Delivery)) {
	resolved, isKnown := r.env.ResolveRoute(key)
	if !isKnown {
		onResult(nil)
		return
	}
	source := messages.SourcePath(resolved.Source.Name)
	r.ctx.Ask(source, messages.GetRouteStatus{Route: key}, func(status messages.RouteStatus, err error) {
		if err != nil || !status.IsVerified {
			onResult(nil)
			return
		}
		request := messages.GetDestinationState{
			Route: key, Router: status.Route.DestinationRouter, Messages: ids, IsBackground: true,
		}
		// After an error the state has no deliveries.
		r.ctx.Ask(messages.DestinationPath(resolved.Destination.Name), request,
			func(state messages.DestinationState, _ error) { onResult(state.Deliveries) })
	})
}
