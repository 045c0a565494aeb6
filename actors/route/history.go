package route

import (
	"cmp"
	"context"
	"maps"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// The history is written in two ways. What a signing batch stores anyway is recorded in that batch's commit. What only
// a read changes, such as a delivery that is not final, is queued and committed outside the route's effect queue, so
// that no signature waits for it.

// maxHistoryFlush is the maximum number of entries that one commit of queued changes updates.
const maxHistoryFlush = 512

// historyState is the part of an open transfer's history entry that can change without a write of the transfer.
type historyState struct {
	delivery       messages.Delivery
	hasDeliveryLog bool
	unsignedReason messages.Reason
}

// historyQueue holds the changes that wait for flushHistory.
type historyQueue struct {
	changes map[common.Hash]historyChange
	// verifier is the set ID and ISM last read, and storedVerifier the value that this incarnation last stored.
	verifier, storedVerifier store.RouteVerifier
	isFlushing               bool
}

// historyChange is what one read showed of a message.
type historyChange struct {
	historyState
	log       messages.DeliveryLog
	unixMilli uint64
}

func (c historyChange) applyTo(entry *store.HistoryEntry) {
	entry.UnsignedReason = c.unsignedReason
	entry.SetDelivery(c.delivery, c.log, c.unixMilli)
}

// messageHistory is what a signing batch adds to the history entry of one message.
type messageHistory struct {
	historyChange
	// metadata and providers are set if the batch verified the message.
	metadata  messages.TransferMetadata
	providers []string
}

func (m *messageState) collectHistory(unixMilli uint64) messageHistory {
	state := historyState{m.delivery, m.deliveryLog.Block != 0, m.unsignedReason}
	return messageHistory{historyChange{state, m.deliveryLog, unixMilli}, m.metadata, m.evidenceProviders}
}

// addToBatch records h and transfer, which batch stores or closes.
func (h messageHistory) addToBatch(batch *store.Batch, transfer store.Transfer) {
	update := func(entry *store.HistoryEntry) {
		entry.SetTransfer(transfer)
		if h.providers != nil {
			entry.Metadata, entry.Providers = h.metadata, h.providers
		}
		if h.delivery == messages.DeliveryUnknown {
			entry.Delivery.IsFinal = false // The transfer is open, even if it was closed before.
		}
		h.applyTo(entry)
	}
	c := transfer.Candidate
	if transfer.Evidence == nil && c.TxHash == (common.Hash{}) {
		// SECURITY: at most one provider has reported this message, which is not enough to create an entry.
		batch.UpdateHistory(c.Route, c.MessageID, update)
		return
	}
	batch.PutHistory(c.Route, c.MessageID, cmp.Or(transfer.VerifiedUnixMilli, h.unixMilli), update)
}

// queueHistory queues the state of t, the open transfer id, if the history may lack it. log may be zero.
func (table *transferTable) queueHistory(id common.Hash, t *transfer, log messages.DeliveryLog, unixMilli uint64) {
	state := historyState{delivery: t.delivery, hasDeliveryLog: log.Block != 0}
	if !t.isAttested { // Otherwise a destination's outage would rewrite every attested transfer.
		state.unsignedReason = t.unsignedReason
	}
	if t.recorded != nil && *t.recorded == state {
		return
	}
	if table.history.changes == nil {
		table.history.changes = map[common.Hash]historyChange{}
	}
	queued := table.history.changes[id]
	t.recorded, table.history.changes[id] = &state, historyChange{state, cmp.Or(log, queued.log), unixMilli}
}

// flushHistory commits the queued changes, unless a flush is running. After a failure it tries again at the next
// interval.
func (r *route) flushHistory() {
	q := &r.transfers.history
	hasNewVerifier := q.verifier != q.storedVerifier && len(r.transfers.open) > 0
	if q.isFlushing || len(q.changes) == 0 && !hasNewVerifier {
		return
	}
	q.isFlushing = true
	db, key, verifier, changes := r.env.Store, r.resolved.Key, q.verifier, q.changes
	q.changes = nil
	work := func(context.Context) error { return storeHistoryChanges(db, key, changes, verifier) }
	r.ctx.Run(supervisor.Effect{Name: "history", QueueKey: r.ctx.Path() + "/history"}, work, func(err error) {
		resume := func() {
			q.isFlushing = false
			r.flushHistory()
		}
		if err == nil {
			q.storedVerifier = verifier
			resume()
			return
		}
		r.ctx.Log().Warn("cannot update the history", "count", len(changes), "error", err)
		if changes != nil {
			maps.Copy(changes, q.changes) // Newer changes win.
			q.changes = changes
		}
		r.ctx.After(historyTimer, r.env.Intervals.Retry, resume)
	})
}

// storeHistoryChanges commits changes, and verifier unless it is zero. If the store has them all, nothing is synced.
func storeHistoryChanges(
	db *store.Store, key xita.RouteKey, changes map[common.Hash]historyChange, verifier store.RouteVerifier,
) error {
	var batch store.Batch
	stored, err := db.LoadRouteVerifier(key)
	if err != nil {
		return err
	}
	if verifier != stored && verifier != (store.RouteVerifier{}) {
		batch.PutRouteVerifier(key, verifier)
	}
	for i, id := range role.SortedHashes(changes) {
		if i > 0 && i%maxHistoryFlush == 0 {
			if err := db.Commit(batch); err != nil {
				return err
			}
			batch = store.Batch{}
		}
		batch.UpdateHistory(key, id, func(entry *store.HistoryEntry) {
			// A batch may have closed the transfer since the change was queued.
			if !entry.Delivery.IsFinal {
				changes[id].applyTo(entry)
			}
		})
	}
	return db.Commit(batch)
}

// logProgress writes the audit lines of m. It must precede the table's update.
func (b *signingBatch) logProgress(m *messageState) {
	if m.voteState == voteSigned {
		b.ctx.Log().Info("signed a transfer", append(listLogAttributes(m), "set", m.payload.SetID)...)
	}
	t := b.transfers.open[m.id]
	_, isWatched := b.transfers.watches[m.id]
	isNew := t == nil && m.evidenceState == evidenceVerified && !isWatched && !b.transfers.delivered.Contains(m.id)
	if m.delivery >= messages.Delivered && (isNew || t != nil && t.delivery < messages.Delivered) {
		attributes := listLogAttributes(m)
		if m.deliveryLog.Block != 0 {
			attributes = append(attributes, "deliveryTx", m.deliveryLog.TxHash)
		}
		b.ctx.Log().Info("a transfer was delivered", attributes...)
	}
}

func listLogAttributes(m *messageState) []any {
	attributes := []any{"message", m.id, "tx", m.record.Candidate.TxHash}
	if evidence := m.record.Evidence; evidence != nil {
		if body, isTokenMessage := evidence.TokenMessage(); isTokenMessage {
			attributes = append(attributes, "amount", body.Amount, "recipient", xita.Recipient(body.Recipient))
		}
	}
	if m.evidenceProviders != nil {
		attributes = append(attributes, "providers", m.evidenceProviders)
	}
	return attributes
}
