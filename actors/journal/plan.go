package journal

import (
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

// maxRecords is the capacity of one route's journal.
const maxRecords = 4096

// The errors that reject a scanned operation, and so keep the route's cursor from advancing.
var (
	errFull     = errors.New("the retry journal is full")
	errConflict = errors.New("the retry journal holds the message under another block or transaction")
)

// change holds the outcomes of examining observations, from a scan or from a replay of the journal.
type change struct {
	observations []messages.Observation
	outcomes     []messages.Outcome
	isReplay     bool
	onDone       func(error)
}

// writePlan holds the writes that apply a change.
type writePlan struct {
	written map[common.Hash]store.Retry
	deleted []common.Hash
	// refuted are appended to the quarantine list.
	refuted []store.Retry
	// rejection is set if an observation could not be recorded. The other writes still apply, so that a window with
	// more operations than the journal's free capacity completes after several scans.
	rejection error
}

// planWrites returns the writes that apply c to records. A new record gets recordedAt, and every written one gets
// attemptedAt; both are Unix milliseconds.
func planWrites(records map[common.Hash]*record, c change, recordedAt, attemptedAt uint64) writePlan {
	plan := writePlan{written: map[common.Hash]store.Retry{}}
	freeCapacity := maxRecords - len(records)
	for i, observation := range c.observations {
		id, outcome := observation.Candidate.MessageID, c.outcomes[i]
		retry, exists := plan.written[id]
		stored := records[id]
		if stored != nil {
			retry, exists = stored.Retry, true
		}
		isSameCandidate := exists && retry.Observation.Candidate.Identity() == observation.Candidate.Identity()
		if !isSameCandidate {
			retry = store.Retry{Observation: observation, Recorded: recordedAt}
		}
		retry.Reason, retry.LastAttempt = outcome.Reason, attemptedAt
		retry.Attempts++
		switch {
		case outcome.Verdict != messages.Unknown:
			if isSameCandidate {
				plan.deleted = append(plan.deleted, id)
			}
			if outcome.Verdict == messages.Refuted {
				plan.refuted = append(plan.refuted, retry)
			}
		case isSameCandidate:
			// A blocked window is rescanned repeatedly, which must not postpone the record's own next attempt.
			if c.isReplay || stored != nil && stored.isIndeterminate {
				plan.written[id] = retry
			}
		case c.isReplay: // The record was deleted or replaced during the replay.
		case exists:
			plan.rejection = fmt.Errorf("%w: message=%s block=%d", errConflict, id, observation.Candidate.Block)
		case freeCapacity == 0:
			plan.rejection = fmt.Errorf("%w: limit=%d", errFull, maxRecords)
		default:
			plan.written[id] = retry
			freeCapacity--
		}
	}
	return plan
}
