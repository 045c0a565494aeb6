package source

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// A head scan sends operations to their routes in batches that grow by headBatchGrowth, and starts none after
	// headTimeBudget. It leaves the rest to the backfill, so that a burst does not delay the next poll.
	firstHeadBatchSize = 16
	headBatchGrowth    = 4
	headTimeBudget     = 1500 * time.Millisecond
	// headBatchTimeout is how long a head scan waits for one batch, which may queue behind its route's backlog.
	headBatchTimeout = 20 * time.Second
	headBatchTimer   = "head batch"
)

// errLeftToBackfill reports that a head scan exceeded headTimeBudget before it processed the operations of its blocks.
var errLeftToBackfill = errors.New("the remaining operations are left to the backfill")

// processOperations checks newRoutes and the routes that operations name, and sends each unprocessed operation to its
// route. One that its route cannot accept now is deferred, if enough providers have shown it.
func (s *source) processOperations(
	request ingestRequest, newRoutes []messages.RouteCandidate, operations []*operationReport, onDone func(error),
) {
	operations = slices.DeleteFunc(
		slices.Clone(operations),
		func(o *operationReport) bool { return o.state != operationUnprocessed },
	)
	candidates := slices.Clone(newRoutes)
	for _, operation := range operations {
		candidates = append(candidates, operation.toRouteCandidate())
	}
	s.registerLoggedRoutes(candidates, request.priority, func(refuted map[routeIdentity]bool, err error) {
		if err != nil {
			onDone(err)
			return
		}
		for _, operation := range operations {
			if refuted[routeIdentity{operation.Route, operation.Gateway}] {
				operation.state = operationRefuted
			}
		}
		isBackground, batches := request.priority != rpc.PrioritySigning, [][]*operationReport{operations}
		if !isBackground {
			batches = planHeadBatches(operations)
		}
		deadline := s.ctx.Now() + headTimeBudget
		runInSequence(batches, func(batch []*operationReport, next func()) {
			switch {
			case s.isInterrupted(request.epoch):
				onDone(errInterrupted)
			case s.ctx.Now() > deadline:
				onDone(errLeftToBackfill)
			case isBackground:
				s.examineOperations(batch, true, next)
			default:
				s.examineHeadBatch(batch, next, func() { onDone(errLeftToBackfill) })
			}
		}, func() {
			s.deferOperations(operations)
			onDone(nil)
		})
	})
}

// examineHeadBatch is examineOperations for a head scan. It calls onDone, or onTimeout after headBatchTimeout. The
// routes then finish the batch all the same, and answer the backfill from memory.
func (s *source) examineHeadBatch(batch []*operationReport, onDone, onTimeout func()) {
	hasTimedOut := false
	s.ctx.After(headBatchTimer, headBatchTimeout, func() {
		hasTimedOut = true
		onTimeout()
	})
	s.examineOperations(batch, false, func() {
		if !hasTimedOut {
			s.ctx.Cancel(headBatchTimer)
			onDone()
		}
	})
}

// planHeadBatches returns operations in growing batches. Routes with few operations come first, so that one route's
// burst delays no other.
func planHeadBatches(operations []*operationReport) (batches [][]*operationReport) {
	countByRoute := map[xita.RouteKey]int{}
	for _, operation := range operations {
		countByRoute[operation.Route]++
	}
	operations = slices.SortedStableFunc(slices.Values(operations), func(a, b *operationReport) int {
		return cmp.Compare(countByRoute[a.Route], countByRoute[b.Route])
	})
	for size := firstHeadBatchSize; len(operations) > 0; size *= headBatchGrowth {
		end := min(size, len(operations))
		isInBurst := func(o *operationReport) bool { return countByRoute[o.Route] > firstHeadBatchSize }
		if index := slices.IndexFunc(operations[:end], isInBurst); index > 0 {
			end = index
		}
		batches, operations = append(batches, operations[:end]), operations[end:]
	}
	return batches
}

func (o *operationReport) toRouteCandidate() messages.RouteCandidate {
	return messages.RouteCandidate{Key: o.Route, Gateway: o.Gateway, Block: o.Block}
}

func (o *operationReport) toObservation() messages.Observation {
	return messages.Observation{Candidate: o.Candidate, Reporters: o.providers}
}

