package chains

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// LogReader finds candidates in a source chain's logs, and reads the counters that prove that none is missing.
type LogReader interface {
	// ScanLogs returns the endpoint's logs for query's whole range, or an error. It does not split the range.
	// SECURITY: a successful result may be incomplete or fabricated.
	ScanLogs(ctx context.Context, query LogQuery) (Logs, error)
	// FetchDispatchCounts reads the counter of each Mailbox at block, or at the newest block if block is LatestBlock. A
	// Mailbox that returns no number is left out.
	FetchDispatchCounts(ctx context.Context, mailboxes []common.Address, block uint64) (DispatchCounts, error)
	// InspectDispatches reads the block and the receipt of each dispatch, and returns the results in the same order.
	InspectDispatches(ctx context.Context, dispatches []Dispatch) ([]DispatchInspection, error)
}

// LatestBlock represents the newest block of whichever node answers.
const LatestBlock = ^uint64(0)

// DispatchCounts holds the value of nonce() by Mailbox.
type DispatchCounts map[common.Address]uint64

// LogQuery selects the logs of a range that is final at the endpoint. Its map and slices are never modified.
type LogQuery struct {
	Blocks messages.BlockRange
	// Gateways selects the operations of these routes, by Gateway.
	Gateways map[common.Address]xita.RouteKey
	// Mailboxes selects their dispatches and, with IncludeDeliveries, their deliveries.
	Mailboxes         []common.Address
	IncludeDeliveries bool
	// IncludeNewRoutes selects the source registry's RouteAdded logs.
	IncludeNewRoutes bool
	// IncludeUnknownGateways adds the operations of any emitter, where the endpoint allows a query without addresses.
	IncludeUnknownGateways bool
	// RequireUnprunedLogs makes the scan fail with class Pruned if the endpoint would leave out old logs without an
	// error.
	RequireUnprunedLogs bool
	// FromReceipts reads a single block from its receipts instead of by a log query.
	FromReceipts bool
}

// Logs holds what one endpoint returned for a range, in an order that is the same at every endpoint.
type Logs struct {
	Operations []Operation
	Dispatches []Dispatch
	NewRoutes  []messages.RouteCandidate
	Deliveries []messages.DeliveryLog
}

// Operation is an ILNOperation log.
type Operation struct {
	messages.Candidate
	Gateway common.Address
}

// Dispatch is a Dispatch log of a Mailbox. Anyone may dispatch, so it need not belong to a transfer.
type Dispatch struct {
	Mailbox   common.Address
	Nonce     uint64
	MessageID common.Hash
	Block     uint64
	TxHash    common.Hash
	// Sender and Recipient are a transfer's routers, padded on the left.
	Sender, Recipient common.Hash
	Destination       uint32
}

// BelongsTo reports whether the dispatch names the Mailbox, the routers and the destination of route.
func (d Dispatch) BelongsTo(route messages.Route) bool {
	return d.Mailbox == route.Mailbox && d.Destination == route.Key.Destination &&
		d.Sender == common.BytesToHash(route.Router[:]) && d.Recipient == common.BytesToHash(route.DestinationRouter[:])
}

// DispatchStatus says how much of a dispatch one endpoint could confirm.
type DispatchStatus uint8

const (
	// DispatchUnknown means that the endpoint did not serve the block.
	DispatchUnknown DispatchStatus = iota
	// DispatchAbsent means that the block lacks the transaction, or its receipt lacks the dispatch.
	DispatchAbsent
	// DispatchWithoutReceipt means that the block lists the transaction, and the endpoint did not serve the receipt.
	DispatchWithoutReceipt
	// DispatchConfirmed means that the receipt holds the dispatch.
	DispatchConfirmed
)

// DispatchInspection is one endpoint's view of the transaction of a dispatch.
type DispatchInspection struct {
	Status    DispatchStatus
	BlockHash common.Hash
	// Operations are the receipt's operations with the dispatch's message ID, from any emitter, without log indexes.
	Operations []Operation
}
