package route

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// batchFacts are the inputs of checkPreconditions that all messages of a batch share. A nil pointer is an input that
// has not been read yet.
type batchFacts struct {
	self messages.Member
	// initialStatus and wasInSync are from the start of the batch.
	initialStatus messages.RouteStatus
	wasInSync     bool
	// destination holds only values that satisfy the agreement rule.
	destination messages.DestinationState
	// eligibility parallels destination.Set.Members. It is read after the evidence, and again after a confirmation.
	eligibility *messages.Eligibility
	// latestStatus is read after every other chain read.
	latestStatus *messages.RouteStatus
}

// messageFacts are the inputs of checkPreconditions for one message.
type messageFacts struct {
	id            common.Hash
	evidenceState evidenceState
	evidence      *messages.Evidence
	evidenceEpoch uint64
	delivery      messages.Delivery
	payload       xita.DirectMessage
	// signingRecord is nil until voteSigner has loaded it.
	signingRecord *signingRecord
}

// signingRecord is the store's double-sign protection entry for one route, message, set and ISM.
type signingRecord struct {
	exists    bool
	payloadID common.Hash
}

// signingAction is a result of checkPreconditions: a rejection, the next input to read, or the permission to sign.
type signingAction uint8

// The reads are in the order in which a batch makes them.
const (
	actionRefuse signingAction = iota
	actionReadEligibility
	actionConfirmBlock
	actionReadRouteStatus
	actionReadSigningRecord
	actionSign
)

// checkPreconditions evaluates every condition for signing message.payload, in the order of "Before a signature" in
// docs/security.md. It stops at the first condition that fails or lacks its input. The reason accompanies
// actionRefuse, and is empty for a message that needs no vote: one that is unverified or delivered.
//
// SECURITY: voteSigner.signVote is the only use of the key in this package, and requires actionSign.
func checkPreconditions(batch batchFacts, message messageFacts) (signingAction, messages.Reason) {
	initial, latest := batch.initialStatus, batch.latestStatus
	switch {
	// 1. The source's providers agree on the transfer, in the current epoch. actors/evidence applies the rule.
	case !message.evidenceState.hasEvidence() || message.evidenceEpoch != initial.Epoch:
		return actionRefuse, messages.ReasonNone
	case message.evidenceState == evidenceVerified && !isEvidenceFor(*message.evidence, initial.Route, message.id):
		return actionRefuse, messages.ReasonBadBinding

	// 2. The destination's providers agree on its set, on its ISM, and that the message is undelivered.
	case message.delivery >= messages.Delivered:
		return actionRefuse, messages.ReasonNone
	case batch.destination.IsUnbound && batch.destination.ISM == common.Address{}:
		return actionRefuse, messages.ReasonNoISM
	case batch.destination.Set.ID == 0 || batch.destination.ISM == common.Address{}:
		return actionRefuse, messages.ReasonDestination
	case message.delivery != messages.Undelivered:
		return actionRefuse, messages.ReasonDestination

	// 3. The hub's nodes are in sync, this validator is a staked member of the set, and the source is running.
	case batch.eligibility == nil:
		return actionReadEligibility, messages.ReasonNone
	case !batch.wasInSync || !batch.eligibility.InSync:
		return actionRefuse, messages.ReasonOutOfSync
	case !isEligibleMember(batch.self, batch.destination.Set, *batch.eligibility):
		return actionRefuse, messages.ReasonIneligible
	case latest != nil && latest.StopReason != messages.ReasonNone:
		return actionRefuse, latest.StopReason
	case latest != nil && (!latest.IsVerified || latest.Route != initial.Route || latest.Epoch != initial.Epoch):
		return actionRefuse, messages.ReasonRouteUnverified

	// 4. The block of evidence from an earlier batch is still final under the same hash.
	case message.evidenceState == evidenceStored:
		return actionConfirmBlock, messages.ReasonNone
	case message.evidenceState == evidenceUnconfirmed:
		return actionRefuse, messages.ReasonUnconfirmed
	case latest == nil: // Condition 3 needs it. It is read only now, because a confirmation can halt the source.
		return actionReadRouteStatus, messages.ReasonNone

	// 5. No other payload was ever signed for this route, message, set and ISM.
	case message.signingRecord == nil:
		return actionReadSigningRecord, messages.ReasonNone
	case message.signingRecord.exists && message.signingRecord.payloadID != message.payload.ID():
		return actionRefuse, messages.ReasonConflict
	}
	return actionSign, messages.ReasonNone
}

// isEvidenceFor reports whether evidence proves message id on route. The destination is read for the router of the
// verified route, so evidence with any other contract addresses must not be used.
func isEvidenceFor(evidence messages.Evidence, route messages.Route, id common.Hash) bool {
	return evidence.Route == route && evidence.MessageID == id
}

// isEligibleMember reports whether set lists both the address and the key of self, and eligibility marks that member.
func isEligibleMember(self messages.Member, set messages.ValidatorSet, eligibility messages.Eligibility) bool {
	index := slices.Index(set.Members, self)
	return index >= 0 && index < len(eligibility.Eligible) && eligibility.Eligible[index]
}
