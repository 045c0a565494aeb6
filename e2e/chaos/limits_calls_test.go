//go:build chaos

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// encodeConnection returns an HTTP/2 preface and the frames that write adds. A client library would obey the limits.
func encodeConnection(t *testing.T, write func(*http2.Framer) error) []byte {
	out := bytes.NewBufferString(http2.ClientPreface)
	frames := http2.NewFramer(out, nil)
	requireNoError(t, errors.Join(frames.WriteSettings(), write(frames)))
	return out.Bytes()
}

// writeHelloCalls writes handshake calls of the maximum size. All are opened before the first message is sent.
func writeHelloCalls(callCount int) func(*http2.Framer) error {
	var headers bytes.Buffer
	for _, field := range [][2]string{
		{":method", "POST"}, {":scheme", "http"}, {":authority", "peer"}, {":path", "/v1.Identity/Hello"},
		{"content-type", "application/grpc"},
	} {
		header := hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true}
		_ = hpack.NewEncoder(&headers).WriteField(header) // It cannot fail.
	}
	return func(frames *http2.Framer) (err error) {
		for call := range uint32(callCount) {
			err = errors.Join(
				err,
				frames.WriteHeaders(
					http2.HeadersFrameParam{StreamID: 2*call + 1, BlockFragment: headers.Bytes(), EndHeaders: true},
				),
			)
		}
		for call := range uint32(concurrentCallLimit) {
			err = errors.Join(err, frames.WriteData(2*call+1, true, encodeGRPCMessage(nil, grpcLimit)))
		}
		return err
	}
}

const concurrentCallLimit = 4

func openStream(t *testing.T, caller host.Host) (network.Stream, error) {
	peers := caller.Network().Peers()
	if len(peers) == 0 {
		return nil, errors.New("the caller was disconnected")
	}
	s, err := caller.NewStream(t.Context(), peers[0], identityStream)
	if err != nil {
		return nil, err
	}
	return s, s.SetDeadline(time.Now().Add(waitTimeout))
}

func testGRPCCallLimits(t *testing.T) {
	fx := newFloodFixture(t, 1, 0, veryLongInterval)
	for _, callCount := range []int{concurrentCallLimit, 10 * concurrentCallLimit} {
		caller, connect := fx.newUnauthorizedHost(fx.node)
		requireNoError(t, connect())
		s, err := openStream(t, caller)
		requireNoError(t, err)
		_, err = s.Write(encodeConnection(t, writeHelloCalls(callCount)))
		requireNoError(t, err)
		acceptedCount, refusedCount := 0, 0
		for replies := http2.NewFramer(io.Discard, s); acceptedCount+refusedCount < callCount; {
			frame, err := replies.ReadFrame()
			requireNoError(t, err)
			if _, isReply := frame.(*http2.DataFrame); isReply {
				acceptedCount++
			} else if reset, ok := frame.(*http2.RSTStreamFrame); ok && reset.ErrCode == http2.ErrCodeRefusedStream {
				refusedCount++
			}
		}
		fx.assertEqual(fmt.Sprintf("accepted of %d concurrent calls", callCount), acceptedCount, concurrentCallLimit)
	}
	fx.completeTransfer(fx.node)
	fx.logPeakMemory(fx.node, "concurrent calls")
}

// testUnreadReplyLimits sends requests on every stream of every unauthorized peer, and reads no reply.
func testUnreadReplyLimits(t *testing.T) {
	const peerCount, frameBurst = 128, 256
	newPingWriter := func(count int) func(*http2.Framer) error {
		return func(frames *http2.Framer) (err error) {
			for range count {
				err = errors.Join(err, frames.WritePing(false, [8]byte{}))
			}
			return err
		}
	}
	// An empty SETTINGS frame is the smallest that requires a reply. 40,000 replies exceed a stream's send window.
	writeSettings := func(frames *http2.Framer) (err error) {
		for range 40_000 {
			err = errors.Join(err, frames.WriteSettings())
		}
		return err
	}
	for _, input := range []struct {
		name     string
		requests func(*http2.Framer) error
		// replyCount is the number of replies expected on the first stream. Zero means that it must be reset.
		replyCount int
	}{
		{"calls", writeHelloCalls(concurrentCallLimit), concurrentCallLimit},
		{"pings at the limit", newPingWriter(frameBurst - 1), frameBurst - 1},
		{"pings at ten times the limit", newPingWriter(10 * frameBurst), 0},
		{"settings beyond the send window", writeSettings, 0},
	} {
		t.Run(input.name, func(t *testing.T) {
			fx, requests := newFloodFixture(t, 1, 0, veryLongInterval), encodeConnection(t, input.requests)
			var streams []network.Stream
			for range peerCount {
				caller, connect := fx.newUnauthorizedHost(fx.node)
				requireNoError(t, connect())
				for range streamLimit {
					s, err := openStream(t, caller)
					requireNoError(t, err)
					_, _ = s.Write(requests) // The worker may end the stream.
					streams = append(streams, s)
				}
			}
			fx.completeTransfer(fx.node)
			fx.logPeakMemory(fx.node, fmt.Sprint(len(streams), " streams"))
			replies := http2.NewFramer(io.Discard, streams[0])
			for replyCount := 0; replyCount < input.replyCount || input.replyCount == 0; {
				frame, err := replies.ReadFrame()
				if input.replyCount == 0 && errors.Is(err, network.ErrReset) {
					break
				}
				requireNoError(t, err)
				if frame.Header().Type == http2.FrameData || frame.Header().Type == http2.FramePing {
					replyCount++
				}
			}
		})
	}
}
