package source

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// maxMailboxes bounds the Mailboxes whose dispatches are counted, and likewise those whose deliveries are followed.
const maxMailboxes = 64

const counterHedgeTimer = "counter hedge"

// counterState is what the source caches of the Mailboxes' counters.
type counterState struct {
	// nextEndpointIndex rotates, so that a provider which understates a counter hides nothing for long.
	nextEndpointIndex int
	// samples holds, by endpoint, a reading that was not final when it was taken.
	samples map[string]*counterSample
	// isComplete is true if the last reading showed no dispatch up to the tip beyond those that are known.
	isComplete bool
}

// counterSample is the counters in a block that is not final yet.
type counterSample struct {
	block  messages.Block
	counts chains.DispatchCounts
}

// counterReading is one endpoint's counters.
type counterReading struct {
	// minCounts is a lower bound of the dispatches up to the tip. If isExact is set there are no more than that.
	minCounts chains.DispatchCounts
	isExact   bool
	sample    *counterSample
}

// counterQuery holds what a reader's effect needs to read the counters.
type counterQuery struct {
	mailboxes   []common.Address
	knownCounts chains.DispatchCounts
	tip         uint64
}

// fetchReading runs as a reader's effect. The latest state suffices in the usual case, in which nothing new has been
// dispatched. Otherwise it needs the state at the tip. Where that is pruned, it samples the newest block, and uses the
// sample once that block is final under the same hash.
func (q counterQuery) fetchReading(
	ctx context.Context, reader chains.SourceReader, sample *counterSample,
) (counterReading, error) {
	latest, err := reader.FetchDispatchCounts(ctx, q.mailboxes, chains.LatestBlock)
	if err != nil || !hasHigherCount(latest, q.knownCounts) {
		return counterReading{minCounts: latest, isExact: true}, err
	}
	if counts, err := reader.FetchDispatchCounts(ctx, q.mailboxes, q.tip); err == nil && len(counts) == len(latest) {
		return counterReading{minCounts: counts, isExact: true}, nil
	}
	var reading counterReading
	if sample != nil && sample.block.Number <= q.tip {
		hash, err := fetchHashIfServed(ctx, reader, sample.block.Number)
		if err != nil {
			return reading, err
		}
		if hash == sample.block.Hash && hasHigherCount(sample.counts, q.knownCounts) {
			return counterReading{minCounts: sample.counts, sample: sample}, nil
		}
		sample = nil
	}
	if sample == nil {
		sample = &counterSample{}
		sample.block, err = reader.FetchTaggedBlock(ctx, "latest")
		if err != nil {
			return reading, err
		}
		sample.counts, err = reader.FetchDispatchCounts(ctx, q.mailboxes, sample.block.Number)
	}
	return counterReading{sample: sample}, err
}

func hasHigherCount(counts, known chains.DispatchCounts) bool {
	for mailbox, count := range counts {
		if count > known[mailbox] {
			return true
		}
	}
	return false
}

func (s *source) listMailboxes() (mailboxes []common.Address) {
	for _, ledger := range s.state.Ledgers {
		mailboxes = append(mailboxes, ledger.Mailbox)
	}
	return mailboxes
}

// findLedger returns the ledger of mailbox, or nil. The pointer is valid until a ledger is added.
func (s *source) findLedger(mailbox common.Address) *store.NonceLedger {
	for i := range s.state.Ledgers {
		if s.state.Ledgers[i].Mailbox == mailbox {
			return &s.state.Ledgers[i]
		}
	}
	return nil
}

func (s *source) trackMailbox(mailbox common.Address) {
	switch {
	case s.findLedger(mailbox) != nil:
	case len(s.state.Ledgers) >= maxMailboxes:
		s.ctx.Log().Error("too many Mailboxes: this one's dispatches are not counted",
			"mailbox", mailbox, "limit", maxMailboxes)
	default:
		s.state.Ledgers = append(s.state.Ledgers, store.NonceLedger{Mailbox: mailbox})
		s.counter.isComplete = false
	}
}

