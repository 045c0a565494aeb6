package p2p

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
)

// helloMethod is the call that an XGR node makes on every new connection. The node disconnects unless the reply has its
// chain ID.
var helloMethod = grpcMethod{"/id/0.1", "/v1.Identity/Hello"}

// Protobuf field numbers of Status, which is both the request and the reply.
const (
	statusMetadata  = 1
	statusChain     = 3
	statusTemporary = 5
)

func encodeStatus(id peer.ID, chainID uint64, isTemporary bool) []byte {
	entry := appendProtoString(appendProtoString(nil, 1, "peerID"), 2, id.String())
	message := appendProtoNumber(appendProtoString(nil, statusMetadata, string(entry)), statusChain, chainID)
	if isTemporary {
		message = appendProtoNumber(message, statusTemporary, 1)
	}
	return message
}

func serveIdentity(h host.Host, chainID uint64, isTemporary bool) io.Closer {
	return helloMethod.serve(
		h,
		func(string, []byte) ([]byte, error) { return encodeStatus(h.ID(), chainID, isTemporary), nil },
	)
}

// Probe checks that the multiaddr addr is reachable, holds the peer ID in addr, and reports chainID. It dials with an
// ephemeral identity, so it does not affect a running worker, and cannot tell whether a private mesh would accept that
// worker.
func Probe(ctx context.Context, addr string, chainID uint64) error {
	peers, err := parsePeers([]string{addr})
	if err != nil {
		return err
	}
	key, _, err := crypto.GenerateSecp256k1Key(rand.Reader)
	if err != nil {
		return err
	}
	h, err := newHost(key)
	if err != nil {
		return fmt.Errorf("start libp2p: %w", err)
	}
	defer h.Close()
	defer serveIdentity(h, chainID, true).Close()

	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if err := h.Connect(ctx, peers[0]); err != nil {
		return fmt.Errorf("cannot connect: %w", unwrapDialError(err))
	}
	reply, err := helloMethod.call(ctx, h, peers[0].ID, encodeStatus(h.ID(), chainID, true))
	if err != nil {
		return fmt.Errorf("connected, but the handshake failed (is it a node of chain %d?): %w", chainID, err)
	}
	chain, err := readProtoField(reply, statusChain)
	if err != nil {
		return fmt.Errorf("connected, but the handshake reply is malformed: %w", err)
	}
	if chain.number != chainID {
		return fmt.Errorf("chain ID mismatch: peer reports %d, expected %d", chain.number, chainID)
	}
	return nil
}

// unwrapDialError returns the first cause in the swarm's multi-line error, or else err.
func unwrapDialError(err error) error {
	if dialErr, ok := errors.AsType[*swarm.DialError](err); ok && len(dialErr.DialErrors) > 0 {
		return dialErr.DialErrors[0].Cause
	}
	return err
}
