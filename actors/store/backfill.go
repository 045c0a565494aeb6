package store

import "github.com/trestle/trestle/messages/xita"

// BackfillAttestations adds imported records to b. Unlike ArchiveAttestation, it does not make a record the newest if
// its message has one of a later set, or its route has one written later. No record may be in the store already, and no
// two may have the same message.
func (s *Store) BackfillAttestations(b *Batch, records []ArchivedAttestation) error {
	newestAt := map[xita.RouteKey]uint64{}
	for _, record := range records {
		key := NewArchiveKey(record.Attestation.Message)
		others, err := s.LoadAttestations(key.MessageID)
		if err != nil {
			return err
		}
		for _, other := range others {
			record.Generation = max(record.Generation, other.Generation+1)
		}
		isSuperseded := false
		for _, other := range others {
			if otherKey := NewArchiveKey(other.Attestation.Message); otherKey.SetID > key.SetID {
				other.Generation, isSuperseded = other.Generation+record.Generation+1, true
				archiveTable.put(b, otherKey.bytes(), other)
			}
		}
		archiveTable.put(b, key.bytes(), record)
		ageIndex.put(b, encodeAgeKey(record), key)

		if _, isKnown := newestAt[key.Route]; !isKnown {
			current, _, err := s.LoadRouteAttestation(key.Route)
			if err != nil {
				return err
			}
			newestAt[key.Route] = current.UnixMilli
		}
		if !isSuperseded && record.UnixMilli >= newestAt[key.Route] {
			newestAt[key.Route] = record.UnixMilli
			newestIndex.put(b, encodeRouteKey(key.Route), key)
		}
	}
	return nil
}
