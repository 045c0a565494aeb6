//go:build chaos

package chaos

import (
	"bytes"
	"context"
	encoding "encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/core/test"
	"github.com/libp2p/go-libp2p/p2p/net/gostream"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/trestle/trestle/internal/p2p"
)

const (
	grpcLimit   = 8 * kibibyte
	streamLimit = 16

	identityStream, discoveryStream, bindingStream protocol.ID = "/id/0.1", "/disc/0.1", "/trestle/binding/1"
)

// testStreamLimits calls the worker as an XGR node would.
func testStreamLimits(t *testing.T) {
	const headerLimit, unauthorizedPeerLimit = 4 * kibibyte, 128
	fx := newMemoryCappedFixture(t, 1)
	node := fx.Validators[0]
	fx.startAll()
	newCaller := func() host.Host {
		caller, connect := fx.newUnauthorizedHost(node)
		requireNoError(t, connect())
		return caller
	}
	// openMaxStreams opens the maximum number of streams per peer. libp2p's identify streams may occupy some at first.
	openMaxStreams := func(caller host.Host, stream protocol.ID) {
		openCount := 0
		fx.waitUntil("a peer's streams", func() error {
			for ; openCount < streamLimit; openCount++ {
				if err := callGRPC(t.Context(), caller, stream, grpcLimit, headerLimit-128); err != nil {
					return err
				}
			}
			return nil
		})
	}

	streams := []protocol.ID{identityStream, discoveryStream}
	for _, stream := range streams {
		caller := newCaller()
		if err := callGRPC(
			t.Context(),
			caller,
			stream,
			10*grpcLimit,
			0,
		); !strings.Contains(
			fmt.Sprint(err),
			"gRPC%20message",
		) {
			t.Errorf("%s: a message at ten times the limit lacks the expected error: %v", stream, err)
		}
		if callGRPC(t.Context(), caller, stream, grpcLimit, 10*headerLimit) == nil {
			t.Errorf("%s: headers at ten times the limit are accepted", stream)
		}
		requireNoError(t, caller.Close())

		caller = newCaller()
		openMaxStreams(caller, stream)
		for range 9 * streamLimit {
			if callGRPC(t.Context(), caller, stream, grpcLimit, 0) == nil {
				t.Fatalf("%s: a stream beyond the limit is accepted", stream)
			}
		}
		requireNoError(t, caller.Close())
	}
	fx.waitForNoPeers(node)
	for i := range unauthorizedPeerLimit {
		openMaxStreams(newCaller(), streams[i%len(streams)])
	}
	fx.completeTransfer(node)
	fx.logPeakMemory(node, "every stream of every unauthorized peer")
}

// callGRPC makes a call of the given sizes to the caller's one peer, in a new stream that it leaves open.
func callGRPC(ctx context.Context, caller host.Host, stream protocol.ID, messageSize, headerSize int) error {
	path := map[protocol.ID]string{
		identityStream: "/v1.Identity/Hello", discoveryStream: "/v1.Discovery/FindPeers",
	}[stream]
	request := protowire.AppendVarint(protowire.AppendTag(nil, 2, protowire.VarintType), 16)
	httpRequest, err := http.NewRequestWithContext(
		ctx,
		http.MethodPost,
		"http://peer"+path,
		bytes.NewReader(encodeGRPCMessage(request, messageSize)),
	)
	if err != nil {
		return err
	}
	httpRequest.Header.Set("X-Pad", strings.Repeat("x", headerSize))
	transport := &http.Transport{
		Protocols: newPlaintextHTTP2(),
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			for _, worker := range caller.Network().Peers() {
				return gostream.Dial(ctx, caller, worker, stream)
			}
			return nil, errors.New("the caller was disconnected")
		},
	}
	response, err := transport.RoundTrip(httpRequest)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	if response.Trailer.Get("Grpc-Status") != "0" {
		return fmt.Errorf("%s: %s", response.Status, response.Header.Get("Grpc-Message"))
	}
	return err
}

