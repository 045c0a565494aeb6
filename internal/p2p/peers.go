package p2p

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
)

const (
	dialTimeout         = 10 * time.Second
	minRedialDelay      = 100 * time.Millisecond
	maxRedialDelay      = 15 * time.Second
	stableConnectionAge = 2 * time.Second // a connection that lasts this long resets the backoff
)

// peerState is the state of one connected peer. ctx is cancelled when the peer disconnects.
type peerState struct {
	id           peer.ID
	addr         ma.Multiaddr
	isInbound    bool
	isConfigured bool
	connectedAt  time.Time
	ctx          context.Context
	cancel       context.CancelFunc

	accepted       chan struct{} // closed when the peer is accepted
	address        atomic.Pointer[common.Address]
	isUnauthorized atomic.Bool   // inbound, and neither configured nor authorized
	pendingStreams atomic.Int32  // inbound streams opened before it was accepted
	isSubscribed   atomic.Bool   // it has announced the XITA topic
	queuedBytes    atomic.Int64  // bytes in its send queue
	lastSequence   atomic.Uint64 // the highest sequence number that it has authored
}

func (remote *peerState) isAccepted() bool {
	select {
	case <-remote.accepted:
		return remote.ctx.Err() == nil
	default:
		return false
	}
}

func (remote *peerState) boundAddress() common.Address {
	if address := remote.address.Load(); address != nil {
		return *address
	}
	return common.Address{}
}

// lookupPeer returns the state of peer id, or nil if it is not connected. The first call after a connection creates the
// state and starts monitorPeer.
func (n *Node) lookupPeer(id peer.ID) *peerState {
	n.mu.Lock()
	defer n.mu.Unlock()
	if remote := n.peers[id]; remote != nil && remote.ctx.Err() == nil {
		return remote
	}
	conns := slices.DeleteFunc(n.host.Network().ConnsToPeer(id), network.Conn.IsClosed)
	if len(conns) == 0 || n.ctx.Err() != nil {
		return nil
	}
	remote := &peerState{
		id:           id,
		addr:         conns[0].RemoteMultiaddr(),
		isInbound:    conns[0].Stat().Direction == network.DirInbound,
		connectedAt:  conns[0].Stat().Opened,
		isConfigured: slices.ContainsFunc(n.configuredPeers, func(p peer.AddrInfo) bool { return p.ID == id }),
		accepted:     make(chan struct{}),
	}
	remote.ctx, remote.cancel = context.WithCancel(n.ctx)
	if remote.isConfigured || !n.config.Private {
		close(remote.accepted)
	}
	n.peers[id] = remote
	n.tasks.Go(func() { n.monitorPeer(remote) })
	return remote
}

func (n *Node) filterPeers(keep func(*peerState) bool) []*peerState {
	n.mu.Lock()
	defer n.mu.Unlock()
	var peers []*peerState
	for _, remote := range n.peers {
		if keep(remote) {
			peers = append(peers, remote)
		}
	}
	return peers
}

func (n *Node) listAcceptedPeers() []*peerState { return n.filterPeers((*peerState).isAccepted) }

func (n *Node) handleConnected(net network.Network, conn network.Conn) {
	remote := n.lookupPeer(conn.RemotePeer())
	// A peer dials only when it has no connection, so an older one predates a crash of that peer. Gossipsub would keep
	// writing to it, and would discard the peer's subscriptions when it failed.
	isStale := func(c network.Conn) bool { return c != conn && time.Since(c.Stat().Opened) > n.timing.staleAge }
	if remote != nil && slices.ContainsFunc(net.ConnsToPeer(remote.id), isStale) {
		n.startTask(func() { n.disconnectPeer(remote, "stale connection") })
	}
}

func (n *Node) handleDisconnected(net network.Network, conn network.Conn) {
	id := conn.RemotePeer()
	n.mu.Lock()
	defer n.mu.Unlock()
	if remote := n.peers[id]; remote != nil && net.Connectedness(id) != network.Connected {
		remote.cancel()
		delete(n.peers, id)
	}
}

func (n *Node) disconnectPeer(remote *peerState, reason string) {
	n.config.Log.Debug("peer disconnected", "peer", remote.id, "reason", reason)
	remote.cancel()
	_ = n.host.Network().ClosePeer(remote.id) // The connections are unusable even if closing fails.
}

// repairConnections periodically disconnects slow readers, and peers that gossipsub has not listed at two consecutive
// checks. When one of two connections to a peer closes, or a new one opens before the last has closed, gossipsub can
// discard the peer's subscriptions. Only a reconnect restores them.
func (n *Node) repairConnections() {
	var previouslyMissing []*peerState
	for sleep(n.ctx, n.timing.repairInterval) {
		n.disconnectSlowReaders()
		subscribers := n.gossip.xitaTopic.ListPeers()
		missing := n.filterPeers(func(remote *peerState) bool {
			return remote.isSubscribed.Load() && !slices.Contains(subscribers, remote.id)
		})
		for _, remote := range missing {
			if slices.Contains(previouslyMissing, remote) {
				n.disconnectPeer(remote, "gossipsub lost its subscriptions")
			}
		}
		previouslyMissing = missing
	}
}

// maintainConnection redials the configured peer p with exponential backoff. Each outage is logged once.
func (n *Node) maintainConnection(p peer.AddrInfo) {
	for delay, isOutageLogged := minRedialDelay, false; ; delay = min(2*delay, maxRedialDelay) {
		if err := n.dial(p); err != nil {
			if !isOutageLogged && n.ctx.Err() == nil {
				n.config.Log.Warn("peer unreachable; retrying", "peer", p.ID, "err", unwrapDialError(err))
			}
			isOutageLogged = true
		} else if remote := n.lookupPeer(p.ID); remote != nil {
			connectedAt := time.Now()
			<-remote.ctx.Done()
			if time.Since(connectedAt) > stableConnectionAge {
				delay, isOutageLogged = minRedialDelay, false
			}
		}
		if !sleep(n.ctx, delay/2+rand.N(delay/2)) {
			return
		}
	}
}

func (n *Node) dial(p peer.AddrInfo) error {
	ctx, cancel := context.WithTimeout(n.ctx, dialTimeout)
	defer cancel()
	if n.host.Network().Connectedness(p.ID) == network.Connected {
		return nil
	}
	// The callers limit their own rate. The swarm's backoff would block dials to a restarted peer for minutes.
	return n.host.Connect(network.WithForceDirectDial(ctx, "rate limited by the caller"), p)
}

// sleep waits for duration. It returns false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
