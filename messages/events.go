package messages

import (
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// Event is reported to metrics and timelines. No decision depends on one.
type Event interface{ event() }

// Stage is a step in one validator's processing of a transfer.
type Stage string

// The stages, in order.
const (
	StageFinal     Stage = "final"
	StageVerified  Stage = "verified"
	StageSigned    Stage = "signed"
	StageAttested  Stage = "attested"
	StageDelivered Stage = "delivered"
)

// Stages lists the stages in order.
var Stages = []Stage{StageFinal, StageVerified, StageSigned, StageAttested, StageDelivered}

// Progress reports that a transfer reached Stage. StageFinal is reported only once the transfer is verified, so that
// hints and forged logs are not counted; Age is the time since it was first seen.
type Progress struct {
	Stage     Stage
	Route     xita.RouteKey
	MessageID common.Hash
	Age       time.Duration
	// Providers names the providers that returned the evidence. It is set at StageVerified.
	Providers []string
	// SetID is set at StageSigned and StageAttested.
	SetID uint64
	// Signers lists the members whose votes are in the attestation. It is set at StageAttested.
	Signers []common.Address
}

// MemberVoted reports a vote whose signature authenticates Member.
type MemberVoted struct {
	Member common.Address
	// CompactFrames holds the unverified votes that Member's frame signature authenticates. It is empty for an XITA
	// vote.
	CompactFrames []xita.Frame
}

// QuorumPending reports that a payload for the domain Destination has been without a quorum for Age.
type QuorumPending struct {
	Destination uint32
	Age         time.Duration
}

// ValidatorSetChanged reports the first and each later validator set of the domain Destination.
type ValidatorSetChanged struct {
	Destination uint32
	Set         ValidatorSet
}

// Shed reports load shedding: input was dropped at a rate or queue limit. Reason is a fixed text.
type Shed struct{ Reason string }

// Contradicted reports that independent providers disproved an endpoint's response.
type Contradicted struct{ Network, Endpoint string }

// KeyElsewhere is an alarm: this validator's key signed a vote that this worker never recorded.
type KeyElsewhere struct{ Vote xita.Vote }

func (Progress) event()            {}
func (MemberVoted) event()         {}
func (QuorumPending) event()       {}
func (ValidatorSetChanged) event() {}
func (Shed) event()                {}
func (Contradicted) event()        {}
func (KeyElsewhere) event()        {}
