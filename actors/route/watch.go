package route

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// watch is the in-memory part of a store.Watch, the record that monitors a final delivery for reorgs.
type watch struct {
	store.WatchState
	// since is the monotonic time of the transfer's closing, of the actor's start, or of the last reorg, whichever is
	// latest.
	since time.Duration
	// evidenceBlock is the source block of the stored evidence, or 0 if there is none.
	evidenceBlock uint64
}

func newWatch(record store.Watch, now time.Duration) watch {
	w := watch{WatchState: record.State, since: now}
	if record.Transfer.Evidence != nil {
		w.evidenceBlock = record.Transfer.Evidence.Block
	}
	return w
}

// watchUpdate is the result of reading one watched delivery again.
type watchUpdate struct {
	id       common.Hash
	delivery messages.Delivery
	log      messages.DeliveryLog
	// state and isExpired apply if delivery is messages.FinallyDelivered.
	state     store.WatchState
	isExpired bool
	// reopened is the record of a transfer whose final delivery was undone. It is set by storeWatchUpdates.
	reopened *store.Transfer
}

func (r *route) scheduleWatchCheck() {
	period := r.env.Intervals.Retry
	if len(r.transfers.watches) > 0 && !r.isCheckingWatches && !r.ctx.HasTimer(watchTimer) {
		r.ctx.At(watchTimer, r.ctx.Now().Truncate(period)+period, r.checkWatches)
	}
}

// checkWatches reads the deliveries that isWatchDue selects. A check that fails is repeated at the next interval.
func (r *route) checkWatches() {
	r.isCheckingWatches = true
	source := messages.SourcePath(r.resolved.Destination.Name)
	r.ctx.Ask(source, messages.GetChainProgress{}, func(progress messages.ChainProgress, err error) {
		if err != nil {
			r.finishWatchCheck()
			return
		}
		r.reorgCount = progress.ReorgCount
		var due []common.Hash
		ages := map[common.Hash]watchAge{}
		now, wallTime := r.ctx.Now(), r.ctx.WallTime()
		for id, w := range r.transfers.watches {
			age := watchAge{monotonic: now - w.since, wall: wallTime.Sub(role.Time(w.ClosedUnixMilli))}
			if isWatchDue(w.WatchState, age, progress) {
				due, ages[id] = append(due, id), age
			}
		}
		slices.SortFunc(due, common.Hash.Cmp)
		r.checkWatchBatch(due, ages, progress, now)
	})
}

// checkWatchBatch checks the watches of due, one batch after another. ages are as of progressAt.
func (r *route) checkWatchBatch(
	due []common.Hash, ages map[common.Hash]watchAge, progress messages.ChainProgress, progressAt time.Duration,
) {
	if len(due) == 0 {
		r.finishWatchCheck()
		return
	}
	r.fetchRouteStatus(func(status messages.RouteStatus) {
		if status.Route.DestinationRouter == (common.Address{}) {
			r.finishWatchCheck()
			return
		}
		count := min(len(due), backgroundBatchSize)
		ids := slices.DeleteFunc(slices.Clone(due[:count]), func(id common.Hash) bool {
			w, isWatched := r.transfers.watches[id]
			return !isWatched || w.since > progressAt || r.transfers.locked[id]
		})
		unlock := r.transfers.lockMessages(ids)
		r.fetchDestinationState(status, ids, true, func(destination messages.DestinationState) {
			var updates []watchUpdate
			for i, delivery := range destination.Deliveries {
				if delivery != messages.DeliveryUnknown {
					u := watchUpdate{id: ids[i], delivery: delivery, log: destination.Logs[i]}
					state := r.transfers.watches[u.id].WatchState
					u.state, u.isExpired = advanceWatch(state, ages[u.id], progress, u.log)
					updates = append(updates, u)
				}
			}
			r.applyWatchUpdates(updates, func(err error) {
				unlock()
				if err != nil || destination.Set.ID == 0 {
					r.finishWatchCheck()
					return
				}
				r.scheduleWork()
				r.checkWatchBatch(due[count:], ages, progress, progressAt)
			})
		})
	})
}

