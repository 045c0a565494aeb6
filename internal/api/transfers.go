package api

import (
	"context"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/semaphore"

	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/history"
	"github.com/trestle/trestle/internal/view"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// transferJSONBytes is the approximate length of a Transfer in JSON.
const transferJSONBytes = 1500

// trestleService implements the trestle_* JSON-RPC methods: each exported method is served under its name. No method
// makes an RPC call to a chain.
type trestleService struct {
	newReader      func() history.Reader
	getDestination func(context.Context, xita.DirectMessage) messages.DestinationState
	// listSemaphore and lookupSemaphore each allow one query at a time, which bounds the total CPU time of all clients.
	listSemaphore, lookupSemaphore *semaphore.Weighted
}

func newTrestleService(
	newReader func() history.Reader, getDestination func(context.Context, xita.DirectMessage) messages.DestinationState,
) *trestleService {
	return &trestleService{newReader, getDestination, semaphore.NewWeighted(1), semaphore.NewWeighted(1)}
}

// Transfer is the public part of history.Transfer.
//
// SECURITY: it lists its fields, so that a field added to history.Transfer stays private. It names no provider.
type Transfer struct {
	MessageID   common.Hash   `json:"messageId"`
	TxHash      *common.Hash  `json:"txHash"`
	Block       uint64        `json:"block"`
	Route       xita.RouteKey `json:"route"`
	RouteLabel  string        `json:"routeLabel"`
	Source      string        `json:"source"`
	Destination string        `json:"destination"`
	Stage       explain.Stage `json:"stage"`
	view.Token
	Amount         *xita.Wei          `json:"amount"`
	Sender         *common.Address    `json:"sender"`
	Recipient      *xita.Recipient    `json:"recipient"`
	Fee            *xita.Wei          `json:"fee"`
	Times          view.Times         `json:"times"`
	Attestations   []view.Attestation `json:"attestations"`
	Revert         string             `json:"revert,omitempty"`
	DeliveryTxHash *common.Hash       `json:"deliveryTxHash"`
	// OtherMessageIDs lists the other transfers of a source transaction that was looked up by its hash.
	OtherMessageIDs []common.Hash `json:"otherMessageIds,omitempty"`
}

func newTransfer(t history.Transfer) Transfer {
	return Transfer{
		MessageID: t.MessageID, TxHash: t.TxHash, Block: t.Block, Route: t.Route, RouteLabel: t.RouteLabel,
		Source: t.Source, Destination: t.Destination, Stage: t.Stage, Token: t.Token, Amount: t.Amount,
		Sender: t.Sender, Recipient: t.Recipient, Fee: t.Fee, Times: t.Times, Attestations: t.Attestations,
		Revert: t.Revert, DeliveryTxHash: t.DeliveryTxHash,
	}
}

// TransferPage is one page of trestle_listTransfers.
type TransferPage struct {
	Transfers []Transfer `json:"transfers"`
	// NextCursor is empty on the last page.
	NextCursor string `json:"nextCursor,omitempty"`
}

// listRequest is the parameter of trestle_listTransfers. Its values are those of the flags of `trestle transfers`.
type listRequest struct {
	// Stage is one stage, or several separated by commas.
	Stage         string `json:"stage,omitempty"`
	Route         string `json:"route,omitempty"`
	Network       string `json:"network,omitempty"`
	Token         string `json:"token,omitempty"`
	Recipient     string `json:"recipient,omitempty"`
	Since         string `json:"since,omitempty"`
	Until         string `json:"until,omitempty"`
	OlderThan     string `json:"olderThan,omitempty"`
	IsNewestFirst bool   `json:"newestFirst,omitempty"`
	history.PageRequest
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *listRequest) UnmarshalJSON(text []byte) error {
	type fields listRequest
	return decodeOptions(text, (*fields)(r))
}

// decodeOptions decodes a JSON object into options. It rejects an unknown member, because a misspelled filter would
// otherwise match everything.
func decodeOptions[T any](text json.RawMessage, options *T) error {
	err := jsonv2.Unmarshal(text, options, jsonv2.RejectUnknownMembers(true))
	failure, isSemantic := errors.AsType[*jsonv2.SemanticError](err)
	switch {
	case !isSemantic:
		return err
	case errors.Is(err, jsonv2.ErrUnknownName):
		return fmt.Errorf("unknown field %.100q", failure.JSONPointer.LastToken())
	case failure.JSONPointer == "":
		return errors.New("expected an object")
	}
	return fmt.Errorf("field %.100q must be a JSON value of type %s", failure.JSONPointer.LastToken(), failure.GoType)
}

func (r *listRequest) parseFilter(now time.Time) (filter history.Filter, err error) {
	filter = history.Filter{
		Route: r.Route, Network: r.Network, Token: r.Token, Recipient: r.Recipient, IsNewestFirst: r.IsNewestFirst,
	}
	for stage := range strings.FieldsFuncSeq(r.Stage, func(c rune) bool { return c == ',' }) {
		filter.Stages = append(filter.Stages, explain.Stage(stage))
	}
	var errs [3]error
	if r.Since != "" {
		filter.Since, errs[0] = history.ParseTime("since", r.Since, now)
	}
	if r.Until != "" {
		filter.Until, errs[1] = history.ParseTime("until", r.Until, now)
	}
	if r.OlderThan != "" {
		filter.OlderThan, errs[2] = history.ParseDuration("olderThan", r.OlderThan)
	}
	return filter, errors.Join(errs[:]...)
}

// ListTransfers returns one page of the transfers that match request, which may be nil.
func (s *trestleService) ListTransfers(ctx context.Context, request *listRequest) (*TransferPage, error) {
	if request == nil {
		request = &listRequest{}
	}
	filter, err := request.parseFilter(time.Now())
	if err != nil {
		return nil, convertQueryError(err)
	}
	page, err := runQuery(ctx, s.listSemaphore, func() (history.Page, error) {
		return s.newReader().ListTransfers(filter, request.PageRequest)
	})
	if err != nil {
		return nil, err
	}
	if !reserveResponseBytes(ctx, len(page.Transfers)*transferJSONBytes) {
		return nil, errResponseLimit
	}
	result := &TransferPage{Transfers: make([]Transfer, len(page.Transfers)), NextCursor: page.NextCursor}
	for i, transfer := range page.Transfers {
		result.Transfers[i] = newTransfer(transfer)
	}
	return result, nil
}

// GetTransfer returns the transfer whose message ID or source transaction hash is id, or nil if none is known.
func (s *trestleService) GetTransfer(ctx context.Context, id string) (*Transfer, error) {
	hash, err := parseTransferID(id)
	if err != nil {
		return nil, err
	}
	transfers, err := s.findTransfers(ctx, hash)
	if err != nil || len(transfers) == 0 {
		return nil, err
	}
	result := newTransfer(transfers[0])
	for _, other := range transfers[1:] {
		result.OtherMessageIDs = append(result.OtherMessageIDs, other.MessageID)
	}
	if !reserveResponseBytes(ctx, transferJSONBytes+len(transfers)*2*common.HashLength) {
		return nil, errResponseLimit
	}
	return &result, nil
}

func (s *trestleService) findTransfers(ctx context.Context, id common.Hash) ([]history.Transfer, error) {
	return runQuery(ctx, s.lookupSemaphore, func() ([]history.Transfer, error) {
		return s.newReader().FindTransfers(id)
	})
}

// parseTransferID reads 32 bytes in hex, with or without 0x.
func parseTransferID(text string) (common.Hash, error) {
	hash, err := parseHash("0x"+strings.TrimPrefix(normalize(text), "0x"), "id")
	if err != nil {
		return hash, convertQueryError(&history.InputError{Field: "id", Value: text, Problem: "expected 64 hex digits"})
	}
	return hash, nil
}

// runQuery runs query after acquiring limit, and converts its error.
func runQuery[T any](ctx context.Context, limit *semaphore.Weighted, query func() (T, error)) (result T, err error) {
	if limit.Acquire(ctx, 1) != nil {
		return result, errUnavailable
	}
	defer limit.Release(1)
	if !runCharged(ctx, func() { result, err = query() }) {
		return result, errQueryLimit
	}
	return result, convertQueryError(err)
}

// invalidParamsError is the JSON-RPC error for a parameter's value.
type invalidParamsError struct{ error }

// ErrorCode implements go-ethereum's rpc.Error.
func (invalidParamsError) ErrorCode() int { return -32602 }

// convertQueryError returns the JSON-RPC error for an error of the history, or nil for nil.
//
// SECURITY: a store's error may name a file, and is never passed on.
func convertQueryError(err error) error {
	if invalid, isInputError := errors.AsType[*history.InputError](err); isInputError {
		return invalidParamsError{invalid}
	}
	if err != nil {
		return errStorage
	}
	return nil
}
