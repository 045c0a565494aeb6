package store

import (
	"errors"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestMigrationBuildsHistory(t *testing.T) {
	s := openFixture(t, storeV1Directory)
	assertErrorContains(t, s.CheckHistory(), "predates the history")
	// Of two closed transfers, format 1 kept an attestation and a signing record, and only a signing record.
	s.archive(newAttestation(routeA, 2, 1), 3000)
	s.write(func(b *Batch) {
		for _, payload := range []xita.DirectMessage{newPayload(routeA, 2, 1), newPayload(routeA, 3, 1)} {
			signedPayloadTable.put(b, encodeSignedPayloadKey(payload), payload.ID())
		}
	})
	panicOnError(s.RegisterNetworks(policy))
	panicOnError(s.CheckHistory())
	built := formatEntries(s)
	panicOnError(s.BuildHistory())
	assertEqual(t, "after a second build", formatEntries(s), built)

	open := loadOrNil(s.LoadHistoryEntry(routeA, common.Hash{1}))
	assertEqual(t, "transaction", open.TxHash, sampleTransfer.Evidence.TxHash)
	assertEqual(t, "group", open.Group(), HistoryGroup{routeA, HistoryAttested, 2, common.Address{10}})
	assertEqual(t, "sequence", len(must(s.LoadAttestationsAfter(0, 9))), 3)
	var times []uint64
	for _, signature := range must(signatureTable.list(s, nil)) {
		times = append(times, signature.UnixMilli)
	}
	assertEqual(t, "times of the signatures", times, []uint64{0, 1000, 3000})

	untracked := must(s.ListUntracked(Position{}, 9))
	assertEqual(t, "untracked", []any{len(untracked), untracked[0].MessageID}, []any{1, common.Hash{2}})
	s.write(func(b *Batch) { b.PutOldDelivery(NewArchiveKey(newPayload(routeA, 2, 1)), messages.FinallyDelivered) })
	assertEqual(t, "state", loadOrNil(s.LoadHistoryEntry(routeA, common.Hash{2})).Group().State, HistoryDelivered)
}

// countingDB counts commits, and fails them while err is set, after making them durable.
type countingDB struct {
	kv.Memory
	commitCount int
	err         error
}

func (db *countingDB) Commit(ops []kv.Op) error {
	db.commitCount++
	return errors.Join(db.Memory.Commit(ops), db.err)
}

func TestHistorySharesTheVotesCommit(t *testing.T) {
	db := new(countingDB)
	s, payload := New(db), newPayload(routeA, 1, 1)
	setTransfer := func(entry *HistoryEntry) { entry.SetTransfer(sampleTransfer) }
	s.write(func(b *Batch) {
		b.PutTransfer(sampleTransfer)
		b.PutHistory(routeA, payload.MessageID, 1, setTransfer)
		b.PutVoteHistory(payload, 2)
	})
	s.write(func(b *Batch) { b.UpdateHistory(routeA, payload.MessageID, setTransfer) })
	assertEqual(t, "commits, of which an update without a change makes none", db.commitCount, 1)
	// The sample's message is too short for a token message.
	assertEqual(t, "body", loadOrNil(s.LoadHistoryEntry(routeA, payload.MessageID)).Body, nil)
}

func TestSequenceWaitsForAFailedCommit(t *testing.T) {
	db := &countingDB{err: errors.New("fsync failed")}
	s := New(db)
	commit := func(message byte) error {
		return s.CommitAttestations([]SignedAttestation{{Attestation: newAttestation(routeA, message, 1)}}, 1000)
	}
	assertErrorContains(t, commit(1), "fsync failed")
	assertEqual(t, "while unsettled", len(must(s.LoadAttestationsAfter(0, 9))), 0)
	db.err = nil
	panicOnError(commit(2))
	assertEqual(t, "after a later commit", len(must(s.LoadAttestationsAfter(0, 9))), 2)
}

func TestUndecodableEntryDoesNotFailACommit(t *testing.T) {
	db, message := &kv.Memory{}, common.Hash{1}
	s := New(db)
	putBlock := func(block uint64) error {
		var b Batch
		b.PutHistory(routeA, message, 1, func(entry *HistoryEntry) { entry.Block = block })
		return s.Commit(b)
	}
	panicOnError(putBlock(1))
	position := NewPosition(1, 0, routeA, message)
	panicOnError(db.Commit([]kv.Op{{Key: historyTable.prefixKey(position[:]), Value: []byte{1}}}))
	panicOnError(putBlock(2))
	assertEqual(t, "block", loadOrNil(s.LoadHistoryEntry(routeA, message)).Block, 2)
}

func TestEntryKeepsItsJournalPosition(t *testing.T) {
	s, candidate := New(&kv.Memory{}), sampleRetry.Observation.Candidate
	var journaled, verified Batch
	journaled.PutRetry(sampleRetry)
	verified.PutHistory(candidate.Route, candidate.MessageID, sampleRetry.Recorded+1000, func(*HistoryEntry) {})
	panicOnError(s.Commit(journaled))
	panicOnError(s.Commit(verified))
	entry := loadOrNil(s.LoadHistoryEntry(candidate.Route, candidate.MessageID))
	assertEqual(t, "position", entry.Position, sampleRetry.Position())
	totals := must(s.SumHistory(HistoryQuery{}))
	assertEqual(t, "entries without an amount", totals[0].UnknownAmountCount, 1)
}
