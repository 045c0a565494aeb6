package store

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// sequencesPerMilli spaces sequence numbers by the clock, so that those issued after the restore of a backup are still
// above the cursors that clients hold.
const sequencesPerMilli = 1024

// sequencer numbers attestations. Commits may finish out of order, so it also tells readers up to which number every
// commit has finished.
type sequencer struct {
	mu sync.Mutex
	// last is the highest number issued. It is valid if isLoaded.
	last     uint64
	isLoaded bool
	// pending holds the first number of each running commit, in ascending order.
	pending []uint64
	// failedFirst is the first number of the failed commits, which may still become durable; 0 if there is none. They
	// cannot become durable after a commit with a number above failedThrough succeeds.
	failedFirst, failedThrough uint64
	// changed is closed, and reset to nil, when a commit finishes.
	changed chan struct{}
}

func encodeSequenceKey(sequence uint64) []byte { return binary.BigEndian.AppendUint64(nil, sequence) }

// loadLastSequence initializes s.sequencer.last. The caller must hold its lock.
func (s *Store) loadLastSequence() error {
	if s.sequencer.isLoaded {
		return nil
	}
	key, _, err := s.db.Last(sequenceIndex.prefixKey(nil), sequenceIndex.upperBound(nil))
	if key != nil {
		s.sequencer.last = binary.BigEndian.Uint64(key[1:])
	}
	s.sequencer.isLoaded = err == nil
	return err
}

// reserveSequences issues count consecutive numbers. The caller must call finish with the result of their commit.
func (s *Store) reserveSequences(count int, unixMilli uint64) (first uint64, finish func(error), err error) {
	q := &s.sequencer
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := s.loadLastSequence(); err != nil {
		return 0, nil, err
	}
	first = max(q.last+1, unixMilli*sequencesPerMilli)
	q.last, q.pending = first+uint64(count)-1, append(q.pending, first)
	return first, func(err error) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.pending = slices.DeleteFunc(q.pending, func(sequence uint64) bool { return sequence == first })
		if err != nil {
			q.failedThrough = q.last
			if q.failedFirst == 0 || first < q.failedFirst {
				q.failedFirst = first
			}
		} else if first > q.failedThrough {
			q.failedFirst = 0
		}
		if q.changed != nil {
			close(q.changed)
			q.changed = nil
		}
	}, nil
}

// WatchSequence returns the number up to which no further attestation can appear, and a channel that is closed when
// that may have changed.
func (s *Store) WatchSequence() (stableSequence uint64, changed <-chan struct{}, err error) {
	q := &s.sequencer
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := s.loadLastSequence(); err != nil {
		return 0, nil, err
	}
	stableSequence = q.last
	if len(q.pending) > 0 {
		stableSequence = q.pending[0] - 1
	}
	if q.failedFirst != 0 {
		stableSequence = min(stableSequence, q.failedFirst-1)
	}
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	return stableSequence, q.changed, nil
}

// LoadAttestationsAfter returns up to limit archived attestations whose Sequence is above after, in that order. No
// attestation with a lower number than the last one returned can appear later.
func (s *Store) LoadAttestationsAfter(after uint64, limit int) (records []ArchivedAttestation, err error) {
	stableSequence, _, err := s.WatchSequence()
	if err != nil || after >= min(stableSequence, math.MaxUint64-1) {
		return nil, err
	}
	var loadErr error
	visit := func(key []byte, archiveKey ArchiveKey) bool {
		record, found, err := s.LoadAttestation(archiveKey)
		if found && record.Sequence == binary.BigEndian.Uint64(key) {
			records = append(records, record)
		}
		loadErr = err
		return err == nil && len(records) < limit
	}
	if err := sequenceIndex.scanRange(
		s,
		encodeSequenceKey(after+1),
		encodeSequenceKey(stableSequence+1),
		false,
		visit,
	); err != nil {
		return nil, err
	}
	return records, loadErr
}

// SignedAttestation is a verified attestation with the members that its bitmap marks.
type SignedAttestation struct {
	Attestation xita.Attestation
	Signers     []common.Address
}

// CommitAttestations archives attestations at unixMilli, numbers them, and adds them to the history, in one synced
// batch. There must be at least one.
func (s *Store) CommitAttestations(attestations []SignedAttestation, unixMilli uint64) (err error) {
	first, finish, err := s.reserveSequences(len(attestations), unixMilli)
	if err != nil {
		return err
	}
	defer func() { finish(err) }()
	var b Batch
	for i, signed := range attestations {
		record := ArchivedAttestation{Attestation: signed.Attestation, UnixMilli: unixMilli}
		record.Sequence = first + uint64(i)
		if err := s.putArchived(&b, record); err != nil {
			return err
		}
		m := signed.Attestation.Message
		b.PutHistory(m.Route, m.MessageID, unixMilli, func(entry *HistoryEntry) {
			entry.addAttestation(m, signed.Signers, unixMilli)
		})
	}
	return s.Commit(b)
}

// addAttestation records that signers attested m at unixMilli.
func (e *HistoryEntry) addAttestation(m xita.DirectMessage, signers []common.Address, unixMilli uint64) {
	if e.BlockHash == (common.Hash{}) {
		e.Block, e.Fee = m.SourceBlock, m.Fee
	}
	e.UnsignedReason, e.Revert = messages.ReasonNone, ""
	e.Attestations = appendEvent(e.Attestations,
		HistoryAttestation{UnixMilli: unixMilli, SetID: m.SetID, ISM: m.DestinationISM, Signers: signers})
}
