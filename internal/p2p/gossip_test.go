package p2p

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/peer"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func wrapEnvelope(envelope string) []byte { return protowire.AppendString([]byte{0x0a}, envelope) }

// publishRaw simulates a faulty peer: a node does not validate its own messages.
func publishRaw(t *testing.T, topic *pubsub.Topic, frames ...[]byte) {
	t.Helper()
	for _, data := range frames {
		assertEqual(t, topic.Publish(t.Context(), data), nil)
	}
}

func TestXITAAndCompactDelivery(t *testing.T) {
	t.Parallel()
	a := newTestNode(t)
	b := newTestNode(t, withPeers(a))
	waitForSubscriptions(t, a, b)
	b.SetMembers([]common.Address{a.address})

	a.publish(t, a.newVote(0))
	assertEqual(
		t,
		b.waitForFrame(t, a.newCompressedVote(0)),
		messages.InboundFrames{Frames: []xita.Frame{a.newCompressedVote(0)}, Via: a.id().String(), IsDirect: true},
	)

	var votes []xita.Vote
	for i := range xita.MaxCompactVotes + 1 {
		votes = append(votes, a.newVote(i))
	}
	assertEqual(t, a.PublishVotes(t.Context(), votes), nil)
	assertEqual(t, len(b.waitForFrame(t, votes[0]).Frames), xita.MaxCompactVotes)
	last := votes[xita.MaxCompactVotes]
	assertEqual(
		t,
		b.waitForFrame(t, last),
		messages.InboundFrames{Frames: []xita.Frame{last}, Via: a.id().String(), IsDirect: true, Sender: a.address},
	)

	b.publish(t, b.newVote(0))
	a.waitForFrame(t, b.newCompressedVote(0))
	assertEqual(t, len(a.listInbound()), 1) // none of its own
	b.assertNothingShed(t)

	if newTestNode(t, withoutValidatorKey).PublishVotes(t.Context(), votes) == nil {
		t.Error("an observer published votes")
	}
}

func TestVoteDuringConnectIsDeliveredOnce(t *testing.T) {
	t.Parallel()
	for range 5 {
		a, b := newTestNode(t), newTestNode(t)
		assertEqual(t, b.dial(must(parsePeers(a.Addrs()))[0]), nil)
		a.publish(t, a.newVote(0))
		assertEqual(t, b.PublishVotes(t.Context(), []xita.Vote{b.newVote(0)}), nil)
		b.waitForFrame(t, a.newCompressedVote(0))
		a.waitForFrame(t, b.newVote(0))
		assertEqual(t, len(a.listFrames())+len(b.listFrames()), 2)
	}
}

// Gossipsub alone would not advertise this frame to a peer in its mesh.
func TestNewPeerReceivesRecentFrames(t *testing.T) {
	t.Parallel()
	a, b := newTestNode(t), newTestNode(t)
	a.publish(t, a.newVote(0))
	a.gossip.mu.Lock()
	a.gossip.recent[0].sentAt = time.Now().Add(testTimeout) // It stays recent however slow the dial is.
	a.gossip.mu.Unlock()
	assertEqual(t, b.dial(must(parsePeers(a.Addrs()))[0]), nil)
	b.waitForFrame(t, a.newCompressedVote(0))
}

// The receiver blocks until the whole burst is published, so the burst must be queued.
func TestBurstIsNotLost(t *testing.T) {
	t.Parallel()
	const burstSize = 2000
	var delivered atomic.Int64
	resume := make(chan struct{})
	a := newTestNode(t, withIdentity(newEd25519Identity()))
	b := newTestNode(t, withPeers(a), func(c *Config, _ *timing) {
		c.Deliver = func(messages.InboundFrames) bool {
			<-resume
			delivered.Add(1)
			return true
		}
	})
	waitForSubscriptions(t, a, b)
	for i := range burstSize {
		a.publish(t, a.newVote(i))
	}
	getBacklogLength := func() int {
		b.gossip.backlog.mu.Lock()
		defer b.gossip.backlog.mu.Unlock()
		return len(b.gossip.backlog.sizes)
	}
	waitUntil(t, "the backlog fills", func() bool { return getBacklogLength() >= maxBacklog })
	if n := getBacklogLength(); n > maxBacklog+64 {
		t.Errorf("%d messages were read ahead", n)
	}
	close(resume)
	waitUntil(t, "all arrive", func() bool { return delivered.Load() == burstSize })
	assertEqual(t, getBacklogLength(), 0)
	a.assertNothingShed(t)
	b.assertNothingShed(t)
}

