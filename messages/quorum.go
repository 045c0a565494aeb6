package messages

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// TrackPayloads tells a quorum actor to collect votes for payloads that local evidence supports. It is repeated at each
// Intervals.Retry, which restores the tallies of a restarted quorum actor.
type TrackPayloads struct {
	Set      ValidatorSet
	Eligible []bool
	Payloads []Payload
}

// Payload is one message to be attested.
type Payload struct {
	Message xita.DirectMessage
	// SourceTx is the transaction of the message's evidence, which is in a final block.
	SourceTx common.Hash
	// OwnSignature is this validator's durable signature, if it has one.
	OwnSignature xita.Signature
	// Digest is the message hashed to the curve, if signing has just computed it.
	Digest *[192]byte
}

// UntrackMessages tells a quorum actor to drop its votes and tallies for Messages.
type UntrackMessages struct{ Messages []common.Hash }

// Attested reports attestations that are verified and durable.
type Attested struct{ Attestations []xita.Attestation }

// GetTally requests the tally of one message from a quorum actor.
type GetTally struct {
	Returns[Tally]
	MessageID common.Hash
}

// Tally is the reply to GetTally, and counts verified votes only. It is zero if the message has no tally.
type Tally struct {
	Message       xita.DirectMessage
	IsAttested    bool
	Threshold     int
	Voters        []common.Address
	MissingVoters []common.Address
}

// QuorumSummary is a quorum actor's state.
type QuorumSummary struct {
	Open     int `json:"openTallies"`
	Attested int `json:"attested"`
	// PendingVotes counts votes for messages that local evidence does not support yet.
	PendingVotes int    `json:"heldVotes"`
	LastError    string `json:"trouble,omitempty"`
}

func (s QuorumSummary) String() string {
	return formatSummary(s.LastError, "%d open tallies, %d attested, %d pending votes",
		s.Open, s.Attested, s.PendingVotes)
}

// RetentionSummary is the retention actor's state.
type RetentionSummary struct {
	ExaminedCount uint64 `json:"examined"`
	PrunedCount   uint64 `json:"pruned"`
	LastError     string `json:"trouble,omitempty"`
}

func (s RetentionSummary) String() string {
	return formatSummary(s.LastError, "%d attestations examined, %d pruned", s.ExaminedCount, s.PrunedCount)
}
