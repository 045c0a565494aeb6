package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/chains/calls"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/history"
)

// Delivery is the transaction that delivers a transfer. Any account may send it, with no value.
type Delivery struct {
	ChainID uint64         `json:"chainId"`
	To      common.Address `json:"to"`
	Data    hexutil.Bytes  `json:"data"`
	// SetID is the validator set that signed. The transaction reverts once the destination has another.
	SetID uint64 `json:"setId"`
}

// noDeliveryError says why a transfer has no Delivery now.
type noDeliveryError struct {
	Stage explain.Stage `json:"stage"`
}

func (e noDeliveryError) Error() string {
	switch e.Stage {
	case explain.Unknown:
		return "no transfer with this message ID is known"
	case explain.Delivered, explain.PayoutDeferred:
		return "the transfer is already delivered"
	case explain.Stale:
		return "the attestation is for an earlier validator set or ISM; the committee will sign again"
	case explain.Halted:
		return "the source is halted after a reorg of final blocks"
	case explain.Pending:
		return "the transfer or its destination has not been read yet; retry later"
	}
	return fmt.Sprintf("the transfer has no attestation; its stage is %s", e.Stage)
}

// ErrorCode implements go-ethereum's rpc.Error.
func (noDeliveryError) ErrorCode() int { return -32001 }

// ErrorData implements go-ethereum's rpc.DataError.
func (e noDeliveryError) ErrorData() any { return e }

// GetDelivery returns the transaction that delivers the message messageID.
func (s *trestleService) GetDelivery(ctx context.Context, messageID string) (*Delivery, error) {
	id, err := parseTransferID(messageID)
	if err != nil {
		return nil, err
	}
	transfers, err := s.findTransfers(ctx, id)
	if err != nil {
		return nil, err
	}
	var firstError error
	for _, transfer := range transfers {
		if transfer.MessageID != id {
			return nil, convertQueryError(&history.InputError{
				Field: "messageId", Value: messageID,
				Problem: "it is a transaction hash; trestle_getTransfer gives its message IDs",
			})
		}
		delivery, err := s.buildDelivery(ctx, transfer)
		if err == nil {
			return delivery, nil
		}
		firstError = cmp.Or(firstError, err)
	}
	return nil, cmp.Or[error](firstError, noDeliveryError{explain.Unknown})
}

// buildDelivery encodes the last attestation of transfer, unless the worker knows that it must not be sent.
func (s *trestleService) buildDelivery(ctx context.Context, transfer history.Transfer) (*Delivery, error) {
	if transfer.Stage != explain.Attested && transfer.Stage != explain.DeliveryReverts {
		return nil, noDeliveryError{transfer.Stage}
	}
	reader := s.newReader()
	source, _, sourceErr := reader.Store.LoadSource(transfer.Route.Source)
	stored, _, transferErr := reader.Store.LoadTransfer(transfer.Route, transfer.MessageID)
	archived, isArchived, archiveErr := reader.Store.LoadMessageAttestation(transfer.Route, transfer.MessageID)
	verifier, verifierErr := reader.Store.LoadRouteVerifier(transfer.Route)
	if err := errors.Join(sourceErr, transferErr, archiveErr, verifierErr); err != nil {
		return nil, convertQueryError(err)
	}
	attestation := archived.Attestation
	network, isServed := reader.Policy.Domain(transfer.Route.Destination)
	destination := s.getDestination(ctx, attestation.Message)
	if destination.ISM == (common.Address{}) { // A paused route does not read its destination after a restart.
		destination.ISM, destination.Mailbox = verifier.ISM, verifier.Mailbox
	}
	switch {
	case source.Halt != nil:
		return nil, noDeliveryError{explain.Halted}
	case !isArchived || !isServed || stored.Evidence == nil || destination.ISM == common.Address{}:
		return nil, noDeliveryError{explain.Pending}
	case destination.Invalidates(attestation.Message):
		return nil, noDeliveryError{explain.Stale}
	}
	call := calls.EncodeProcess(network, destination.Mailbox, attestation, []byte(stored.Evidence.Message))
	if !reserveResponseBytes(ctx, 2*len(call.Data)) {
		return nil, errResponseLimit
	}
	return &Delivery{ChainID: network.ChainID, To: call.To, Data: call.Data, SetID: attestation.Message.SetID}, nil
}
