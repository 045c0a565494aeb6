package journal

import (
	"cmp"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

const (
	// maxFailuresPerPermit is a route's share of its source's retry budget.
	maxFailuresPerPermit = 2
	maxReplayBatchSize   = 512
	replayTimer          = "replay"
)

// acquirePermit requests a retry permit from the source actor, and replays the due records once it is granted.
func (j *journal) acquirePermit() {
	due := listDueRecords(j.records, j.ctx.Now())
	if len(due) == 0 {
		j.refreshSummaryAndTimer()
		return
	}
	j.isReplaying = true
	request := messages.AcquireRetryPermit{Route: j.resolved.Key, WaitingSince: due[0].LastAttempt}
	j.ctx.Ask(messages.SourcePath(j.resolved.Source.Name), request, func(_ messages.Done, err error) {
		if err != nil {
			j.ctx.After(replayTimer, j.env.Intervals.Retry, j.finishReplay)
			return
		}
		j.replayBatch(maxFailuresPerPermit, maxFailuresPerPermit)
	})
}

// replayBatch submits up to batchSize due records to the signing path. Only failures consume the permit, and a batch
// without any doubles the size of the next, so the journal drains at the speed of a scan once the cause is fixed.
func (j *journal) replayBatch(batchSize, failuresLeft int) {
	due := listDueRecords(j.records, j.ctx.Now())
	if len(due) == 0 || failuresLeft <= 0 {
		j.finishReplay()
		return
	}
	var request messages.Examine
	for _, r := range due[:min(batchSize, len(due))] {
		r.dueAt = j.ctx.Now() + j.env.Intervals.Retry
		request.Observations = append(request.Observations, r.Observation)
	}
	j.ctx.Ask(j.resolved.Paths.Route, request, func(outcomes []messages.Outcome, err error) {
		if err != nil {
			j.finishReplay()
			return
		}
		batchSize = min(2*batchSize, maxReplayBatchSize)
		for _, outcome := range outcomes {
			if outcome.Verdict == messages.Unknown {
				failuresLeft--
				batchSize = failuresLeft
			}
		}
		onDone := func(err error) {
			if err != nil {
				failuresLeft = 0
			}
			j.replayBatch(batchSize, failuresLeft)
		}
		j.changes.Add(change{observations: request.Observations, outcomes: outcomes, isReplay: true, onDone: onDone})
	})
}

func (j *journal) finishReplay() {
	j.isReplaying = false
	j.refreshSummaryAndTimer()
}

// listDueRecords returns the records that are due at now, least recently attempted first.
func listDueRecords(records map[common.Hash]*record, now time.Duration) (due []*record) {
	for _, r := range records {
		if r.dueAt <= now {
			due = append(due, r)
		}
	}
	slices.SortFunc(due, func(a, b *record) int {
		return cmp.Or(cmp.Compare(a.LastAttempt, b.LastAttempt),
			a.Observation.Candidate.MessageID.Cmp(b.Observation.Candidate.MessageID))
	})
	return due
}
