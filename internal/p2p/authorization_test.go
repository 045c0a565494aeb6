package p2p

import (
	"io"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/trestle/trestle/messages/xita"
)

// waitForPeer waits until node has a connection to other, accepted or not.
func (node *testNode) waitForPeer(t *testing.T, other *testNode) (remote *peerState) {
	t.Helper()
	waitUntil(t, "the peer connects", func() bool { remote = node.lookupPeer(other.id()); return remote != nil })
	return remote
}

func waitForDisconnect(t *testing.T, remote *peerState) {
	t.Helper()
	waitUntil(t, "the peer is disconnected", func() bool { return remote.ctx.Err() != nil })
}

func TestBindingEncoding(t *testing.T) {
	t.Parallel()
	a := newTestNode(t)
	b := newTestNode(t, withPeers(a))
	waitForSubscriptions(t, a, b)
	binding := must(io.ReadAll(must(b.host.NewStream(t.Context(), a.id(), "/trestle/binding/1"))))
	hash := crypto.Keccak256([]byte("TRESTLE_PEER_BINDING_V1"), committee[:], must(a.id().MarshalBinary()))
	assertEqual(t, crypto.PubkeyToAddress(*must(crypto.SigToPub(hash, binding))), a.address)
}

func TestPrivateMeshAcceptsAuthorizedPeers(t *testing.T) {
	t.Parallel()
	configured := newTestNode(t, withoutValidatorKey)
	a := newTestNode(t, withPrivateMesh, withPeers(configured))
	member, relayer := newTestNode(t, withPrivateMesh, withPeers(a)), newTestNode(t, withPeers(a))
	a.SetMembers([]common.Address{member.address})
	a.SetAuthorizer(func(address common.Address) bool { return address == relayer.address })
	for i, node := range []*testNode{configured, member, relayer} {
		waitForSubscriptions(t, a, node)
		node.publish(t, node.newVote(i))
		a.publish(t, a.newVote(i))
		a.waitForFrame(t, node.newCompressedVote(i))
		node.waitForFrame(t, a.newCompressedVote(i))
	}
}

func TestPendingStreamLimit(t *testing.T) {
	t.Parallel()
	a, unauthorized := newTestNode(t, withPrivateMesh), must(newHost(newEd25519Identity()))
	defer unauthorized.Close()
	assertEqual(t, unauthorized.Connect(t.Context(), peer.AddrInfo{ID: a.id(), Addrs: a.host.Addrs()}), nil)
	const streamCount = 8
	var endedCount atomic.Int32
	for range streamCount {
		go func() {
			if s, err := unauthorized.NewStream(t.Context(), a.id(), findPeersMethod.protocolID); err == nil {
				_, _ = io.Copy(io.Discard, s)
			}
			endedCount.Add(1)
		}()
	}
	waitUntil(t, "the rest are reset", func() bool { return endedCount.Load() == streamCount-maxPendingStreams })
	assertEqual(t, a.lookupPeer(unauthorized.ID()) != nil, true)
}

func TestNoTrafficBeforeAuthorization(t *testing.T) {
	t.Parallel()
	a := newTestNode(t, withPrivateMesh, withDiscovery)
	member, candidate := newTestNode(t, withPeers(a)), newTestNode(t, withPeers(a), withDiscovery)
	a.SetMembers([]common.Address{member.address})
	waitForSubscriptions(t, a, member)
	remote := a.waitForPeer(t, candidate)
	waitUntil(t, "its binding is read", func() bool { return remote.boundAddress() == candidate.address })

	candidate.publish(t, candidate.newVote(0))
	a.publish(t, a.newVote(0))
	member.waitForFrame(t, a.newCompressedVote(0))
	time.Sleep(10 * testTiming.discoveryInterval) // Allow time for traffic that must not arrive.
	assertEqual(t, remote.isSubscribed.Load(), false)
	assertEqual(t, a.listFrames(), nil)
	assertEqual(t, len(a.Peers()), 1)
	assertEqual(t, candidate.listFrames(), nil)
	assertEqual(t, len(candidate.Peers()), 1) // Discovery returned no addresses.
	assertEqual(t, candidate.Peers()[0].Subscribed, false)

	a.SetMembers([]common.Address{member.address, candidate.address})
	waitForSubscriptions(t, a, candidate)
	assertEqual(t, remote.isAccepted(), true)
}

