package p2p

import (
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/trestle/trestle/messages"
)

func withIdentity(key crypto.PrivKey) option { return func(c *Config, _ *timing) { c.Key = key } }

func (node *testNode) listenAddr() string { return node.host.Network().ListenAddresses()[0].String() }

func TestStartRejectsInvalidConfig(t *testing.T) {
	t.Parallel()
	running := newTestNode(t)
	for expected, config := range map[string]Config{
		"is in use":      {Listen: []string{anyPort, running.listenAddr()}},
		"listen address": {Listen: []string{"127.0.0.1:1478"}},
		"only plain TCP": {Listen: []string{"/ip4/127.0.0.1/udp/1478/quic-v1"}},
		"/p2p/16Uiu2":    {Peers: []string{running.listenAddr()}},
	} {
		config.Key, config.Deliver = newIdentity(), func(messages.InboundFrames) bool { return true }
		if _, err := Start(
			config,
		); err == nil || !strings.Contains(err.Error(), expected) ||
			strings.Contains(err.Error(), "\n") {
			t.Errorf("expected %q, got %v", expected, err)
		}
	}
}

func TestPeersAndAddrs(t *testing.T) {
	t.Parallel()
	a, key := newTestNode(t), newIdentity()
	self := "/ip4/127.0.0.1/tcp/1/p2p/" + must(peer.IDFromPrivateKey(key)).String()
	b := newTestNode(t, withoutValidatorKey, withIdentity(key), func(c *Config, _ *timing) {
		c.Listen, c.Peers = nil, []string{self, " " + a.Addrs()[0] + "\r\n"}
	})
	waitForSubscriptions(t, a, b)
	waitUntil(t, "the binding is read", func() bool { return b.Peers()[0].Address == a.address })
	peers := b.Peers()
	assertEqual(t, peers[0].ConnectedAt.IsZero(), false)
	assertEqual(t, peers, []PeerInfo{
		{
			ID:          a.id().String(),
			Addr:        a.listenAddr(),
			Configured:  true,
			Subscribed:  true,
			Compact:     true,
			Address:     a.address,
			ConnectedAt: peers[0].ConnectedAt,
		},
	})
	assertEqual(t, a.Peers()[0].Inbound, true)
	assertEqual(t, a.Addrs(), []string{a.listenAddr() + "/p2p/" + a.id().String()})
	assertEqual(t, len(b.Addrs()), 0)

	assertEqual(t, b.Close(), nil)
	waitUntil(
		t,
		"its state is gone",
		func() bool { return len(a.filterPeers(func(*peerState) bool { return true })) == 0 },
	)
}

func TestRestartedPeerIsRedialed(t *testing.T) {
	t.Parallel()
	key := newIdentity()
	a := newTestNode(t, withIdentity(key))
	b, addr := newTestNode(t, withPeers(a)), a.listenAddr()
	for round := range 3 {
		waitForSubscriptions(t, a, b)
		a.publish(t, a.newVote(round))
		b.publish(t, b.newVote(round))
		a.waitForFrame(t, b.newCompressedVote(round))
		b.waitForFrame(t, a.newCompressedVote(round))
		assertEqual(t, a.Close(), nil)
		a = newTestNode(t, withIdentity(key), func(c *Config, _ *timing) { c.Listen = []string{addr} })
	}
}

// After a power failure the remote side still holds the old connection. The test keeps the old node running to hold it
// open; that node does not redial.
func TestReconnectAfterUndetectedCrash(t *testing.T) {
	t.Parallel()
	a, key := newTestNode(t, func(_ *Config, timing *timing) { timing.staleAge = 0 }), newIdentity()
	crashed := newTestNode(t, withIdentity(key))
	assertEqual(t, crashed.dial(must(parsePeers(a.Addrs()))[0]), nil)
	waitForSubscriptions(t, a, crashed)

	restarted := newTestNode(t, withIdentity(key), withPeers(a))
	waitUntil(t, "frames reach it again", func() bool {
		a.publish(t, a.newVote(0))
		time.Sleep(20 * time.Millisecond)
		return len(restarted.listFrames()) > 0
	})
	restarted.publish(t, restarted.newVote(0))
	a.waitForFrame(t, restarted.newCompressedVote(0))
}

func TestNewConnectionClosesStaleOne(t *testing.T) {
	t.Parallel()
	a, key := newTestNode(
		t,
		func(_ *Config, timing *timing) { timing.staleAge, timing.repairInterval = 0, testTimeout },
	), newIdentity()
	crashed := newTestNode(t, withIdentity(key))
	assertEqual(t, crashed.dial(must(parsePeers(a.Addrs()))[0]), nil)
	old := a.waitForPeer(t, crashed)
	newTestNode(t, withIdentity(key), withPeers(a))
	waitForDisconnect(t, old)
}

func TestLostSubscriptionIsRepaired(t *testing.T) {
	t.Parallel()
	a := newTestNode(t, func(_ *Config, timing *timing) { timing.repairInterval = 100 * time.Millisecond })
	b := newTestNode(t, withPeers(a))
	waitForSubscriptions(t, a, b)
	old := a.lookupPeer(b.id())
	for _, s := range a.host.Network().ConnsToPeer(b.id())[0].GetStreams() {
		if s.Stat().Direction == network.DirOutbound { // Gossipsub then discards the peer's subscriptions.
			_ = s.Reset()
		}
	}
	waitForDisconnect(t, old)
	waitForSubscriptions(t, a, b)
	a.publish(t, a.newVote(0))
	b.waitForFrame(t, a.newCompressedVote(0))
}
