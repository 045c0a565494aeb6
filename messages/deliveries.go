package messages

import (
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// DeliveryLog is a Mailbox's ProcessId log in a final block.
type DeliveryLog struct {
	Mailbox   common.Address
	MessageID common.Hash
	Block     uint64
	BlockHash common.Hash
	TxHash    common.Hash
}

// DeliveriesObserved carries the delivery logs of one scan from a network's source actor to its destination actor.
//
// SECURITY: each log is one provider's claim, and providers may omit logs. A log only selects a message whose delivery
// state is then read under the agreement rule.
type DeliveriesObserved struct{ Logs []DeliveryLog }

// WatchMailbox tells a network's source actor to include the delivery logs of Mailbox in its scans. The destination
// actor repeats it periodically, because the source actor does not store it.
type WatchMailbox struct{ Mailbox common.Address }

// GetChainProgress requests a source actor's ChainProgress. It costs at most one cached RPC read per minute.
type GetChainProgress struct{ Returns[ChainProgress] }

// ChainProgress reports up to which block of a network a reorg would be detected.
type ChainProgress struct {
	// Tip is the newest agreed final block under reorg detection: a later reorg at or below it raises ReorgCount.
	Tip uint64
	// TipAge is the time since the read of Tip started, or math.MaxInt64 if this incarnation has made none.
	TipAge time.Duration
	// Finalized is the agreed height of the `finalized` tag, or 0 if the chain has no such tag.
	Finalized uint64
	// ReorgCount is durable, and changes at each halt and at each resume.
	ReorgCount uint64
}

// FindDeliveryLogs asks a destination actor which of Messages have a cached log in the Mailbox of Router. The reply
// lists their IDs. It costs no RPC call.
type FindDeliveryLogs struct {
	Returns[[]common.Hash]
	Router   common.Address
	Messages []common.Hash
}

// Usability tells whether a route's destination router has ever been able to accept a delivery.
type Usability uint8

const (
	// UsabilityUnknown holds until the destination's providers first agree on the router.
	UsabilityUnknown Usability = iota
	// Unusable means that the router has never been observed with code, and with a Mailbox and an ISM that match the
	// policy.
	Unusable
	// Usable is permanent: a route that loses its ISM afterwards is a fault, and raises an alert.
	Usable
)

var usabilityNames = []string{UsabilityUnknown: "unknown", Unusable: "unusable", Usable: "usable"}

func (u Usability) String() string { return usabilityNames[min(u, Usable)] }

// MarshalText encodes the usability as its name.
func (u Usability) MarshalText() ([]byte, error) { return []byte(u.String()), nil }
