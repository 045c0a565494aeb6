//go:build chaos

package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/messages/xita"
)

func (fx *floodFixture) newQuorumRequest() xita.Frame {
	sent := fx.newFakeTransfer()
	return xita.QuorumRequest{Route: sent.Route, MessageID: sent.MessageID, SourceBlock: sent.Block}
}

func (fx *floodFixture) newUnknownRoute() xita.RouteKey {
	key := fx.getRoute().Key
	key.ID = fx.newFakeTransfer().MessageID
	return key
}

func (fx *floodFixture) newRouteNotice() xita.Frame {
	return xita.RouteNotice{Network: fx.Net.Alpha.Name, Route: fx.newUnknownRoute(), Gateway: fx.getRoute().Gateway}
}

// newMismatchedQuorum returns a validly signed quorum with the wrong Gateway, which only a lookup detects.
func (fx *floodFixture) newMismatchedQuorum() xita.Frame {
	route := fx.getRoute()
	route.Gateway = route.Mailbox
	attestation, err := fx.Net.Attest(fx.t.Context(), route, fx.newFakeTransfer())
	requireNoError(fx.t, err)
	return xita.CompletedQuorum{Attestation: attestation, Destination: fx.Net.Hub.Name}
}

// testClientHintLimits sends hints for nonexistent transfers. The last case fills the queue of every hinted route.
func testClientHintLimits(t *testing.T) {
	const limit = 128
	fx := newFloodFixture(t, 1, 0, veryLongInterval)
	var unknown []xita.RouteKey
	for _, input := range []struct {
		route                    func(i int) xita.RouteKey
		sentCount, acceptedCount int
		expectedError            string
	}{
		{func(int) xita.RouteKey { return fx.getRoute().Key }, 10 * limit, limit, "request queue full"},
		{func(i int) xita.RouteKey {
			unknown = append(unknown, fx.newUnknownRoute())
			return unknown[i]
		}, 10 * limit, limit, "hint queue full"},
		{
			func(i int) xita.RouteKey { return unknown[i%limit] },
			limit * limit, limit * (limit - 1), "request queue full",
		},
	} {
		for i := range input.sentCount {
			route, sent := input.route(i), fx.newFakeTransfer()
			var err error
			fx.waitUntil("a response that is not rate limited", func() error {
				err = fx.node.Call(t.Context(), nil, "xgr_requestILNQuorum", route, sent.MessageID, sent.Block)
				if strings.Contains(fmt.Sprint(err), "429") {
					return err
				}
				return nil
			})
			if i < input.acceptedCount && err != nil ||
				i >= input.acceptedCount && !strings.Contains(fmt.Sprint(err), input.expectedError) {
				t.Fatalf("hint %d, where %d are accepted before %q: %v",
					i, input.acceptedCount, input.expectedError, err)
			}
		}
	}
	fx.completeTransfer(fx.node)
	fx.logPeakMemory(fx.node, fmt.Sprint(fx.frameCount, " hints"))
}

// testLookupLimits sends ten times the lookup quotas, from one peer and then from many. The quotas are never refilled.
func testLookupLimits(t *testing.T) {
	fx := newFloodFixture(t, 1, 0, veryLongInterval)
	for _, input := range []struct {
		shedReason     string
		perPeer, total int
		newFrame       func() xita.Frame
	}{
		{"quorum request", 32, 128, fx.newQuorumRequest},
		{"completed quorum", 4, 16, fx.newMismatchedQuorum},
		{"route hint", 32, 128, fx.newRouteNotice},
	} {
		fx.exhaustQuota(input.shedReason, input.perPeer, input.total, input.newFrame)
	}
	fx.completeTransfer(fx.node)
	fx.logPeakMemory(fx.node, fmt.Sprint(fx.frameCount, " frames to look up"))
}

// testPendingVoteLimits simulates a member that signs nonexistent transfers. Each vote is either pending or counted as
// shed.
func testPendingVoteLimits(t *testing.T) {
	const perPeer, perRoute, pendingVoteLimit = 512, 2048, 4096
	for _, input := range []struct {
		peers, votesPerPeer int
		isCompact           bool
		// minPending and maxPending bound the pending votes. The exact number depends on the speed of verification.
		minPending, maxPending int
	}{
		{1, perPeer, false, perPeer, perPeer},
		{1, 10 * perPeer, false, perPeer, pendingVoteLimit},
		{perRoute / perPeer, perPeer, false, perRoute, perRoute},
		{10 * perRoute / perPeer, perPeer, false, perRoute, pendingVoteLimit},
		{1, pendingVoteLimit, true, pendingVoteLimit, pendingVoteLimit},
		{1, 10 * pendingVoteLimit, true, pendingVoteLimit, pendingVoteLimit},
	} {
		name := fmt.Sprintf("%d peers with %d votes each", input.peers, input.votesPerPeer)
		t.Run(name, func(t *testing.T) {
			fx := newFloodFixture(t, 2, 0, veryLongInterval)
			member := fx.Validators[1]
			fx.publishVotes(member.Validator, input.peers, input.votesPerPeer, input.isCompact)
			pendingCount := 0
			fx.waitUntil("every vote to be pending or shed", func() error {
				fx.assertRunning(fx.node)
				pendingCount = fx.fetchMetric("trestle_held_votes")
				shedCount := fx.fetchShedCount("unproven vote") + fx.fetchShedCount("held votes of one member") +
					fx.fetchShedCount("busy")
				return checkAtLeast(pendingCount+shedCount, input.peers*input.votesPerPeer)
			})
			if pendingCount < input.minPending || pendingCount > input.maxPending {
				t.Errorf("%d votes are pending, expected %d to %d", pendingCount, input.minPending, input.maxPending)
			}
			fx.startProcess(member)
			fx.completeTransfer(fx.node)
			fx.logPeakMemory(fx.node, fmt.Sprint(pendingCount, " pending votes"))
		})
	}
}

// publishVotes signs all votes first, so that they arrive faster than the worker can verify them.
func (fx *floodFixture) publishVotes(member devnet.Validator, peers, votesPerPeer int, isCompact bool) {
	var publishers []func()
	for range peers {
		p := fx.newPacketPeer()
		for voteCount := 0; voteCount < votesPerPeer; voteCount++ {
			topic, frame := xita.Topic, xita.EncodeFrame(fx.newVote(member))
			if isCompact {
				topic, frame, voteCount = xita.CompactTopic, p.newCompactFrame(member), voteCount+xita.MaxCompactVotes-1
			}
			publishers = append(publishers, func() { p.publish(topic, frame) })
		}
	}
	for _, publish := range publishers {
		publish()
	}
}
