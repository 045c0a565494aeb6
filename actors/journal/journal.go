// Package journal is the actor that stores one route's unverified operations, and retries each until it is verified,
// finally delivered or refuted. Records never expire.
package journal

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// maxQuarantined is how many refuted operations are kept for diagnosis.
const maxQuarantined = 64

type journal struct {
	ctx      *supervisor.Context
	env      *role.Env
	resolved role.ResolvedRoute

	// records holds every record that may be in the store. It is nil until it is restored.
	records     map[common.Hash]*record
	quarantined []store.Retry
	// changes commits one change at a time, so that each is planned against the result of all earlier ones.
	changes     *role.Batcher[change]
	isReplaying bool
	// lastAttempt is the highest store.Retry.LastAttempt. It keeps attempts ordered if the wall clock steps back.
	lastAttempt uint64
	summary     messages.JournalSummary
}

type record struct {
	store.Retry
	// dueAt is the monotonic time of the next attempt.
	dueAt time.Duration
	// isIndeterminate is true if the record's last commit failed, and so may or may not be durable.
	isIndeterminate bool
}

// storedState is the state that a journal restores from the store.
type storedState struct{ records, quarantined []store.Retry }

// New starts the journal of the route resolved.
func New(ctx *supervisor.Context, env *role.Env, resolved role.ResolvedRoute) supervisor.Actor {
	j := &journal{ctx: ctx, env: env, resolved: resolved}
	j.changes = role.NewBatcher(ctx, 1, 1, func(batch []change, onDone func()) { j.commitChange(batch[0], onDone) })
	ctx.Describe(func() supervisor.Summary { return j.summary })
	role.Restore(ctx, func() (state storedState, err error) {
		state.records, err = env.Store.LoadRetries(resolved.Key)
		if err != nil {
			return state, err
		}
		state.quarantined, err = env.Store.LoadQuarantined(resolved.Key)
		return state, err
	}, j.restoreState)
	return j
}

func (j *journal) restoreState(state storedState) {
	j.records, j.quarantined = map[common.Hash]*record{}, state.quarantined
	for _, retry := range state.records {
		// A wrong wall clock can change this delay, but never to more than one interval.
		delay := min(role.Time(retry.LastAttempt).Sub(j.ctx.WallTime()), 0) + j.env.Intervals.Retry
		j.records[retry.Observation.Candidate.MessageID] = &record{Retry: retry, dueAt: j.ctx.Now() + max(delay, 0)}
		j.lastAttempt = max(j.lastAttempt, retry.LastAttempt)
	}
	j.refreshSummaryAndTimer()
}

func (j *journal) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.RecordOutcomes:
		reply := j.ctx.ReplyTo(m)
		if j.records == nil {
			reply.Fail(role.ErrStarting)
			return
		}
		onDone := func(err error) { role.SendResult(reply, err) }
		j.changes.Add(change{observations: m.Observations, outcomes: m.Outcomes, onDone: onDone})
	case messages.GetRetryStatus:
		j.ctx.ReplyTo(m).Send(j.getRetryStatus(m.MessageID))
	}
}

func (j *journal) getRetryStatus(id common.Hash) messages.RetryStatus {
	r := j.records[id]
	if r == nil {
		return messages.RetryStatus{}
	}
	return messages.RetryStatus{
		Found:       true,
		Candidate:   r.Observation.Candidate,
		Reason:      r.Reason,
		Attempts:    r.Attempts,
		LastAttempt: role.Time(r.LastAttempt),
		NextAttempt: j.ctx.WallTime().Add(max(r.dueAt-j.ctx.Now(), 0)),
	}
}

// commitChange stores c, and calls c.onDone with the commit's error or the plan's rejection error.
func (j *journal) commitChange(c change, onDone func()) {
	now := role.UnixMilli(j.ctx)
	j.lastAttempt = max(j.lastAttempt+1, now)
	plan := planWrites(j.records, c, now, j.lastAttempt)
	var batch store.Batch
	for _, id := range plan.deleted {
		batch.DeleteRetry(j.resolved.Key, id)
	}
	for _, id := range role.SortedHashes(plan.written) {
		batch.PutRetry(plan.written[id])
	}
	quarantined := j.quarantined
	if len(plan.refuted) > 0 {
		quarantined = slices.Concat(quarantined, plan.refuted)
		quarantined = slices.Clone(quarantined[max(len(quarantined)-maxQuarantined, 0):])
		batch.PutQuarantined(j.resolved.Key, quarantined)
	}
	j.env.Commit(j.ctx, batch, func(err error) {
		if err == nil {
			j.applyPlan(plan)
			j.quarantined = quarantined
		} else {
			j.trackIndeterminateWrites(plan)
		}
		err = cmp.Or(err, plan.rejection)
		j.summary.LastError = ""
		if err != nil {
			j.summary.LastError = err.Error()
		}
		j.refreshSummaryAndTimer()
		c.onDone(err)
		onDone()
	})
}

// applyPlan updates j.records after plan has been committed.
func (j *journal) applyPlan(plan writePlan) {
	previousCount := len(j.records)
	for _, id := range plan.deleted {
		delete(j.records, id)
	}
	for id, retry := range plan.written {
		j.records[id] = &record{Retry: retry, dueAt: j.ctx.Now() + j.env.Intervals.Retry}
	}
	if addedCount := len(j.records) - previousCount; addedCount > 0 {
		j.ctx.Log().Warn("operations could not be verified yet and will be retried",
			"added", addedCount, "records", len(j.records))
	}
	if len(plan.refuted) > 0 {
		first := plan.refuted[0]
		j.ctx.Log().Warn("refuted operations were quarantined", "count", len(plan.refuted),
			"message", first.Observation.Candidate.MessageID, "reportedBy", first.Observation.Reporters,
			"reason", first.Reason)
	}
}

// trackIndeterminateWrites marks the records of plan, whose commit failed but may be durable. Each stays in j.records,
// so that a later change deletes it from the store, and is written again before it counts as stored.
func (j *journal) trackIndeterminateWrites(plan writePlan) {
	for id, retry := range plan.written {
		if j.records[id] == nil {
			j.records[id] = &record{Retry: retry, dueAt: j.ctx.Now() + j.env.Intervals.Retry}
		}
		j.records[id].isIndeterminate = true
	}
	for _, id := range plan.deleted {
		if r := j.records[id]; r != nil {
			r.isIndeterminate = true
		}
	}
}

// refreshSummaryAndTimer recomputes the summary and the time of the next replay from j.records.
func (j *journal) refreshSummaryAndTimer() {
	oldest, nextDueAt := uint64(math.MaxUint64), time.Duration(math.MaxInt64)
	for _, r := range j.records {
		oldest, nextDueAt = min(oldest, r.Recorded), min(nextDueAt, r.dueAt)
	}
	j.summary.Records, j.summary.Quarantined, j.summary.Oldest = len(j.records), len(j.quarantined), time.Time{}
	if len(j.records) == 0 {
		return
	}
	j.summary.Oldest = role.Time(oldest)
	if !j.isReplaying {
		j.ctx.At(replayTimer, nextDueAt, j.acquirePermit)
	}
}
