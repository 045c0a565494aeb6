package store

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The disk format of the history. RLP is positional: never reorder a field, here or in HistorySignature,
// HistoryAttestation and HistoryDelivery.

type tokenMessageRecord struct {
	Recipient common.Hash
	Amount    [32]byte
}

func newTokenMessageRecord(v xita.TokenMessage) tokenMessageRecord {
	return tokenMessageRecord{Recipient: v.Recipient, Amount: v.Amount}
}

func (r tokenMessageRecord) toValue() xita.TokenMessage {
	return xita.TokenMessage{Recipient: r.Recipient, Amount: r.Amount}
}

type historyRecord struct {
	Position          Position
	Route             routeKeyRecord
	MessageID         common.Hash
	TxHash            common.Hash
	Block             uint64
	BlockHash         common.Hash
	Nonce             uint32
	LogIndex          uint64
	Fee               [32]byte
	Sender            common.Address
	BlockTime         uint64
	Body              *tokenMessageRecord `rlp:"nil"`
	VerifiedUnixMilli uint64
	Providers         []string
	Signatures        []HistorySignature
	Attestations      []HistoryAttestation
	UnsignedReason    reasonCode
	Revert            string
	IsRefuted         bool
	IsUntracked       bool
	Delivery          HistoryDelivery
}

func newHistoryRecord(v HistoryEntry) historyRecord {
	return historyRecord{
		Position: v.Position, Route: newRouteKeyRecord(v.Route), MessageID: v.MessageID, TxHash: v.TxHash,
		Block: v.Block, BlockHash: v.BlockHash, Nonce: v.Nonce, LogIndex: v.LogIndex, Fee: v.Fee,
		Sender: v.Metadata.Sender, BlockTime: v.Metadata.BlockTime, Body: convertPointer(v.Body, newTokenMessageRecord),
		VerifiedUnixMilli: v.VerifiedUnixMilli, Providers: v.Providers, Signatures: v.Signatures,
		Attestations:   v.Attestations,
		UnsignedReason: newReasonCode(v.UnsignedReason), Revert: v.Revert, IsRefuted: v.IsRefuted,
		IsUntracked: v.IsUntracked, Delivery: v.Delivery,
	}
}

func (r historyRecord) toValue() HistoryEntry {
	return HistoryEntry{
		Position: r.Position, Route: r.Route.toValue(), MessageID: r.MessageID, TxHash: r.TxHash,
		Block: r.Block, BlockHash: r.BlockHash, Nonce: r.Nonce, LogIndex: r.LogIndex, Fee: r.Fee,
		Metadata: messages.TransferMetadata{Sender: r.Sender, BlockTime: r.BlockTime},
		Body:     convertPointer(r.Body, tokenMessageRecord.toValue), VerifiedUnixMilli: r.VerifiedUnixMilli,
		Providers: r.Providers, Signatures: r.Signatures, Attestations: r.Attestations,
		UnsignedReason: r.UnsignedReason.toValue(), Revert: r.Revert, IsRefuted: r.IsRefuted,
		IsUntracked: r.IsUntracked, Delivery: r.Delivery,
	}
}

type signatureRecord struct {
	UnixMilli       uint64
	IsTimeEstimated bool
	Kind            SignatureKind
	PayloadID       common.Hash
	SetID           uint64
	Route           routeKeyRecord
	MessageID       common.Hash
	Providers       []string
	Membership      *membershipRecord `rlp:"nil"`
	Fee             *feeRecord        `rlp:"nil"`
}

func newSignatureRecord(v Signature) signatureRecord {
	return signatureRecord{
		UnixMilli: v.UnixMilli, IsTimeEstimated: v.IsTimeEstimated, Kind: v.Kind, PayloadID: v.PayloadID,
		SetID: v.SetID, Route: newRouteKeyRecord(v.Route), MessageID: v.MessageID, Providers: v.Providers,
		Membership: convertPointer(v.Membership, newMembershipRecord), Fee: convertPointer(v.Fee, newFeeRecord),
	}
}

func (r signatureRecord) toValue() Signature {
	return Signature{
		UnixMilli: r.UnixMilli, IsTimeEstimated: r.IsTimeEstimated, Kind: r.Kind, PayloadID: r.PayloadID,
		SetID: r.SetID, Route: r.Route.toValue(), MessageID: r.MessageID, Providers: r.Providers,
		Membership: convertPointer(r.Membership, membershipRecord.toValue),
		Fee:        convertPointer(r.Fee, feeRecord.toValue),
	}
}

type tokenRecord struct {
	Address     common.Address
	Symbol      string
	Decimals    uint8
	HasDecimals bool
}

func newTokenRecord(v messages.Token) tokenRecord {
	return tokenRecord{Address: v.Address, Symbol: v.Symbol, Decimals: v.Decimals, HasDecimals: v.HasDecimals}
}

func (r tokenRecord) toValue() messages.Token {
	return messages.Token{Address: r.Address, Symbol: r.Symbol, Decimals: r.Decimals, HasDecimals: r.HasDecimals}
}
