package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// maxEntryEvents is how many signatures, and how many attestations, a HistoryEntry keeps: the first and the newest.
const maxEntryEvents = 16

// Position orders the history: by the time at which a transfer was first verified, then by its Mailbox nonce. It
// never changes.
type Position [24]byte

// NewPosition returns the position of a message that was first seen at unixMilli.
func NewPosition(unixMilli uint64, nonce uint32, route xita.RouteKey, message common.Hash) Position {
	p := FirstPositionAt(unixMilli)
	binary.BigEndian.PutUint32(p[8:], nonce)
	for i := range p[12:] {
		p[12+i] = message[i] ^ route.ID[i]
	}
	return p
}

// FirstPositionAt returns the lowest position of the time unixMilli.
func FirstPositionAt(unixMilli uint64) (p Position) {
	binary.BigEndian.PutUint64(p[:], unixMilli)
	return p
}

// UnixMilli returns the time of p.
func (p Position) UnixMilli() uint64 { return binary.BigEndian.Uint64(p[:]) }

// Compare orders positions, oldest first.
func (p Position) Compare(other Position) int { return bytes.Compare(p[:], other[:]) }

// Next returns the lowest position above p.
func (p Position) Next() Position {
	for i := len(p) - 1; i >= 0; i-- {
		p[i]++
		if p[i] != 0 {
			return p
		}
	}
	return Position(bytes.Repeat([]byte{0xff}, len(p)))
}

// HistoryEntry is the audit record of one transfer. It outlives the delivery. Times are Unix milliseconds, and a field
// that is not known is zero. No signing decision reads it.
type HistoryEntry struct {
	Position  Position
	Route     xita.RouteKey
	MessageID common.Hash

	TxHash    common.Hash
	Block     uint64
	BlockHash common.Hash
	// Nonce is the source Mailbox's, and gives the order of a source's transfers. It is valid if BlockHash is set.
	Nonce uint32
	// LogIndex is one provider's claim: honest providers differ on it.
	LogIndex uint64
	Fee      xita.Wei
	Metadata messages.TransferMetadata
	// Body is nil if the worker had no evidence, or the message's body is not a token message.
	Body *xita.TokenMessage

	VerifiedUnixMilli uint64
	// Providers gave the newest evidence.
	Providers []string
	// Signatures are this validator's, and Attestations the committee's. Both are oldest first.
	Signatures   []HistorySignature
	Attestations []HistoryAttestation

	// UnsignedReason is why this validator has no vote under the set last read.
	UnsignedReason messages.Reason
	// Revert is why the last simulation of the delivery reverted. It is a contract's text, and untrusted.
	Revert string
	// IsRefuted is set if a reorg removed the transfer from its source.
	IsRefuted bool
	// IsUntracked is set if only an old or imported attestation tells of the transfer, until its delivery is read.
	IsUntracked bool
	Delivery    HistoryDelivery
}

// HistorySignature is one vote of this validator.
type HistorySignature struct {
	UnixMilli uint64
	SetID     uint64
	// Providers returned the evidence that was signed.
	Providers []string
}

// HistoryAttestation is one attestation, without its signature.
type HistoryAttestation struct {
	UnixMilli uint64
	SetID     uint64
	ISM       common.Address
	Signers   []common.Address
}

// HistoryDelivery is a transfer's delivery. It is zero while the transfer is undelivered.
type HistoryDelivery struct {
	// UnixMilli and FinalUnixMilli are when the worker first read the delivery, and first read it as final.
	UnixMilli, FinalUnixMilli uint64
	IsDelivered, IsFinal      bool
	// Block and TxHash come from one provider's log.
	Block  uint64
	TxHash common.Hash
}

// SetTransfer copies the candidate and the evidence of transfer to e.
func (e *HistoryEntry) SetTransfer(transfer Transfer) {
	e.IsUntracked = false
	evidence := transfer.Evidence
	if evidence == nil {
		e.Block, e.TxHash = cmp.Or(e.Block, transfer.Candidate.Block), cmp.Or(e.TxHash, transfer.Candidate.TxHash)
		return
	}
	e.TxHash, e.Block, e.BlockHash, e.Fee = evidence.TxHash, evidence.Block, evidence.BlockHash, evidence.Fee
	e.LogIndex, e.IsRefuted = cmp.Or(transfer.Candidate.LogIndex, e.LogIndex), false
	e.VerifiedUnixMilli = cmp.Or(e.VerifiedUnixMilli, transfer.VerifiedUnixMilli)
	e.Nonce, _ = xita.ParseMailboxNonce([]byte(evidence.Message)) // Verified evidence has a complete header.
	if body, isTokenMessage := evidence.TokenMessage(); isTokenMessage {
		e.Body = &body
	}
}

