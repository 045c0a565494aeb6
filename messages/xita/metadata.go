package xita

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// Metadata returns the first argument of the destination Mailbox's process(): the ABI encoding of the authorization,
// the bitmap and the signature in that chain's format.
func (a Attestation) Metadata(format Format) []byte {
	const headSize = 15 * wordSize // thirteen fields and two offsets
	m, bitmap := a.Message, encodeABIBytes(a.Signers)
	return slices.Concat(
		encodeNumberWord(wordSize),
		encodeNumberWord(m.SourceChainID), encodeNumberWord(uint64(m.Route.Source)),
		encodeNumberWord(uint64(m.Route.Destination)),
		m.Route.ID[:], encodeNumberWord(m.SetID), encodeNumberWord(m.SourceBlock),
		encodeAddressWord(m.SourceRegistry), encodeAddressWord(m.Gateway), encodeAddressWord(m.SourceRouter),
		encodeAddressWord(m.SourceMailbox), encodeAddressWord(m.DestinationRouter), m.Fee[:], m.MessageID[:],
		encodeNumberWord(headSize), encodeNumberWord(uint64(headSize+len(bitmap))),
		bitmap, encodeABIBytes(a.Signature.EncodeAs(format)),
	)
}

func encodeABIBytes(b []byte) []byte {
	words := (len(b) + wordSize - 1) / wordSize
	return append(encodeNumberWord(uint64(len(b))), common.RightPadBytes(b, words*wordSize)...)
}
