package p2p

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	ethcrypto "github.com/ethereum/go-ethereum/crypto"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"go.uber.org/goleak"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	anyPort     = "/ip4/127.0.0.1/tcp/0"
	hubChain    = 1643
	testTimeout = 60 * time.Second
)

var (
	committee = common.Hash{0xc0}
	route     = xita.RouteKey{Source: 7, Destination: 9, ID: common.Hash{1}}
	// testTiming has no interval that can expire on a slow machine. A test shortens the one that it tests.
	testTiming = timing{
		gracePeriod:       testTimeout,
		recheckInterval:   testTimeout,
		discoveryInterval: 20 * time.Millisecond,
		repairInterval:    time.Second,
		staleAge:          testTimeout,
	}
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testNode is a real node on loopback that records what it delivers and sheds.
type testNode struct {
	*Node
	address common.Address

	recordMu   sync.Mutex
	delivered  []messages.InboundFrames
	shedCounts map[string]int
}

type option func(*Config, *timing)

func withPeers(nodes ...*testNode) option {
	return func(c *Config, _ *timing) {
		for _, node := range nodes {
			c.Peers = append(c.Peers, node.Addrs()...)
		}
	}
}

func withPrivateMesh(c *Config, _ *timing)     { c.Private = true }
func withDiscovery(c *Config, _ *timing)       { c.Discover = true }
func withoutValidatorKey(c *Config, _ *timing) { c.Validator = nil }

func newTestNode(t testing.TB, options ...option) *testNode {
	t.Helper()
	key := must(ethcrypto.GenerateKey())
	node := &testNode{address: deriveAddress(key), shedCounts: map[string]int{}}
	config, timing := Config{
		Key: newIdentity(), Listen: []string{anyPort}, ChainID: hubChain, Committee: committee, Validator: key,
		Deliver: func(inbound messages.InboundFrames) bool {
			node.recordMu.Lock()
			defer node.recordMu.Unlock()
			node.delivered = append(node.delivered, inbound)
			return true
		},
		Shed: func(reason string) {
			node.recordMu.Lock()
			defer node.recordMu.Unlock()
			node.shedCounts[reason]++
		},
	}, testTiming
	for _, apply := range options {
		apply(&config, &timing)
	}
	node.Node = must(start(config, timing))
	t.Cleanup(func() { _ = node.Close() })
	return node
}

func newIdentity() crypto.PrivKey {
	key, _, _ := crypto.GenerateSecp256k1Key(rand.Reader)
	return key
}

// newEd25519Identity is for tests that sign thousands of times: secp256k1 is slow under the race detector.
func newEd25519Identity() crypto.PrivKey {
	key, _, _ := crypto.GenerateEd25519Key(rand.Reader)
	return key
}

func deriveAddress(key *ecdsa.PrivateKey) common.Address {
	return ethcrypto.PubkeyToAddress(key.PublicKey)
}

func (node *testNode) id() peer.ID { return node.host.ID() }

func (node *testNode) listInbound() []messages.InboundFrames {
	node.recordMu.Lock()
	defer node.recordMu.Unlock()
	return slices.Clone(node.delivered)
}

func (node *testNode) listFrames() (frames []xita.Frame) {
	for _, inbound := range node.listInbound() {
		frames = append(frames, inbound.Frames...)
	}
	return frames
}

func (node *testNode) getShedCount(reason string) int {
	node.recordMu.Lock()
	defer node.recordMu.Unlock()
	return node.shedCounts[reason]
}

func (node *testNode) assertNothingShed(t testing.TB) {
	t.Helper()
	for _, reason := range ShedReasons {
		if n := node.getShedCount(reason); n > 0 {
			t.Errorf("shed %d as %s", n, reason)
		}
	}
}

func (node *testNode) publish(t testing.TB, frames ...xita.Frame) {
	t.Helper()
	for _, frame := range frames {
		assertEqual(t, node.Publish(t.Context(), frame), nil)
	}
}

// waitForFrame waits until frame is delivered, and returns the delivery that contains it.
func (node *testNode) waitForFrame(t testing.TB, frame xita.Frame) (found messages.InboundFrames) {
	t.Helper()
	waitUntil(t, "the frame arrives", func() bool {
		return slices.ContainsFunc(node.listInbound(), func(inbound messages.InboundFrames) bool {
			found = inbound
			return reflect.DeepEqual(inbound.Frames[0], frame)
		})
	})
	return found
}

func (node *testNode) hasSubscriber(other *testNode) bool {
	return slices.ContainsFunc(
		node.Peers(),
		func(p PeerInfo) bool { return p.ID == other.id().String() && p.Subscribed && p.Compact },
	)
}

func waitForSubscriptions(t testing.TB, a, b *testNode) {
	t.Helper()
	waitUntil(t, "both peers are subscribed", func() bool { return a.hasSubscriber(b) && b.hasSubscriber(a) })
}

// newVote returns the node's uncompressed vote for transfer n. This package never verifies BLS signatures.
func (node *testNode) newVote(n int) xita.Vote {
	a := common.Address{1}
	return xita.Vote{
		Message: xita.DirectMessage{
			SourceChainID: 7, Route: route, SetID: 1, SourceBlock: uint64(n) + 1, SourceRegistry: a, Gateway: a,
			SourceRouter: a, SourceMailbox: a, DestinationRouter: a, Fee: xita.Wei{31: 1}, MessageID: common.Hash{2},
			DestinationISM: a, DestinationRegistry: a,
		},
		Signer: node.address, Signature: bytes.Repeat([]byte{1}, xita.UncompressedSize),
	}
}

// newCompressedVote is newVote as an XITA frame delivers it.
func (node *testNode) newCompressedVote(n int) xita.Vote {
	vote := node.newVote(n)
	vote.Signature = vote.Signature.Compressed()
	return vote
}

// waitUntil polls condition, because real sockets cannot run in virtual time.
func waitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout / 2); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

func assertEqual[T any](t testing.TB, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Fatalf("actual   %+v\nexpected %+v", actual, expected)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
