//go:build chaos

package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// veryLongInterval is longer than any test.
const veryLongInterval = time.Hour

// floodFixture is one worker, and unauthorized peers that send it frames.
type floodFixture struct {
	*fixture
	node       *testbed.Node
	peers      []func([]byte) error
	validUntil uint64
	// frameCount counts the generated frames, and makes each one unique.
	frameCount uint64
}

// newFloodFixture starts only the first validator. Its quotas are refilled every refillInterval.
func newFloodFixture(t *testing.T, validators, peers int, refillInterval time.Duration) *floodFixture {
	fx := &floodFixture{
		fixture:    newMemoryCappedFixture(t, validators),
		validUntil: uint64(time.Now().Add(messages.MaxValidity).Unix()),
	}
	fx.node = fx.Validators[0]
	fx.node.File.P2P.Peers, fx.node.File.Intervals.Rebroadcast = nil, refillInterval.String()
	if refillInterval == veryLongInterval {
		fx.node.File.Intervals.Retry = veryLongInterval.String()
		fx.node.File.Intervals.Discovery = veryLongInterval.String()
	}
	fx.startProcess(fx.node)
	fx.waitUntil("the worker", func() error { return testbed.WaitUntilReady(t.Context(), fx.node) })
	for range peers {
		fx.peers = append(fx.peers, fx.connectRawPeer(fx.node, xita.Topic))
	}
	return fx
}

// sendFlood sends ten new frames per peer, twice per second, until check passes. That is gossip's rate limit.
func (fx *floodFixture) sendFlood(description string, peers int, newFrame func() xita.Frame, check func() error) {
	fx.t.Helper()
	var sentAt time.Time
	fx.waitUntil(description, func() error {
		fx.assertRunning(fx.node)
		if time.Since(sentAt) > time.Second/2 {
			for i := range 10 * peers {
				fx.frameCount++
				requireNoError(fx.t, fx.peers[i%peers](xita.EncodeFrame(newFrame())))
			}
			sentAt = time.Now()
		}
		return check()
	})
}

// exhaustQuota sends ten times the per-peer quota from one peer, and ten times the total quota from many. A frame that
// is not shed counts as accepted.
func (fx *floodFixture) exhaustQuota(reason string, perPeer, total int, newFrame func() xita.Frame) {
	fx.t.Helper()
	sentCount, rateLimitedBefore := 0, fx.fetchShedCount(p2p.ShedRateLimited)
	countAccepted := func() int { return sentCount - (fx.fetchShedCount(p2p.ShedRateLimited) - rateLimitedBefore) }
	for _, round := range []struct{ peers, limit int }{{1, perPeer}, {16, total}} {
		for len(fx.peers) < round.peers {
			p := fx.newPacketPeer()
			fx.peers = append(fx.peers, func(data []byte) error { p.publish(xita.Topic, data); return nil })
		}
		fx.sendFlood(reason, round.peers, func() xita.Frame { sentCount++; return newFrame() }, func() error {
			return checkAtLeast(fx.fetchShedCount(reason), 9*round.limit)
		})
		fx.waitUntil("the count of accepted frames", func() error {
			if accepted := countAccepted() - fx.fetchShedCount(reason); accepted != round.limit {
				return fmt.Errorf("%s: count is %d, expected %d", reason, accepted, round.limit)
			}
			return nil
		})
	}
}

func (fx *floodFixture) fetchMetric(series string) int {
	var sample metrics
	fx.waitUntil("the metrics", func() (err error) {
		fx.assertRunning(fx.node)
		sample, err = scrapeMetrics(fx.t.Context(), fx.node)
		return err
	})
	return int(sample[series])
}

func (fx *floodFixture) fetchShedCount(reason string) int {
	return fx.fetchMetric(`trestle_shed_total{reason="` + reason + `"}`)
}

func (fx *floodFixture) waitForShed(reason string, expected int) {
	fx.t.Helper()
	fx.waitUntil(reason+" to be shed", func() error { return checkAtLeast(fx.fetchShedCount(reason), expected) })
}

func (fx *floodFixture) countLogMatches(text string) int {
	return strings.Count(fx.readLog(fx.node), text)
}

// fetchPendingCount returns the number of requests or proposals that the actor at path holds.
func (fx *floodFixture) fetchPendingCount(path string) int {
	var tree struct {
		Actors []struct {
			Summary struct{ Requests, Proposals int }
		}
	}
	page, err := fetch(fx.t.Context(), http.MethodGet, fx.node.OpsURL+"/actors?path="+path, "")
	requireNoError(fx.t, errors.Join(err, json.Unmarshal([]byte(page.body), &tree)))
	return tree.Actors[0].Summary.Requests + tree.Actors[0].Summary.Proposals
}

func (fx *floodFixture) assertEqual(description string, actual, expected int) {
	fx.t.Helper()
	if actual != expected {
		fx.t.Errorf("%s: expected %d, got %d", description, expected, actual)
	}
}

func (fx *floodFixture) newProposal() xita.Frame {
	hub := fx.Net.Hub
	return xita.FeeProposal{Fee: xita.SourceFee{
		SourceChainID: hub.ChainID, SourceDomain: hub.Domain, Registry: hub.SourceRegistry,
		SetID: 1, Nonce: fx.frameCount, ValidUntil: fx.validUntil, Fee: xita.Wei{31: 1},
	}}
}

