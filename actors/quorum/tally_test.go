package quorum

import (
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// newTestSet returns four members, whose threshold is three. A member's address is its index.
func newTestSet() messages.ValidatorSet {
	set := messages.ValidatorSet{ID: 1}
	for index := range byte(4) {
		set.Members = append(set.Members, messages.Member{Address: common.Address{index}})
	}
	return set
}

func newTestTally(eligible ...bool) *tally {
	return &tally{committee: newCommittee(newTestSet(), eligible), votes: make([][]*vote, 4)}
}

func TestAddVote(t *testing.T) {
	peerA, peerB := vote{origin: "a"}, vote{origin: "b"}
	authenticated, verified := vote{origin: "member", isAuthenticated: true}, vote{origin: "verified", isVerified: true}
	tests := map[string]struct {
		votes           []vote
		expectedOrigins []string
	}{
		"one per origin":        {[]vote{peerA, peerB, peerA}, []string{"a", "b"}},
		"authenticated first":   {[]vote{peerA, authenticated}, []string{"member", "a"}},
		"verified replaces all": {[]vote{peerA, authenticated, verified}, []string{"verified"}},
		"verified is kept":      {[]vote{verified, peerA, authenticated}, []string{"verified"}},
		"non-member":            {[]vote{{signer: common.Address{9}, origin: "a"}}, nil},
	}
	for name, test := range tests {
		tally := newTestTally()
		for _, v := range test.votes {
			tally.addVote(&v)
		}
		var actual []string
		for _, v := range slices.Concat(tally.votes...) {
			actual = append(actual, v.origin)
		}
		if !slices.Equal(actual, test.expectedOrigins) {
			t.Errorf("%s: origins %q, expected %q", name, actual, test.expectedOrigins)
		}
	}
}

func TestSelectQuorum(t *testing.T) {
	all := []bool{true, true, true, true}
	tests := map[string]struct {
		voters, penalized []byte
		eligible          []bool
		expected          []byte
	}{
		"lowest indexes":    {[]byte{3, 2, 1, 0}, nil, all, []byte{0, 1, 2}},
		"below threshold":   {[]byte{0, 1}, nil, all, nil},
		"ineligible member": {[]byte{0, 1, 2, 3}, nil, []bool{true, false, true, true}, []byte{0, 2, 3}},
		"penalized origin":  {[]byte{0, 1, 2}, []byte{1}, all, nil},
	}
	for name, test := range tests {
		tally := newTestTally(test.eligible...)
		for _, index := range test.voters {
			tally.addVote(&vote{signer: common.Address{index}})
		}
		var actual []byte
		for _, v := range tally.selectQuorum(func(v *vote) bool {
			return !slices.Contains(test.penalized, v.signer[0])
		}) {
			actual = append(actual, v.signer[0])
		}
		if !slices.Equal(actual, test.expected) {
			t.Errorf("%s: signers %v, expected %v", name, actual, test.expected)
		}
	}
}

func TestBuildAttestationInput(t *testing.T) {
	tests := map[string]struct {
		setID    uint64
		signers  []int
		expected bool
	}{
		"threshold":          {1, []int{0, 1, 3}, true},
		"below threshold":    {1, []int{0, 1}, false},
		"index out of range": {1, []int{0, 1, 2, 4}, false},
		"other set":          {2, []int{0, 1, 3}, false},
	}
	for name, test := range tests {
		attestation := xita.Attestation{
			Message: xita.DirectMessage{SetID: test.setID}, Signers: xita.NewBitmap(test.signers),
		}
		if _, isWellFormed := buildAttestationInput(attestation, newTestSet()); isWellFormed != test.expected {
			t.Errorf("%s: isWellFormed=%t, expected %t", name, isWellFormed, test.expected)
		}
	}
}