func (s *source) newCounterQuery() counterQuery {
	query := counterQuery{mailboxes: s.listMailboxes(), knownCounts: chains.DispatchCounts{}, tip: s.state.Tip.Number}
	for _, ledger := range s.state.Ledgers {
		query.knownCounts[ledger.Mailbox] = ledger.KnownCount()
	}
	return query
}

// isCountKnown reports whether reading is exact and shows no dispatch beyond the known ones.
func (s *source) isCountKnown(reading counterReading) bool {
	return reading.isExact && len(s.state.Ledgers) > 0 && len(reading.minCounts) == len(s.state.Ledgers) &&
		!hasHigherCount(reading.minCounts, s.newCounterQuery().knownCounts)
}

func (s *source) hasHoleIn(blocks messages.BlockRange) bool {
	_, holes := s.state.MissingDispatches(s.network.Activation)
	return len(holes.Intersect(blocks)) > 0
}

// readCounterFromOneEndpoint reads the counters from the next endpoint in round-robin order. It skips the providers in
// logProviders unless they are the only ones, since a provider must not verify its own logs. It falls back to the next
// endpoint if one is demoted or slow, unless that is the last. After a failure onResult receives a zero reading.
func (s *source) readCounterFromOneEndpoint(logProviders []string, onResult func(counterReading)) {
	endpoints := slices.DeleteFunc(slices.Clone(s.scanner.endpoints), func(endpoint *scanEndpoint) bool {
		return slices.Contains(logProviders, endpoint.provider)
	})
	isFallback := len(endpoints) == 0
	if isFallback {
		endpoints = s.scanner.endpoints
	}
	s.counter.nextEndpointIndex++
	query, endpoint := s.newCounterQuery(), endpoints[s.counter.nextEndpointIndex%len(endpoints)]
	if len(query.mailboxes) == 0 {
		onResult(counterReading{})
		return
	}
	var reading counterReading // Written by the reader's effect, and read here only after its answer.
	sample := s.counter.samples[endpoint.label]
	request := providers.Read{Name: "counter", AllowDemoted: isFallback || len(endpoints) == 1}
	request.Run = func(ctx context.Context, reader chains.Reader) (err error) {
		reading, err = query.fetchReading(ctx, reader, sample)
		return err
	}
	isSuperseded := false
	readFromNext := func() {
		isSuperseded = true
		s.readCounterFromOneEndpoint(slices.Concat(logProviders, []string{endpoint.provider}), onResult)
	}
	if !request.AllowDemoted {
		s.ctx.After(counterHedgeTimer, providers.HedgeDelay, func() {
			s.ctx.Send(endpoint.path, messages.Demote{Demotion: messages.DemotionSlow})
			readFromNext()
		})
	}
	s.ctx.Ask(endpoint.path, request, func(_ messages.Done, err error) {
		if isSuperseded {
			return
		}
		s.ctx.Cancel(counterHedgeTimer)
		switch {
		case errors.Is(err, providers.ErrDemoted):
			readFromNext()
		case err != nil:
			onResult(counterReading{})
		default:
			s.counter.samples[endpoint.label] = reading.sample
			onResult(reading)
		}
	})
}

// confirmCounter raises a ledger's count if reading shows more dispatches than are known, and enough providers agree.
// That opens a hole. SECURITY: one provider's count opens none, since nothing could ever fill a fabricated one.
func (s *source) confirmCounter(reading counterReading, onDone func()) {
	counters, epoch := s.newCounterQuery(), s.state.Epoch
	s.counter.isComplete = s.isCountKnown(reading)
	if !hasHigherCount(reading.minCounts, counters.knownCounts) {
		onDone()
		return
	}
	samples := maps.Clone(s.counter.samples)
	query := providers.Query[counterReading]{
		Name: "counter",
		Read: func(ctx context.Context, reader chains.Reader, endpoint string) (counterReading, error) {
			return counters.fetchReading(ctx, reader, samples[endpoint])
		},
		IsSufficient: func(all []agreement.Response[counterReading]) bool {
			return hasHigherCount(findAgreedCounts(s.client.Rule, all, counters.mailboxes), counters.knownCounts)
		},
	}
	s.client.Query(query, func(result providers.Result[counterReading]) {
		for _, response := range result.Responses {
			s.counter.samples[response.Endpoint] = response.Value.sample
		}
		agreed := findAgreedCounts(s.client.Rule, result.Responses, counters.mailboxes)
		for _, mailbox := range counters.mailboxes {
			if ledger := s.findLedger(mailbox); agreed[mailbox] > ledger.KnownCount() && !s.isInterrupted(epoch) {
				ledger.Count, ledger.CountBlock = agreed[mailbox], counters.tip
				s.markLedgerChanged()
			}
		}
		onDone()
	})
}