// newRemovalRequest requests the removal of subject from the hub's set. It is valid only if isForced is false.
func (fx *floodFixture) newRemovalRequest(subject devnet.Validator, isForced bool) xita.MembershipRequest {
	hub, key := fx.Net.Hub, subject.BLS.PublicKey()
	keyEIP2537, err := bls.EncodeKeyEIP2537(key)
	requireNoError(fx.t, err)
	request := xita.MembershipRequest{Chain: hub.Name, Forced: isForced, Change: xita.Membership{
		OriginChainID: hub.ChainID, DestinationDomain: hub.Domain, SetID: 1,
		ValidUntil: fx.validUntil - fx.frameCount%300,
		Action:     xita.ActionRemove, Validator: subject.Address, Key: key, KeyEIP2537: keyEIP2537,
	}}
	if !isForced {
		request.CandidateSignature = subject.Sign(request.Change.Encode())
	}
	return request
}

// testQuotaLimits never refills the quotas, so the accepted frames can be counted exactly.
func testQuotaLimits(t *testing.T) {
	const peers = 10
	fx := newFloodFixture(t, 1, peers, veryLongInterval)
	for _, input := range []struct {
		name, shedReason string
		perPeer, total   int
		newFrame         func() xita.Frame
		acceptedLogText  string
	}{
		{"fee proposals", "fee proposal", 4, 16, fx.newProposal, "a fee is proposed"},
		{"invalid requests", "membership request", 8, 32, func() xita.Frame {
			return fx.newRemovalRequest(fx.Net.NonMembers[0], true)
		}, "a membership request gets no vote"},
	} {
		for _, round := range []struct{ peers, limit int }{{1, input.perPeer}, {peers, input.total}} {
			before, limit := fx.fetchShedCount(input.shedReason), round.limit
			fx.sendFlood(input.name, round.peers, input.newFrame, func() error {
				return errors.Join(
					checkAtLeast(fx.countLogMatches(input.acceptedLogText), limit),
					checkAtLeast(fx.fetchShedCount(input.shedReason)-before, 9*limit),
				)
			})
			fx.assertEqual(input.name, fx.countLogMatches(input.acceptedLogText), limit)
		}
	}
	fx.completeTransfer(fx.node)
	fx.logPeakMemory(fx.node, fmt.Sprint(fx.frameCount, " membership and fee frames"))
}

// testSignatureLimits sends invalid votes for a pending proposal. Those that are not shed were verified.
func testSignatureLimits(t *testing.T) {
	const perPeer, total = 256, 1024
	fx := newFloodFixture(t, 1, 1, veryLongInterval)
	fx.frameCount++
	proposal := fx.newProposal().(xita.FeeProposal)
	fx.sendFlood(
		"a proposal",
		1,
		func() xita.Frame { return proposal },
		func() error { return checkAtLeast(fx.countLogMatches("a fee is proposed"), 1) },
	)
	vote := xita.FeeVote{
		Fee:       proposal.Fee,
		Signer:    fx.node.Address,
		Signature: fx.Net.NonMembers[0].Sign(proposal.Fee.Encode()),
	}
	initialFrameCount := fx.frameCount
	fx.exhaustQuota("governance signature", perPeer, total, func() xita.Frame { return vote })
	fx.completeTransfer(fx.node)
	fx.logPeakMemory(fx.node, fmt.Sprint(fx.frameCount-initialFrameCount, " invalid votes"))
}

func testProposalLimits(t *testing.T) {
	const peers, storedLimit = 16, 256
	fx := newFloodFixture(t, 1, peers, 20*time.Millisecond)
	maxCount := 0
	fx.sendFlood("ten times the proposals that are stored", peers, fx.newProposal, func() error {
		maxCount = max(maxCount, fx.fetchPendingCount(messages.FeesPath))
		return checkAtLeast(fx.countLogMatches("a fee is proposed"), 10*storedLimit)
	})
	fx.assertEqual("maximum stored proposals", maxCount, storedLimit)
	fx.completeTransfer(fx.node)
	fx.logPeakMemory(fx.node, fmt.Sprint(fx.frameCount, " proposals"))
}

// testRequestLimits simulates nine of ten members, which all request removal. None reaches a quorum, so the requests
// stay pending.
func testRequestLimits(t *testing.T) {
	const peers, perSubject, perNetwork = 4, 8, 64
	fx := newFloodFixture(t, 10, peers, 500*time.Millisecond)
	for _, round := range []struct{ subjects, limit int }{{1, perSubject}, {9, perNetwork}} {
		subjects, limit, frameCountTarget := fx.Validators[1:][:round.subjects], round.limit,
			int(fx.frameCount)+10*round.limit
		fx.sendFlood("ten times the requests that may be pending", peers, func() xita.Frame {
			return fx.newRemovalRequest(subjects[int(fx.frameCount)%len(subjects)].Validator, false)
		}, func() error {
			return errors.Join(
				checkAtLeast(fx.fetchPendingCount(messages.MembershipPath), limit),
				checkAtLeast(int(fx.frameCount), frameCountTarget),
			)
		})
		fx.assertEqual("pending requests", fx.fetchPendingCount(messages.MembershipPath), limit)
	}
	fx.logPeakMemory(fx.node, fmt.Sprint(fx.frameCount, " valid requests"))
}
