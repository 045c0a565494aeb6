package p2p

import (
	"bufio"
	"bytes"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	"golang.org/x/net/http2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/trestle/trestle/messages/xita"
)

// connectBareHost connects a host that has only the handlers that prepare registers.
func connectBareHost(t *testing.T, to *testNode, prepare func(host.Host)) host.Host {
	h := must(newHost(newIdentity()))
	t.Cleanup(func() { _ = h.Close() })
	prepare(h)
	assertEqual(t, h.Connect(t.Context(), must(parsePeers(to.Addrs()))[0]), nil)
	return h
}

func encodeField(number protowire.Number, content []byte) []byte {
	return appendProtoString(nil, number, string(content))
}

func TestPacketLimits(t *testing.T) {
	t.Parallel()
	encodeEmptyMessages := func(n int) []byte { return bytes.Repeat(encodeField(2, nil), n) }
	newControlEncoder := func(field protowire.Number) func(int) []byte {
		return func(n int) []byte { return encodeField(controlField, encodeField(field, encodeEmptyMessages(n))) }
	}
	for name, input := range map[string]struct {
		limit  int
		packet func(n int) []byte
	}{
		"bytes":    {maxPacketBytes, func(n int) []byte { return encodeField(2, make([]byte, n-4)) }},
		"messages": {maxPacketEntries, encodeEmptyMessages},
		"control entries": {maxPacketEntries, func(n int) []byte {
			return encodeField(controlField, encodeEmptyMessages(n-1))
		}},
		"IDs":             {(maxPacketEntries - 2) * idsPerEntry, newControlEncoder(1)},
		"suggested peers": {maxPacketEntries - 2, newControlEncoder(pruneField)},
	} {
		atLimit := protowire.AppendBytes(nil, input.packet(input.limit))
		overLimit := protowire.AppendBytes(nil, input.packet(input.limit+1))
		if actual, err := readPacket(bufio.NewReader(bytes.NewReader(atLimit))); !bytes.Equal(actual, atLimit) {
			t.Errorf("%s at the limit: %v", name, err)
		}
		a := newTestNode(t)
		s := must(connectBareHost(t, a, func(host.Host) {}).NewStream(t.Context(), a.id(), pubsub.GossipSubID_v11))
		_, _ = s.Write(overLimit) // The worker may end the stream first.
		waitUntil(t, name+" over the limit are counted", func() bool { return a.getShedCount(ShedTooLarge) == 1 })
	}
}

func TestMessageOverheadLimit(t *testing.T) {
	t.Parallel()
	a := newTestNode(t)
	m := &pb.Message{Topic: new(xita.Topic), Seqno: make([]byte, sequenceSize), Key: make([]byte, maxMessageOverhead)}
	s := must(connectBareHost(t, a, func(host.Host) {}).NewStream(t.Context(), a.id(), pubsub.GossipSubID_v11))
	must(s.Write(protowire.AppendBytes(nil, must(proto.Marshal(&pb.RPC{Publish: []*pb.Message{m}})))))
	waitUntil(t, "it is counted", func() bool { return a.getShedCount(ShedTooLarge) == 1 })
}

func TestSlowReadersAreDisconnected(t *testing.T) {
	t.Parallel()
	reader := newTestNode(t)
	a := newTestNode(t, withPeers(reader))
	waitForSubscriptions(t, a, reader)
	honest, stalled := a.lookupPeer(reader.id()), make([]*peerState, 3)
	subscription := must(
		proto.Marshal(&pb.RPC{Subscriptions: []*pb.RPC_SubOpts{{Subscribe: new(true), Topicid: new(xita.Topic)}}}),
	)
	for i := range stalled {
		h := connectBareHost(
			t,
			a,
			func(h host.Host) { h.SetStreamHandler(pubsub.GossipSubID_v11, func(network.Stream) {}) },
		)
		stream := must(h.NewStream(t.Context(), a.id(), pubsub.GossipSubID_v11))
		must(stream.Write(protowire.AppendBytes(nil, subscription)))
		waitUntil(t, "it subscribes", func() bool { return slices.Contains(a.gossip.xitaTopic.ListPeers(), h.ID()) })
		stalled[i] = a.lookupPeer(h.ID())
	}
	for range 4 * smallQueueBytes / xita.MaxFrame {
		assertEqual(t, a.gossip.xitaTopic.Publish(t.Context(), make([]byte, xita.MaxFrame)), nil)
	}
	waitUntil(t, "only unread bytes are counted", func() bool {
		return honest.queuedBytes.Load() < smallQueueBytes && stalled[0].queuedBytes.Load() > 3*smallQueueBytes
	})

	// The unauthorized peers exceed their shared limit. Only the one with the longest queue is disconnected.
	honest.queuedBytes.Store(maxQueuedBytes - smallQueueBytes)
	const third = maxUnauthorizedQueuedBytes / 3
	for i, size := range []int64{third, maxQueuedBytes - 5*smallQueueBytes, third} {
		stalled[i].queuedBytes.Store(size)
	}
	waitUntil(t, "one peer is disconnected", func() bool { return !stalled[1].isAccepted() })
	assertEqual(t, stalled[0].isAccepted() && stalled[2].isAccepted() && honest.isAccepted(), true)
	honest.queuedBytes.Store(maxQueuedBytes + smallQueueBytes)
	waitUntil(
		t,
		"an authorized peer is disconnected at the per-peer limit",
		func() bool { return !honest.isAccepted() },
	)
}

