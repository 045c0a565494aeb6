package p2p

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

// maxUnauthorizedPeers limits inbound peers that are neither configured nor authorized, which reserves connections for
// the committee.
const maxUnauthorizedPeers = 128

// maxPendingStreams limits the inbound streams of a peer that is not yet accepted: one for gossip and one for
// discovery. Such a stream is not read, so all that is written to it stays in memory.
const maxPendingStreams = 2

// authorization holds the addresses that may join the mesh.
type authorization struct {
	mu         sync.Mutex
	members    []common.Address
	authorizer func(common.Address) bool
	changed    chan struct{}
}

// SetMembers sets the validators of all networks. They are authorized, and their compact frames are forwarded.
func (n *Node) SetMembers(members []common.Address) {
	members = slices.Compact(slices.SortedFunc(slices.Values(members), common.Address.Cmp))
	n.authorization.update(func(a *authorization) bool {
		isUnchanged := slices.Equal(a.members, members)
		a.members = members
		return !isUnchanged
	})
}

// SetAuthorizer sets the predicate by which a private mesh authorizes addresses that are not members: staked candidates
// and authorized relayers. isAuthorized is called concurrently, and may block briefly.
func (n *Node) SetAuthorizer(isAuthorized func(common.Address) bool) {
	n.authorization.update(func(a *authorization) bool {
		a.authorizer = isAuthorized
		return true
	})
}

// update runs edit under the lock, and notifies the watchers if edit reports a change.
func (a *authorization) update(edit func(*authorization) (hasChanged bool)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if edit(a) && a.changed != nil {
		close(a.changed)
		a.changed = nil
	}
}

// watchChanges returns a channel that is closed at the next change.
func (a *authorization) watchChanges() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.changed == nil {
		a.changed = make(chan struct{})
	}
	return a.changed
}

func (a *authorization) isMember(address common.Address) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, found := slices.BinarySearchFunc(a.members, address, common.Address.Cmp)
	return found
}

func (a *authorization) isAuthorizedNonMember(address common.Address) bool {
	a.mu.Lock()
	isAuthorized := a.authorizer
	a.mu.Unlock()
	return isAuthorized != nil && isAuthorized(address)
}

// isAuthorized reports whether remote is a configured peer, or is bound to an authorized address.
func (n *Node) isAuthorized(remote *peerState) bool {
	address := remote.address.Load()
	return remote.isConfigured ||
		address != nil &&
			(n.authorization.isMember(*address) || n.config.Private && n.authorization.isAuthorizedNonMember(*address))
}

// monitorPeer fetches the address that remote is bound to (see binding.go), then re-evaluates its authorization until
// it disconnects.
func (n *Node) monitorPeer(remote *peerState) {
	graceCtx, cancel := context.WithTimeout(remote.ctx, n.timing.gracePeriod)
	defer cancel()
	if address, err := n.fetchBinding(graceCtx, remote.id); err == nil {
		remote.address.Store(&address)
	}
	graceEnd := graceCtx.Done()
	for remote.ctx.Err() == nil {
		changed := n.authorization.watchChanges()
		if reason := n.updateAuthorization(remote, graceCtx.Err() == nil); reason != "" {
			n.disconnectPeer(remote, reason)
			return
		}
		select {
		case <-changed:
		case <-graceEnd:
			graceEnd = nil
		case <-time.After(n.timing.recheckInterval):
		case <-remote.ctx.Done():
		}
	}
}

// updateAuthorization accepts remote if it is authorized, and returns a non-empty reason if remote must be
// disconnected. An unauthorized peer is kept while isInGracePeriod, because a node that has just started does not know
// the members yet.
func (n *Node) updateAuthorization(remote *peerState, isInGracePeriod bool) (reason string) {
	isAuthorized := n.isAuthorized(remote)
	remote.isUnauthorized.Store(remote.isInbound && !isAuthorized)
	switch {
	case isAuthorized:
		select {
		case <-remote.accepted:
		default:
			close(remote.accepted)
		}
	case n.config.Private && remote.isAccepted():
		n.config.Log.Info("peer authorization revoked", "peer", remote.id, "address", remote.boundAddress())
		return "authorization revoked"
	case n.config.Private && !isInGracePeriod:
		return "not authorized within the grace period"
	case remote.isInbound && n.countUnauthorized() > maxUnauthorizedPeers:
		return "too many unauthorized peers"
	case !remote.isInbound && !isInGracePeriod && !remote.isSubscribed.Load():
		return "discovered peer did not subscribe"
	}
	return ""
}

func (n *Node) countUnauthorized() int {
	return len(n.filterPeers(func(remote *peerState) bool { return remote.isUnauthorized.Load() }))
}

// gatedHost is the host that gossip and discovery use.
//
// SECURITY: no stream is opened or handled until its peer is accepted.
type gatedHost struct {
	host.Host
	node *Node
}

var errNotAccepted = errors.New("peer is not accepted")

// waitUntilAccepted blocks until peer id is accepted. It fails if the peer disconnects or ctx ends first.
func (g gatedHost) waitUntilAccepted(ctx context.Context, id peer.ID) error {
	remote := g.node.lookupPeer(id)
	if remote == nil {
		return errNotAccepted
	}
	select {
	case <-remote.accepted:
	case <-remote.ctx.Done():
	case <-ctx.Done():
	}
	if !remote.isAccepted() {
		return errNotAccepted
	}
	return nil
}

// reserveStream counts a new inbound stream of peer id, and reports whether it is within maxPendingStreams. Streams of
// an accepted peer are not counted.
func (g gatedHost) reserveStream(id peer.ID) bool {
	remote := g.node.lookupPeer(id)
	return remote != nil && (remote.isAccepted() || remote.pendingStreams.Add(1) <= maxPendingStreams)
}

func (g gatedHost) SetStreamHandler(id protocol.ID, handle network.StreamHandler) {
	g.Host.SetStreamHandler(id, func(s network.Stream) {
		if id := s.Conn().RemotePeer(); !g.reserveStream(id) || g.waitUntilAccepted(g.node.ctx, id) != nil {
			_ = s.Reset() // The stream is discarded either way.
			return
		}
		handle(s)
	})
}

func (g gatedHost) NewStream(ctx context.Context, id peer.ID, protocols ...protocol.ID) (network.Stream, error) {
	if err := g.waitUntilAccepted(ctx, id); err != nil {
		return nil, err
	}
	return g.Host.NewStream(network.WithNoDial(ctx, "admission is per connection"), id, protocols...)
}
