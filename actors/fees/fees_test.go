package fees

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const testNow = 1000

func newProposal(validUntil uint64, receivedAt time.Duration) *proposal {
	return &proposal{
		Fee: xita.SourceFee{SetID: 1, ValidUntil: validUntil}, receivedAt: receivedAt,
	}
}

func newSnapshot(setID uint64, member messages.Member, isEligible bool) governance.SetSnapshot {
	return governance.SetSnapshot{
		Set:      messages.ValidatorSet{ID: setID, Members: []messages.Member{member, {Address: common.Address{0xff}}}},
		Eligible: map[messages.Member]bool{member: isEligible},
	}
}

// addVote gives p one of the two votes that its quorum requires.
func addVote(p *proposal) *proposal {
	member := messages.Member{Address: common.Address{1}}
	p.votes = new(governance.Payload).NewVoteSet(newSnapshot(1, member, true))
	p.votes.AddVerified(member, xita.Signature{1}, func() {})
	return p
}

func assertError(t *testing.T, name string, err error, expected string) {
	t.Helper()
	if (err == nil) != (expected == "") || !strings.Contains(fmt.Sprint(err), expected) {
		t.Errorf("%s: error %v, expected %q", name, err, expected)
	}
}

func TestSortForEviction(t *testing.T) {
	voted, older, newer := addVote(newProposal(testNow, 1)), newProposal(testNow, 2), newProposal(testNow, 3)
	expired := newProposal(testNow-1, 4)
	own, approved, complete := newProposal(0, 0), newProposal(0, 0), newProposal(0, 0)
	own.IsLocal, approved.Approval, complete.Quorum = true, xita.Signature{1}, &xita.FeeQuorum{}
	withPendingWrite := newProposal(0, 0)
	withPendingWrite.pendingWrites = 1
	proposals := map[common.Hash]*proposal{}
	for i, p := range []*proposal{own, approved, complete, withPendingWrite, voted, newer, older, expired} {
		proposals[common.Hash{byte(i)}] = p
	}
	var actual []time.Duration
	for _, p := range sortForEviction(proposals, testNow) {
		actual = append(actual, p.receivedAt)
	}
	if expected := []time.Duration{4, 2, 3, 1}; !slices.Equal(actual, expected) {
		t.Errorf("eviction order by receivedAt is %v, expected %v", actual, expected)
	}
}

func TestCheckApprovable(t *testing.T) {
	self, other := messages.Member{Address: common.Address{1}}, messages.Member{Address: common.Address{2}}
	tests := map[string]struct {
		snapshot      governance.SetSnapshot
		expectedError string
	}{
		"eligible member": {newSnapshot(1, self, true), ""},
		"other set":       {newSnapshot(2, self, true), "is for set 1"},
		"ineligible":      {newSnapshot(1, self, false), "not an eligible member"},
		"non-member":      {newSnapshot(1, other, true), "not an eligible member"},
	}
	for name, test := range tests {
		assertError(t, name, checkApprovable(newProposal(testNow, 0), test.snapshot, self), test.expectedError)
	}
}

func TestCheckExecutable(t *testing.T) {
	complete, expired := newProposal(testNow, 0), newProposal(testNow-1, 0)
	complete.Quorum, expired.Quorum = &xita.FeeQuorum{}, &xita.FeeQuorum{}
	tests := map[string]struct {
		proposal      *proposal
		expectedError string
	}{
		"quorum":          {complete, ""},
		"unknown":         {nil, messages.ErrUnknownProposal.Error()},
		"expired":         {expired, "has expired"},
		"set not read":    {newProposal(testNow, 0), messages.ErrNoFeeQuorum.Error()},
		"below threshold": {addVote(newProposal(testNow, 0)), "1 of the 2 approvals"},
	}
	for name, test := range tests {
		assertError(t, name, checkExecutable(test.proposal, testNow), test.expectedError)
	}
}