func TestHTTP2FrameRateLimit(t *testing.T) {
	t.Parallel()
	a := newTestNode(t)
	s := must(connectBareHost(t, a, func(host.Host) {}).NewStream(t.Context(), a.id(), helloMethod.protocolID))
	must(s.Write([]byte(http2.ClientPreface)))
	frames := http2.NewFramer(s, s)
	assertEqual(t, frames.WriteSettings(), nil)
	responseCount := 0
	for ; responseCount < 40*http2FrameBurst && frames.WritePing(false, [8]byte{}) == nil; responseCount++ {
		frame, err := frames.ReadFrame()
		for err == nil && frame.Header().Type != http2.FramePing {
			frame, err = frames.ReadFrame()
		}
		if err != nil {
			break
		}
	}
	if responseCount < http2FrameBurst-1 || responseCount == 40*http2FrameBurst {
		t.Errorf("%d pings were answered", responseCount)
	}
}

// Loopback is exempt from the per-address limit, so the test uses only the counters and opens no socket.
func TestOpenConnectionsAreLimited(t *testing.T) {
	t.Parallel()
	fixedID := must(peer.IDFromPrivateKey(newEd25519Identity()))
	newPeerID := func() peer.ID { return must(peer.IDFromPrivateKey(newEd25519Identity())) }
	for _, input := range []struct {
		addr  string
		dir   network.Direction
		id    func() peer.ID
		limit int
	}{
		{"/ip4/192.0.2.1", network.DirOutbound, newPeerID, maxConnsPerIP},
		{"/ip6/2001:db8::1", network.DirOutbound, newPeerID, maxConnsPerIP},
		{"/ip4/127.0.0.1", network.DirInbound, newPeerID, maxInboundConns},
		{"/ip4/127.0.0.1", network.DirInbound, func() peer.ID { return fixedID }, maxConnsPerPeer},
	} {
		resources, openCount := must(newResourceManager()), 0
		for range 10 * input.limit {
			if scope, err := resources.OpenConnection(
				input.dir,
				true,
				ma.StringCast(input.addr+"/tcp/1478"),
			); err == nil &&
				scope.SetPeer(input.id()) == nil {
				openCount++
			}
		}
		assertEqual(t, resources.Close(), nil)
		assertEqual(t, openCount, input.limit)
	}
}

func TestGlobalRateLimitBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, id, start := t.Context(), peer.ID("a peer"), time.Now()
		n := &Node{ctx: ctx, peers: map[peer.ID]*peerState{id: {ctx: ctx}}}
		validate := newReceiver(n).newValidator(func(origin, *pubsub.Message) bool { return true })
		for range messageBurst + 2*messagesPerSecond {
			assertEqual(t, validate(&pubsub.Message{Message: &pb.Message{From: []byte(id)}}), true)
		}
		assertEqual(t, time.Since(start).Round(time.Millisecond), 2*time.Second)
	})
}

func FuzzPacket(f *testing.F) {
	f.Add(must(proto.Marshal(&pb.RPC{Publish: []*pb.Message{{}}, Control: &pb.ControlMessage{
		Ihave: []*pb.ControlIHave{{MessageIDs: []string{"a"}}}, Prune: []*pb.ControlPrune{{Peers: []*pb.PeerInfo{{}}}},
	}})))
	f.Fuzz(func(t *testing.T, packet []byte) {
		var rpc pb.RPC
		weight := computePacketWeight(packet)
		_ = proto.Unmarshal(packet, &rpc) // Entries decoded before an error use memory too.
		c := rpc.GetControl()
		entryCount := len(rpc.Publish) + len(rpc.Subscriptions) +
			len(c.GetIhave()) + len(c.GetIwant()) + len(c.GetGraft()) + len(c.GetPrune()) + len(c.GetIdontwant())
		if weight < entryCount*idsPerEntry {
			t.Errorf("%d entries have weight %d", entryCount, weight)
		}
	})
}
