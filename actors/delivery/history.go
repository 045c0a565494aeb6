package delivery

import (
	"errors"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

// recordRevert records in the history of message id that the attempt a, which ended with err, reverted in simulation,
// or no longer does. A repeated revert changes nothing, and so costs no sync.
func (d *delivery) recordRevert(a *attempt, id common.Hash, err error) {
	revert, hasReverted := errors.AsType[messages.RevertError](err)
	if !hasReverted && (err != nil || a.lastRevertID == common.Hash{}) {
		return
	}
	var reason string
	if hasReverted {
		reason = revert.Error()
	}
	var batch store.Batch
	batch.UpdateHistory(a.route.Key, id, func(entry *store.HistoryEntry) {
		if !entry.Delivery.IsDelivered {
			entry.Revert = reason
		}
	})
	d.env.Commit(d.ctx, batch, func(error) {}) // After an error, the next attempt records its own result.
}