// findAgreedCounts returns, for each of mailboxes, the highest count that enough providers have reached.
func findAgreedCounts(
	rule agreement.Rule, readings []agreement.Response[counterReading], mailboxes []common.Address,
) chains.DispatchCounts {
	agreed := chains.DispatchCounts{}
	for _, mailbox := range mailboxes {
		for _, reading := range readings {
			count := reading.Value.minCounts[mailbox]
			hasReached := func(other counterReading) bool { return other.minCounts[mailbox] >= count }
			if count > agreed[mailbox] && rule.FindMatching(readings, hasReached) != nil {
				agreed[mailbox] = count
			}
		}
	}
	return agreed
}

// readBaselines accounts for the dispatches that precede the activation height, from the state just below it. Where too
// few providers have that state, the search for missing dispatches finds the last earlier dispatch instead.
func (s *source) readBaselines(onDone func()) {
	mailboxes, height, epoch := s.listMailboxes(), s.getInitialCursor().Number, s.state.Epoch
	query := providers.Query[chains.DispatchCounts]{
		Name: "baseline", Priority: rpc.PriorityBackfill, AskAll: true,
		Read: func(ctx context.Context, reader chains.Reader, _ string) (chains.DispatchCounts, error) {
			counts, err := reader.FetchDispatchCounts(ctx, mailboxes, height)
			if err != nil {
				_, err = reader.FetchFinalBlock(ctx) // An endpoint that is up and lacks the state has answered.
			}
			return counts, err
		},
	}
	s.client.Query(query, func(result providers.Result[chains.DispatchCounts]) {
		for _, mailbox := range mailboxes {
			if count, found := findAgreedBaseline(s.client.Rule, result.Responses, mailbox); found &&
				!s.isInterrupted(epoch) {
				s.setBaseline(s.findLedger(mailbox), count)
			}
		}
		onDone()
	})
}

// findAgreedBaseline returns the count of mailbox that enough of responses give.
//
// SECURITY: a count that is too high would account for omitted dispatches, and one that is too low would open a
// hole that nothing fills.
func findAgreedBaseline(
	rule agreement.Rule, responses []agreement.Response[chains.DispatchCounts], mailbox common.Address,
) (uint64, bool) {
	group := rule.FindGroup(responses, func(a, b chains.DispatchCounts) bool {
		countA, isInA := a[mailbox]
		countB, isInB := b[mailbox]
		return isInA && isInB && countA == countB
	})
	if group == nil {
		return 0, false
	}
	return group[0].Value[mailbox], true
}

func (s *source) setBaseline(ledger *store.NonceLedger, count uint64) {
	if count > 0 && (len(ledger.Runs) == 0 || count <= ledger.Runs[0].FirstNonce) {
		ledger.Add(count-1, s.getInitialCursor().Number, s.state.Tip.Number)
		s.markLedgerChanged()
	}
	if count == 0 {
		s.backfill.zeroBaselines = append(s.backfill.zeroBaselines, ledger.Mailbox)
	}
}

// markLedgerChanged makes the next head scan save, even if the tip has not moved.
func (s *source) markLedgerChanged() {
	s.stale.gaps = true
	s.queueWrite(func(*store.Batch) {})
}
