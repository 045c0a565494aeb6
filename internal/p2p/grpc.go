package p2p

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/net/gostream"
	"google.golang.org/protobuf/encoding/protowire"
)

const (
	maxGRPCMessage    = 8 << 10
	maxGRPCHeaders    = 4 << 10
	maxCallsPerStream = 4
	grpcPrefixSize    = 5 // compression flag (0) and message length
	grpcContentType   = "application/grpc"
)

// grpcMethod is a unary gRPC call as XGR nodes make it: plaintext HTTP/2 inside a libp2p stream.
//
// It is implemented on net/http. grpc-go queues up to 10,000 control frames per connection for a caller that does not
// read, and has no server option to lower that limit, so it would need meteredHost as well.
type grpcMethod struct {
	protocolID protocol.ID
	path       string
}

func newPlaintextHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// serve passes each request to handle until the result is closed. Reads have no timeout, because an XGR node reuses its
// stream for later calls; the resource manager limits the streams per peer.
func (m grpcMethod) serve(h host.Host, handle func(caller string, request []byte) ([]byte, error)) io.Closer {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+m.path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", grpcContentType)
		message, err := readGRPCMessage(r.Body)
		if err == nil {
			message, err = handle(r.RemoteAddr, message)
		}
		if err != nil {
			w.Header().Set("Grpc-Status", "2")
			w.Header().Set("Grpc-Message", url.PathEscape(err.Error()))
			return
		}
		_, _ = w.Write(frameGRPCMessage(message)) // A failed write means that the caller has gone.
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})
	server := &http.Server{
		Handler:        mux,
		Protocols:      newPlaintextHTTP2(),
		MaxHeaderBytes: maxGRPCHeaders,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxCallsPerStream,
			MaxReadFrameSize:              16 << 10,
			MaxReceiveBufferPerConnection: 64 << 10,
		},
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
	}
	listener, _ := gostream.Listen(meteredHost{h}, m.protocolID) // Only an option can fail, and none is passed.
	go func() { _ = server.Serve(listener) }()                   // It returns when server is closed.
	return server
}

// call sends request to peer id on a new stream and returns the reply. The peer must already be connected.
func (m grpcMethod) call(ctx context.Context, h host.Host, id peer.ID, request []byte) ([]byte, error) {
	stream, err := gostream.Dial(network.WithNoDial(ctx, "the caller dials"), h, id, m.protocolID)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	transport := &http.Transport{
		Protocols:              newPlaintextHTTP2(),
		MaxResponseHeaderBytes: maxGRPCHeaders,
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return stream, nil },
	}
	httpRequest, err := http.NewRequestWithContext(
		ctx,
		http.MethodPost,
		"http://peer"+m.path,
		bytes.NewReader(frameGRPCMessage(request)),
	)
	if err != nil {
		return nil, err
	}
	httpRequest.Header.Set("Content-Type", grpcContentType)
	httpRequest.Header.Set("Te", "trailers")
	response, err := transport.RoundTrip(httpRequest)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := readGRPCMessage(response.Body)
	// An error response without a body carries its status in the header.
	getResponseField := func(name string) string {
		return cmp.Or(response.Trailer.Get(name), response.Header.Get(name))
	}
	if status := getResponseField("Grpc-Status"); status != "0" {
		return nil, fmt.Errorf("gRPC status %.8q: %.200q", status, getResponseField("Grpc-Message"))
	}
	return reply, err
}

func frameGRPCMessage(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

// readGRPCMessage reads exactly one uncompressed message of at most maxGRPCMessage bytes from body.
func readGRPCMessage(body io.Reader) ([]byte, error) {
	framed, err := io.ReadAll(io.LimitReader(body, grpcPrefixSize+maxGRPCMessage+1))
	if err != nil {
		return nil, err
	}
	size := len(framed) - grpcPrefixSize
	if size < 0 || size > maxGRPCMessage || framed[0] != 0 || binary.BigEndian.Uint32(framed[1:]) != uint32(size) {
		return nil, fmt.Errorf("body of %d bytes is not one uncompressed gRPC message of at most %d bytes",
			len(framed), maxGRPCMessage)
	}
	return framed[grpcPrefixSize:], nil
}

// protoField holds the values of one protobuf field: the last varint, and all length-delimited values.
type protoField struct {
	number  uint64
	strings []string
}

func readProtoField(message []byte, fieldNumber protowire.Number) (protoField, error) {
	var field protoField
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return protoField{}, protowire.ParseError(size)
		}
		_, _, tagSize := protowire.ConsumeTag(message)
		switch value := message[tagSize:size]; {
		case number == fieldNumber && kind == protowire.VarintType:
			field.number, _ = protowire.ConsumeVarint(value)
		case number == fieldNumber && kind == protowire.BytesType:
			text, _ := protowire.ConsumeString(value)
			field.strings = append(field.strings, text)
		}
		message = message[size:]
	}
	return field, nil
}

func appendProtoString(message []byte, field protowire.Number, text string) []byte {
	return protowire.AppendString(protowire.AppendTag(message, field, protowire.BytesType), text)
}

func appendProtoNumber(message []byte, field protowire.Number, number uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, field, protowire.VarintType), number)
}
