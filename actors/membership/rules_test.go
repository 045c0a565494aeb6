package membership

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

const (
	testNow   = 1000
	testSetID = 7
)

var (
	firstMember, secondMember, thirdMember = newMember(1), newMember(2), newMember(3)
	candidate                              = newMember(4)
)

func newMember(seed byte) messages.Member {
	return messages.Member{Address: common.Address{seed}, Key: bls.GenerateKey(common.Hash{seed}.Bytes()).PublicKey()}
}

// newSnapshot returns a set of members in which every test validator is eligible, except those in ineligible.
func newSnapshot(members []messages.Member, ineligible ...messages.Member) governance.SetSnapshot {
	snapshot := governance.SetSnapshot{
		Set: messages.ValidatorSet{ID: testSetID, Members: members}, Eligible: map[messages.Member]bool{},
	}
	for _, member := range []messages.Member{firstMember, secondMember, thirdMember, candidate} {
		snapshot.Eligible[member] = !slices.Contains(ineligible, member)
	}
	return snapshot
}

func newRequest(action xita.Action, subject messages.Member, isForced bool) xita.MembershipRequest {
	return xita.MembershipRequest{Forced: isForced, Change: xita.Membership{
		SetID: testSetID, ValidUntil: testNow, Action: action, Validator: subject.Address, Key: subject.Key,
	}}
}

func TestCheckRequest(t *testing.T) {
	members := []messages.Member{firstMember, secondMember, thirdMember}
	staked, withoutStake := newSnapshot(members), newSnapshot(members, thirdMember, candidate)
	staking, allowlisting := rules{hasStaking: true}, rules{allowedKeys: []xita.PublicKey{candidate.Key}}
	join := newRequest(xita.ActionAdd, candidate, false)
	leave, forced := newRequest(xita.ActionRemove, thirdMember, false), newRequest(xita.ActionRemove, thirdMember, true)
	expired, otherSet, usedKey, wrongKey := join, join, join, leave
	expired.Change.ValidUntil--
	otherSet.Change.SetID++
	usedKey.Change.Key, wrongKey.Change.Key = firstMember.Key, candidate.Key
	tests := map[string]struct {
		rules         rules
		request       xita.MembershipRequest
		snapshot      governance.SetSnapshot
		expectedError string
	}{
		"join":                   {staking, join, staked, ""},
		"expired":                {staking, expired, staked, "expired"},
		"other set":              {staking, otherSet, staked, "is for set 8"},
		"duplicate key":          {staking, usedKey, staked, "already contains"},
		"no stake":               {staking, join, withoutStake, "not active"},
		"key not admitted":       {rules{}, join, staked, "committee.admit"},
		"key admitted":           {allowlisting, join, staked, ""},
		"own join":               {rules{self: candidate}, join, staked, ""},
		"leave":                  {staking, leave, staked, ""},
		"leave with wrong key":   {staking, wrongKey, staked, "is not in the set"},
		"last member":            {staking, leave, newSnapshot(members[2:]), "only member"},
		"forced":                 {staking, forced, withoutStake, ""},
		"forced with stake":      {staking, forced, staked, "forced=true eligible=true"},
		"unforced without stake": {staking, leave, withoutStake, "forced=false eligible=false"},
	}
	for name, test := range tests {
		err := test.rules.checkRequest(test.request, test.snapshot, testNow)
		if (err == nil) != (test.expectedError == "") || !strings.Contains(fmt.Sprint(err), test.expectedError) {
			t.Errorf("%s: error %v, expected %q", name, err, test.expectedError)
		}
	}
}

func TestIsWellFormed(t *testing.T) {
	r := rules{domain: 2, hubChainID: 1, scheme: bls.New()}
	type request = xita.MembershipRequest
	tests := map[string]struct {
		modify   func(*request)
		expected bool
	}{
		"unmodified":       {func(*request) {}, true},
		"expired":          {func(r *request) { r.Change.ValidUntil-- }, false},
		"maximum validity": {func(r *request) { r.Change.ValidUntil += 600 }, true},
		"excess validity":  {func(r *request) { r.Change.ValidUntil += 601 }, false},
		"other domain":     {func(r *request) { r.Change.DestinationDomain++ }, false},
		"other hub":        {func(r *request) { r.Change.OriginChainID++ }, false},
		"mismatched keys":  {func(r *request) { r.Change.Key = firstMember.Key }, false},
		"forced join":      {func(r *request) { r.Forced = true }, false},
	}
	for name, test := range tests {
		change, err := r.buildChange(xita.ActionAdd, candidate, testSetID, testNow)
		if err != nil {
			t.Fatal(err)
		}
		input := request{Change: change}
		test.modify(&input)
		if actual := r.isWellFormed(input, testNow); actual != test.expected {
			t.Errorf("%s: %t, expected %t", name, actual, test.expected)
		}
	}
}

func TestRemovalRank(t *testing.T) {
	members := []messages.Member{firstMember, secondMember, thirdMember}
	tests := map[string]struct {
		subject, self messages.Member
		isForced      bool
		ineligible    []messages.Member
		expected      int
	}{
		"first member, forced":           {thirdMember, firstMember, true, nil, 0},
		"first member, voluntary":        {thirdMember, firstMember, false, nil, 1},
		"subject counts once":            {firstMember, thirdMember, false, nil, 2},
		"ineligible members are skipped": {firstMember, thirdMember, true, members[:2], 0},
	}
	for name, test := range tests {
		request := newRequest(xita.ActionRemove, test.subject, test.isForced)
		if actual := computeRemovalRank(request, newSnapshot(members, test.ineligible...),
			test.self); actual != test.expected {
			t.Errorf("%s: rank %d, expected %d", name, actual, test.expected)
		}
	}
}

func TestHasCapacity(t *testing.T) {
	leave := newRequest(xita.ActionRemove, firstMember, false)
	unaligned := newRequest(xita.ActionRemove, firstMember, true)
	aligned := unaligned
	aligned.Change.ValidUntil = 20 * forcedExpiryStep
	tests := map[string]struct {
		pendingCount   int
		pendingSubject messages.Member
		request        xita.MembershipRequest
		expected       bool
	}{
		"below subject limit": {maxRequestsPerSubject - 1, firstMember, leave, true},
		"at subject limit":    {maxRequestsPerSubject, firstMember, leave, false},
		"below total limit":   {maxRequests - 1, secondMember, leave, true},
		"at total limit":      {maxRequests, secondMember, leave, false},
		"aligned forced":      {maxRequests, firstMember, aligned, true},
		"unaligned forced":    {maxRequests, firstMember, unaligned, false},
	}
	for name, test := range tests {
		requests, pending := map[common.Hash]*pendingRequest{},
			newRequest(xita.ActionRemove, test.pendingSubject, false)
		for i := range test.pendingCount {
			requests[common.Hash{byte(i)}] = &pendingRequest{MembershipRequest: pending}
		}
		if actual := hasCapacity(requests, test.request); actual != test.expected {
			t.Errorf("%s: %t, expected %t", name, actual, test.expected)
		}
	}
}
