package source

import (
	"context"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

const (
	// deferredOperationsPerStep is how many deferred operations one step sends to a route.
	deferredOperationsPerStep = 512
	// auditStepsPerInterval is the route audit's share of each maintenance interval, once a Mailbox is known.
	auditStepsPerInterval = 4
	// unavailableRetryDelay is how long the backfill excludes an endpoint that failed, unless a poll comes sooner.
	unavailableRetryDelay = 5 * time.Second
)

// backfillState is the state of the background work on blocks below the cursor. Its tasks run round-robin, one step at
// a time.
type backfillState struct {
	task scanTask
	// nextTaskIndex indexes the current task of the round-robin order.
	nextTaskIndex int
	// nextProbeAt is when endpoints that lack old blocks are asked for one again.
	nextProbeAt time.Duration
	// isHistoryUnavailable is true if no endpoint could serve the unread blocks when they were last planned.
	isHistoryUnavailable bool
	// hasNoRunnableStep is true if gaps remain and no backfill task can start a step.
	hasNoRunnableStep bool
	// isIngestingHistory is true if unread blocks have been served, and their operations are being verified. A burst
	// takes minutes at a rate-limited provider, during which the gaps do not shrink.
	isIngestingHistory bool
	// progressAt is when the gaps last shrank or first appeared.
	progressAt time.Duration
	// readBlockCount counts the unread blocks that have been read since startedAt.
	readBlockCount uint64
	startedAt      time.Duration

	auditStepsLeft    int
	auditStepsResetAt time.Duration

	// accountedCount counts the nonces that have entered a ledger.
	accountedCount uint64
	// nextSearchEndpointIndex indexes the endpoint that last searched for missing dispatches.
	nextSearchEndpointIndex int
	nextBaselineReadAt      time.Duration
	// zeroBaselines lists the Mailboxes that are known to have no dispatch below the activation height.
	zeroBaselines    []common.Address
	hasLoggedMissing bool
}

// estimateProgress returns the progress with remainingBlocks left to read at the time now.
func (b *backfillState) estimateProgress(remainingBlocks uint64, now time.Duration) messages.Backfill {
	if remainingBlocks == 0 {
		b.readBlockCount, b.startedAt = 0, now
		return messages.Backfill{}
	}
	progress := messages.Backfill{ReadBlocks: b.readBlockCount, RemainingBlocks: remainingBlocks}
	if b.readBlockCount > 0 {
		elapsed := now - b.startedAt
		progress.SecondsLeft = 1 + uint64(elapsed.Seconds()*float64(remainingBlocks)/float64(b.readBlockCount))
	}
	return progress
}

// listUnreadHistory returns the blocks up to the cursor that no provider has served.
func (s *source) listUnreadHistory() messages.RangeSet {
	return s.state.PendingRanges.UnreadBlocks().Intersect(messages.BlockRange{To: s.state.Cursor.Number})
}

// startBackfill clears the list of unavailable endpoints, and runs the backfill unless it is running.
func (s *source) startBackfill() {
	b := &s.backfill
	b.task.priority, b.task.unavailable = rpc.PriorityBackfill, nil
	if s.ctx.Now() >= b.nextProbeAt {
		b.nextProbeAt, b.task.demoted = s.ctx.Now()+s.env.Intervals.Discovery, nil
		s.scanner.allowProbes(0)
	}
	if s.summary.BackfillState == messages.BackfillIdle {
		s.runBackfillStep()
	}
}

// runBackfillStep starts a step of the next task that has one. Each start function reports whether it did.
func (s *source) runBackfillStep() {
	b := &s.backfill
	s.summary.BackfillState, s.stale.gaps = messages.BackfillIdle, true
	if s.isStopped() || s.state.IsRewinding || !s.areStoredRoutesChecked || s.unsaved.hasFailed {
		return
	}
	tasks := []func() bool{s.startDeferredStep, s.startHistoryStep, s.startSearchStep}
	for range tasks {
		b.nextTaskIndex = (b.nextTaskIndex + 1) % len(tasks)
		if tasks[b.nextTaskIndex]() {
			return
		}
	}
	b.hasNoRunnableStep = len(s.state.Gaps(s.network.Activation)) > 0
	if !s.startAuditStep() && b.hasNoRunnableStep && len(b.task.unavailable) > 0 {
		s.ctx.After("backfill", unavailableRetryDelay, s.startBackfill)
	}
}

// finishBackfillStep saves what the step changed, and starts the next. After an error the next poll starts it.
func (s *source) finishBackfillStep(err error) {
	s.save(func(saveError error) {
		if err != nil || saveError != nil {
			s.summary.BackfillState = messages.BackfillIdle
			return
		}
		s.runBackfillStep()
	})
}

// readAndIngest runs step, and passes its result to onRead once its logs are ingested.
func (s *source) readAndIngest(step scanStep, query chains.LogQuery, skipAccounted bool, onRead func(scanResult)) {
	request := ingestRequest{epoch: s.state.Epoch, priority: rpc.PriorityBackfill, skipAccounted: skipAccounted}
	s.scanner.runStep(&s.backfill.task, step, query, s.state.Tip.Number, func(result scanResult) {
		if len(result.blocks) == 0 {
			s.runBackfillStep()
			return
		}
		request.result = result
		s.backfill.isIngestingHistory = s.summary.BackfillState == messages.BackfillHistory
		s.ingestLogs(request, func(err error) {
			s.backfill.isIngestingHistory = false
			if err == nil && !s.isInterrupted(request.epoch) {
				onRead(result)
			}
			s.finishBackfillStep(err)
		})
	})
}

func (s *source) recordGapProgress() {
	s.backfill.progressAt, s.backfill.hasNoRunnableStep = s.ctx.Now(), false
}

// startHistoryStep reads the newest unread blocks from one provider. The Mailbox's counter detects that provider's
// omissions.
func (s *source) startHistoryStep() bool {
	b, unread := &s.backfill, s.listUnreadHistory()
	step, found := s.scanner.planStep(&b.task, func(string) messages.RangeSet { return unread })
	if !found {
		b.isHistoryUnavailable = len(unread) > 0
		return false
	}
	s.summary.BackfillState = messages.BackfillHistory
	query := s.buildLogQuery()
	query.IncludeUnknownGateways = len(s.state.Ledgers) == 0
	s.readAndIngest(step, query, false, func(result scanResult) {
		b.readBlockCount, b.isHistoryUnavailable = b.readBlockCount+result.blocks.Size(), false
		s.markRead(result)
		s.recordGapProgress()
	})
	return true
}

// startAuditStep has a further provider list the new routes of blocks that too few have served. No counter detects
// omissions on a route whose Mailbox is unknown, so this runs without pause until one Mailbox is known, and slowly
// after that.
func (s *source) startAuditStep() bool {
	b := &s.backfill
	if s.ctx.Now() >= b.auditStepsResetAt {
		b.auditStepsLeft, b.auditStepsResetAt = auditStepsPerInterval, s.ctx.Now()+s.env.Intervals.Maintenance
	}
	step, found := s.scanner.planStep(&b.task, func(provider string) messages.RangeSet {
		return s.state.PendingRanges.Select(func(readBy []string) bool {
			return len(readBy) > 0 && !slices.Contains(readBy, provider)
		}).Intersect(messages.BlockRange{To: s.state.Cursor.Number})
	})
	if !found || b.auditStepsLeft == 0 && len(s.state.Ledgers) > 0 {
		b.auditStepsLeft = 0
		return false
	}
	b.auditStepsLeft = max(b.auditStepsLeft-1, 0)
	s.summary.BackfillState = messages.BackfillRouteAudit
	s.readAndIngest(step, chains.LogQuery{IncludeNewRoutes: true}, true, s.markRead)
	return true
}

// startDeferredStep sends the oldest deferred operations of one route to it, if there is a route that can accept them.
func (s *source) startDeferredStep() bool {
	for _, key := range role.SortedRoutes(s.laggingRoutes) {
		if route := s.laggingRoutes[key]; s.canAcceptOperations(route) {
			s.summary.BackfillState = messages.BackfillDeferred
			revision := s.unsaved.revision
			s.save(func(err error) {
				if err != nil {
					s.finishBackfillStep(err)
					return
				}
				s.replayDeferred(route, revision)
			})
			return true
		}
	}
	return false
}

// replayDeferred requires that all changes up to savedRevision are in the store.
func (s *source) replayDeferred(route *trackedRoute, savedRevision uint64) {
	db, key := s.env.Store, route.key()
	load := func(context.Context) ([]messages.Observation, error) {
		return db.LoadDeferredOperations(key, deferredOperationsPerStep)
	}
	effect := supervisor.Effect{Name: "load deferred", QueueKey: s.ctx.Path()}
	s.ctx.Do(effect, load, func(observations []messages.Observation, err error) {
		if err != nil || len(observations) == 0 {
			if err == nil && route.deferredAtRevision <= savedRevision && s.canAcceptOperations(route) {
				s.clearRouteLag(route)
			}
			s.finishBackfillStep(err)
			return
		}
		request := messages.Examine{Observations: observations, IsBackground: true}
		s.persistObservations(route, request, func(outcomes []messages.Outcome, err error) {
			for i, outcome := range outcomes {
				if candidate := observations[i].Candidate; err == nil || outcome.Verdict == messages.Verified {
					s.queueWrite(func(batch *store.Batch) { batch.DeleteDeferredOperation(candidate) })
				}
			}
			s.finishBackfillStep(nil)
		})
	})
}
