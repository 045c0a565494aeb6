package health

import (
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestWrongKeyCountsAsAbsent(t *testing.T) {
	listed := messages.Member{Address: common.Address{1}, Key: xita.PublicKey{1}}
	committee := NewLivenessTracker(messages.DefaultIntervals()).EvaluateCommittee(CommitteeInputs{
		Set:  messages.ValidatorSet{ID: 1, Members: []messages.Member{listed}},
		Self: messages.Member{Address: listed.Address, Key: xita.PublicKey{2}},
	})
	if committee.Membership != MembershipWrongKey || committee.QuorumMargin != -1 || committee.Members[0].IsSilent {
		t.Errorf("got %+v", committee)
	}
}

func TestSilenceRequiresMissedTransfer(t *testing.T) {
	// Times are seconds since the start, and the grace period is 60 seconds.
	const never, week = -1, 7 * 24 * 3600
	for name, test := range map[string]struct {
		transfers                  []int
		lastVote, connectedAt, now int
		usesXITA, isSilent         bool
	}{
		"no transfer at all":                    {lastVote: never, now: week},
		"no transfer for a week after its vote": {transfers: []int{1000}, lastVote: 1001, now: week},
		"transfer just after process start":     {transfers: []int{10}, lastVote: never, now: week},
		"its vote is not due yet":               {transfers: []int{1000, 5000}, lastVote: 1001, now: 5030},
		"it voted again":                        {transfers: []int{1000, 5000}, lastVote: 9000, now: week},
		"it connected again":                    {transfers: []int{1000}, lastVote: 500, connectedAt: 2000, now: week},
		"its late vote was not sampled":         {transfers: []int{1000}, lastVote: 990, now: week, usesXITA: true},
		"it missed the only transfer":           {transfers: []int{1000}, lastVote: never, now: 1060, isSilent: true},
		"it missed the last of a burst": {
			transfers: []int{1000, 1002, 1004}, lastVote: 1003, now: 1064, isSilent: true,
		},
		"it misses consecutive transfers": {
			transfers: []int{1000, 1020, 1040, 1060, 1080, 1100}, lastVote: 1010, now: 1101, isSilent: true,
		},
	} {
		start, member := time.Unix(1e9, 0), common.Address{1}
		toTime := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
		tracker := NewLivenessTracker(messages.DefaultIntervals())
		set := messages.ValidatorSet{ID: 1, Members: []messages.Member{{Address: member}}}
		for _, domain := range []uint32{1, 2} {
			tracker.Observe(messages.ValidatorSetChanged{Destination: domain, Set: set}, start)
		}
		for i, at := range test.transfers {
			tracker.Observe(messages.Progress{
				Stage: messages.StageSigned, Route: xita.RouteKey{Destination: 1}, MessageID: common.Hash{byte(i)},
			}, toTime(at))
		}
		if test.lastVote != never {
			vote := messages.MemberVoted{Member: member}
			if !test.usesXITA {
				vote.CompactFrames = []xita.Frame{xita.Vote{}}
			}
			tracker.Observe(vote, toTime(test.lastVote))
		}
		connectedAt, now := toTime(test.connectedAt), toTime(test.now)
		if actual := tracker.isSilent(member, 1, connectedAt, now); actual != test.isSilent {
			t.Errorf("%s: isSilent is %t", name, actual)
		}
		if tracker.isSilent(member, 2, connectedAt, now) {
			t.Errorf("%s: silent in a set that had nothing to vote on", name)
		}
	}
}
