package p2p

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/gostream"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/trestle/trestle/internal/shareddata"
)

// postGRPC sends a raw body, and returns the raw reply and the gRPC status of the header and of the trailer.
func postGRPC(t *testing.T, from, to *testNode, m grpcMethod, body []byte) (reply []byte, header, trailer string) {
	stream := must(gostream.Dial(t.Context(), from.host, to.id(), m.protocolID))
	defer stream.Close()
	client := http.Client{Transport: &http.Transport{
		Protocols:   newPlaintextHTTP2(),
		DialContext: func(context.Context, string, string) (net.Conn, error) { return stream, nil },
	}}
	response, err := client.Post("http://node"+m.path, "application/grpc", bytes.NewReader(body))
	assertEqual(t, err, nil)
	defer response.Body.Close()
	assertEqual(t, response.Header.Get("Content-Type"), "application/grpc")
	reply = must(io.ReadAll(response.Body))
	return reply, response.Header.Get("Grpc-Status"), response.Trailer.Get("Grpc-Status")
}

func TestRecordedXGRCalls(t *testing.T) {
	t.Parallel()
	var calls []struct{ Stream, Method, Request, Reply string }
	assertEqual(t, json.Unmarshal(shareddata.Read(t, "xgr/libp2p-grpc.json"), &calls), nil)
	helloCall, findPeersCall := calls[0], calls[2]
	assertEqual(
		t,
		[]string{helloCall.Stream, helloCall.Method, findPeersCall.Stream, findPeersCall.Method},
		[]string{
			string(helloMethod.protocolID),
			helloMethod.path,
			string(findPeersMethod.protocolID),
			findPeersMethod.path,
		},
	)

	const recordedID = "16Uiu2HAm21fXL4Suew64vZze9mLZcXQxNxJRixpk6KiciyKKeX79"
	assertEqual(
		t,
		frameGRPCMessage(encodeStatus(must(peer.Decode(recordedID)), hubChain, false)),
		common.FromHex(helloCall.Reply),
	)
	assertEqual(
		t,
		frameGRPCMessage(appendProtoNumber(nil, requestCountField, maxPeersPerReply)),
		common.FromHex(findPeersCall.Request),
	)
	found := parseDiscoveryReply(
		must(readGRPCMessage(bytes.NewReader(common.FromHex(findPeersCall.Reply)))),
		ma.StringCast(anyPort),
	)
	assertEqual(t, len(found), 2)
	assertEqual(t, formatPeerAddr(found[0].Addrs[0], found[0].ID), "/ip4/127.0.0.1/tcp/34983/p2p/"+recordedID)
}

func TestHandshakeReply(t *testing.T) {
	t.Parallel()
	a := newTestNode(t, withPrivateMesh) // It also replies to peers that are not accepted.
	b := newTestNode(t, withPeers(a))
	b.waitForPeer(t, a)
	reply, _, trailer := postGRPC(t, b, a, helloMethod, common.FromHex("000000000318eb0c"))
	assertEqual(t, string(reply), "\x00\x00\x00\x00\x44\x0a\x3f\x0a\x06peerID\x12\x35"+a.id().String()+"\x18\xeb\x0c")
	assertEqual(t, trailer, "0")

	oversized := frameGRPCMessage(make([]byte, maxGRPCMessage+1))
	for _, invalidBody := range [][]byte{nil, {1, 0, 0, 0, 0}, {0, 0, 0, 0, 9}, oversized} {
		_, header, _ := postGRPC(t, b, a, helloMethod, invalidBody)
		assertEqual(t, header, "2")
	}
}

func TestProbe(t *testing.T) {
	t.Parallel()
	a, stopped := newTestNode(t, withPrivateMesh), newTestNode(t)
	closedAddr := stopped.Addrs()[0]
	assertEqual(t, stopped.Close(), nil)
	noHandshake := newTestNode(t)
	noHandshake.host.RemoveStreamHandler(helloMethod.protocolID)

	assertEqual(t, Probe(t.Context(), a.Addrs()[0], hubChain), nil)
	for _, c := range []struct {
		addr     string
		chain    uint64
		expected string
	}{
		{a.Addrs()[0], 5, "peer reports 1643, expected 5"},
		{closedAddr, hubChain, "cannot connect"},
		{a.listenAddr() + "/p2p/" + stopped.id().String(), hubChain, "peer id mismatch"},
		{noHandshake.Addrs()[0], hubChain, "the handshake failed"},
		{a.listenAddr(), hubChain, "invalid peer"},
	} {
		err := Probe(t.Context(), c.addr, c.chain)
		if err == nil || !strings.Contains(err.Error(), c.expected) || strings.Contains(err.Error(), "\n") {
			t.Errorf("expected %q, got %v", c.expected, err)
		}
	}
}

