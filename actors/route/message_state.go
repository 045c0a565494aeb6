package route

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// evidenceState is what a batch knows of a message's evidence.
type evidenceState uint8

const (
	// evidenceMissing means that there is no evidence from the source's current epoch.
	evidenceMissing evidenceState = iota
	// evidenceRefuted is like evidenceMissing, and the stored transfer's transaction is no longer in its block.
	evidenceRefuted
	// evidenceVerified means that this batch obtained the evidence.
	evidenceVerified
	// evidenceStored means that an earlier batch obtained it, and this batch has not checked its block.
	evidenceStored
	// evidenceConfirmed follows evidenceStored if the providers confirm that the block is still final.
	evidenceConfirmed
	// evidenceUnconfirmed follows evidenceStored if they do not. The evidence is kept, but not signed.
	evidenceUnconfirmed
)

// hasEvidence reports whether the message has evidence from the current epoch.
func (s evidenceState) hasEvidence() bool { return s != evidenceMissing && s != evidenceRefuted }

// voteState is the state of this validator's vote on a message in a batch.
type voteState uint8

const (
	// voteNoPayload means that the message is unverified or delivered, or that the destination's state is unknown.
	// In every other state the message has a payload.
	voteNoPayload voteState = iota
	// voteNotNeeded means that a vote for the payload is stored already, or that the worker is an observer.
	voteNotNeeded
	// votePending means that the payload needs a vote, and no precondition has failed so far.
	votePending
	// voteRefused follows votePending if a precondition fails. A later review tries again.
	voteRefused
	// voteSigned follows votePending once the vote is durable.
	voteSigned
)

// messageState is one message in a batch. Several items may name it, with different blocks or transactions.
type messageState struct {
	id common.Hash
	// record is the transfer as it will be stored.
	record store.Transfer
	// isReviewed is true if a review submitted the message, so that its stored vote is rebroadcast.
	isReviewed bool
	// mostReported is the observation with the most reporters.
	mostReported messages.Observation

	evidenceState evidenceState
	// verifiers are the providers that verified the evidence, in state evidenceVerified.
	verifiers []string
	// evidenceProviders are the verifiers and the providers that corroborated them. They and metadata are for the
	// history.
	evidenceProviders []string
	metadata          messages.TransferMetadata

	delivery    messages.Delivery
	deliveryLog messages.DeliveryLog
	// watch is the record that closes the transfer, if this batch writes one.
	watch *store.Watch

	voteState voteState
	payload   xita.DirectMessage
	// unsignedReason is the reason of the precondition that failed, if any.
	unsignedReason messages.Reason
	// digest is the payload's hash on the curve, in state voteSigned. The quorum actor reuses it.
	digest *[192]byte
}

// isFinished reports whether the route stops tracking the message. If a reorg only moved a refuted transfer, the
// rescan finds it again.
func (m *messageState) isFinished() bool {
	return m.delivery == messages.FinallyDelivered || m.evidenceState == evidenceRefuted
}

// collectFacts returns the inputs of checkPreconditions for m, without the signing record.
func (m *messageState) collectFacts() messageFacts {
	return messageFacts{
		id:            m.id,
		evidenceState: m.evidenceState,
		evidence:      m.record.Evidence,
		evidenceEpoch: m.record.Epoch,
		delivery:      m.delivery,
		payload:       m.payload,
	}
}