func TestForwardingRules(t *testing.T) {
	t.Parallel()
	relay := newTestNode(t)
	viaRelay := withPeers(relay)
	member, nonMember, remote := newTestNode(t, viaRelay), newTestNode(t, viaRelay), newTestNode(t, viaRelay)
	for _, node := range []*testNode{member, nonMember, remote} {
		waitForSubscriptions(t, relay, node)
	}
	relay.SetMembers([]common.Address{member.address})
	remote.SetMembers([]common.Address{member.address})
	waitUntil(t, "the relay's mesh forms", func() bool {
		member.publish(t, member.newVote(0))
		assertEqual(t, member.PublishVotes(t.Context(), []xita.Vote{member.newVote(0)}), nil)
		time.Sleep(50 * time.Millisecond)
		return slices.ContainsFunc(
			remote.listInbound(),
			func(inbound messages.InboundFrames) bool { return inbound.Sender == member.address },
		)
	})

	notice := xita.RouteNotice{Network: "alpha", Route: route, Gateway: common.Address{1}}
	nonMember.publish(t, notice)
	assertEqual(t, nonMember.PublishVotes(t.Context(), []xita.Vote{nonMember.newVote(1)}), nil)
	publishRaw(
		t,
		nonMember.gossip.xitaTopic,
		wrapEnvelope(
			string(xita.MarshalEnvelope(nonMember.newVote(2)))+string(bytes.Repeat([]byte{' '}, maxForwardedBytes)),
		),
	)
	relay.waitForFrame(t, notice)
	assertEqual(t, relay.waitForFrame(t, nonMember.newVote(1)).Sender, common.Address{})
	relay.waitForFrame(t, nonMember.newCompressedVote(2))

	member.publish(t, member.newVote(3))
	assertEqual(t, member.PublishVotes(t.Context(), []xita.Vote{member.newVote(4)}), nil)
	assertEqual(
		t,
		remote.waitForFrame(t, member.newCompressedVote(3)),
		messages.InboundFrames{Frames: []xita.Frame{member.newCompressedVote(3)}, Via: relay.id().String()},
	)
	assertEqual(
		t,
		remote.waitForFrame(t, member.newVote(4)),
		messages.InboundFrames{
			Frames: []xita.Frame{member.newVote(4)},
			Via:    relay.id().String(),
			Sender: member.address,
		},
	)
	for _, frame := range remote.listFrames() {
		if vote, ok := frame.(xita.Vote); !ok || vote.Signer != member.address {
			t.Errorf("the relay forwarded %+v", frame)
		}
	}
	remote.assertNothingShed(t)
}

func TestForwardingLimitIsPerMember(t *testing.T) {
	t.Parallel()
	relay, member := newTestNode(t), newTestNode(t)
	relay.SetMembers([]common.Address{member.address})
	r, limit := newReceiver(relay.Node), rateLimits[classMemberVotes].direct
	votes := slices.Repeat([]xita.Vote{member.newVote(0)}, 250)
	startedAt, forwarded := time.Now(), 0
	for i := range 3 * limit.burst / len(votes) {
		author := peer.ID(strconv.Itoa(i))
		frame := must(xita.EncodeCompact(deriveVoteScope(committee, author), member.config.Validator, votes))
		if r.handleCompact(
			origin{author, true},
			&pubsub.Message{Message: &pb.Message{From: []byte(author), Data: frame}},
		) {
			forwarded += len(votes)
		}
	}
	if maxForwardedVotes := limit.burst + int(
		time.Since(startedAt).Seconds()*float64(limit.perSecond),
	); forwarded < limit.burst ||
		forwarded > maxForwardedVotes {
		t.Errorf("%d votes were forwarded, expected %d to %d", forwarded, limit.burst, maxForwardedVotes)
	}
	relay.assertNothingShed(t)
}

func TestInvalidAndUnknownFrames(t *testing.T) {
	t.Parallel()
	a, member := newTestNode(t), newTestNode(t)
	b := newTestNode(t, withPeers(a))
	waitForSubscriptions(t, a, b)
	a.SetMembers([]common.Address{b.address, member.address})

	publishRaw(
		t,
		b.gossip.xitaTopic,
		wrapEnvelope(`{"type":"from_the_future"}`),
		wrapEnvelope(`{"type":"checkpoint_vote"}`),
		[]byte(
			"noise",
		),
		wrapEnvelope(`{"type":"iln_checkpoint_vote"}`),
		wrapEnvelope(string(make([]byte, xita.MaxEnvelope+1))),
	)
	otherCommittee := must(
		xita.EncodeCompact(deriveVoteScope(common.Hash{1}, b.id()), b.config.Validator, []xita.Vote{b.newVote(0)}),
	)
	rewrapped := must(
		xita.EncodeCompact(
			deriveVoteScope(committee, member.id()),
			member.config.Validator,
			[]xita.Vote{member.newVote(0)},
		),
	)
	publishRaw(t, b.gossip.compactTopic, []byte("noise"), otherCommittee, rewrapped)
	b.publish(t, b.newVote(1))

	a.waitForFrame(t, b.newCompressedVote(1))
	waitUntil(
		t,
		"all are counted",
		func() bool { return a.getShedCount(ShedMalformed) == 5 && a.getShedCount(ShedTooLarge) == 1 },
	)
	assertEqual(t, len(a.listFrames()), 1)
}