// SetDelivery records the state delivery, read at unixMilli. log may be zero.
func (e *HistoryEntry) SetDelivery(delivery messages.Delivery, log messages.DeliveryLog, unixMilli uint64) {
	e.IsUntracked = e.IsUntracked && delivery == messages.DeliveryUnknown
	d := &e.Delivery
	switch delivery {
	case messages.DeliveryUnknown:
	case messages.Undelivered:
		*d = HistoryDelivery{}
	case messages.Delivered, messages.FinallyDelivered:
		d.IsDelivered, d.IsFinal = true, delivery == messages.FinallyDelivered
		d.UnixMilli, d.FinalUnixMilli = cmp.Or(d.UnixMilli, unixMilli), cmp.Or(d.FinalUnixMilli, unixMilli)
		if !d.IsFinal {
			d.FinalUnixMilli = 0
		}
		d.Block, d.TxHash = cmp.Or(log.Block, d.Block), cmp.Or(log.TxHash, d.TxHash)
		e.UnsignedReason, e.Revert = messages.ReasonNone, ""
	}
}

// LastAttestation returns the newest attestation of e.
func (e *HistoryEntry) LastAttestation() (HistoryAttestation, bool) {
	if len(e.Attestations) == 0 {
		return HistoryAttestation{}, false
	}
	return e.Attestations[len(e.Attestations)-1], true
}

// appendEvent appends event to events, and drops the second oldest beyond maxEntryEvents.
func appendEvent[T any](events []T, event T) []T {
	events = append(events, event)
	if len(events) > maxEntryEvents {
		return slices.Delete(events, 1, 2)
	}
	return events
}

// HistoryState is the coarse state of a HistoryEntry. The values are stored. Their order is that of a transfer's
// progress, so that a query which reads one group after another does not miss a transfer that advances meanwhile.
type HistoryState uint8

// The states.
const (
	HistoryUntracked HistoryState = iota
	// HistoryUnsigned is unattested, and this validator cannot sign.
	HistoryUnsigned
	HistoryUnattested
	HistoryAttested
	HistoryReverting
	HistoryRefuted
	HistoryDelivered
)

// HistoryGroup holds all facts of a HistoryEntry that decide its stage. The indexes are ordered by group, so a query
// decides the stage once per group, and a pause or a new validator set rewrites nothing.
type HistoryGroup struct {
	Route xita.RouteKey
	State HistoryState
	// SetID and ISM are those of the last attestation, in the states HistoryAttested and HistoryReverting.
	SetID uint64
	ISM   common.Address
}

// Group returns the group of e.
func (e *HistoryEntry) Group() HistoryGroup {
	group := HistoryGroup{Route: e.Route, State: HistoryUnattested}
	attestation, isAttested := e.LastAttestation()
	switch {
	case e.Delivery.IsDelivered:
		group.State = HistoryDelivered
	case e.IsUntracked:
		group.State = HistoryUntracked
	case e.IsRefuted:
		group.State = HistoryRefuted
	case isAttested:
		group.State, group.SetID, group.ISM = HistoryAttested, attestation.SetID, attestation.ISM
		if e.Revert != "" {
			group.State = HistoryReverting
		}
	case e.UnsignedReason != messages.ReasonNone:
		group.State = HistoryUnsigned
	}
	return group
}

// The size of a group's key, and the offsets of its parts.
const (
	groupRouteOffset = 1
	groupStateOffset = groupRouteOffset + 8 + common.HashLength
	groupKeySize     = groupStateOffset + 1 + 8 + common.AddressLength
)

// The first byte of a group's key. Delivered groups come last, so that a query for other stages skips them at once.
const (
	undeliveredSection byte = iota
	deliveredSection
)

func (g HistoryGroup) bytes() []byte {
	section := undeliveredSection
	if g.State == HistoryDelivered {
		section = deliveredSection
	}
	key := append(append(make([]byte, 0, groupKeySize), section), encodeRouteKey(g.Route)...)
	return append(binary.BigEndian.AppendUint64(append(key, byte(g.State)), g.SetID), g.ISM[:]...)
}

// parseGroup is the inverse of HistoryGroup.bytes.
func parseGroup(key []byte) HistoryGroup {
	return HistoryGroup{
		Route: parseRouteKey(key[groupRouteOffset:]), State: HistoryState(key[groupStateOffset]),
		SetID: binary.BigEndian.Uint64(key[groupStateOffset+1:]), ISM: common.Address(key[groupStateOffset+9:]),
	}
}

// parseRouteKey is the inverse of encodeRouteKey.
func parseRouteKey(key []byte) xita.RouteKey {
	return xita.RouteKey{
		Source: binary.BigEndian.Uint32(key), Destination: binary.BigEndian.Uint32(key[4:]), ID: common.Hash(key[8:]),
	}
}
