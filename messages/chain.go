// Package messages defines the messages that actors exchange, and the values that they carry. A value is never modified
// after it is sent.
package messages

import (
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// Block is a block as its chain's RPC reports it. Hash is never recomputed.
type Block struct {
	Number uint64      `json:"number"`
	Hash   common.Hash `json:"hash"`
	Time   uint64      `json:"time"`
}

// Route is the immutable part of a route's registry entry. The fee and the enabled flag can change, and are omitted.
type Route struct {
	Key               xita.RouteKey
	Gateway           common.Address
	Router            common.Address
	Mailbox           common.Address
	DispatchHook      common.Address
	FeeVault          common.Address
	DestinationRouter common.Address
}

// RouteCandidate names a route that may exist.
type RouteCandidate struct {
	Key xita.RouteKey
	// Gateway is zero when the candidate did not name one.
	Gateway common.Address
	// Block contains the RouteAdded log, if one was seen. A provider whose final block is lower cannot refute the
	// route.
	Block uint64
}

// Candidate identifies a transfer that may have happened.
//
// SECURITY: a candidate is untrusted, and is never evidence.
type Candidate struct {
	Route     xita.RouteKey
	MessageID common.Hash
	Block     uint64
	// TxHash is zero for a hint: a client's or a peer's request, which names only the block.
	TxHash   common.Hash
	LogIndex uint64
}

// Identity is the candidate without its log index, on which honest providers differ.
func (c Candidate) Identity() Candidate {
	c.LogIndex = 0
	return c
}

// Evidence is everything that one endpoint proved about a transfer. Providers agree when their values are equal, so it
// omits the log index, on which honest providers differ.
type Evidence struct {
	Route     Route
	MessageID common.Hash
	Block     uint64
	BlockHash common.Hash
	TxHash    common.Hash
	Fee       xita.Wei
	// Message holds the Mailbox message's bytes, as a string so that evidence can be compared.
	Message string
}

// WithoutReceipt returns the part of the evidence that an endpoint can return after it has pruned the receipt.
func (e Evidence) WithoutReceipt() Evidence {
	return Evidence{Route: e.Route, MessageID: e.MessageID, Block: e.Block, BlockHash: e.BlockHash}
}

// BlockID names the block that the evidence comes from.
func (e Evidence) BlockID() BlockID { return BlockID{Number: e.Block, Hash: e.BlockHash} }

// Verdict is the outcome of a check. An error, a null result or a timeout is Unknown, never Refuted.
type Verdict uint8

// The three outcomes.
const (
	Unknown Verdict = iota
	Verified
	Refuted
)

func (v Verdict) String() string { return [...]string{"unknown", "verified", "refuted"}[v] }

// MarshalText encodes the verdict as its name.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (v *Verdict) UnmarshalText(text []byte) error {
	for _, verdict := range []Verdict{Unknown, Verified, Refuted} {
		if verdict.String() == string(text) {
			*v = verdict
			return nil
		}
	}
	return fmt.Errorf("unknown verdict %q", text)
}

// CheckResult is a verdict with its Value if it is Verified, and otherwise with its Reason.
type CheckResult[T comparable] struct {
	Verdict Verdict
	Reason  Reason
	Value   T
	// IsFeeAllocated accompanies ReasonPruned in a transfer's result. It is true if the endpoint's latest state shows
	// that the route's contracts reference each other, and the fee vault's allocation for the message.
	IsFeeAllocated bool
	// Metadata accompanies a transfer's Verified Value.
	Metadata TransferMetadata
}

// Member is one validator of a validator set.
type Member struct {
	Address common.Address
	Key     xita.PublicKey
}

// ValidatorSet is a validator registry's set, in registry order.
type ValidatorSet struct {
	ID      uint64
	Members []Member
}

// Equal reports whether both sets have the same ID and members.
func (s ValidatorSet) Equal(other ValidatorSet) bool {
	return s.ID == other.ID && slices.Equal(s.Members, other.Members)
}

// Index returns the index of address in the set, or -1.
func (s ValidatorSet) Index(address common.Address) int {
	return slices.IndexFunc(s.Members, func(m Member) bool { return m.Address == address })
}

// Delivery is a message's delivery state on its destination. The values are ordered.
type Delivery uint8

// Only FinallyDelivered closes a transfer: a reorg can still undo Delivered.
const (
	DeliveryUnknown Delivery = iota
	Undelivered
	Delivered
	FinallyDelivered
)
