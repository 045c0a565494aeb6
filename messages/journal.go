package messages

import (
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// RecordOutcomes asks a journal to store the scanned operations that were not verified. Outcomes has one entry
// per observation, in order. The reply is sent once they are durable.
type RecordOutcomes struct {
	Returns[Done]
	Observations []Observation
	Outcomes     []Outcome
}

// GetRetryStatus requests the state of one message from a journal.
type GetRetryStatus struct {
	Returns[RetryStatus]
	MessageID common.Hash
}

// RetryStatus is the reply to GetRetryStatus.
type RetryStatus struct {
	Found       bool
	Candidate   Candidate
	Reason      Reason
	Attempts    uint64
	LastAttempt time.Time
	// NextAttempt is the earliest time of the next attempt; the source's retry budget may delay it.
	NextAttempt time.Time
}

// JournalSummary is a journal actor's state.
type JournalSummary struct {
	Records     int `json:"records"`
	Quarantined int `json:"setAside"`
	// Oldest is when the oldest record was written.
	Oldest    time.Time `json:"oldest,omitzero"`
	LastError string    `json:"trouble,omitempty"`
}

func (s JournalSummary) String() string {
	return formatSummary(s.LastError, "%d records, %d set aside", s.Records, s.Quarantined)
}
