package route

import (
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// maxDeliveredRecords is how many finally delivered messages are cached, so that late hints cost no RPC calls.
const maxDeliveredRecords = 1024

// transferTable is the in-memory state of a route's messages, which batches, reviews and watch checks share.
type transferTable struct {
	// open holds the stored transfers that are not finally delivered. It is nil until it is restored.
	open      map[common.Hash]*transfer
	delivered *simplelru.LRU[common.Hash, deliveredRecord]
	watches   map[common.Hash]watch
	// locked holds the messages that a batch or a watch check is working on.
	locked map[common.Hash]bool
	// onFirstOpen is called when a transfer is added to an empty open map.
	onFirstOpen func()
	history     historyQueue

	// lastError is why the last batch or review left a transfer unsigned, if it did.
	lastError messages.Reason
	// isSummaryStale is set by each change that affects the counts of the route's summary.
	isSummaryStale bool
}

// transfer is a stored transfer, with the state that this incarnation last read for it.
type transfer struct {
	store.Transfer
	// payload is the message to attest under the set and ISM last read.
	payload        xita.DirectMessage
	isAttested     bool
	delivery       messages.Delivery
	unsignedReason messages.Reason
	// lastReview is the number of the review that last read the delivery state.
	lastReview uint64
	// needsWrite is set after a failed commit, which may have closed the transfer in the store.
	needsWrite bool
	// recorded is the state that was last queued for the history or written to it; nil if that is not known.
	recorded *historyState
}

// deliveredRecord describes a finally delivered message.
type deliveredRecord struct {
	// block is the source block of the evidence, or 0 if there was none.
	block uint64
	// setID and ism are those of the votes that may still arrive.
	setID uint64
	ism   common.Address
}

func newTransferTable(onFirstOpen func()) *transferTable {
	// NewLRU fails only for a size below 1.
	delivered, _ := simplelru.NewLRU[common.Hash, deliveredRecord](maxDeliveredRecords, nil)
	return &transferTable{delivered: delivered, onFirstOpen: onFirstOpen}
}

// hasEvidence reports whether t, which may be nil, has evidence from epoch.
func (t *transfer) hasEvidence(epoch uint64) bool {
	return t != nil && t.Evidence != nil && t.Epoch == epoch
}

// isRedundantObservation reports whether observation, from job j, adds nothing to d. A scan's report of another block
// does add something, and so does a vote under a newer set or another ISM, which suggests that the delivery was undone.
func (d deliveredRecord) isRedundantObservation(observation messages.Observation, j *job) bool {
	if len(observation.Reporters) > 0 && observation.Candidate.Block != d.block {
		return false
	}
	return j.setID == 0 || j.setID < d.setID || j.setID == d.setID && j.ism == d.ism
}

// findCachedOutcome returns the outcome of observation, from job j, if it needs no chain read in epoch.
func (table *transferTable) findCachedOutcome(
	observation messages.Observation, j *job, epoch uint64,
) (outcome messages.Outcome, isCached bool) {
	t := table.open[observation.Candidate.MessageID]
	record, isDelivered := table.delivered.Peek(observation.Candidate.MessageID)
	isRedundant := isDelivered && record.isRedundantObservation(observation, j)
	isCurrent := t.hasEvidence(epoch) && j.kind != jobReview && j.setID <= t.payload.SetID
	if j.kind == jobForced || !isRedundant && !isCurrent {
		return messages.Outcome{}, false
	}
	outcome = messages.Outcome{Verdict: messages.Verified, EvidenceBlock: record.block}
	if t.hasEvidence(epoch) {
		outcome.EvidenceBlock, outcome.ProvenTxHash = t.Evidence.Block, t.Evidence.TxHash
	}
	return outcome, true
}

// trackTransfer adds t to the open transfers. It removes the message's delivered record, with which every review
// would skip it, and its watch.
func (table *transferTable) trackTransfer(id common.Hash, t *transfer) {
	table.delivered.Remove(id)
	delete(table.watches, id)
	if len(table.open) == 0 {
		table.onFirstOpen()
	}
	table.open[id], table.isSummaryStale = t, true
}

// lockMessages reserves ids, none of which is locked, for one batch or watch check. Only the holder of a message's
// lock may write its records.
func (table *transferTable) lockMessages(ids []common.Hash) (unlock func()) {
	if table.locked == nil {
		table.locked = make(map[common.Hash]bool, len(ids))
	}
	for _, id := range ids {
		table.locked[id] = true
	}
	return func() {
		for _, id := range ids {
			delete(table.locked, id)
		}
		if len(table.locked) == 0 {
			table.locked = nil
		}
	}
}

// backlog is a count of transfers, with the earliest time at which one of them was verified.
type backlog struct {
	count           int
	oldestUnixMilli uint64
}

func (b *backlog) add(t *transfer) {
	b.count++
	if b.count == 1 || t.VerifiedUnixMilli < b.oldestUnixMilli {
		b.oldestUnixMilli = t.VerifiedUnixMilli
	}
}

// findOldest returns the time of the oldest transfer, but none before notBefore. It is zero for an empty backlog.
func (b backlog) findOldest(notBefore time.Time) time.Time {
	oldest := role.Time(b.oldestUnixMilli)
	if b.count > 0 && oldest.Before(notBefore) {
		return notBefore
	}
	return oldest
}

// measureBacklogs returns the open transfers that have no delivery, and those of them that have no attestation.
func (table *transferTable) measureBacklogs() (unattested, undelivered backlog) {
	for _, t := range table.open {
		if t.delivery >= messages.Delivered {
			continue
		}
		undelivered.add(t)
		if !t.isAttested {
			unattested.add(t)
		}
	}
	return unattested, undelivered
}