// splitByBlocks returns items in batches that each lie in at most maxBlocks blocks, newest first.
func splitByBlocks[T any](items []T, blockOf func(T) uint64, maxBlocks int) (batches [][]T) {
	items = slices.SortedStableFunc(
		slices.Values(items),
		func(a, b T) int { return cmp.Compare(blockOf(b), blockOf(a)) },
	)
	blockCount := 0
	for i, item := range items {
		if i == 0 || blockOf(item) != blockOf(items[i-1]) {
			if blockCount%maxBlocks == 0 {
				batches = append(batches, nil)
			}
			blockCount++
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], item)
	}
	return batches
}

// runInSequence calls step for one item after another, and then onDone. A step that never calls next ends the sequence.
func runInSequence[T any](items []T, step func(item T, next func()), onDone func()) {
	if len(items) == 0 {
		onDone()
		return
	}
	step(items[0], func() { runInSequence(items[1:], step, onDone) })
}

// examineOperations sends each route that can accept them its unprocessed operations, concurrently, and sets their
// states.
func (s *source) examineOperations(operations []*operationReport, isBackground bool, onDone func()) {
	byRoute := map[xita.RouteKey][]*operationReport{}
	for _, operation := range operations {
		route := s.routes[operation.Route]
		if operation.state == operationUnprocessed && route != nil && s.canAcceptOperations(route) &&
			route.record.Route.Gateway == operation.Gateway {
			byRoute[operation.Route] = append(byRoute[operation.Route], operation)
		}
	}
	join := role.NewJoin(len(byRoute)+1, onDone)
	for _, key := range role.SortedRoutes(byRoute) {
		var observations []messages.Observation
		for _, operation := range byRoute[key] {
			observations = append(observations, operation.toObservation())
		}
		request := messages.Examine{Observations: observations, IsBackground: isBackground}
		s.persistObservations(s.routes[key], request, func(outcomes []messages.Outcome, err error) {
			for i, outcome := range outcomes {
				byRoute[key][i].hasMessageEvidence = outcome.Verdict == messages.Verified
				byRoute[key][i].state = getOperationState(outcome, observations[i].Candidate.Block, err == nil)
			}
			join()
		})
	}
	join()
}

// getOperationState returns the state of an operation in block, given its route's outcome and whether the journal
// stored it.
func getOperationState(outcome messages.Outcome, block uint64, isJournaled bool) operationState {
	switch {
	case outcome.Verdict == messages.Verified && outcome.EvidenceBlock == block:
		return operationVerified
	case outcome.Verdict == messages.Refuted:
		return operationRefuted
	case outcome.Verdict == messages.Verified || isJournaled:
		return operationPersisted
	}
	return operationUnprocessed
}

// persistObservations has route examine request, and its journal keep those that are not verified. After an error the
// route is suspended for one retry interval.
func (s *source) persistObservations(
	route *trackedRoute,
	request messages.Examine,
	onDone func([]messages.Outcome, error),
) {
	paths := messages.PathsOf(s.network.Name, route.key())
	s.ctx.Ask(paths.Route, request, func(outcomes []messages.Outcome, err error) {
		finish := func(_ messages.Done, err error) {
			if err != nil {
				s.suspendRoute(route, err)
			}
			onDone(outcomes, err)
		}
		isUnverified := func(outcome messages.Outcome) bool { return outcome.Verdict != messages.Verified }
		if err != nil || !slices.ContainsFunc(outcomes, isUnverified) {
			finish(messages.Done{}, err)
			return
		}
		record := messages.RecordOutcomes{Observations: request.Observations, Outcomes: outcomes}
		s.ctx.Ask(paths.Journal, record, finish)
	})
}

// deferOperations queues for the store the unprocessed operations of known routes.
// SECURITY: only those that enough providers have shown, so that one provider cannot fill the disk.
func (s *source) deferOperations(operations []*operationReport) {
	for _, operation := range operations {
		route := s.routes[operation.Route]
		isConfirmed := operation.isInReceipt || s.client.Rule.IsSatisfiedBy(operation.providers)
		if operation.state != operationUnprocessed || route == nil || !isConfirmed {
			continue
		}
		observation := operation.toObservation()
		s.queueWrite(func(batch *store.Batch) { batch.PutDeferredOperation(observation) })
		s.markRouteLagging(route, operation.Block-1)
		operation.state, route.deferredAtRevision = operationPersisted, s.unsaved.revision
	}
}
