package p2p

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"google.golang.org/protobuf/proto"

	"github.com/trestle/trestle/messages/xita"
)

const (
	sendQueueSize     = 16384 // messages per peer
	validateQueueSize = 8192  // the backlog keeps it from filling
	seenCacheTTL      = 30 * time.Second
	sequenceSize      = 8
	// maxMessageOverhead limits the bytes of a pubsub message outside its frame. They are cached and forwarded too, and
	// any peer can pad them.
	maxMessageOverhead = 2 << 10

	// A new peer is sent up to maxRecentMessages of this node's messages, published within recentMessageTTL.
	maxRecentMessages = 256
	recentMessageTTL  = 2 * time.Second
)

// gossip runs gossipsub on the XITA topic and the compact vote topic.
type gossip struct {
	noopTracer
	node         *Node
	router       *pubsub.GossipSubRouter
	xitaTopic    *pubsub.Topic
	compactTopic *pubsub.Topic
	backlog      *backlog

	mu     sync.Mutex
	recent []recentMessage
}

type recentMessage struct {
	message *pb.Message
	sentAt  time.Time
}

func newGossip(n *Node) (*gossip, error) {
	g := &gossip{node: n, backlog: newBacklog(n.ctx)}
	h := filteredHost{gatedHost{n.host, n}, g.backlog, n.config.Shed}
	g.router = pubsub.DefaultGossipSubRouter(h)
	ps, err := pubsub.NewGossipSubWithRouter(n.ctx, h, g.router,
		pubsub.WithGossipSubParams(newMeshParams()),
		pubsub.WithFloodPublish(true),
		pubsub.WithPeerOutboundQueueSize(sendQueueSize),
		pubsub.WithValidateQueueSize(validateQueueSize),
		pubsub.WithSeenMessagesTTL(seenCacheTTL),
		pubsub.WithSubscriptionFilter(pubsub.NewAllowlistSubscriptionFilter(xita.Topic, xita.CompactTopic)),
		pubsub.WithAppSpecificRpcInspector(g.inspectRPC),
		pubsub.WithRawTracer(g),
		pubsub.WithLogger(slog.New(slog.DiscardHandler)),
	)
	if err != nil {
		return nil, err
	}
	r := newReceiver(n)
	g.xitaTopic, err = g.joinTopic(ps, xita.Topic, r.newValidator(r.handleFrame))
	if err != nil {
		return nil, err
	}
	g.compactTopic, err = g.joinTopic(ps, xita.CompactTopic, r.newValidator(r.handleCompact))
	return g, err
}

// newMeshParams returns parameters for a committee whose members are mostly connected directly, so that forwarded
// copies are mostly duplicates. A node requests a mesh of two peers, accepts up to twelve, and advertises every message
// ID to the others at each heartbeat.
func newMeshParams() pubsub.GossipSubParams {
	params := pubsub.DefaultGossipSubParams()
	params.D, params.Dlo, params.Dscore, params.Dout = 2, 2, 1, 0
	params.GossipFactor = 1
	params.Connectors = 0 // never dial the addresses that a PRUNE suggests
	return params
}

// joinTopic relays the topic called name without subscribing. validate delivers the messages, so there is no
// subscription queue to overflow.
func (g *gossip) joinTopic(ps *pubsub.PubSub, name string, validate messageValidator) (*pubsub.Topic, error) {
	self := g.node.host.ID()
	registerErr := ps.RegisterTopicValidator(name, func(_ context.Context, from peer.ID, m *pubsub.Message) bool {
		if from == self {
			g.recordRecent(m.Message)
			return true
		}
		return validate(m) // Without peer scoring, false only stops forwarding.
	}, pubsub.WithValidatorInline(true))
	topic, err := ps.Join(name)
	if err := cmp.Or(registerErr, err); err != nil {
		return nil, err
	}
	_, err = topic.Relay()
	return topic, err
}

