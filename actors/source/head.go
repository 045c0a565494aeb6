package source

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/logrange"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// maxHeadRoutes is the maximum number of unknown routes that a head scan checks for one reply.
	maxHeadRoutes = 16
	// headBlocksAfterDowntime is how many blocks the head scan reads when the tip is more than logrange.MaxSize ahead
	// of the cursor. The backfill reads the others.
	headBlocksAfterDowntime = 1000
	// maxHeadSteps bounds the scanner's steps in one head scan.
	maxHeadSteps = 32
)

// errInterrupted ends work during which the source was stopped or rewound.
var errInterrupted = errors.New("the scan was interrupted")

// headState is the state that head scans keep between polls.
type headState struct {
	nextLagProbeAt, nextFinalizedReadAt time.Duration
	finalizedHeight                     uint64
	// confirmedTip is the tip of the last completed head scan, and confirmedTipReadAt is when that scan began.
	confirmedTip       uint64
	confirmedTipReadAt time.Duration
}

// headScan is one poll. Its steps, which messages.ScanState names, are the methods below in order.
type headScan struct {
	source    *source
	startedAt time.Duration
	epoch     uint64
	// blocks are the newest blocks above the cursor.
	blocks messages.BlockRange
	// backfillBlocks holds those of blocks that have more operations than this scan could process within
	// headTimeBudget. They stay unread.
	backfillBlocks messages.RangeSet
	task           scanTask
	// minProviders is how many providers must serve each block: one if the counter confirms it, otherwise two.
	minProviders int
	stepCount    int
}

// isInterrupted reports whether work that began in epoch must be discarded.
func (s *source) isInterrupted(epoch uint64) bool { return s.isStopped() || s.state.Epoch != epoch }

func (s *source) startHeadScan() {
	scan := &headScan{source: s, startedAt: s.ctx.Now(), epoch: s.state.Epoch, minProviders: 1}
	switch {
	case s.summary.State != messages.ScanIdle:
	case s.unsaved.hasFailed:
		s.summary.State = messages.ScanSaving
		s.save(scan.continueWith(func() { scan.finish(errInterrupted) }))
	case s.isStopped():
	case !s.areStoredRoutesChecked:
		s.summary.State = messages.ScanCheckingRoutes
		s.checkStoredRoutes(func(err error) {
			s.areStoredRoutesChecked = err == nil
			scan.continueWith(scan.startTipRead)(err)
		})
	default:
		scan.startTipRead()
	}
}

// continueWith returns a callback that runs next, or ends the scan after an error or an interruption.
func (h *headScan) continueWith(next func()) func(error) {
	return func(err error) {
		if err == nil && h.source.isInterrupted(h.epoch) {
			err = errInterrupted
		}
		if err != nil {
			h.finish(err)
			return
		}
		next()
	}
}

func (h *headScan) startTipRead() {
	s := h.source
	s.summary.State = messages.ScanReadingTip
	s.loadCheckpoints(func() {
		s.readFinalHeads(func(heads []finalHead, final messages.Block, err error) {
			h.continueWith(func() {
				s.summary.Final = final
				s.readTip(heads, final.Number, h.continueWith(h.selectBlocks))
			})(err)
		})
	})
}

func (h *headScan) selectBlocks() {
	s := h.source
	h.blocks = messages.BlockRange{From: s.state.Cursor.Number + 1, To: s.state.Tip.Number}
	if h.blocks.Size() > logrange.MaxSize {
		h.blocks = h.blocks.Newest(headBlocksAfterDowntime)
	}
	s.scanner.allowProbes(h.blocks.From)
	s.verifyCheckpoints()
	h.readLogs(h.readCounter)
}

// readLogs has minProviders providers serve the blocks, as far as they can, and then runs next.
func (h *headScan) readLogs(next func()) {
	s := h.source
	s.summary.State = messages.ScanReadingLogs
	step, found := s.scanner.planStep(&h.task, func(provider string) messages.RangeSet {
		return s.state.PendingRanges.Select(func(readBy []string) bool {
			return len(readBy) < h.minProviders && !slices.Contains(readBy, provider)
		}).Intersect(h.blocks).Subtract(h.backfillBlocks)
	})
	if !found || h.stepCount >= maxHeadSteps {
		next()
		return
	}
	h.stepCount++
	query := s.buildLogQuery()
	// Until history has been read, a new transfer may be the first log of its route.
	query.IncludeUnknownGateways = len(s.state.Ledgers) == 0 || s.summary.Backfill.RemainingBlocks > 0
	sentAt := s.ctx.Now()
	s.scanner.runStep(&h.task, step, query, s.state.Tip.Number, func(result scanResult) {
		var hasTooManyRoutes bool
		result.logs, hasTooManyRoutes = limitUnknownRoutes(result.logs, query.Gateways)
		if hasTooManyRoutes || s.ctx.Now()-sentAt > providers.HedgeDelay {
			result.endpoint.rejectionPenaltyUntil = s.ctx.Now() + rejectionPenaltyDuration
		}
		ingest := func() {
			s.ingestLogs(ingestRequest{result: result, epoch: h.epoch, priority: rpc.PrioritySigning}, func(err error) {
				if errors.Is(err, errLeftToBackfill) || err == nil && hasTooManyRoutes {
					h.backfillBlocks, err = h.backfillBlocks.Union(result.blocks...), nil
					result.blocks = nil
				}
				h.continueWith(func() {
					s.markRead(result)
					h.readLogs(next)
				})(err)
			})
		}
		if len(result.logs.Operations)+len(result.logs.Deliveries) > 0 && s.unsaved.savedTip < s.state.Tip.Number {
			// Once the tip is durable, votes for blocks up to it need no checkpoints of their own.
			s.save(h.continueWith(ingest))
		} else {
			h.continueWith(ingest)(nil)
		}
	})
}

