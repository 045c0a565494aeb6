package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/messages"
)

// deliverTransfer delivers the message with the given id, or every transfer of the transaction with that hash. If
// there are several, a failure is recorded in its result and does not block the others.
func (s *Server) deliverTransfer(ctx context.Context, id common.Hash) ([]DeliveryResult, error) {
	primary, err := explain.Explain(ctx, s.Worker, id)
	switch {
	case err != nil:
		return nil, err
	case primary.UnlistedCount > 0:
		return nil, fmt.Errorf("transaction %s has more than %d transfers: deliver each by its message ID",
			id, explain.MaxTransfers)
	}
	var results []DeliveryResult
	for _, transfer := range append([]explain.Explanation{primary}, primary.Others...) {
		txHash, err := s.deliverMessage(ctx, transfer)
		result := DeliveryResult{MessageID: transfer.MessageID, Destination: transfer.Destination, TxHash: txHash}
		switch {
		case err == nil, errors.Is(err, messages.ErrDelivered):
		case len(primary.Others) == 0:
			return nil, err
		default:
			result.Error = err.Error()
		}
		results = append(results, result)
	}
	return results, nil
}

// deliverMessage delivers one attested transfer, and returns the hash of the mined transaction.
//
// SECURITY: explain.DeliveryReverts may be based on one provider's answer, so it does not stop the delivery. The sender
// simulates it again under the agreement rule.
func (s *Server) deliverMessage(ctx context.Context, transfer explain.Explanation) (common.Hash, error) {
	switch {
	case transfer.Stage == explain.Delivered || transfer.Stage == explain.PayoutDeferred:
		return common.Hash{}, messages.ErrDelivered
	case transfer.Stage != explain.Attested && transfer.Stage != explain.DeliveryReverts:
		return common.Hash{}, fmt.Errorf("the transfer cannot be delivered now. %s Run `trestle explain` for details",
			transfer.Summary)
	case s.Config.Observer && s.Config.Delivery == nil:
		return common.Hash{}, fmt.Errorf("%w: configure one under [delivery]", errObserver)
	}
	request := messages.Deliver{Route: transfer.Route, MessageID: transfer.MessageID}
	inclusion, err := s.callWithRetry(ctx, messages.DeliveryPath(transfer.Destination), request)
	return inclusion.Hash, err
}
