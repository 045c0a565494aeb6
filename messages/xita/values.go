// Package xita holds the bytes of the XITA Direct-BLS protocol: signed payloads, gossip frames, archived objects and
// contract metadata. It does no curve arithmetic and no I/O.
package xita

import "github.com/ethereum/go-ethereum/common"

// RouteKey identifies one direction of one router pair.
type RouteKey struct {
	Source      uint32
	Destination uint32
	ID          common.Hash
}

// Wei is a big-endian 256-bit amount. Unlike a big.Int it can be compared and copied.
type Wei [32]byte

// PublicKey is a compressed G1 point.
type PublicKey [48]byte

// Signature is a G2 point in ZCash form: 96 bytes compressed, or 192 uncompressed.
type Signature []byte

// Bitmap is a big-endian integer whose bit i represents member i of a validator set.
type Bitmap []byte

// Format is the point encoding that a chain's BLS verifier takes.
type Format uint8

// The values are those of the validator registry's verifierKeyFormat().
const (
	FormatCompressed Format = 1
	FormatEIP2537    Format = 2
)

// DirectMessage is what a validator signs to authorize one transfer.
type DirectMessage struct {
	SourceChainID       uint64
	Route               RouteKey
	SetID               uint64
	SourceBlock         uint64
	SourceRegistry      common.Address
	Gateway             common.Address
	SourceRouter        common.Address
	SourceMailbox       common.Address
	DestinationRouter   common.Address
	Fee                 Wei
	MessageID           common.Hash
	DestinationISM      common.Address
	DestinationRegistry common.Address
}

// Vote is one validator's signature of a direct message.
//
// SECURITY: Signer is unauthenticated until Signature is verified.
type Vote struct {
	Message   DirectMessage
	Signer    common.Address
	Signature Signature
	// SourceTx is the hash of the source transaction, or zero. It is not signed, so it is only a hint. It is not
	// stored, and compact frames omit it.
	SourceTx common.Hash
}

// Attestation is a quorum's aggregate signature of a direct message. Its signature is uncompressed.
type Attestation struct {
	Message   DirectMessage
	Signers   Bitmap
	Signature Signature
}
