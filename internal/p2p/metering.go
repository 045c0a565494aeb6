package p2p

import (
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/protocol"
	"golang.org/x/time/rate"
)

// Go's HTTP/2 server queues up to 10,000 control frames for a caller that does not read. These limits keep that queue
// short: one buffered write holds more replies than a caller may request within replyTimeout. A call takes about five
// frames.
const (
	http2FramesPerSecond = 16
	http2FrameBurst      = 256
	replyTimeout         = 10 * time.Second

	http2PrefaceSize = 24
	http2HeaderSize  = 9 // the first three bytes are the payload length
)

var errTooManyFrames = errors.New("HTTP/2 frame rate limit exceeded")

// meteredHost wraps inbound gRPC streams, which fail if the caller exceeds the frame rate or does not read.
type meteredHost struct{ host.Host }

func (h meteredHost) SetStreamHandler(id protocol.ID, handle network.StreamHandler) {
	h.Host.SetStreamHandler(id, func(s network.Stream) {
		handle(&meteredStream{
			Stream:       s,
			frameLimiter: rate.NewLimiter(http2FramesPerSecond, http2FrameBurst),
			bytesToSkip:  http2PrefaceSize,
		})
	})
}

type meteredStream struct {
	network.Stream
	frameLimiter *rate.Limiter
	// bytesToSkip is the number of bytes before the next frame header; header is the part of it read so far.
	bytesToSkip int
	header      []byte
}

func (s *meteredStream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	for _, b := range p[:n] {
		if s.bytesToSkip > 0 {
			s.bytesToSkip--
			continue
		}
		s.header = append(s.header, b)
		if len(s.header) == http2HeaderSize {
			s.bytesToSkip, s.header = int(s.header[0])<<16|int(s.header[1])<<8|int(s.header[2]), s.header[:0]
			if !s.frameLimiter.Allow() {
				_ = s.Reset() // The read fails either way.
				return 0, errTooManyFrames
			}
		}
	}
	return n, err
}

func (s *meteredStream) Write(p []byte) (int, error) {
	_ = s.SetWriteDeadline(time.Now().Add(replyTimeout)) // On a closed stream Write fails too.
	return s.Stream.Write(p)
}
