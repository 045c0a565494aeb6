package source

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
)

const (
	// earlierDispatchLookback is how far below the activation height the last earlier dispatch is searched for.
	earlierDispatchLookback = 1_000_000
	// narrowWindowCount is how many windows the holes are split into on a passNarrow, for providers that answer a
	// wide range with an empty list.
	narrowWindowCount = 32
	// maxUntruncatedLogs is the maximum number of logs in a reply that is not suspected of being truncated: those of
	// the two transfers at the ends of a hole.
	maxUntruncatedLogs = 4
	// backoffPerQuery extends the backoff after a long pass, which bounds the cost of a hole that cannot be filled.
	backoffPerQuery = 5 * time.Second
)

// searchPass is one endpoint's progress through the holes. A pass asks for each of their blocks once, and again in
// halves wherever the reply may have been truncated. Passes repeat, with a growing backoff, until the holes are filled.
type searchPass struct {
	// searched holds the blocks of this pass so far, and completed those of the passes that have ended.
	searched, completed messages.RangeSet
	// retries is a stack of windows to ask for before the pass continues.
	retries               []searchWindow
	passCount, queryCount int
	// backoffUntil is zero while a pass is in progress.
	backoffUntil time.Duration
}

// passKind is how thorough a pass is.
type passKind int

const (
	passStandard passKind = iota
	// passNarrow asks for narrow windows.
	passNarrow
	// passExhaustive splits every window that has a log.
	passExhaustive
)

// passCycle is the order in which the kinds of pass repeat.
var passCycle = [...]passKind{passStandard, passNarrow, passStandard, passExhaustive}

func (p *searchPass) kind() passKind { return passCycle[p.passCount%len(passCycle)] }

type searchWindow struct {
	blocks       messages.BlockRange
	fromReceipts bool
}

// nextWindow returns the blocks of holes to query next, which the endpoint's limits may narrow further.
func (p *searchPass) nextWindow(holes messages.RangeSet) (searchWindow, bool) {
	for len(p.retries) > 0 {
		window := p.retries[len(p.retries)-1]
		if overlap := holes.Intersect(window.blocks); len(overlap) > 0 {
			window.blocks = messages.BlockRange{From: overlap[0].From, To: overlap[len(overlap)-1].To}
			return window, true
		}
		p.retries = p.retries[:len(p.retries)-1]
	}
	remaining := holes.Subtract(p.searched)
	if len(remaining) == 0 {
		return searchWindow{}, false
	}
	blocks := remaining[len(remaining)-1]
	if p.kind() == passNarrow {
		blocks = blocks.Newest(holes.Size()/narrowWindowCount + 1)
	}
	return searchWindow{blocks: blocks}, true
}

// skipBlocks removes blocks, which are the newest of what nextWindow returned, from the pass.
func (p *searchPass) skipBlocks(blocks messages.BlockRange) {
	p.searched = p.searched.Union(blocks)
	if last := len(p.retries) - 1; last >= 0 && blocks.From > p.retries[last].blocks.From {
		p.retries[last].blocks.To = blocks.From - 1
	} else if last >= 0 {
		p.retries = p.retries[:last]
	}
}

// recordWindow records a window that the endpoint served. A window that filled part of a hole is asked for again, since
// the hole is now narrower. One that may have been truncated is split, and a single block is read from its receipts.
func (p *searchPass) recordWindow(window searchWindow, hasProgress, mayBeTruncated bool) {
	blocks := window.blocks
	p.skipBlocks(blocks)
	p.queryCount++
	switch {
	case hasProgress:
		p.retries = append(p.retries, window)
	case !mayBeTruncated || window.fromReceipts:
	case blocks.Size() == 1:
		p.retries = append(p.retries, searchWindow{blocks: blocks, fromReceipts: true})
	default:
		newer := blocks.Newest(blocks.Size() / 2)
		older := messages.BlockRange{From: blocks.From, To: newer.From - 1}
		p.retries = append(p.retries, searchWindow{blocks: older}, searchWindow{blocks: newer})
	}
}

// applyBackoff ends a pass that has nothing left, and starts the next once its backoff has expired.
func (p *searchPass) applyBackoff(now time.Duration, intervals messages.Intervals) {
	if p.backoffUntil == 0 {
		p.completed = p.completed.Union(p.searched...)
		backoff := min(intervals.Retry<<min(p.passCount, 16), max(intervals.Maintenance/2, intervals.Retry))
		p.backoffUntil = now + max(backoff, time.Duration(max(p.queryCount-4*narrowWindowCount, 0))*backoffPerQuery)
	}
	if now >= p.backoffUntil {
		*p = searchPass{passCount: p.passCount + 1, completed: p.completed}
	}
}

// listSearchableHoles returns the blocks of the holes, except those that the unread history is still likely to fill.
func (s *source) listSearchableHoles() (blocks messages.RangeSet, needsBaseline bool) {
	unread := s.state.PendingRanges.UnreadBlocks()
	if s.backfill.isHistoryUnavailable {
		unread = nil
	}
	var ranges []messages.BlockRange
	for _, ledger := range s.state.Ledgers {
		lowest := s.findLowestSearchedBlock(ledger.Mailbox)
		for _, hole := range ledger.FindHoles(s.network.Activation) {
			hole.Blocks.From = max(hole.Blocks.From, lowest)
			if len(unread.Intersect(hole.Blocks)) == 0 {
				ranges = append(ranges, hole.Blocks)
				needsBaseline = needsBaseline || hole.FirstNonce == 0 && lowest < s.network.Activation
			}
		}
	}
	return messages.NewRangeSet(ranges...), needsBaseline
}