func TestInvalidPubsubMessagesAreShed(t *testing.T) {
	t.Parallel()
	a := newTestNode(t)
	h := must(newHost(newIdentity()))
	defer h.Close()
	assertEqual(t, h.Connect(t.Context(), must(parsePeers(a.Addrs()))[0]), nil)
	newMessage := func(topic string, sequence, signature []byte) *pb.Message {
		return &pb.Message{
			From:      []byte(h.ID()),
			Topic:     &topic,
			Seqno:     sequence,
			Data:      xita.EncodeFrame(a.newVote(0)),
			Signature: signature,
		}
	}
	rpc := must(proto.Marshal(&pb.RPC{Publish: []*pb.Message{
		newMessage("another topic", make([]byte, 8), []byte{1}),
		newMessage(xita.Topic, make([]byte, 1000), []byte{1}),
		newMessage(xita.Topic, make([]byte, 8), nil),
		newMessage(xita.Topic, make([]byte, 8), []byte{1}),
	}}))
	must(must(h.NewStream(t.Context(), a.id(), pubsub.GossipSubID_v11)).Write(protowire.AppendBytes(nil, rpc)))
	waitUntil(
		t,
		"all are counted",
		func() bool { return a.getShedCount(ShedMalformed) == 1 && a.getShedCount(ShedForged) == 2 },
	)
	assertEqual(t, a.listFrames(), nil)
	a.gossip.backlog.mu.Lock()
	defer a.gossip.backlog.mu.Unlock()
	assertEqual(t, a.gossip.backlog.bytes, 0)
}

func TestRateLimitIsPerPeer(t *testing.T) {
	t.Parallel()
	a := newTestNode(t)
	flooder, honest := newTestNode(t, withPeers(a), withIdentity(newEd25519Identity())), newTestNode(t, withPeers(a))
	waitForSubscriptions(t, a, flooder)
	waitForSubscriptions(t, a, honest)
	const noticeCount = 100
	for range noticeCount {
		flooder.publish(t, xita.RouteNotice{Network: "flooder", Route: route, Gateway: common.Address{1}})
	}
	waitUntil(t, "all are read", func() bool {
		return len(a.listFrames())+a.getShedCount(ShedRateLimited) == noticeCount
	})
	if n := len(a.listFrames()); n < rateLimits[classNotices].direct.burst || n > noticeCount/2 {
		t.Errorf("%d notices passed", n)
	}
	notice := xita.RouteNotice{Network: "honest", Route: route, Gateway: common.Address{1}}
	honest.publish(t, notice)
	flooder.publish(t, flooder.newVote(0))
	a.waitForFrame(t, notice)
	a.waitForFrame(t, flooder.newCompressedVote(0))
}

func TestFullMailboxIsCounted(t *testing.T) {
	t.Parallel()
	a := newTestNode(t, func(c *Config, _ *timing) { c.Deliver = func(messages.InboundFrames) bool { return false } })
	b := newTestNode(t, withPeers(a))
	waitForSubscriptions(t, a, b)
	b.publish(t, b.newVote(0))
	waitUntil(t, "it is counted", func() bool { return a.getShedCount(ShedBusy) == 1 })
}

func TestResolveOrigin(t *testing.T) {
	t.Parallel()
	a, absent := newTestNode(t), newTestNode(t)
	relay, author := newTestNode(t, withPeers(a)), newTestNode(t, withPeers(a))
	waitForSubscriptions(t, a, author)
	r := newReceiver(a.Node)
	newMessage := func(author, via *testNode, sequence uint64) *pubsub.Message {
		notice := xita.EncodeFrame(xita.RouteNotice{Network: "alpha", Route: route, Gateway: common.Address{1}})
		m := &pb.Message{From: []byte(author.id()), Seqno: binary.BigEndian.AppendUint64(nil, sequence), Data: notice}
		return &pubsub.Message{Message: m, ReceivedFrom: via.id()}
	}
	assertEqual(t, r.resolveOrigin(newMessage(author, relay, 5)), origin{author.id(), true})
	assertEqual(t, r.resolveOrigin(newMessage(author, author, 4)), origin{author.id(), true})
	assertEqual(t, r.resolveOrigin(newMessage(author, relay, 3)), origin{relay.id(), false}) // a replay
	assertEqual(t, r.resolveOrigin(newMessage(absent, relay, 6)), origin{relay.id(), false})

	r.newValidator(r.handleFrame)(newMessage(absent, relay, 7))
	assertEqual(t, a.getShedCount(ShedRelayedNotice), 1)
	assertEqual(t, a.listFrames(), nil)
}

func TestRateLimitsAllowHonestBacklog(t *testing.T) {
	t.Parallel()
	r := newReceiver(newTestNode(t).Node)
	for _, class := range []trafficClass{classVotes, classMemberVotes} {
		for range 100 {
			assertEqual(t, r.takeTokens(origin{"relay", false}, class, 2000), true)
		}
		assertEqual(t, r.takeTokens(origin{"relay", true}, class, 20_000), true)
	}
}
