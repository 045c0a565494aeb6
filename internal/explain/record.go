package explain

import (
	"context"
	"errors"
	"fmt"

	"github.com/trestle/trestle/internal/view"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// loadRecord adds what the history holds about the transfer, if anything.
func (r *transferReport) loadRecord() error {
	db := r.worker.Store()
	entry, isRecorded, err := db.LoadHistoryEntry(r.Route, r.MessageID)
	token, hasToken, tokenErr := db.LoadToken(r.Route)
	if isRecorded {
		var tokenView view.Token
		if hasToken {
			tokenView = view.NewToken(token)
		}
		r.Record = new(view.NewRecord(&entry, tokenView))
	}
	return errors.Join(err, tokenErr)
}

// addQuorumWithoutSelf adds a detail with the votes that a quorum without this validator needs, or that none is
// possible. It adds nothing if the set or the eligibility cannot be read, and does not check that the other members are
// running.
func (r *transferReport) addQuorumWithoutSelf(ctx context.Context) {
	members := r.destinationState.Set.Members
	if len(members) == 0 || r.worker.Self() == (messages.Member{}) {
		return
	}
	eligibility, err := callActor(ctx, r.worker, messages.HubPath, messages.GetEligibility{Members: members})
	if err != nil || !eligibility.InSync {
		return
	}
	otherCount := 0
	for i, isEligible := range eligibility.Eligible {
		if isEligible && members[i] != r.worker.Self() {
			otherCount++
		}
	}
	r.Details = append(r.Details, describeQuorumWithoutSelf(otherCount, len(members)))
}

// describeQuorumWithoutSelf describes a set of memberCount members, of which otherCount besides this one are eligible.
func describeQuorumWithoutSelf(otherCount, memberCount int) string {
	threshold := xita.Threshold(memberCount)
	if otherCount < threshold {
		return fmt.Sprintf("No quorum can form without this validator: it needs %d votes, and %d other members are "+
			"eligible.", threshold, otherCount)
	}
	return fmt.Sprintf("A quorum without this validator needs the votes of %d of the %d other eligible members.",
		threshold, otherCount)
}
