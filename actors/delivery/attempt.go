package delivery

import (
	"context"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains/calls"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

var (
	errNoEvidence = errors.New(
		"this worker holds no evidence of the transfer: pass its transaction to `trestle reobserve`")
	errNoAttestation    = errors.New("this worker has no attestation that matches its own evidence")
	errStaleAttestation = errors.New("the attestation is for an earlier set or ISM, and the committee is signing again")
	errTooManyReverts   = fmt.Errorf(
		"%d deliveries passed their simulation and reverted: only `trestle deliver` retries", maxReverts)
)

// attempt is one attempt to deliver one message. In order, it loads the input, checks the source, checks the
// destination, confirms the transfer's block and submits the transaction. The sender simulates it.
type attempt struct {
	ctx    *supervisor.Context
	config Config
	route  role.ResolvedRoute
	// revertCount is the number of earlier attempts that were mined and reverted.
	revertCount int
	// lastRevertID, if not zero, makes the attempt start with a simulation, which costs far fewer calls than its other
	// steps.
	lastRevertID common.Hash
	onResult     func(messages.Inclusion, error)

	deliveryInput
}

type deliveryInput struct {
	transfer    store.Transfer
	attestation xita.Attestation
}

// start loads the message id from db and runs the remaining steps. The attempt calls onResult exactly once.
func (a *attempt) start(db *store.Store, id common.Hash) {
	route := a.route
	work := func(context.Context) (deliveryInput, error) { return loadInput(db, route, id) }
	a.ctx.Do(supervisor.Effect{Name: "load"}, work, func(input deliveryInput, err error) {
		if err != nil {
			a.fail(err)
			return
		}
		a.deliveryInput = input
		if a.lastRevertID != (common.Hash{}) {
			a.checkRevert()
		} else {
			a.checkSource()
		}
	})
}

// parseAmount returns the second word of the message's body, which is a token transfer's amount, or zero if there is
// none. It only orders probes.
func (input deliveryInput) parseAmount() common.Hash {
	if input.transfer.Evidence == nil {
		return common.Hash{}
	}
	message, err := xita.ParseMailboxMessage([]byte(input.transfer.Evidence.Message))
	if err != nil || len(message.Body) < 2*common.HashLength {
		return common.Hash{}
	}
	return common.Hash(message.Body[common.HashLength:])
}

// checkRevert fails the attempt unless its delivery passes a simulation at the Mailbox that was last read.
func (a *attempt) checkRevert() {
	path := messages.DestinationPath(a.route.Destination.Name)
	request := messages.GetCachedDestinationState{Router: a.attestation.Message.DestinationRouter}
	a.ctx.Ask(path, request, func(state messages.DestinationState, err error) {
		if err != nil || state.Mailbox == (common.Address{}) {
			a.checkSource()
			return
		}
		simulate := messages.SimulateCall{Call: a.encodeCall(state.Mailbox)}
		a.ctx.Ask(a.senderPath(), simulate, func(_ messages.Done, err error) {
			switch revert, isRevert := errors.AsType[messages.RevertError](err); {
			case isRevert && revert.ID != a.lastRevertID:
				a.failUnlessDelivered(messages.Inclusion{}, err)
			case err != nil:
				a.fail(err)
			default:
				a.checkSource()
			}
		})
	})
}

func (a *attempt) senderPath() string {
	return messages.SenderPath(a.route.Destination.Name, a.config.AccountRole)
}

func (a *attempt) encodeCall(mailbox common.Address) messages.Call {
	return calls.EncodeProcess(*a.route.Destination, mailbox, a.attestation, []byte(a.transfer.Evidence.Message))
}

// loadInput reads the transfer id and its latest attestation. It blocks.
//
// SECURITY: the attestation must match evidence that this worker has verified itself.
func loadInput(db *store.Store, route role.ResolvedRoute, id common.Hash) (deliveryInput, error) {
	transfer, _, err := db.LoadTransfer(route.Key, id)
	switch {
	case err != nil:
		return deliveryInput{}, err
	case transfer.Evidence == nil:
		return deliveryInput{}, errNoEvidence
	}
	latest, _, err := db.LoadMessageAttestation(route.Key, id)
	signed := latest.Attestation.Message
	if err == nil && signed != route.BuildPayload(*transfer.Evidence, signed.SetID, signed.DestinationISM) {
		err = errNoAttestation
	}
	return deliveryInput{transfer, latest.Attestation}, err
}

func (a *attempt) fail(err error) { a.onResult(messages.Inclusion{}, err) }

func (a *attempt) checkSource() {
	request := messages.GetRouteStatus{Route: a.route.Key}
	a.ctx.Ask(messages.SourcePath(a.route.Source.Name), request, func(status messages.RouteStatus, err error) {
		if err == nil {
			err = checkRouteStatus(status, a.transfer.Epoch)
		}
		if err != nil {
			a.fail(err)
			return
		}
		a.checkDestination()
	})
}

// checkRouteStatus returns an error if the source is halted or paused, or has had a reorg since transferEpoch.
func checkRouteStatus(status messages.RouteStatus, transferEpoch uint64) error {
	switch {
	case status.StopReason != messages.ReasonNone:
		return errors.New(status.StopReason.String())
	case status.Epoch != transferEpoch:
		return fmt.Errorf("the transfer has not been verified since a source reorg: transfer epoch=%d source epoch=%d",
			transferEpoch, status.Epoch)
	}
	return nil
}

func (a *attempt) checkDestination() {
	a.fetchDestinationState(func(state messages.DestinationState, err error) {
		if err == nil {
			err = checkDeliverable(state, a.attestation.Message, a.revertCount)
		}
		if err != nil {
			a.fail(err)
			return
		}
		a.confirmEvidence(state.Mailbox)
	})
}

// checkDeliverable returns an error unless the undelivered payload can be submitted in state after revertCount reverts.
func checkDeliverable(state messages.DestinationState, payload xita.DirectMessage, revertCount int) error {
	switch {
	case state.Deliveries[0] == messages.DeliveryUnknown || state.ISM == common.Address{}:
		return errors.New(messages.ReasonDestination.String())
	case state.Invalidates(payload):
		return errStaleAttestation
	case revertCount >= maxReverts:
		return errTooManyReverts
	}
	return nil
}

// fetchDestinationState passes messages.ErrDelivered to onResult if the message is already delivered.
func (a *attempt) fetchDestinationState(onResult func(messages.DestinationState, error)) {
	signed := a.attestation.Message
	request := messages.GetDestinationState{
		Route: a.route.Key, Router: signed.DestinationRouter, Messages: []common.Hash{signed.MessageID},
		IsBackground: true,
	}
	a.ctx.Ask(messages.DestinationPath(a.route.Destination.Name), request,
		func(s messages.DestinationState, err error) {
			if err == nil && s.Deliveries[0] >= messages.Delivered {
				err = messages.ErrDelivered
			}
			onResult(s, err)
		})
}

// confirmEvidence rechecks the hash of the transfer's block: no scan detects a reorg above the source's cursor.
func (a *attempt) confirmEvidence(mailbox common.Address) {
	request := messages.ConfirmEvidence{Epoch: a.transfer.Epoch, Evidence: []messages.Evidence{*a.transfer.Evidence}}
	a.ctx.Ask(messages.SourcePath(a.route.Source.Name), request, func(confirmed []bool, err error) {
		if err != nil || !confirmed[0] {
			a.fail(errors.New(messages.ReasonUnconfirmed.String()))
			return
		}
		a.submitTransaction(mailbox)
	})
}

func (a *attempt) submitTransaction(mailbox common.Address) {
	request := messages.SubmitTransaction{
		ID: a.attestation.Message.ID(), Call: a.encodeCall(mailbox), MaxGas: a.config.GasCap, FailOnRejection: true,
	}
	a.ctx.Ask(a.senderPath(), request, func(inclusion messages.Inclusion, err error) {
		switch {
		case err != nil:
			a.failUnlessDelivered(inclusion, err)
		case !inclusion.Succeeded:
			a.failUnlessDelivered(inclusion, fmt.Errorf("transaction %s was mined and reverted", inclusion.Hash))
		default:
			a.onResult(inclusion, nil)
		}
	})
}

// failUnlessDelivered reports failure, or messages.ErrDelivered if the message is now delivered. The most likely
// cause of a revert is that another deliverer's transaction was mined first.
func (a *attempt) failUnlessDelivered(inclusion messages.Inclusion, failure error) {
	a.fetchDestinationState(func(_ messages.DestinationState, err error) {
		if errors.Is(err, messages.ErrDelivered) {
			failure = err
		}
		a.onResult(inclusion, failure)
	})
}
