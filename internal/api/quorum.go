package api

import (
	"context"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// QuorumState is the status field of a QuorumStatus.
type QuorumState string

// The states that XITA defines.
const (
	StateNotFound      QuorumState = "NOT_FOUND"
	StatePending       QuorumState = "PENDING"
	StateRetrying      QuorumState = "RETRYING_VALIDATION"
	StatePartialQuorum QuorumState = "PARTIAL_QUORUM"
	StateAvailable     QuorumState = "AVAILABLE_UNVERIFIED"
	StateExpired       QuorumState = "EXPIRED_RETRY"
)

// QuorumStatus is XITA's progress report for one message.
type QuorumStatus struct {
	Route             string      `json:"route"`
	MessageID         common.Hash `json:"messageId"`
	SourceBlockNumber uint64      `json:"sourceBlockNumber"`
	Status            QuorumState `json:"status"`
	Votes             int         `json:"votes,omitempty"`
	QuorumThreshold   int         `json:"quorumThreshold,omitempty"`
	FailureCategory   string      `json:"failureCategory,omitempty"`
	UpdatedUnix       int64       `json:"updatedUnix,omitempty"`
}

// RequestILNQuorum records a hint that message exists in block of route.
//
// SECURITY: the hint only names a candidate, which is verified like any other before it is signed.
func (x *xgrService) RequestILNQuorum(ctx context.Context, route, message string, block uint64) (*QuorumStatus, error) {
	return x.requestQuorum(ctx, route, message, block, common.Hash{})
}

// RequestILNQuorumWithSourceTx is RequestILNQuorum with the hash of the source transaction.
//
// SECURITY: sourceTx only says which receipt to read first. An incorrect hash changes no verdict.
func (x *xgrService) RequestILNQuorumWithSourceTx(
	ctx context.Context, route, message string, block uint64, sourceTx string,
) (*QuorumStatus, error) {
	txHash, err := parseSourceTxHash(sourceTx)
	if err != nil {
		return nil, err
	}
	return x.requestQuorum(ctx, route, message, block, txHash)
}

// requestQuorum sends the hint for message to the requests actor. txHashHint is zero if the client named no
// transaction.
func (x *xgrService) requestQuorum(
	ctx context.Context, route, message string, block uint64, txHashHint common.Hash,
) (*QuorumStatus, error) {
	key, id, err := parseMessage(route, message)
	if err != nil {
		return nil, err
	}
	if block == 0 {
		return nil, rpcError("source block is required for bounded ILN quorum lookup")
	}
	request := messages.RequestQuorum{
		Candidate: messages.Candidate{Route: key, MessageID: id, Block: block}, TxHashHint: txHashHint,
	}
	_, err = supervisor.Call(ctx, x.worker.System(), messages.RequestsPath, request)
	switch {
	case err == nil:
		return &QuorumStatus{Route: key.String(), MessageID: id, SourceBlockNumber: block, Status: StatePending}, nil
	case errors.Is(err, supervisor.ErrUnavailable) || errors.Is(err, supervisor.ErrBusy) || ctx.Err() != nil:
		return nil, errUnavailable
	}
	return nil, rpcError(err.Error())
}

// GetILNQuorum reports a message's progress from the worker's local state. It makes no RPC call.
func (x *xgrService) GetILNQuorum(ctx context.Context, route, message string) (*QuorumStatus, error) {
	key, id, err := parseMessage(route, message)
	if err != nil {
		return nil, err
	}
	_, isArchived, err := x.worker.Store().LoadMessageAttestation(key, id)
	if err != nil {
		return nil, errStorage
	}
	var facts explain.Facts
	if !isArchived {
		facts.MessageStatus, err = x.worker.GetMessageStatus(ctx, key, id)
		if err != nil {
			return nil, errUnavailable
		}
	}
	facts.IsAttested = isArchived || facts.Tally.IsAttested
	status := newQuorumStatus(facts, time.Now())
	status.Route, status.MessageID = normalize(route), id
	return &status, nil
}

// newQuorumStatus translates the stage of facts into XITA's status. It leaves Route and MessageID unset.
func newQuorumStatus(facts explain.Facts, now time.Time) QuorumStatus {
	switch stage := explain.DecideStage(facts); {
	case stage == explain.Attested:
		return QuorumStatus{Status: StateAvailable}
	case stage == explain.Journal:
		return newRetryingStatus(facts.Retry.Candidate.Block, facts.Retry.Reason, facts.Retry.LastAttempt)
	case stage == explain.Pending && !facts.Transfer.IsOpen:
		return newHintStatus(facts.Request)
	case facts.Tally.Threshold == 0:
		return newRetryingStatus(facts.Transfer.Block, facts.Transfer.UnsignedReason, now)
	}
	// XITA reports the committee's votes even if this validator cannot add its own.
	return QuorumStatus{
		Status: StatePartialQuorum, SourceBlockNumber: facts.Tally.Message.SourceBlock,
		Votes: len(facts.Tally.Voters), QuorumThreshold: facts.Tally.Threshold, UpdatedUnix: now.Unix(),
	}
}

// newHintStatus returns the status of a message that the worker knows only from hint, if at all.
func newHintStatus(hint messages.RequestStatus) QuorumStatus {
	switch {
	case !hint.Found:
		return QuorumStatus{Status: StateNotFound}
	case hint.IsExpired:
		return QuorumStatus{Status: StateExpired}
	case hint.Reason != messages.ReasonNone:
		return newRetryingStatus(hint.Block, hint.Reason, hint.Updated)
	}
	return QuorumStatus{Status: StatePending, SourceBlockNumber: hint.Block}
}

func newRetryingStatus(block uint64, reason messages.Reason, updated time.Time) QuorumStatus {
	return QuorumStatus{
		Status: StateRetrying, SourceBlockNumber: block,
		FailureCategory: getFailureCategory(reason), UpdatedUnix: updated.Unix(),
	}
}

func getFailureCategory(reason messages.Reason) string {
	switch reason {
	case messages.ReasonFeeMissing:
		return "SOURCE_FEE_NOT_VERIFIED"
	case messages.ReasonNoReceipt, messages.ReasonNotInBlock, messages.ReasonBadReceipt, messages.ReasonNoOperation,
		messages.ReasonDisagreement:
		return "SOURCE_RECEIPT_NOT_VERIFIED"
	case messages.ReasonUnavailable, messages.ReasonPruned, messages.ReasonTooFewProviders, messages.ReasonOutOfSync,
		messages.ReasonUnconfirmed:
		return "CHAIN_RPC_UNAVAILABLE"
	case messages.ReasonIneligible, messages.ReasonConflict:
		return "SIGNER_OR_VALIDATOR_SET"
	case messages.ReasonNoRoute, messages.ReasonBadBinding, messages.ReasonBadDispatch, messages.ReasonRouteUnverified:
		return "SOURCE_ROUTE_OR_DISPATCH"
	case messages.ReasonDestination, messages.ReasonNoISM:
		return "DESTINATION_DELIVERY_CHECK"
	}
	return "ILN_VALIDATION_PENDING"
}