func (r *route) finishWatchCheck() {
	r.isCheckingWatches = false
	r.scheduleWork()
}

// applyWatchUpdates stores updates, and only then changes the transfer table.
func (r *route) applyWatchUpdates(updates []watchUpdate, onDone func(error)) {
	if len(updates) == 0 {
		onDone(nil)
		return
	}
	db, key, unixMilli := r.env.Store, r.resolved.Key, role.UnixMilli(r.ctx)
	work := func(context.Context) ([]watchUpdate, error) { return storeWatchUpdates(db, key, updates, unixMilli) }
	r.ctx.Do(supervisor.Effect{Name: "watch", QueueKey: r.ctx.Path()}, work, func(stored []watchUpdate, err error) {
		if err != nil {
			r.ctx.Log().Error("cannot store delivery watches", "count", len(updates), "error", err)
			onDone(err)
			return
		}
		hasReopened := false
		for _, u := range stored {
			switch {
			case u.reopened != nil:
				r.ctx.Log().Warn("final delivery was undone; reopening the transfer", "message", u.id)
				t := r.newTransfer(*u.reopened)
				t.delivery, hasReopened = u.delivery, true
				r.transfers.trackTransfer(u.id, t)
			case u.isExpired:
				delete(r.transfers.watches, u.id)
			default:
				w := r.transfers.watches[u.id]
				if w.ReorgCount != u.state.ReorgCount {
					w.since = r.ctx.Now()
				}
				w.WatchState = u.state
				r.transfers.watches[u.id] = w
			}
		}
		onDone(nil)
		if hasReopened {
			r.startReview()
		}
	})
}

// storeWatchUpdates commits updates in one batch, and returns them with their reopened transfers, first seen at
// unixMilli. It runs as an effect in the route's effect queue.
func storeWatchUpdates(
	db *store.Store, key xita.RouteKey, updates []watchUpdate, unixMilli uint64,
) ([]watchUpdate, error) {
	var batch store.Batch
	updates = slices.Clone(updates)
	for i := range updates {
		u := &updates[i]
		record, isFound, err := db.LoadWatch(key, u.id)
		if err == nil && !isFound {
			// An earlier commit failed but is durable: it either reopened the transfer or ended the watch.
			record.Transfer, isFound, err = db.LoadTransfer(key, u.id)
		}
		batch.UpdateHistory(key, u.id, func(entry *store.HistoryEntry) {
			entry.SetDelivery(u.delivery, u.log, unixMilli)
		})
		switch {
		case err != nil:
			return nil, err
		case !isFound:
			u.isExpired = true
		case u.delivery != messages.FinallyDelivered:
			record.Transfer.VerifiedUnixMilli = unixMilli
			u.reopened = &record.Transfer
			batch.PutTransfer(record.Transfer)
		case u.isExpired:
			batch.DeleteWatch(key, u.id)
			batch.DeleteTransfer(key, u.id)
		default:
			record.State, record.Log = u.state, cmp.Or(u.log, record.Log)
			batch.PutWatch(record)
		}
	}
	return updates, db.Commit(batch)
}

// buildWatch returns the watch to store for m, which is finally delivered. It returns nil if the stored watch already
// has the same evidence, or if only a hint names the message.
func (b *signingBatch) buildWatch(m *messageState) *store.Watch {
	record, hasEvidence := m.record, m.evidenceState.hasEvidence()
	if b.transfers.open[m.id] == nil {
		stored, isWatched := b.transfers.watches[m.id]
		switch {
		case isWatched && (!hasEvidence || stored.evidenceBlock == record.Evidence.Block):
			return nil
		case hasEvidence:
		case len(m.mostReported.Reporters) == 0:
			return nil
		default:
			record.Candidate = m.mostReported.Candidate
			if len(m.mostReported.Reporters) == 1 {
				// SECURITY: a false transaction hash would get the reopened transfer refuted. A zero one is looked up.
				record.Candidate.TxHash = common.Hash{}
			}
		}
	}
	state := store.WatchState{ClosedUnixMilli: role.UnixMilli(b.ctx), ReorgCount: b.reorgCount}
	return &store.Watch{Transfer: record, State: state, Log: m.deliveryLog}
}