// findLowestSearchedBlock returns the block below which no dispatch of mailbox is searched for.
func (s *source) findLowestSearchedBlock(mailbox common.Address) uint64 {
	if slices.Contains(s.backfill.zeroBaselines, mailbox) {
		return s.network.Activation
	}
	return s.network.Activation - min(s.network.Activation, earlierDispatchLookback)
}

// isSearchedByAll reports whether the nonce of dispatch is in a hole over which every endpoint has completed a pass.
// Any endpoint that serves the log of another dispatch with that nonce has then shown it.
func (s *source) isSearchedByAll(dispatch chains.Dispatch) bool {
	for _, hole := range s.findLedger(dispatch.Mailbox).FindHoles(s.network.Activation) {
		if dispatch.Nonce >= hole.FirstNonce && dispatch.Nonce < hole.FirstNonce+hole.Count {
			hole.Blocks.From = max(hole.Blocks.From, s.findLowestSearchedBlock(dispatch.Mailbox))
			return !slices.ContainsFunc(s.scanner.endpoints, func(endpoint *scanEndpoint) bool {
				return len(messages.NewRangeSet(hole.Blocks).Subtract(endpoint.search.completed)) > 0
			})
		}
	}
	return false
}

// startSearchStep asks the next endpoint in round-robin order for one window of the holes.
func (s *source) startSearchStep() bool {
	b := &s.backfill
	holes, needsBaseline := s.listSearchableHoles()
	if needsBaseline && s.ctx.Now() >= b.nextBaselineReadAt {
		b.nextBaselineReadAt = s.ctx.Now() + s.env.Intervals.Maintenance
		s.summary.BackfillState = messages.BackfillSearch
		s.readBaselines(func() { s.finishBackfillStep(nil) })
		return true
	}
	s.logMissingDispatches(len(holes) > 0)
	for range s.scanner.endpoints {
		b.nextSearchEndpointIndex = (b.nextSearchEndpointIndex + 1) % len(s.scanner.endpoints)
		endpoint := s.scanner.endpoints[b.nextSearchEndpointIndex]
		if len(holes) == 0 {
			endpoint.search = searchPass{}
		} else if window, found := s.planSearchWindow(endpoint, holes); found {
			s.searchHoleWindow(endpoint, window)
			return true
		}
	}
	return false
}

func (s *source) planSearchWindow(endpoint *scanEndpoint, holes messages.RangeSet) (searchWindow, bool) {
	pass := &endpoint.search
	if slices.Contains(s.backfill.task.unavailable, endpoint) {
		return searchWindow{}, false
	}
	if _, found := pass.nextWindow(holes); !found {
		pass.applyBackoff(s.ctx.Now(), s.env.Intervals)
	}
	for {
		window, found := pass.nextWindow(holes)
		if !found {
			return window, false
		}
		if blocks, canServe := endpoint.limits.NextWindow(window.blocks); canServe {
			return searchWindow{blocks: blocks, fromReceipts: window.fromReceipts}, true
		}
		pass.skipBlocks(window.blocks)
	}
}

func (s *source) searchHoleWindow(endpoint *scanEndpoint, window searchWindow) {
	s.summary.BackfillState = messages.BackfillSearch
	accountedBefore := s.backfill.accountedCount
	query := chains.LogQuery{Gateways: s.getGateways(), Mailboxes: s.listMailboxes(), FromReceipts: window.fromReceipts}
	if window.fromReceipts {
		endpoint.search.skipBlocks(window.blocks) // One attempt per pass, whether or not it succeeds.
	}
	s.readAndIngest(scanStep{endpoint, []messages.BlockRange{window.blocks}}, query, true, func(result scanResult) {
		hasProgress := s.backfill.accountedCount > accountedBefore
		// Where the reply has a dispatch that could not be accounted for, a narrower one would seldom help.
		isBlocked := slices.ContainsFunc(result.logs.Dispatches, func(dispatch chains.Dispatch) bool {
			return !s.findLedger(dispatch.Mailbox).Has(dispatch.Nonce)
		})
		logCount := len(result.logs.Dispatches) + len(result.logs.Operations)
		mayBeTruncated := logCount > maxUntruncatedLogs && !isBlocked ||
			logCount > 0 && endpoint.search.kind() == passExhaustive
		if !window.fromReceipts {
			endpoint.search.recordWindow(window, hasProgress, mayBeTruncated)
		}
		if hasProgress {
			s.recordGapProgress()
			s.penalizeOmittingProviders(result)
			s.ctx.Log().Info("found missing dispatches", "blocks", window.blocks, "endpoint", endpoint.label)
		}
	})
}

// penalizeOmittingProviders has the scanner prefer other providers to those whose logs lacked a dispatch that result
// holds.
func (s *source) penalizeOmittingProviders(result scanResult) {
	for _, dispatch := range result.logs.Dispatches {
		readBy := s.listProvidersOf(dispatch.Block)
		for _, endpoint := range s.scanner.endpoints {
			if endpoint.provider != result.endpoint.provider && slices.Contains(readBy, endpoint.provider) {
				endpoint.omissionPenaltyUntil = s.ctx.Now() + omissionPenaltyDuration
			}
		}
	}
}

func (s *source) logMissingDispatches(areMissing bool) {
	if areMissing && !s.backfill.hasLoggedMissing {
		count, blocks := s.state.MissingDispatches(s.network.Activation)
		s.ctx.Log().Warn("dispatches are missing from the logs, and are searched for", "count", count, "blocks", blocks)
	}
	s.backfill.hasLoggedMissing = areMissing
}