func TestFindPeersReply(t *testing.T) {
	t.Parallel()
	bootnode := newTestNode(t, withDiscovery)
	caller, listening := newTestNode(t, withPeers(bootnode)), newTestNode(t, withPeers(bootnode))
	dialOnly := newTestNode(t, withPeers(bootnode), func(c *Config, _ *timing) { c.Listen = nil })
	for _, node := range []*testNode{caller, listening, dialOnly} {
		waitForSubscriptions(t, bootnode, node)
	}
	query := func(from, to *testNode, count uint64) ([]byte, error) {
		return findPeersMethod.call(t.Context(), from.host, to.id(), appendProtoNumber(nil, requestCountField, count))
	}
	parseAddrs := func(reply []byte, err error) []string {
		return must(readProtoField(must(reply, err), replyNodesField)).strings
	}
	assertEqual(t, parseAddrs(query(caller, bootnode, 16)), listening.Addrs())
	assertEqual(t, len(parseAddrs(query(dialOnly, bootnode, 1))), 1)
	assertEqual(t, parseAddrs(query(bootnode, caller, 16)), nil) // discovery is off
	for _, count := range []uint64{0, 17} {
		if _, err := query(caller, bootnode, count); err == nil || !strings.Contains(err.Error(), `status "2"`) {
			t.Errorf("count %d: %v", count, err)
		}
	}
}

func TestDiscoveryKeepsOnlySubscribers(t *testing.T) {
	t.Parallel()
	bootnode := newTestNode(t, withDiscovery)
	other := newTestNode(t, withPeers(bootnode))
	nonSubscriber := must(newHost(newIdentity()))
	defer nonSubscriber.Close()
	assertEqual(t, nonSubscriber.Network().Listen(ma.StringCast(anyPort)), nil)
	assertEqual(t, nonSubscriber.Connect(t.Context(), must(parsePeers(bootnode.Addrs()))[0]), nil)

	discoverer := newTestNode(
		t,
		withDiscovery,
		withPeers(bootnode),
		func(_ *Config, timing *timing) { timing.gracePeriod = time.Second },
	)
	var remote *peerState
	waitUntil(
		t,
		"the plain node is found",
		func() bool { remote = discoverer.lookupPeer(nonSubscriber.ID()); return remote != nil },
	)
	waitForSubscriptions(t, discoverer, other)
	waitForDisconnect(t, remote)
	assertEqual(t, discoverer.hasSubscriber(other), true)
}

// No address here is dialled.
func TestDiscoveryIgnoresPrivateAddrsFromPublicPeer(t *testing.T) {
	id := "/p2p/" + must(peer.IDFromPrivateKey(newIdentity())).String()
	var reply []byte
	for _, text := range []string{
		"/ip4/127.0.0.1/tcp/1" + id, "/ip4/10.0.0.1/tcp/1" + id, "/ip4/11.0.0.1/tcp/1" + id, id, "noise",
	} {
		reply = appendProtoString(reply, replyNodesField, text)
	}
	assertEqual(t, len(parseDiscoveryReply(reply, ma.StringCast("/ip4/10.0.0.2/tcp/1"))), 3)
	found := parseDiscoveryReply(reply, ma.StringCast("/ip4/11.0.0.2/tcp/1"))
	assertEqual(t, len(found), 1)
	assertEqual(t, found[0].Addrs[0].String(), "/ip4/11.0.0.1/tcp/1")
}

func FuzzGRPC(f *testing.F) {
	id := must(peer.IDFromPrivateKey(newIdentity()))
	f.Add(frameGRPCMessage(encodeStatus(id, hubChain, true)))
	f.Add(frameGRPCMessage(appendProtoString(nil, replyNodesField, formatPeerAddr(ma.StringCast(anyPort), id))))
	f.Fuzz(func(t *testing.T, data []byte) {
		if message, err := readGRPCMessage(bytes.NewReader(data)); err == nil {
			assertEqual(t, frameGRPCMessage(message), data)
		}
		for _, p := range parseDiscoveryReply(data[min(len(data), grpcPrefixSize):], ma.StringCast(anyPort)) {
			assertEqual(t, isTCP(p.Addrs[0]), true)
		}
	})
}
