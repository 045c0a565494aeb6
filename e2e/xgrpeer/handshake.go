package xgrpeer

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/gostream"
	"google.golang.org/protobuf/encoding/protowire"
)

const (
	identityProtocol = "/id/0.1"
	helloMethod      = "/v1.Identity/Hello"
	helloTimeout     = 20 * time.Second

	fieldMetadata, fieldChain, fieldTemporary = 1, 3, 5
)

func newPlaintextHTTP2() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

// serveHandshake serves Hello, calls it on every new connection, and disconnects a peer for which it fails.
func (p *Peer) serveHandshake(ctx context.Context) error {
	listener, err := gostream.Listen(p.host, identityProtocol)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+helloMethod, p.handleHello)
	server := &http.Server{Handler: mux, Protocols: newPlaintextHTTP2(), ReadHeaderTimeout: helloTimeout}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	p.running.Go(func() { _ = server.Serve(listener) })

	p.host.Network().Notify(&network.NotifyBundle{ConnectedF: func(_ network.Network, conn network.Conn) {
		go func() {
			other := conn.RemotePeer()
			if p.callHello(ctx, other) == nil {
				p.updateLog(func(log *Log) { log.Accepted = append(log.Accepted, other) })
				return
			}
			_ = p.host.Network().ClosePeer(other)
			p.updateLog(func(log *Log) { log.Dropped = append(log.Dropped, other) })
		}()
	}})
	return nil
}

func (p *Peer) encodeStatus() []byte {
	entry := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), "peerID")
	entry = protowire.AppendString(protowire.AppendTag(entry, 2, protowire.BytesType), p.host.ID().String())
	status := protowire.AppendBytes(protowire.AppendTag(nil, fieldMetadata, protowire.BytesType), entry)
	status = protowire.AppendVarint(
		protowire.AppendTag(status, fieldChain, protowire.VarintType),
		p.Networks[0].ChainID,
	)
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(status))), status...)
}

func (p *Peer) handleHello(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	status, err := readStatus(r.Body)
	if err == nil {
		_, err = peer.Decode(status.peerID)
	}
	if err != nil {
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "2")
		return
	}
	_, _ = w.Write(p.encodeStatus())
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
}

func (p *Peer) callHello(ctx context.Context, other peer.ID) error {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	transport := &http.Transport{
		Protocols: newPlaintextHTTP2(),
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return gostream.Dial(network.WithNoDial(ctx, "handshake"), p.host, other, identityProtocol)
		},
	}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(
		ctx,
		http.MethodPost,
		"http://peer"+helloMethod,
		bytes.NewReader(p.encodeStatus()),
	)
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	switch status, err := readStatus(reply.Body); {
	case err != nil:
		return err
	case reply.Header.Get("Content-Type") != "application/grpc" || reply.Trailer.Get("Grpc-Status") != "0":
		return errors.New("the reply is not a gRPC success")
	case status.chain != p.Networks[0].ChainID || status.isTemporary:
		return fmt.Errorf("peer is temporary or on another chain: %+v", status)
	}
	return nil
}

type status struct {
	peerID      string
	chain       uint64
	isTemporary bool
}

func readStatus(body io.Reader) (s status, err error) {
	data, err := io.ReadAll(io.LimitReader(body, 4096))
	if err != nil || len(data) < 5 || data[0] != 0 || int(binary.BigEndian.Uint32(data[1:])) != len(data)-5 {
		return s, errors.Join(err, errors.New("the body is not one uncompressed gRPC message"))
	}
	fields, err := parseProtoFields(data[5:])
	if err != nil {
		return s, err
	}
	s.chain, _ = protowire.ConsumeVarint(fields[fieldChain])
	s.isTemporary = bytes.Equal(fields[fieldTemporary], []byte{1})
	metadata, _ := protowire.ConsumeBytes(fields[fieldMetadata])
	entry, err := parseProtoFields(metadata)
	if key, _ := protowire.ConsumeString(entry[1]); key == "peerID" {
		s.peerID, _ = protowire.ConsumeString(entry[2])
	}
	return s, err
}

// parseProtoFields returns the undecoded value of each field.
func parseProtoFields(message []byte) (map[protowire.Number][]byte, error) {
	fields := map[protowire.Number][]byte{}
	for len(message) > 0 {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		_, _, tag := protowire.ConsumeTag(message)
		fields[number], message = message[tag:size], message[size:]
	}
	return fields, nil
}
