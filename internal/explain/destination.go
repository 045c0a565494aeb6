package explain

import (
	"context"
	"errors"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/calls"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

var (
	fnDelivered     = evm.NewFunction("delivered(bytes32)", 0)
	fnPendingNative = evm.NewFunction("pendingNativeXGR(address)", 1)
)

// errAlreadyDelivered means that the simulation reverted because one provider shows the message as delivered, which is
// not a fault of the router.
var errAlreadyDelivered = errors.New("a provider shows it as delivered already")

// queryDestination returns the first successful result of read from any provider of the destination, or else the last
// error.
func queryDestination[T any](
	ctx context.Context, r *transferReport, read func(context.Context, *evm.Reader) (T, error),
) (zero T, err error) {
	for _, response := range queryAllProviders(ctx, r.worker, *r.resolved.Destination, read,
		func(T) bool { return true }) {
		if response.err == nil {
			return response.value, nil
		}
		err = response.err
	}
	return zero, err
}

// checkAttestation determines whether r.attestation is stale and, if it is not, simulates its delivery.
func (r *transferReport) checkAttestation(ctx context.Context) {
	r.facts.IsStale = r.worker.IsStale(ctx, r.attestation.Message)
	if r.facts.IsStale {
		return
	}
	message, err := r.loadMailboxMessage(ctx)
	if err != nil {
		r.evidenceErr = err
		return
	}
	r.facts.Revert, r.simulationErr = r.simulateDelivery(ctx, message)
}

// loadMailboxMessage returns the transfer's Mailbox message from the store, or else from the source's providers.
func (r *transferReport) loadMailboxMessage(ctx context.Context) ([]byte, error) {
	if stored, _, err := r.worker.Store().LoadTransfer(r.Route, r.MessageID); err == nil && stored.Evidence != nil {
		return []byte(stored.Evidence.Message), nil
	}
	result, err := r.verifyTransfer(ctx)
	if err == nil && result.Verdict != messages.Verified {
		err = errors.New(result.Reason.String())
	}
	return []byte(result.Value.Message), err
}

// simulateDelivery returns the revert reason of delivering message with r.attestation, or "" if it would succeed.
func (r *transferReport) simulateDelivery(ctx context.Context, message []byte) (string, error) {
	mailbox := r.destinationState.Mailbox
	if mailbox == (common.Address{}) {
		return "", errors.New("the Mailbox is not known")
	}
	call := calls.EncodeProcess(*r.resolved.Destination, mailbox, r.attestation, message)
	type outcome struct {
		revert      string
		isDelivered bool
	}
	result, err := queryDestination(ctx, r, func(ctx context.Context, reader *evm.Reader) (outcome, error) {
		simulation, err := reader.Simulate(ctx, common.Address{}, call)
		if err != nil || simulation.Revert == "" {
			return outcome{}, err
		}
		var plan evm.Plan
		read := plan.AddRead(mailbox, fnDelivered, r.MessageID)
		err = reader.Multicall(ctx, evm.Latest, &plan)
		isDelivered, _ := read.Bool() // A failed read counts as undelivered.
		return outcome{simulation.Revert, isDelivered}, err
	})
	if result.isDelivered {
		return "", errAlreadyDelivered
	}
	if err != nil {
		return "", err
	}
	return result.revert, nil
}

// deferredPayout is the native coin that a destination router holds for a recipient. A token router holds none.
type deferredPayout struct {
	recipient common.Address
	amount    *big.Int
}

func (r *transferReport) checkPayout(ctx context.Context) {
	payout, err := r.fetchDeferredPayout(ctx)
	if err != nil {
		r.addDetail("Whether the payout was deferred could not be checked: %v.", err)
		return
	}
	r.payout, r.facts.IsPayoutDeferred = payout, payout.amount.Sign() > 0
}

// findRecipient returns the transfer's recipient from the history, or else from its Mailbox message.
func (r *transferReport) findRecipient(ctx context.Context) (common.Address, error) {
	if r.Record != nil && r.Recipient != nil {
		return common.BytesToAddress(r.Recipient[:]), nil
	}
	raw, err := r.loadMailboxMessage(ctx)
	body, _ := xita.ParseTokenMessage(raw) // Any other body has no recipient, and so no deferred payout.
	return common.BytesToAddress(body.Recipient[:]), err
}

func (r *transferReport) fetchDeferredPayout(ctx context.Context) (deferredPayout, error) {
	recipient, err := r.findRecipient(ctx)
	if err != nil {
		return deferredPayout{}, err
	}
	return queryDestination(ctx, r, func(ctx context.Context, reader *evm.Reader) (deferredPayout, error) {
		var plan evm.Plan
		pending := plan.AddRead(r.contracts.DestinationRouter, fnPendingNative, evm.AddressWord(recipient))
		err := reader.Multicall(ctx, evm.Latest, &plan)
		amount, _ := pending.Word() // A token router lacks the function, which counts as zero.
		return deferredPayout{recipient, amount.Big()}, err
	})
}