// inspectRPC removes messages with an unknown topic or an invalid size from rpc, and adds the others to the backlog. It
// runs on gossipsub's event loop.
//
// SECURITY: rpc is untrusted, and no signature has been verified yet.
func (g *gossip) inspectRPC(from peer.ID, rpc *pubsub.RPC) error {
	rpc.Publish = slices.DeleteFunc(rpc.Publish, func(m *pb.Message) bool {
		switch {
		case m.GetTopic() != xita.Topic && m.GetTopic() != xita.CompactTopic:
		case len(m.Seqno) != sequenceSize: // It is part of the message ID, which the seen cache stores.
			g.node.config.Shed(ShedMalformed)
		case len(m.Data) > xita.MaxFrame || proto.Size(m)-len(m.Data) > maxMessageOverhead:
			g.node.config.Shed(ShedTooLarge)
		default:
			g.backlog.add(m)
			return false
		}
		return true
	})
	isXITASubscription := func(s *pb.RPC_SubOpts) bool { return s.GetSubscribe() && s.GetTopicid() == xita.Topic }
	if slices.ContainsFunc(rpc.Subscriptions, isXITASubscription) {
		if remote := g.node.lookupPeer(from); remote != nil && !remote.isSubscribed.Swap(true) {
			g.sendRecent(from)
		}
	}
	return nil
}

func (g *gossip) recordRecent(m *pb.Message) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.recent) == maxRecentMessages || len(g.recent) > 0 && time.Since(g.recent[0].sentAt) > recentMessageTTL {
		g.recent = slices.Delete(g.recent, 0, 1)
	}
	g.recent = append(g.recent, recentMessage{m, time.Now()})
}

// sendRecent sends peer id the messages that were published during the subscription exchange. The two steps of that
// exchange occur in either order, so it runs after each; the peer drops duplicates.
func (g *gossip) sendRecent(id peer.ID) {
	var unexpired []*pb.Message
	g.mu.Lock()
	for _, p := range g.recent {
		if time.Since(p.sentAt) <= recentMessageTTL {
			unexpired = append(unexpired, p.message)
		}
	}
	g.mu.Unlock()
	for _, m := range unexpired {
		g.router.SendControl(id, &pb.ControlMessage{}, m)
	}
}

// OnNewOutboundStream implements pubsub.RawTracer, as do the methods below.
func (g *gossip) OnNewOutboundStream(id peer.ID, _ protocol.ID) {
	if remote := g.node.lookupPeer(id); remote != nil && remote.isSubscribed.Load() {
		g.sendRecent(id)
	}
}

func (g *gossip) ValidateMessage(m *pubsub.Message)  { g.backlog.remove(m.Message) }
func (g *gossip) DuplicateMessage(m *pubsub.Message) { g.backlog.remove(m.Message) }

func (g *gossip) RejectMessage(m *pubsub.Message, reason string) {
	g.backlog.remove(m.Message)
	switch reason {
	case pubsub.RejectValidationQueueFull:
		g.node.config.Shed(ShedBusy)
	case pubsub.RejectInvalidSignature, pubsub.RejectMissingSignature:
		g.node.config.Shed(ShedForged)
	}
}

func (g *gossip) DropRPC(rpc *pubsub.RPC, _ peer.ID) {
	if rpc.Control != nil { // a sendRecent before the stream is open, or gossipsub's own control message
		return
	}
	for range rpc.Publish {
		g.node.config.Shed(ShedUnsent)
	}
}

// noopTracer implements the remaining methods of pubsub.RawTracer.
type noopTracer struct{}

func (noopTracer) Join(string)                          {}
func (noopTracer) Leave(string)                         {}
func (noopTracer) Graft(peer.ID, string)                {}
func (noopTracer) Prune(peer.ID, string)                {}
func (noopTracer) DeliverMessage(*pubsub.Message)       {}
func (noopTracer) ThrottlePeer(peer.ID)                 {}
func (noopTracer) RecvRPC(*pubsub.RPC)                  {}
func (noopTracer) UndeliverableMessage(*pubsub.Message) {}
