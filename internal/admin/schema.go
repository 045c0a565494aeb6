// Package admin implements the owner-only Unix socket through which commands reach a running worker: its schema
// (schema.go), its transport (transport.go), its handlers (Server), and the clients that also work without a worker
// (client.go).
package admin

import (
	"encoding/json"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/doctor"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/ops"
	"github.com/trestle/trestle/internal/relayers"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The read-only methods. The response to GetBackup is a store dump, not JSON.
const (
	GetStatus       Method[None, ops.Status]                   = "status"
	GetActors       Method[ops.ActorQuery, json.RawMessage]    = "actors"
	GetProgress     Method[None, doctor.Progress]              = "progress"
	ExplainTransfer Method[common.Hash, explain.Explanation]   = "explain"
	GetUsage        Method[UsageRequest, datadir.Usage]        = "storage-status"
	GetBackup       Method[None, None]                         = "backup"
	GetRelayers     Method[RelayersRequest, []relayers.Report] = "relayers/list"
	GetCommand      Method[common.Hash, Command]               = "command"
)

// The methods that control scanning, signing, relayer authorization and the configuration.
const (
	Pause                Method[PauseRequest, StateChange]      = "pause"
	Resume               Method[ResumeRequest, StateChange]     = "resume"
	RescanBlocks         Method[BlockRange, BlockRange]         = "rescan"
	ReobserveTransaction Method[common.Hash, []ReobserveResult] = "reobserve"
	InvalidateRelayers   Method[None, None]                     = "relayers/invalidate"
	Reload               Method[None, ops.ReloadResult]         = "reload"
)

// The methods of governance and delivery. SetActive and ExecuteFee return once their command is persisted; poll
// GetCommand for its result. ApproveFee and ExecuteFee take a proposal ID.
const (
	SetActive       Method[SetActiveRequest, SetActiveResponse] = "set-active"
	CreateFee       Method[CreateFeeRequest, Proposal]          = "fee-create"
	ApproveFee      Method[common.Hash, Proposal]               = "fee-approve"
	ExecuteFee      Method[common.Hash, Command]                = "fee-execute"
	DeliverTransfer Method[common.Hash, []DeliveryResult]       = "deliver"
)

// None is the request or response of a method that has none.
type None struct{}

// UsageRequest is the request of GetUsage.
type UsageRequest struct {
	// Verify also checks every block's checksum and decodes every record.
	Verify bool `json:"verify"`
}

// RelayersRequest is the request of GetRelayers.
type RelayersRequest struct {
	// ForceRefresh refreshes each registry before it is reported.
	ForceRefresh bool `json:"forceRefresh"`
}

// MaxReasonBytes limits PauseRequest.Reason.
const MaxReasonBytes = 200

// PauseRequest is the request of Pause. Target is the name of a network or of a route.
type PauseRequest struct {
	Target string `json:"target"`
	Reason string `json:"reason"`
}

// ResumeRequest is the request of Resume. Target is as in PauseRequest.
type ResumeRequest struct {
	Target string `json:"target"`
}

// StateChange is the state of a network or a route before and after Pause or Resume.
type StateChange struct {
	Target string     `json:"target"`
	Before PauseState `json:"before"`
	After  PauseState `json:"after"`
}

// PauseStatus is whether the worker scans a network or a route, and signs its transfers.
type PauseStatus string

// The values of PauseStatus.
const (
	StatusRunning PauseStatus = "running"
	// StatusRoutesPaused is a running network with at least one paused route.
	StatusRoutesPaused PauseStatus = "routes-paused"
	// StatusPaused is a network or a route that was itself paused.
	StatusPaused PauseStatus = "paused"
	// StatusNetworkPaused is a route that is stopped only because its source network is paused.
	StatusNetworkPaused PauseStatus = "network-paused"
	// StatusHalted is a source network, or one of its routes, that a reorg of a final block has stopped.
	StatusHalted PauseStatus = "halted"
)

// PauseState is a PauseStatus with its details.
type PauseState struct {
	Status PauseStatus `json:"status"`
	// Reason is set for StatusPaused and StatusNetworkPaused, and Network for the latter.
	Reason  string `json:"reason,omitempty"`
	Network string `json:"network,omitempty"`
}

// BlockRange is an inclusive range of a network's blocks.
type BlockRange struct {
	Network string `json:"network"`
	From    uint64 `json:"from"`
	To      uint64 `json:"to"`
}

// ReobserveResult is the outcome of verifying one transfer again.
type ReobserveResult struct {
	MessageID common.Hash      `json:"messageId"`
	Route     xita.RouteKey    `json:"route"`
	Verdict   messages.Verdict `json:"verdict"`
	Reason    string           `json:"reason,omitempty"`
}

// SetActiveRequest asks to join (IsActive) or to leave the validator set of Network.
type SetActiveRequest struct {
	Network  string `json:"network"`
	IsActive bool   `json:"active"`
}

// SetActiveResponse is a persisted membership command and the validator that it applies to.
type SetActiveResponse struct {
	Command   Command        `json:"command"`
	Validator common.Address `json:"validator"`
}

// CreateFeeRequest proposes Fee as the validator fee of Network. A zero Nonce selects the next one.
type CreateFeeRequest struct {
	Network string        `json:"network"`
	Fee     xita.Wei      `json:"feeWei"`
	Nonce   uint64        `json:"nonce"`
	TTL     time.Duration `json:"ttlNanoseconds"`
}

// Proposal is the state of a fee proposal on this worker.
type Proposal struct {
	ID      common.Hash `json:"id"`
	Network string      `json:"network"`
	Fee     xita.Wei    `json:"feeWei"`
	Nonce   uint64      `json:"nonce"`
	// ValidUntil is in Unix seconds.
	ValidUntil uint64 `json:"validUntil"`
	// IsApproved is set if this validator has signed the proposal.
	IsApproved bool `json:"approved"`
	HasQuorum  bool `json:"quorum"`
}

// Command is the state of a durable membership or fee command.
type Command struct {
	ID      common.Hash           `json:"id"`
	Network string                `json:"network"`
	Stage   messages.CommandStage `json:"stage"`
	// LastError is what delays the command or, once it is done, why it failed.
	LastError string `json:"lastError,omitempty"`
	// HasChanged, SetID and TxHash are the result. TxHash is zero if another sender's transaction made the change.
	HasChanged bool        `json:"changed"`
	SetID      uint64      `json:"setId"`
	TxHash     common.Hash `json:"transactionHash"`
	// Fee and FeeNonce are set for a fee command.
	Fee      xita.Wei `json:"feeWei"`
	FeeNonce uint64   `json:"feeNonce"`
}

// DeliveryResult is the outcome of delivering one message.
type DeliveryResult struct {
	MessageID   common.Hash `json:"messageId"`
	Destination string      `json:"destination"`
	// TxHash is zero if the message was already delivered.
	TxHash common.Hash `json:"transactionHash,omitzero"`
	// Error is set if this message, one of several in a transaction, was not delivered.
	Error string `json:"error,omitempty"`
}
