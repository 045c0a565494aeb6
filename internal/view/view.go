// Package view turns a transfer's stored history into the values that the commands, the API and the page show.
package view

import (
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages/xita"
)

// maxRevertRunes bounds a revert reason, which an untrusted contract supplies.
const maxRevertRunes = 200

// Record is what the history holds about one transfer, apart from its identity and its stage. A value that is not
// known is null or omitted.
type Record struct {
	Token
	// Amount is in base units.
	Amount *xita.Wei `json:"amount"`
	// Sender is the account that sent the source transaction.
	Sender    *common.Address `json:"sender"`
	Recipient *xita.Recipient `json:"recipient"`
	// Fee is the validators' fee, in wei of the source's coin.
	Fee       *xita.Wei   `json:"fee"`
	BlockHash common.Hash `json:"blockHash,omitzero"`
	// Nonce is the source Mailbox's, and orders the transfers of a source.
	Nonce *uint32 `json:"nonce,omitempty"`
	Times Times   `json:"times"`
	// Providers are those that returned the evidence.
	Providers []string `json:"providers"`
	// Signatures are this validator's, and Attestations the committee's. Both are oldest first.
	Signatures   []Signature   `json:"signatures"`
	Attestations []Attestation `json:"attestations"`
	// Revert is why this worker's last attempt to deliver would have reverted.
	Revert string `json:"revert,omitempty"`
	// DeliveryTxHash and DeliveryBlock come from one provider's log. Only the delivery state needs the providers'
	// agreement.
	DeliveryTxHash *common.Hash `json:"deliveryTxHash"`
	DeliveryBlock  uint64       `json:"deliveryBlock,omitempty"`
}

// Times holds when a transfer first reached each stage. Sent is the source block's time, and the others are this
// worker's clock.
type Times struct {
	Sent time.Time `json:"sent,omitzero"`
	// Seen is when the transfer entered the history. Lists are ordered and filtered by it.
	Seen      time.Time `json:"seen,omitzero"`
	Verified  time.Time `json:"verified,omitzero"`
	Signed    time.Time `json:"signed,omitzero"`
	Attested  time.Time `json:"attested,omitzero"`
	Delivered time.Time `json:"delivered,omitzero"`
	// Finalized is when the delivery was first read as final.
	Finalized time.Time `json:"finalized,omitzero"`
}

// Signature is one vote of this validator.
type Signature struct {
	Time      time.Time `json:"time,omitzero"`
	SetID     uint64    `json:"setId"`
	Providers []string  `json:"providers"`
}

// Attestation is one quorum's signature of a transfer.
type Attestation struct {
	Time  time.Time      `json:"time,omitzero"`
	SetID uint64         `json:"setId"`
	ISM   common.Address `json:"ism"`
	// Signers is empty for an attestation that was stored before the history was recorded.
	Signers []common.Address `json:"signers"`
}

// NewRecord returns the view of entry, whose route carries token.
func NewRecord(entry *store.HistoryEntry, token Token) Record {
	r := Record{
		Token: token, Sender: nilIfZero(entry.Metadata.Sender), Fee: nilIfZero(entry.Fee), BlockHash: entry.BlockHash,
		Providers: EmptyIfNil(entry.Providers), Signatures: []Signature{}, Attestations: []Attestation{},
		Revert:         SanitizeText(entry.Revert, maxRevertRunes),
		DeliveryTxHash: nilIfZero(entry.Delivery.TxHash), DeliveryBlock: entry.Delivery.Block,
		Times: Times{
			Sent: NewTime(entry.Metadata.BlockTime * 1000), Seen: NewTime(entry.Position.UnixMilli()),
			Verified: NewTime(entry.VerifiedUnixMilli), Delivered: NewTime(entry.Delivery.UnixMilli),
			Finalized: NewTime(entry.Delivery.FinalUnixMilli),
		},
	}
	if entry.BlockHash != (common.Hash{}) {
		r.Nonce = new(entry.Nonce)
	}
	if body := entry.Body; body != nil {
		r.Amount, r.Recipient = new(body.Amount), new(xita.Recipient(body.Recipient))
	}
	for _, s := range entry.Signatures {
		r.Signatures = append(r.Signatures, Signature{NewTime(s.UnixMilli), s.SetID, EmptyIfNil(s.Providers)})
		r.Times.Signed = r.Signatures[0].Time
	}
	for _, a := range entry.Attestations {
		r.Attestations = append(r.Attestations,
			Attestation{NewTime(a.UnixMilli), a.SetID, a.ISM, EmptyIfNil(a.Signers)})
		r.Times.Attested = r.Attestations[0].Time
	}
	return r
}

// FormatAmount returns the amount as Token.FormatAmount does, or "" if it is not known.
func (r Record) FormatAmount() string {
	if r.Amount == nil {
		return ""
	}
	return r.Token.FormatAmount(r.Amount.String())
}

// ListSigners returns the signers of the newest attestation, in hex.
func (r Record) ListSigners() (signers []string) {
	if count := len(r.Attestations); count > 0 {
		for _, signer := range r.Attestations[count-1].Signers {
			signers = append(signers, signer.Hex())
		}
	}
	return signers
}

// maxUnixMilli is the end of the year 9999, the last that JSON can encode.
const maxUnixMilli = 253402300799999

// NewTime returns the UTC time of unixMilli, or the zero time if that is 0 or out of range.
func NewTime(unixMilli uint64) time.Time {
	if unixMilli == 0 || unixMilli > maxUnixMilli {
		return time.Time{}
	}
	return time.UnixMilli(int64(unixMilli)).UTC()
}

// EmptyIfNil returns items, or an empty slice in place of nil, which JSON would encode as null.
func EmptyIfNil[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func nilIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
