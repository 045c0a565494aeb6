package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// buildBatchSize is how many records share one commit of BuildHistory, which bounds its memory.
const buildBatchSize = 2048

// historyBuildKey is in resumeKeyTable from a migration's commit until its history is built.
var historyBuildKey = []byte("history")

// finishMigration builds the history if a migration has asked for that, now or before a crash.
func (s *Store) finishMigration() error {
	if _, isPending, err := resumeKeyTable.get(s, historyBuildKey); !isPending {
		return err
	}
	if err := s.BuildHistory(); err != nil {
		return err
	}
	var b Batch
	resumeKeyTable.delete(&b, historyBuildKey)
	return s.Commit(b)
}

// CheckHistory returns an error if the store's history has not been built from its older records yet.
func (s *Store) CheckHistory() error {
	format, _, formatErr := formatTable.get(s, nil)
	_, isPending, err := resumeKeyTable.get(s, historyBuildKey)
	if format > Format {
		return fmt.Errorf("the store has format %d, and this program reads up to format %d", format, Format)
	}
	if isPending || format == 1 {
		return errors.New("the store predates the history: start the worker once, which migrates it")
	}
	return errors.Join(formatErr, err)
}

// BuildHistory adds to the history what the transfers, the archive and the signing record tell and it lacks, as after
// a migration or an import. It may be repeated. No worker may be running on the store.
func (s *Store) BuildHistory() error {
	if err := transferTable.commitEach(s, putTransferHistory); err != nil {
		return err
	}
	if err := ageIndex.commitEach(s, s.putAttestationHistory); err != nil {
		return err
	}
	return signedPayloadTable.commitEach(s, s.putSignatureHistory)
}

// commitEach calls fill with each entry of the table, and commits the batch after every buildBatchSize of them.
func (t table[T]) commitEach(s *Store, fill func(b *Batch, key []byte, value T) error) error {
	var b Batch
	var count int
	var fillErr error
	err := t.scan(s, nil, nil, func(key []byte, value T) bool {
		fillErr = fill(&b, key, value)
		count++
		if fillErr == nil && count%buildBatchSize == 0 {
			b, fillErr = Batch{}, s.Commit(b)
		}
		return fillErr == nil
	})
	if err := errors.Join(err, fillErr); err != nil {
		return err
	}
	return s.Commit(b)
}

func putTransferHistory(b *Batch, _ []byte, transfer Transfer) error {
	c := transfer.Candidate
	b.PutHistory(c.Route, c.MessageID, transfer.VerifiedUnixMilli, func(e *HistoryEntry) { e.SetTransfer(transfer) })
	return nil
}

// putAttestationHistory numbers the attestation key and adds it to its entry, unless it has a number.
func (s *Store) putAttestationHistory(b *Batch, _ []byte, key ArchiveKey) error {
	record, found, err := s.LoadAttestation(key)
	if !found || record.Sequence != 0 {
		return err
	}
	_, isOpen, err := s.LoadTransfer(key.Route, key.MessageID)
	if err != nil {
		return err
	}
	sequence, finish, err := s.reserveSequences(1, 0)
	if err != nil {
		return err
	}
	finish(nil) // No reader waits: the worker has not started.
	record.Sequence = sequence
	archiveTable.put(b, key.bytes(), record)
	sequenceIndex.put(b, encodeSequenceKey(sequence), key)
	b.PutHistory(key.Route, key.MessageID, record.UnixMilli, func(entry *HistoryEntry) {
		entry.IsUntracked = !isOpen && !entry.Delivery.IsDelivered
		entry.addAttestation(record.Attestation.Message, nil, record.UnixMilli)
	})
	return nil
}

// putSignatureHistory adds the signing record at key, whose payload is payloadID, unless its entry has it.
func (s *Store) putSignatureHistory(b *Batch, key []byte, payloadID common.Hash) error {
	route := parseRouteKey(key)
	rest := key[len(encodeRouteKey(route)):]
	message, setID := common.Hash(rest), binary.BigEndian.Uint64(rest[common.HashLength:])
	entry, _, err := s.LoadHistoryEntry(route, message)
	if err != nil || slices.ContainsFunc(entry.Signatures, func(s HistorySignature) bool { return s.SetID == setID }) {
		return err
	}
	unixMilli := entry.VerifiedUnixMilli
	for _, attestation := range entry.Attestations {
		if attestation.SetID == setID {
			unixMilli = attestation.UnixMilli
		}
	}
	b.PutSignature(Signature{
		UnixMilli: unixMilli, IsTimeEstimated: unixMilli != 0, Kind: SignedTransfer, PayloadID: payloadID,
		SetID: setID, Route: route, MessageID: message,
	})
	b.UpdateHistory(route, message, func(entry *HistoryEntry) {
		entry.Signatures = appendEvent(entry.Signatures, HistorySignature{SetID: setID})
	})
	return nil
}
