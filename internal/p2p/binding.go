package p2p

import (
	"context"
	"fmt"
	"io"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
)

// A binding is a validator key's signature of a libp2p peer ID. It proves which address controls that peer.
const (
	// bindingProtocol has one message: the side that opens the stream reads the other side's 65-byte signature.
	bindingProtocol = "/trestle/binding/1"
	bindingDomain   = "TRESTLE_PEER_BINDING_V1"
)

// hashBinding returns the digest that a validator key signs to bind its address to peer id.
//
// SECURITY: the Noise handshake proves possession of id, so another peer cannot replay the signature.
func hashBinding(committee common.Hash, id peer.ID) []byte {
	return crypto.Keccak256([]byte(bindingDomain), committee[:], []byte(id))
}

// deriveVoteScope returns the signing domain of a compact frame, from the committee and the pubsub author.
//
// SECURITY: without author, any peer could wrap a member's frame in unlimited new messages, and the whole mesh would
// forward each of them.
func deriveVoteScope(committee common.Hash, author peer.ID) common.Hash {
	return crypto.Keccak256Hash(committee[:], []byte(author))
}

// serveBinding registers the handler of bindingProtocol. An observer has no binding.
func (n *Node) serveBinding() error {
	if n.config.Validator == nil {
		return nil
	}
	binding, err := crypto.Sign(hashBinding(n.config.Committee, n.host.ID()), n.config.Validator)
	if err != nil {
		return fmt.Errorf("sign the peer binding: %w", err)
	}
	n.host.SetStreamHandler(bindingProtocol, func(s network.Stream) {
		_, _ = s.Write(binding) // On failure the peer asks again on its next connection.
		_ = s.Close()
	})
	return nil
}

// fetchBinding returns the address that signed the binding of peer id.
//
// SECURITY: a signature of any other digest recovers to an unrelated address, which is not authorized.
func (n *Node) fetchBinding(ctx context.Context, id peer.ID) (common.Address, error) {
	s, err := n.host.NewStream(network.WithNoDial(ctx, "asked once per connection"), id, bindingProtocol)
	if err != nil {
		return common.Address{}, err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { _ = s.Reset() })()
	binding := make([]byte, crypto.SignatureLength)
	if _, err := io.ReadFull(s, binding); err != nil {
		return common.Address{}, err
	}
	key, err := crypto.SigToPub(hashBinding(n.config.Committee, id), binding)
	if err != nil {
		return common.Address{}, err
	}
	return crypto.PubkeyToAddress(*key), nil
}
