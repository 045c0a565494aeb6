package explain

import (
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/messages"
)

// Stage is the state of a transfer, as `trestle explain` prints it.
type Stage string

// The stages. docs/operating.md defines each.
const (
	Unknown           Stage = "unknown"
	NotFinal          Stage = "not-final"
	TooFewProviders   Stage = "witnesses-missing"
	ProvidersDisagree Stage = "witnesses-disagree"
	Refuted           Stage = "refuted"
	Journal           Stage = "journal"
	Pending           Stage = "pending"
	Paused            Stage = "paused"
	Halted            Stage = "halted"
	CannotSign        Stage = "cannot-sign"
	Unusable          Stage = "unusable"
	PartialQuorum     Stage = "partial-quorum"
	Attested          Stage = "attested"
	Stale             Stage = "stale"
	DeliveryReverts   Stage = "delivery-reverts"
	Delivered         Stage = "delivered"
	PayoutDeferred    Stage = "payout-deferred"
)

// Stages lists all stages.
var Stages = []Stage{
	Unknown, NotFinal, TooFewProviders, ProvidersDisagree, Refuted, Journal, Pending, Paused, Halted, CannotSign,
	Unusable, PartialQuorum, Attested, Stale, DeliveryReverts, Delivered, PayoutDeferred,
}

// Facts is the input of DecideStage. A field that the caller has not read stays zero.
type Facts struct {
	// MessageStatus is the state of the route's actors, which costs no RPC call.
	worker.MessageStatus
	// IsAttested is true if an attestation exists under any validator set.
	IsAttested bool

	// Block is the transfer's source block.
	Block  uint64
	Source messages.SourceSummary
	// IsRouteUnknown is true if the source actor has not discovered the route.
	IsRouteUnknown bool
	// StopReason is set while the source is halted, or the source or the route is paused.
	StopReason messages.Reason

	// Delivery is the delivery state at the destination. If IsDestinationUnreadable, it is the last known state.
	Delivery                messages.Delivery
	IsDestinationUnreadable bool
	// IsPayoutDeferred is true if the destination router holds native coin for the recipient.
	IsPayoutDeferred bool
	// IsStale is true if the attestation is for an earlier validator set or ISM.
	IsStale bool
	// Revert is the revert reason of a simulated delivery.
	Revert string
	// Verification is the result of verifying the transfer again; nil if that was not done.
	Verification *messages.VerificationResult
}

// DecideStage returns the most advanced stage that facts support. No other function computes a stage: Explain calls it
// with chain reads, package history with the stored facts, and xgr_getILNQuorum with the actors' state.
func DecideStage(facts Facts) Stage {
	switch {
	case facts.Transfer.IsOpen && facts.Transfer.Usability == messages.Unusable:
		return Unusable
	case facts.Delivery >= messages.Delivered && facts.IsPayoutDeferred:
		return PayoutDeferred
	case facts.Delivery >= messages.Delivered:
		return Delivered
	case facts.isDeliveryUndone():
		return Pending
	case facts.IsAttested && facts.IsStale:
		return Stale
	case facts.IsAttested && facts.Revert != "":
		return DeliveryReverts
	case facts.IsAttested:
		return Attested
	case facts.isHalted():
		return Halted
	case facts.StopReason != messages.ReasonNone || facts.Source.PauseReason != "":
		return Paused
	case facts.IsRouteUnknown && (facts.Block > facts.Source.Cursor || len(facts.Source.Gaps) > 0):
		return Pending
	case facts.IsRouteUnknown:
		return Unknown
	case facts.Transfer.IsOpen && facts.Transfer.UnsignedReason != messages.ReasonNone:
		return CannotSign
	case facts.Tally.Threshold > 0:
		return PartialQuorum
	}
	return decideUnverifiedStage(facts)
}

// decideUnverifiedStage returns the stage of a transfer on a running route for which the worker has no tally.
func decideUnverifiedStage(facts Facts) Stage {
	result, isInJournal := facts.Verification, facts.Retry.Found
	switch {
	case !isInJournal && facts.Source.LastError == "" && facts.Block > facts.Source.Final.Number:
		return NotFinal
	case result == nil && isInJournal:
		return Journal
	case result == nil:
		return Pending
	case result.Verdict == messages.Refuted && !isInJournal:
		return Refuted
	case result.Reason == messages.ReasonDisagreement:
		return ProvidersDisagree
	case isProviderShortage(result.Reason):
		return TooFewProviders
	case isInJournal:
		return Journal
	case result.Reason == messages.ReasonNotFinal:
		return NotFinal
	case result.Verdict != messages.Verified:
		return TooFewProviders
	case facts.IsDestinationUnreadable:
		return CannotSign
	}
	return Pending
}

// isProviderShortage reports whether reason means that too few providers could serve the transfer's block.
func isProviderShortage(reason messages.Reason) bool {
	return reason == messages.ReasonTooFewProviders || reason == messages.ReasonUnavailable ||
		reason == messages.ReasonPruned
}

func (f Facts) isHalted() bool { return f.Source.Halt != nil || f.StopReason == messages.ReasonHalted }

// isDeliveryUndone reports whether the worker has recorded a final delivery and the destination now shows it
// undelivered.
func (f Facts) isDeliveryUndone() bool {
	return f.Transfer.Delivery == messages.FinallyDelivered && f.Delivery == messages.Undelivered && !f.isHalted()
}

// isInStalledGap reports whether a stalled scan gap may hide the transfer or, if that is unknown, its route.
func (f Facts) isInStalledGap() bool {
	return f.Source.AreGapsStalled && (f.IsRouteUnknown || f.Source.Gaps.Contains(f.Block))
}
