package explain

import (
	"context"
	"errors"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// transferReport gathers the Facts of one transfer and builds its Explanation.
type transferReport struct {
	Explanation
	worker    *worker.Worker
	candidate messages.Candidate
	resolved  worker.ResolvedRoute
	// contracts is zero if facts.IsRouteUnknown.
	contracts messages.Route
	facts     Facts

	// attestation is set if facts.IsAttested.
	attestation xita.Attestation
	// destinationState is zero if facts.IsDestinationUnreadable.
	destinationState messages.DestinationState
	// evidenceErr is why the source does not confirm an attested transfer; simulationErr is why its delivery could
	// not be simulated.
	evidenceErr, simulationErr error
	payout                     deferredPayout
	// inboundRoute is read only if the delivery would revert.
	inboundRoute inboundRoute
}

// explainTransfer describes candidate. It returns an error only if the worker's actors or store fail.
func explainTransfer(ctx context.Context, w *worker.Worker, candidate messages.Candidate) (Explanation, error) {
	r := &transferReport{worker: w, candidate: candidate, facts: Facts{Block: candidate.Block}}
	r.Explanation = Explanation{
		MessageID: candidate.MessageID, TxHash: candidate.TxHash, Route: candidate.Route, Block: candidate.Block,
		Details: []string{},
	}
	resolved, isInPolicy := w.ResolveRoute(candidate.Route)
	if !isInPolicy {
		r.describeUnsupportedDestination()
		return r.Explanation, nil
	}
	r.resolved, r.Source, r.Destination = resolved, resolved.Source.Name, resolved.Destination.Name
	if err := errors.Join(r.loadRecord(), r.loadWorkerFacts(ctx)); err != nil {
		return Explanation{}, err
	}
	if !r.facts.IsRouteUnknown && DecideStage(r.facts) != Unusable {
		r.fetchDelivery(ctx)
		r.fetchStageFacts(ctx, DecideStage(r.facts))
	}
	r.Stage = DecideStage(r.facts)
	r.describeStage(ctx)
	r.describeStalledGap()
	r.describeHalts()
	return r.Explanation, nil
}

// loadWorkerFacts reads the facts that the actors and the store hold. It makes no RPC call.
func (r *transferReport) loadWorkerFacts(ctx context.Context) error {
	status, err := callActor(ctx, r.worker, messages.SourcePath(r.Source), messages.GetRouteStatus{Route: r.Route})
	r.facts.Source = getSourceSummary(r.worker, r.Source)
	if errors.Is(err, messages.ErrUnknownRoute) {
		r.facts.IsRouteUnknown = true
		return nil
	} else if err != nil {
		return err
	}
	r.contracts, r.facts.StopReason = status.Route, status.StopReason
	r.facts.MessageStatus, err = r.worker.GetMessageStatus(ctx, r.Route, r.MessageID)
	if err != nil {
		return err
	}
	archived, isArchived, err := r.worker.Store().LoadMessageAttestation(r.Route, r.MessageID)
	r.attestation, r.facts.IsAttested = archived.Attestation, isArchived
	return err
}

func (r *transferReport) fetchDelivery(ctx context.Context) {
	state, err := fetchDestinationState(ctx, r.worker, r.Destination, r.contracts, r.MessageID)
	r.destinationState = state
	if err != nil {
		r.facts.Delivery, r.facts.IsDestinationUnreadable = r.facts.Transfer.Delivery, true
		r.addDetail("%s could not be read (%v), so a delivery may be undetected.", r.Destination, err)
		return
	}
	r.facts.Delivery = state.Deliveries[0]
}

// fetchStageFacts makes the chain reads that can refine stage, and no others.
func (r *transferReport) fetchStageFacts(ctx context.Context, stage Stage) {
	switch {
	case stage == Delivered:
		r.checkPayout(ctx)
	case stage == Attested:
		r.checkAttestation(ctx)
		if r.facts.Revert != "" {
			r.inboundRoute = r.fetchInboundRoute(ctx)
		}
	case stage == Journal, stage == Pending && !r.facts.isDeliveryUndone():
		result, err := r.verifyTransfer(ctx)
		if err != nil {
			result.Reason = messages.ReasonTooFewProviders
			r.addDetail("The query to the providers of %s failed: %v.", r.Source, err)
		}
		r.facts.Verification = &result
		r.addProviderResults(result.ProviderResults)
		r.addRetryStatus()
	}
}

// verifyTransfer has the source's evidence actor verify the transfer again.
func (r *transferReport) verifyTransfer(ctx context.Context) (messages.VerificationResult, error) {
	request := messages.VerifyTransfers{
		Route: r.contracts, Observations: []messages.Observation{{Candidate: r.candidate}},
	}
	results, err := callActor(ctx, r.worker, messages.EvidencePath(r.Source), request)
	if err != nil {
		return messages.VerificationResult{}, err
	}
	return results[0], nil
}

// describeStage sets the summary and the advice for r.Stage, and adds its details.
func (r *transferReport) describeStage(ctx context.Context) {
	switch r.Stage {
	case Unknown:
		r.describeUnknownRoute()
	case NotFinal:
		r.describeNotFinal()
	case Pending:
		r.describePending()
	case TooFewProviders:
		r.describeTooFewProviders()
	case ProvidersDisagree:
		r.describeDisagreement(ctx)
	case Refuted:
		r.describeRefuted()
	case Journal:
		r.describeJournal()
	case Paused:
		r.describePaused(ctx)
	case Halted:
		r.setText(r.Source+" is halted by a reorg of a final block. No transfer from it is signed.", "")
	case CannotSign:
		r.describeCannotSign(ctx)
	case Unusable:
		r.describeUnusable()
	case PartialQuorum:
		r.describePartialQuorum()
	case Attested, DeliveryReverts:
		r.describeAttested()
	case Stale:
		r.describeStale()
	case Delivered, PayoutDeferred:
		r.describeDelivered()
	}
}