func TestPrivateMeshRejectsUnauthorizedPeers(t *testing.T) {
	t.Parallel()
	a := newTestNode(t, withPrivateMesh, func(_ *Config, timing *timing) {
		timing.gracePeriod = 500 * time.Millisecond
	})
	member := newTestNode(t)
	otherCommitteeNode := newTestNode(t, func(c *Config, _ *timing) { c.Committee = common.Hash{1} })
	a.SetMembers([]common.Address{member.address, otherCommitteeNode.address})
	a.SetAuthorizer(func(address common.Address) bool { return address == common.Address{} })

	replayer, unresponsive := newTestNode(t), newTestNode(t)
	copied := must(crypto.Sign(hashBinding(committee, member.id()), member.config.Validator))
	replayer.host.SetStreamHandler(bindingProtocol, func(s network.Stream) { _, _ = s.Write(copied) })
	unresponsive.host.SetStreamHandler(bindingProtocol, func(network.Stream) {})

	var peers []*peerState
	for _, node := range []*testNode{
		newTestNode(t), newTestNode(t, withoutValidatorKey), otherCommitteeNode, replayer, unresponsive,
	} {
		assertEqual(t, node.dial(must(parsePeers(a.Addrs()))[0]), nil)
		peers = append(peers, a.waitForPeer(t, node))
		assertEqual(t, node.PublishVotes(t.Context(), []xita.Vote{node.newVote(0)}) == nil,
			node.config.Validator != nil)
	}
	for i, remote := range peers {
		waitForDisconnect(t, remote)
		select {
		case <-remote.accepted:
			t.Errorf("peer %d was accepted", i)
		default:
		}
	}
	waitUntil(t, "the connections close", func() bool { return len(a.host.Network().Conns()) == 0 })
	assertEqual(t, a.listFrames(), nil)
}

func TestRevokedPeerIsDisconnected(t *testing.T) {
	t.Parallel()
	t.Run("a member immediately", func(t *testing.T) {
		a := newTestNode(t, withPrivateMesh)
		b := newTestNode(t, withPeers(a))
		a.SetMembers([]common.Address{b.address})
		waitForSubscriptions(t, a, b)
		remote := a.waitForPeer(t, b)
		a.SetMembers(nil)
		waitForDisconnect(t, remote)
		assertEqual(t, a.Peers(), nil)
	})
	t.Run("a relayer at the next check", func(t *testing.T) {
		a := newTestNode(t, withPrivateMesh, func(_ *Config, timing *timing) {
			timing.recheckInterval = 20 * time.Millisecond
		})
		b := newTestNode(t, withPeers(a))
		var isRevoked atomic.Bool
		a.SetAuthorizer(func(common.Address) bool { return !isRevoked.Load() })
		waitForSubscriptions(t, a, b)
		remote := a.waitForPeer(t, b)
		isRevoked.Store(true)
		waitForDisconnect(t, remote)
		assertEqual(t, a.Peers(), nil)
	})
}

func TestUnauthorizedPeerLimitExemptsMembers(t *testing.T) {
	t.Parallel()
	a, member, unauthorized := newTestNode(t), newTestNode(t), newTestNode(t)
	a.SetMembers([]common.Address{member.address})
	target := must(parsePeers(a.Addrs()))[0]
	a.mu.Lock()
	for i := range maxUnauthorizedPeers - 1 { // Use all slots but one.
		placeholder := &peerState{id: peer.ID(strconv.Itoa(i)), ctx: a.ctx}
		placeholder.isUnauthorized.Store(true)
		a.peers[placeholder.id] = placeholder
	}
	a.mu.Unlock()
	last := newTestNode(t, withPeers(a))
	waitForSubscriptions(t, a, last)
	waitUntil(t, "the peer is counted as unauthorized", a.waitForPeer(t, last).isUnauthorized.Load)

	_ = unauthorized.dial(target) // It may be disconnected before identify completes.
	waitUntil(t, "the unauthorized peer is disconnected", func() bool { return len(unauthorized.Peers()) == 0 })
	assertEqual(t, member.dial(target), nil)
	waitForSubscriptions(t, a, member)
	waitUntil(t, "the others remain", func() bool { return len(a.Peers()) == 2 })
}
