package p2p

import (
	"bytes"
	"io"
	"testing"

	"github.com/libp2p/go-libp2p/core/network"
	"golang.org/x/time/rate"
)

// chunkedStream returns its bytes a few at a time.
type chunkedStream struct {
	network.Stream
	data      *bytes.Reader
	chunkSize int
}

func (s chunkedStream) Read(p []byte) (int, error) { return s.data.Read(p[:min(len(p), s.chunkSize)]) }

func FuzzMetering(f *testing.F) {
	const ping = "\x00\x00\x08\x06\x00\x00\x00\x00\x00pingping"
	f.Add(append(make([]byte, http2PrefaceSize), ping+ping+ping[:5]...), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, chunkSize uint8) {
		var frameCount int
		for offset := http2PrefaceSize; offset+http2HeaderSize <= len(data); frameCount++ {
			offset += http2HeaderSize + int(data[offset])<<16 + int(data[offset+1])<<8 + int(data[offset+2])
		}
		rateLimit := rate.NewLimiter(0, len(data)+1)
		source := chunkedStream{data: bytes.NewReader(data), chunkSize: int(chunkSize) + 1}
		stream := &meteredStream{Stream: source, frameLimiter: rateLimit, bytesToSkip: http2PrefaceSize}
		passed := must(io.ReadAll(stream))
		assertEqual(t, bytes.Equal(passed, data), true)
		assertEqual(t, len(data)+1-int(rateLimit.Tokens()), frameCount)
	})
}
