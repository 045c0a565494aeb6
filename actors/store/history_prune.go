package store

import (
	"cmp"

	"github.com/trestle/trestle/messages"
)

// ListUntracked returns up to limit entries from position from on, whose delivery state has never been read.
func (s *Store) ListUntracked(from Position, limit int) ([]HistoryEntry, error) {
	isUntracked := func(group HistoryGroup) bool { return group.State == HistoryUntracked }
	return s.ListHistory(HistoryQuery{From: from, MatchGroup: isUntracked, SkipsDelivered: true}, limit)
}

// PutOldDelivery records delivery for a message that no route actor tracks. When it was delivered is not known.
func (b *Batch) PutOldDelivery(key ArchiveKey, delivery messages.Delivery) {
	b.UpdateHistory(key.Route, key.MessageID, func(entry *HistoryEntry) {
		if entry.IsUntracked || delivery == messages.FinallyDelivered {
			entry.SetDelivery(delivery, messages.DeliveryLog{}, 0)
		}
	})
}

// isExpired reports whether e is closed, and nothing has happened to it since cutoffUnixMilli.
func (e *HistoryEntry) isExpired(cutoffUnixMilli uint64) bool {
	attestation, _ := e.LastAttestation() // Without one, its time is 0.
	last := max(e.Position.UnixMilli(), attestation.UnixMilli, cmp.Or(e.Delivery.FinalUnixMilli, e.Delivery.UnixMilli))
	return (e.Delivery.IsFinal || e.IsRefuted) && last < cutoffUnixMilli
}

// PruneHistory deletes what has expired at cutoffUnixMilli: up to limit signatures, and the closed ones among the limit
// entries from position from on. If there may be more, it returns the position to continue from.
func (s *Store) PruneHistory(from Position, cutoffUnixMilli uint64, limit int) (next *Position, err error) {
	to := FirstPositionAt(max(cutoffUnixMilli, 1))
	isClosed := func(group HistoryGroup) bool {
		return group.State == HistoryDelivered || group.State == HistoryRefuted
	}
	entries, err := s.ListHistory(HistoryQuery{From: from, To: to, MatchGroup: isClosed}, limit)
	if err != nil {
		return nil, err
	}
	var b Batch
	keepUnlessExpired := func(_ *Batch, entry *HistoryEntry) bool { return !entry.isExpired(cutoffUnixMilli) }
	for _, entry := range entries {
		from = entry.Position.Next()
		b.historyUpdates = append(b.historyUpdates,
			historyUpdate{key: historyKey{entry.Route, entry.MessageID}, apply: keepUnlessExpired})
	}
	// A signature without a time stays, since its age is unknown.
	first := FirstPositionAt(1)
	err = signatureTable.scanRange(s, first[:], to[:], false, func(key []byte, _ Signature) bool {
		signatureTable.delete(&b, key)
		return len(b.ops) < limit
	})
	if err != nil {
		return nil, err
	}
	if len(entries) == limit || len(b.ops) == limit {
		next = &from
	}
	return next, s.Commit(b)
}