// testPeerReplyLimits simulates a peer from which the worker fetches a binding (a signature that ties a peer ID to an
// address) and peer addresses.
func testPeerReplyLimits(t *testing.T) {
	const addrLimit = 16
	fx := newMemoryCappedFixture(t, 1)
	node, signer := fx.Validators[0], fx.Net.NonMembers[0]
	fx.startAll()
	responder, connect := fx.newUnauthorizedHost(node)

	committee := fx.Net.Policy().CommitteeID()
	binding, err := crypto.Sign(
		crypto.Keccak256([]byte("TRESTLE_PEER_BINDING_V1"), committee[:], []byte(responder.ID())),
		signer.Key,
	)
	requireNoError(t, err)
	var isFullyRead atomic.Bool
	responder.SetStreamHandler(bindingStream, func(s network.Stream) {
		_, err := s.Write(append(binding, make([]byte, 10*mebibyte)...))
		isFullyRead.Store(err == nil)
	})

	// Every address that the responder returns points to this server.
	var dialCount, requestCount atomic.Int64
	unusedServer := httptest.NewUnstartedServer(nil)
	unusedServer.Config.ConnState = func(connection net.Conn, state http.ConnState) {
		if state == http.StateNew {
			dialCount.Add(1)
			connection.Close()
		}
	}
	unusedServer.Start()
	defer unusedServer.Close()
	var encodedAddrs []byte
	for range 5 * addrLimit {
		addr := fmt.Sprintf(
			"/ip4/127.0.0.1/tcp/%d/p2p/%s",
			unusedServer.Listener.Addr().(*net.TCPAddr).Port,
			test.RandPeerIDFatal(t),
		)
		encodedAddrs = protowire.AppendString(protowire.AppendTag(encodedAddrs, 1, protowire.BytesType), addr)
	}
	// The worker queries again only after dialling the addresses of the last reply.
	dialsBefore := make(chan int64, 3)
	server := &http.Server{
		Protocols: newPlaintextHTTP2(),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if requestNumber := requestCount.Add(1); requestNumber <= 3 {
				dialsBefore <- dialCount.Load()
				replySize := []int{10 * grpcLimit, grpcLimit}[min(requestNumber-1, 1)]
				_, _ = w.Write(encodeGRPCMessage(encodedAddrs, replySize))
				w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			}
		}),
	}
	listener, err := gostream.Listen(responder, discoveryStream)
	requireNoError(t, err)
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	requireNoError(t, connect())
	fx.waitUntil("the binding to be accepted", func() error {
		status, err := node.FetchStatus(t.Context())
		if !slices.ContainsFunc(status.Peers, func(p p2p.PeerInfo) bool { return p.Address == signer.Address }) {
			err = errors.Join(err, fmt.Errorf("the peers are %+v", status.Peers))
		}
		return err
	})
	fx.waitUntil("three queries", func() error { return checkAtLeast(len(dialsBefore), 3) })
	if actual := []int64{
		<-dialsBefore,
		<-dialsBefore,
		<-dialsBefore,
	}; !slices.Equal(
		actual,
		[]int64{0, 0, addrLimit},
	) {
		t.Errorf("dials at first, after a reply at ten times the limit, and after one at the limit: %d", actual)
	}
	if isFullyRead.Load() {
		t.Error("the worker read past the binding")
	}
	fx.completeTransfer(node)
	fx.logPeakMemory(node, "a peer's replies")
}

// testUnreadStreamLimits fills the streams of peers that wait for admission to a private mesh.
func testUnreadStreamLimits(t *testing.T) {
	const inboundLimit = 512
	fx := newMemoryCappedFixture(t, 1)
	node := fx.Validators[0]
	node.File.P2P.Private = true
	fx.startAll()
	worker, err := peer.AddrInfoFromString(node.Multiaddr)
	requireNoError(t, err)
	padding := make([]byte, mebibyte)
	var (
		writers sync.WaitGroup
		written atomic.Int64
	)
	fillStream := func(remote host.Host) {
		if s, err := remote.NewStream(network.WithNoDial(t.Context(), "once"), worker.ID, discoveryStream); err == nil {
			n, _ := s.Write(padding) // It returns when the peer is disconnected.
			written.Add(int64(n))
		}
	}
	var connects []func()
	for range inboundLimit {
		remote, connect := fx.newUnauthorizedHost(node)
		remote.SetStreamHandler(bindingStream, func(network.Stream) {}) // The worker waits for the binding.
		connects = append(connects, func() {
			if connect() == nil {
				for range streamLimit {
					writers.Go(func() { fillStream(remote) })
				}
			}
		})
	}
	for _, connect := range connects {
		connect()
	}
	writers.Wait()
	requireNoError(t, checkAtLeast(int(written.Load()), mebibyte))
	fx.completeTransfer(node)
	fx.logPeakMemory(node, fmt.Sprintf("%d MiB written to unread streams", written.Load()/mebibyte))
}

func newPlaintextHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// encodeGRPCMessage frames a protobuf message, padded to size bytes with an unknown field.
func encodeGRPCMessage(message []byte, size int) []byte {
	message = protowire.AppendTag(slices.Clone(message), 15, protowire.BytesType)
	paddingSize := size - len(message)
	message = protowire.AppendBytes(message, make([]byte, paddingSize-protowire.SizeVarint(uint64(paddingSize))))
	return append(encoding.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}
