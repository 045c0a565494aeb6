package messages

import (
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// AccountRole names an account that the worker pays from.
type AccountRole string

// Membership and fees are paid by the validator's own account, and automatic delivery by another.
const (
	AccountValidator AccountRole = "validator"
	AccountDelivery  AccountRole = "delivery"
)

// SenderPath is the address of the actor that sends an account's transactions on a network.
func SenderPath(network string, role AccountRole) string {
	return NetworkPath(network) + "/sender/" + string(role)
}

// DeliveryPath is the address of the actor that delivers messages on a network.
func DeliveryPath(network string) string { return NetworkPath(network) + "/delivery" }

// Call is a transaction before it is priced and signed.
type Call struct {
	To    common.Address
	Value xita.Wei
	Data  []byte
}

// SubmitTransaction asks a sender to submit Call. The reply is sent once it is mined. A request with a known ID
// creates no second transaction.
type SubmitTransaction struct {
	Returns[Inclusion]
	ID   common.Hash
	Call Call
	// MaxGas and MaxCost reject a call whose estimate is higher; MaxCost also limits fee bumps. Zero is no limit.
	MaxGas  uint64
	MaxCost xita.Wei
	// RetainOutcome keeps the outcome for RetentionPeriod after it is final, for a command that may repeat the request
	// after a restart.
	RetainOutcome bool
	// FailOnRejection ends the wait with an error if the pools reject this transaction or an earlier one, and the
	// sender has no remedy. A transaction that is stored already is still sent again, and may be mined.
	FailOnRejection bool
}

// SimulateCall asks a sender whether Call would succeed. If the providers agree that it reverts, the error is a
// RevertError.
type SimulateCall struct {
	Returns[Done]
	Call Call
}

// RevertError is the permanent error of a call that reverts in simulation.
type RevertError struct {
	PermanentError
	// ID is equal for reverts with the same reason or custom error.
	ID common.Hash
}

// Unwrap returns the PermanentError.
func (e RevertError) Unwrap() error { return e.PermanentError }

// WatchTransaction is SubmitTransaction for a call that may have been submitted before. If it was not, the error is
// ErrNotSubmitted.
type WatchTransaction struct {
	Returns[Inclusion]
	ID common.Hash
}

// ErrNotSubmitted means that a sender has no transaction with the requested ID.
var ErrNotSubmitted = errors.New("no such transaction was sent")

// Inclusion is a transaction in a block. It is zero for one that is not mined.
type Inclusion struct {
	Hash      common.Hash
	Block     uint64
	Succeeded bool
}

// PermanentError is an error that a retry will not fix. No transaction was sent.
type PermanentError string

func (e PermanentError) Error() string { return string(e) }

// NewPermanentError returns a PermanentError with a formatted message.
func NewPermanentError(format string, args ...any) error {
	return PermanentError(fmt.Sprintf(format, args...))
}

// IsPermanentError reports whether err wraps a PermanentError.
func IsPermanentError(err error) bool { return errors.As(err, new(PermanentError)) }

// SenderState is the step that a sender actor is in. A round takes the steps after SenderIdle in order.
type SenderState string

// The sender's states.
const (
	SenderRestoring        SenderState = "restoring"
	SenderIdle             SenderState = "idle"
	SenderFetchingAccount  SenderState = "fetching-account"
	SenderFetchingReceipts SenderState = "fetching-receipts"
	SenderSimulating       SenderState = "simulating"
	SenderStoring          SenderState = "storing"
)

// SenderSummary is a sender actor's state.
type SenderSummary struct {
	Network     string         `json:"network"`
	AccountRole AccountRole    `json:"purse"`
	Account     common.Address `json:"account"`
	State       SenderState    `json:"state"`
	// Balance is nil until it has been read.
	Balance      *xita.Wei `json:"balanceWei,omitempty"`
	IsBalanceLow bool      `json:"lowBalance,omitempty"`
	UnminedCount int       `json:"unmined"`
	// IsStuck says that a transaction has waited for a block for longer than the retry interval.
	IsStuck bool `json:"stuck,omitempty"`
	// Rejected counts the unmined transactions that the pools reject. Rejection is the cause for the lowest nonce.
	Rejected  int       `json:"rejected,omitempty"`
	Rejection Rejection `json:"rejection,omitempty"`
	// IsChainStalled says that a transaction is unmined, and the chain has made no block for the retry interval.
	IsChainStalled bool   `json:"chainStalled,omitempty"`
	LastError      string `json:"trouble,omitempty"`
}

func (s SenderSummary) String() string {
	lastError := s.LastError
	if lastError == "" && s.IsBalanceLow {
		lastError = "the balance is low"
	}
	return formatSummary(lastError, "%s, %s, %d unmined", s.Account, s.State, s.UnminedCount)
}

// Deliver asks the delivery actor to deliver one attested message now.
type Deliver struct {
	Returns[Inclusion]
	Route     xita.RouteKey
	MessageID common.Hash
}

// ErrDelivered is the error of Deliver for a message that is already delivered.
var ErrDelivered = errors.New("the message is delivered already")

// DeliverySummary is the delivery actor's state.
type DeliverySummary struct {
	Network     string `json:"network"`
	IsAutomatic bool   `json:"automatic"`
	InFlight    int    `json:"inFlight"`
	// Failing counts the undelivered messages whose last automatic attempt failed, for whatever cause.
	Failing   int    `json:"failing"`
	Delivered uint64 `json:"delivered"`
	LastError string `json:"trouble,omitempty"`
}

func (s DeliverySummary) String() string {
	mode := "on request"
	if s.IsAutomatic {
		mode = "automatic"
	}
	return formatSummary(s.LastError, "%s, %d delivered, %d in flight, %d failing",
		mode, s.Delivered, s.InFlight, s.Failing)
}
