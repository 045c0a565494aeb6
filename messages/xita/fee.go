package xita

import (
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

var feeLayout = layout{"source fee", "XITA_SOURCE_FEE_V315", 108}

// SourceFee is what validators sign to change the fee of a source chain.
type SourceFee struct {
	SourceChainID uint64
	SourceDomain  uint32
	Registry      common.Address // the source registry
	SetID         uint64         // of the source chain's validator registry
	Nonce         uint64
	ValidUntil    uint64 // Unix seconds
	Fee           Wei
}

// FeeQuorum is a quorum's aggregate signature of a fee change. Its signature is uncompressed.
type FeeQuorum struct {
	Fee       SourceFee
	Signers   Bitmap
	Signature Signature
}

// Encode returns the bytes that are signed.
func (f SourceFee) Encode() []byte {
	return feeLayout.newWriter().uint64(f.SourceChainID).uint32(f.SourceDomain).bytes(f.Registry[:]).
		uint64(f.SetID).uint64(f.Nonce).uint64(f.ValidUntil).bytes(f.Fee[:])
}

// ID is the hash of the payload, known to node operators as the proposal ID.
func (f SourceFee) ID() common.Hash { return crypto.Keccak256Hash(f.Encode()) }

// Validate rejects a zero field.
func (f SourceFee) Validate() error {
	return feeLayout.requireNonzero(
		newField("source chain ID", f.SourceChainID),
		newField("source domain", f.SourceDomain),
		newField("registry", f.Registry),
		newField("set ID", f.SetID),
		newField("nonce", f.Nonce),
		newField("expiry", f.ValidUntil),
		newField("fee", f.Fee),
	)
}

// DecodeSourceFee reads and validates a payload.
func DecodeSourceFee(payload []byte) (SourceFee, error) {
	r, err := feeLayout.newReader(payload)
	if err != nil {
		return SourceFee{}, err
	}
	f := SourceFee{
		SourceChainID: r.uint64(),
		SourceDomain:  r.uint32(),
		Registry:      r.address(),
		SetID:         r.uint64(),
		Nonce:         r.uint64(),
		ValidUntil:    r.uint64(),
		Fee:           Wei(r.hash()),
	}
	return f, f.Validate()
}