// limitUnknownRoutes returns logs unchanged if they name at most maxHeadRoutes routes that knownGateways lacks.
// Otherwise it removes all new routes and the operations of unknown ones, and reports true.
//
// SECURITY: each unknown route costs calls at signing priority, and one provider can fabricate any number of them.
func limitUnknownRoutes(logs chains.Logs, knownGateways map[common.Address]xita.RouteKey) (chains.Logs, bool) {
	isUnknown := func(o chains.Operation) bool { return knownGateways[o.Gateway] != o.Route }
	unknown := map[routeIdentity]bool{}
	for _, route := range logs.NewRoutes {
		unknown[routeIdentity{route.Key, route.Gateway}] = true
	}
	for _, operation := range logs.Operations {
		if isUnknown(operation) {
			unknown[routeIdentity{operation.Route, operation.Gateway}] = true
		}
	}
	if len(unknown) <= maxHeadRoutes {
		return logs, false
	}
	logs.NewRoutes, logs.Operations = nil, slices.DeleteFunc(slices.Clone(logs.Operations), isUnknown)
	return logs, true
}

// readCounter has a second provider serve the blocks unless the counter shows that no dispatch is missing from them.
func (h *headScan) readCounter() {
	s := h.source
	s.summary.State = messages.ScanReadingCounter
	s.readCounterFromOneEndpoint(s.listProvidersOf(h.blocks.To), func(reading counterReading) {
		if !s.isCountKnown(reading) || s.hasHoleIn(h.blocks) {
			h.minProviders = min(2, s.client.Rule.Threshold())
		}
		h.readLogs(func() {
			s.summary.State = messages.ScanReadingCounter
			s.confirmCounter(reading, func() { h.continueWith(h.moveCursor)(nil) })
		})
	})
}

// moveCursor advances the cursor to the tip. Blocks that were not read stay in PendingRanges, as a gap. The cursor
// stays if too few providers served the tip's logs and the counter does not show that no dispatch is missing.
func (h *headScan) moveCursor() {
	s := h.source
	var err error
	isBelowMinimum := func(readBy []string) bool { return len(readBy) < h.minProviders }
	hasTooFewProviders := s.state.PendingRanges.Select(isBelowMinimum).
		Intersect(h.blocks).Subtract(h.backfillBlocks).Contains(h.blocks.To)
	if hasTooFewProviders && !s.counter.isComplete {
		err = fmt.Errorf("%s: the logs of blocks %s need %d providers",
			messages.ReasonTooFewProviders, h.blocks, h.minProviders)
		if h.task.lastError != nil {
			err = fmt.Errorf("%w: %w", err, h.task.lastError)
		}
	}
	isUnchanged := s.state.Cursor == s.state.Tip && len(s.unsaved.writes) == 0 &&
		s.head.confirmedTip == s.state.Tip.Number
	if err == nil {
		s.state.Cursor = s.state.Tip
	}
	s.stale.gaps, s.summary.State = true, messages.ScanSaving
	tip := s.state.Tip.Number
	onSaved := h.continueWith(func() {
		s.head.confirmedTip, s.head.confirmedTipReadAt = tip, h.startedAt
		h.finish(err)
	})
	if isUnchanged {
		onSaved(nil)
		return
	}
	s.save(onSaved)
}

func (h *headScan) finish(err error) {
	s := h.source
	s.summary.State, s.summary.PolledAt, s.summary.IsCaughtUp = messages.ScanIdle, s.ctx.WallTime(), err == nil
	s.stale.gaps = true
	switch {
	case err == nil:
		if s.summary.LastError != "" && !s.summary.ScannedAt.IsZero() {
			s.ctx.Log().Info("scanning again", "cursor", s.state.Cursor.Number)
		}
		s.summary.LastError, s.summary.ScannedAt = "", s.ctx.WallTime()
	case errors.Is(err, errInterrupted):
		s.ctx.Defer(s.startHeadScan)
	default:
		if s.summary.LastError == "" || s.summary.ScannedAt.IsZero() && s.summary.LastError != err.Error() {
			s.ctx.Log().Warn("cannot scan", "cursor", s.state.Cursor.Number, "error", err)
		}
		s.summary.LastError = err.Error()
	}
	if s.isPollDeferred {
		s.isPollDeferred = false
		s.ctx.Defer(s.startHeadScan)
	}
	s.startBackfill()
}

// markRead records that result's provider has served its blocks. They leave PendingRanges once the providers that have
// served them satisfy the agreement rule.
func (s *source) markRead(result scanResult) {
	for _, blocks := range result.blocks {
		s.state.PendingRanges = s.state.PendingRanges.WithRead(blocks, result.endpoint.provider,
			s.client.Rule.IsSatisfiedBy)
	}
	s.stale.gaps = true
}

// listProvidersOf returns the providers that have served block, if too few have.
func (s *source) listProvidersOf(block uint64) []string {
	for _, pending := range s.state.PendingRanges {
		if pending.Blocks.Contains(block) {
			return pending.ReadBy
		}
	}
	return nil
}

// buildLogQuery selects all logs that the source follows.
func (s *source) buildLogQuery() chains.LogQuery {
	mailboxes := s.listMailboxes()
	for _, mailbox := range s.deliveryMailboxes {
		if !slices.Contains(mailboxes, mailbox) {
			mailboxes = append(mailboxes, mailbox)
		}
	}
	return chains.LogQuery{
		Gateways: s.getGateways(), Mailboxes: mailboxes, IncludeDeliveries: true, IncludeNewRoutes: true,
		// Until a Mailbox is known, no counter exposes an endpoint that has pruned even recent logs.
		RequireUnprunedLogs: len(s.state.Ledgers) == 0,
	}
}
