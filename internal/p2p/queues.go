package p2p

import (
	"cmp"
	"slices"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/peer"
	"google.golang.org/protobuf/proto"
)

// Gossipsub limits a send queue only by message count, and keeps it while the peer reads at any rate.
const (
	maxQueuedBytes = 32 << 20
	// Unauthorized peers' queues that exceed smallQueueBytes share maxUnauthorizedQueuedBytes.
	smallQueueBytes            = 1 << 20
	maxUnauthorizedQueuedBytes = 64 << 20
	// queueEntryOverhead is the approximate memory of a queued packet, excluding its content.
	queueEntryOverhead = 256
)

// SendRPC implements pubsub.RawTracer, as do the next two methods.
func (g *gossip) SendRPC(rpc *pubsub.RPC, id peer.ID) { g.adjustQueuedBytes(rpc, id, 1) }

func (g *gossip) SendRPCCompleted(rpc *pubsub.RPC, id peer.ID, _ time.Duration) {
	g.adjustQueuedBytes(rpc, id, -1)
}

func (g *gossip) OnClosedOutboundStream(id peer.ID) {
	if remote := g.node.lookupPeer(id); remote != nil {
		remote.queuedBytes.Store(0)
	}
}

func (g *gossip) adjustQueuedBytes(rpc *pubsub.RPC, id peer.ID, sign int) {
	if remote := g.node.lookupPeer(id); remote != nil {
		remote.queuedBytes.Add(int64(sign * (queueEntryOverhead + proto.Size(&rpc.RPC))))
	}
}

// disconnectSlowReaders disconnects peers whose send queues exceed the limits. Among unauthorized peers, the longest
// queues are dropped first.
func (n *Node) disconnectSlowReaders() {
	queued := map[*peerState]int64{}
	slowPeers := n.filterPeers(func(remote *peerState) bool {
		queued[remote] = remote.queuedBytes.Load()
		return queued[remote] > smallQueueBytes
	})
	slices.SortFunc(slowPeers, func(a, b *peerState) int { return cmp.Compare(queued[a], queued[b]) })
	var unauthorizedBytes int64
	for _, remote := range slowPeers {
		isUnauthorized := !n.isAuthorized(remote)
		if isUnauthorized {
			unauthorizedBytes += queued[remote]
		}
		if queued[remote] > maxQueuedBytes || isUnauthorized && unauthorizedBytes > maxUnauthorizedQueuedBytes {
			n.config.Shed(ShedUnsent)
			n.disconnectPeer(remote, "send queue limit exceeded")
		}
	}
}
