package history

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/trestle/trestle/messages/xita"
)

// AttestationEvent is one element of the sequence of attestations, which is in the order of their commits. A transfer
// that is attested again, under a new validator set or ISM, has another element. An element exists as long as its
// attestation stays in the archive.
type AttestationEvent struct {
	// Cursor resumes the sequence after this element, also after a restart.
	Cursor      string
	Attestation xita.Attestation
	// Transfer is the state at the time of the query, so it may be delivered already.
	Transfer Transfer
}

func encodeSequence(sequence uint64) string {
	return encodeCursor(cursorAttestations, binary.BigEndian.AppendUint64(nil, sequence))
}

// GetAttestationCursor returns the cursor of the sequence's current end, from which only new attestations follow.
func (r Reader) GetAttestationCursor() (string, error) {
	lastSequence, _, err := r.Store.WatchSequence()
	return encodeSequence(lastSequence), err
}

// ListAttestations returns the attestations that follow request.Cursor, or the oldest ones if it is empty. No
// attestation is later inserted before the last one returned.
func (r Reader) ListAttestations(request PageRequest) ([]AttestationEvent, error) {
	limit, err := resolveLimit(request.Limit)
	if err != nil {
		return nil, err
	}
	var after [8]byte
	if request.Cursor != "" {
		if err := decodeCursor(request.Cursor, cursorAttestations, after[:]); err != nil {
			return nil, err
		}
	}
	records, err := r.Store.LoadAttestationsAfter(binary.BigEndian.Uint64(after[:]), limit)
	q, events := r.newQuery(), make([]AttestationEvent, len(records))
	for i, record := range records {
		m := record.Attestation.Message
		entry, found, err := r.Store.LoadHistoryEntry(m.Route, m.MessageID)
		q.recordError(err)
		if !found {
			// The entry has been pruned, so the transfer is delivered or refuted.
			entry.Route, entry.MessageID, entry.Block, entry.Fee = m.Route, m.MessageID, m.SourceBlock, m.Fee
			entry.IsUntracked = true
		}
		events[i] = AttestationEvent{encodeSequence(record.Sequence), record.Attestation, q.describeEntry(&entry)}
	}
	return events, errors.Join(err, q.err)
}

// WaitAttestations is like ListAttestations, but waits until there is at least one, or ctx ends. It does not poll: the
// commit of an attestation wakes it.
func (r Reader) WaitAttestations(ctx context.Context, request PageRequest) ([]AttestationEvent, error) {
	for {
		_, changed, err := r.Store.WatchSequence()
		if err != nil {
			return nil, err
		}
		if events, err := r.ListAttestations(request); err != nil || len(events) > 0 {
			return events, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
