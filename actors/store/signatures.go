package store

import (
	"encoding/binary"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// SignatureKind is the type of a payload that the BLS key signed. The values are stored.
type SignatureKind uint8

// The kinds of payload.
const (
	SignedTransfer SignatureKind = iota
	SignedMembership
	SignedFee
	SignedPossessionProof
)

func (k SignatureKind) String() string {
	return [...]string{"transfer", "membership", "fee", "possession-proof", "unknown"}[min(k, SignedPossessionProof+1)]
}

// Signature is the audit record of one use of the BLS key.
type Signature struct {
	// UnixMilli is 0 for a signature that predates the history and is known only from the signing record.
	UnixMilli uint64
	// IsTimeEstimated is set for a signature that predates the history. UnixMilli is then the time of the transfer's
	// verification or attestation.
	IsTimeEstimated bool
	Kind            SignatureKind
	PayloadID       common.Hash
	SetID           uint64

	// Route, MessageID and Providers are set for SignedTransfer. Providers returned the evidence.
	Route     xita.RouteKey
	MessageID common.Hash
	Providers []string
	// Membership is set for SignedMembership, and Fee for SignedFee.
	Membership *xita.Membership
	Fee        *xita.SourceFee
}

// Position returns the position of s among all signatures.
func (s Signature) Position() Position {
	position := FirstPositionAt(s.UnixMilli)
	copy(position[binary.Size(s.UnixMilli):], s.PayloadID[:])
	return position
}

// PutSignature adds signature to the audit log.
func (b *Batch) PutSignature(signature Signature) {
	position := signature.Position()
	signatureTable.put(b, position[:], signature)
}

// PutVoteHistory adds the vote for payload, signed at unixMilli, to the audit log and to its message's HistoryEntry,
// which must exist or precede it in b. It names the providers of that entry.
func (b *Batch) PutVoteHistory(payload xita.DirectMessage, unixMilli uint64) {
	apply := func(b *Batch, entry *HistoryEntry) bool {
		entry.Signatures = appendEvent(entry.Signatures,
			HistorySignature{UnixMilli: unixMilli, SetID: payload.SetID, Providers: entry.Providers})
		b.PutSignature(Signature{
			UnixMilli: unixMilli, Kind: SignedTransfer, PayloadID: payload.ID(), SetID: payload.SetID,
			Route: payload.Route, MessageID: payload.MessageID, Providers: entry.Providers,
		})
		return true
	}
	b.historyUpdates = append(b.historyUpdates,
		historyUpdate{key: historyKey{payload.Route, payload.MessageID}, apply: apply})
}

// VisitSignatures visits the audit log from the position from on, oldest first, until visit returns false.
func (s *Store) VisitSignatures(from Position, visit func(Signature) bool) error {
	return signatureTable.scan(s, nil, from[:], func(_ []byte, signature Signature) bool { return visit(signature) })
}
