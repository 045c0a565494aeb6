package harness

import (
	"fmt"
	"slices"

	"github.com/trestle/trestle/actors/store"
)

// describeHistoryMismatch returns how v's history disagrees with the votes and the open transfers of its ledger, or "".
func (v *validator) describeHistoryMismatch() string {
	var mismatches []string
	db := store.New(&v.disk.Memory)
	for _, vote := range v.ledger.votes {
		entry, _, err := db.LoadHistoryEntry(vote.Route, vote.MessageID)
		isRecorded := slices.ContainsFunc(entry.Signatures, func(s store.HistorySignature) bool {
			return s.SetID == vote.SetID && len(s.Providers) > 0
		})
		// An entry keeps only some signatures of a transfer that was signed under many sets.
		isRecorded = isRecorded || len(entry.Signatures) > 1 && entry.Signatures[1].SetID > vote.SetID
		isClosed := entry.Delivery.IsFinal || entry.IsRefuted
		if err != nil || !isRecorded || isClosed == v.ledger.openTransfers[vote.MessageID] {
			mismatches = append(mismatches, fmt.Sprintf(
				"the history disagrees with the vote for %s under set %d: %+v (%v)",
				vote.MessageID, vote.SetID, entry, err))
		}
	}
	if len(mismatches) == 0 {
		return ""
	}
	return slices.Min(mismatches)
}
