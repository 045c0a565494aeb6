package store

import (
	"bytes"
	"encoding/binary"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// ArchivedAttestation is a verified attestation in the archive.
type ArchivedAttestation struct {
	Attestation xita.Attestation
	// UnixMilli is when it was written.
	UnixMilli uint64
	// Generation orders the attestations of one message. Neither the clock nor the set ID can, since both may decrease.
	Generation uint64
	// Sequence orders all attestations by their commits. It is 0 until BuildHistory has numbered an imported one.
	Sequence uint64
}

// ArchiveKey identifies an attestation.
type ArchiveKey struct {
	MessageID common.Hash
	Route     xita.RouteKey
	SetID     uint64
}

// NewArchiveKey returns the key under which the attestation of m is archived.
func NewArchiveKey(m xita.DirectMessage) ArchiveKey { return ArchiveKey{m.MessageID, m.Route, m.SetID} }

// bytes puts the message ID first, so that an attestation can be found by that ID alone.
func (k ArchiveKey) bytes() []byte {
	return binary.BigEndian.AppendUint64(append(k.MessageID[:], encodeRouteKey(k.Route)...), k.SetID)
}

func encodeAgeKey(a ArchivedAttestation) []byte {
	return append(binary.BigEndian.AppendUint64(nil, a.UnixMilli), NewArchiveKey(a.Attestation.Message).bytes()...)
}

// ArchiveAttestation adds attestation to b, as the newest of its message and of its route, written at unixMilli. It
// is for imports, and does not update the history: a running worker calls CommitAttestations.
func (s *Store) ArchiveAttestation(b *Batch, attestation xita.Attestation, unixMilli uint64) error {
	return s.putArchived(b, ArchivedAttestation{Attestation: attestation, UnixMilli: unixMilli})
}

// putArchived adds record to b, with the next Generation of its message.
func (s *Store) putArchived(b *Batch, record ArchivedAttestation) error {
	key := NewArchiveKey(record.Attestation.Message)
	existing, err := s.LoadAttestations(key.MessageID)
	for _, old := range existing {
		record.Generation = max(record.Generation, old.Generation+1)
		if NewArchiveKey(old.Attestation.Message) == key {
			b.deleteArchiveIndexes(old)
		}
	}
	archiveTable.put(b, key.bytes(), record)
	ageIndex.put(b, encodeAgeKey(record), key)
	newestIndex.put(b, encodeRouteKey(key.Route), key)
	if record.Sequence != 0 {
		sequenceIndex.put(b, encodeSequenceKey(record.Sequence), key)
	}
	return err
}

// DeleteAttestation removes an attestation.
func (b *Batch) DeleteAttestation(record ArchivedAttestation) {
	archiveTable.delete(b, NewArchiveKey(record.Attestation.Message).bytes())
	b.deleteArchiveIndexes(record)
}

func (b *Batch) deleteArchiveIndexes(record ArchivedAttestation) {
	ageIndex.delete(b, encodeAgeKey(record))
	if record.Sequence != 0 {
		sequenceIndex.delete(b, encodeSequenceKey(record.Sequence))
	}
}

// LoadAttestation returns the attestation of one message under exactly one set.
func (s *Store) LoadAttestation(key ArchiveKey) (ArchivedAttestation, bool, error) {
	return archiveTable.get(s, key.bytes())
}

// LoadAttestations lists a message's attestations under all sets.
func (s *Store) LoadAttestations(message common.Hash) ([]ArchivedAttestation, error) {
	return archiveTable.list(s, message[:])
}

// LoadMessageAttestation returns the attestation of a message that was written last.
func (s *Store) LoadMessageAttestation(
	route xita.RouteKey, message common.Hash,
) (last ArchivedAttestation, found bool, err error) {
	err = archiveTable.visit(s, append(message[:], encodeRouteKey(route)...), func(record ArchivedAttestation) bool {
		if !found || record.Generation > last.Generation {
			last, found = record, true
		}
		return true
	})
	return last, found, err
}

// LoadRouteAttestation returns the attestation of a route that was written last, unless it has been pruned.
func (s *Store) LoadRouteAttestation(route xita.RouteKey) (ArchivedAttestation, bool, error) {
	key, found, err := newestIndex.get(s, encodeRouteKey(route))
	if !found {
		return ArchivedAttestation{}, false, err
	}
	return s.LoadAttestation(key)
}

// VisitAttestations visits the whole archive until visit returns false.
func (s *Store) VisitAttestations(visit func(ArchivedAttestation) bool) error {
	return archiveTable.visit(s, nil, visit)
}

var ageScanResumeKey = []byte("aged")

// LoadNextAgedAttestations returns up to limit attestations written at or before unixMilli, oldest first. It adds its
// position to b: once b is committed, the next call continues from there, and wraps around after the last.
func (s *Store) LoadNextAgedAttestations(b *Batch, unixMilli uint64, limit int) ([]ArchivedAttestation, error) {
	from, _, err := resumeKeyTable.get(s, ageScanResumeKey)
	if err != nil {
		return nil, err
	}
	var keys []ArchiveKey
	var next []byte
	err = ageIndex.scan(s, nil, from, func(position []byte, key ArchiveKey) bool {
		if binary.BigEndian.Uint64(position) > unixMilli {
			return false
		}
		if len(keys) == limit {
			next = bytes.Clone(position)
			return false
		}
		keys = append(keys, key)
		return true
	})
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(next, from) {
		resumeKeyTable.put(b, ageScanResumeKey, next)
	}
	var aged []ArchivedAttestation
	for _, key := range keys {
		record, found, err := s.LoadAttestation(key)
		if err != nil {
			return nil, err
		}
		if found {
			aged = append(aged, record)
		}
	}
	return aged, nil
}
