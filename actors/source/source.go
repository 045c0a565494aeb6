// Package source is the actor that finds one network's routes and transfers, and proves that it has found them all.
//
// Each poll agrees on the newest final block (tip.go) and reads the logs up to it (head.go). History and missing
// dispatches are read in the background, at a lower priority (backfill.go). Both use one log scanner (scanner.go), and
// send what they find to the routes (ingest.go). Logs are only candidates: completeness depends on the Mailbox's
// counter (counter.go), against which every dispatch is accounted for by its nonce.
//
// docs/concepts.md defines head, tip, cursor, hole, gap, baseline and epoch.
package source

import (
	"cmp"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// retryPermitsPerPoll is how many journals may retry their records at one poll.
const retryPermitsPerPoll = 12

type source struct {
	ctx     *supervisor.Context
	env     *role.Env
	network chains.Network
	client  *providers.Client

	// state changes only after the work below it is durable or queued in unsaved, so it is always safe to store.
	state   store.Source
	unsaved unsavedChanges
	// routes is nil until the state is restored.
	routes map[xita.RouteKey]*trackedRoute
	// laggingRoutes are those whose record.LaggingCursor is set.
	laggingRoutes map[xita.RouteKey]*trackedRoute
	// gateways caches the scan filter; nil when out of date.
	gateways map[common.Address]xita.RouteKey
	// deliveryMailboxes are those that routes into this network name.
	deliveryMailboxes []common.Address
	// areStoredRoutesChecked is set once the stored routes have been checked against the chain.
	areStoredRoutesChecked bool
	hints                  routeHints

	scanner  *scanner
	head     headState
	backfill backfillState
	counter  counterState
	reorgs   reorgState
	// reports holds the operations that were found and are not accounted for.
	reports map[chains.Operation]*operationReport

	// validatorIndex and validatorCount set the phase of the polls.
	validatorIndex, validatorCount int
	retryRequests                  []retryRequest
	// hintReadCount counts the evidence reads since the last poll that verified a hint above the tip.
	hintReadCount int
	// isPollDeferred says that a poll fell into an early scan, whose tip may be older. It runs once that scan ends.
	isPollDeferred bool

	summary messages.SourceSummary
	// stale marks parts of the summary as out of date.
	stale struct{ routes, laggingRoutes, gaps bool }
}

type retryRequest struct {
	waitingSince uint64
	reply        supervisor.Reply[messages.Done]
}

type restoredState struct {
	state  store.Source
	routes []store.Route
}

// New starts the source actor of a network.
func New(ctx *supervisor.Context, env *role.Env, network chains.Network) supervisor.Actor {
	s := &source{
		ctx:            ctx,
		env:            env,
		network:        network,
		client:         providers.NewClient(ctx, env.Policy, network),
		unsaved:        unsavedChanges{routes: map[xita.RouteKey]uint64{}},
		laggingRoutes:  map[xita.RouteKey]*trackedRoute{},
		hints:          newRouteHints(env.Intervals.Discovery),
		counter:        counterState{samples: map[string]*counterSample{}},
		reports:        map[chains.Operation]*operationReport{},
		validatorCount: 1,
		summary: messages.SourceSummary{
			Network:       network.Name,
			LastError:     "starting",
			State:         messages.ScanIdle,
			BackfillState: messages.BackfillIdle,
		},
	}
	s.scanner = newScanner(ctx, network, s.client.Rule)
	s.reorgs.lookups = role.NewBatcher(ctx, maxBlocksPerLookup, maxParallelLookups, s.confirmBlockHashes)
	ctx.Describe(func() supervisor.Summary { return s.buildSummary() })
	origin := s.getInitialCursor()
	role.Restore(ctx, func() (restored restoredState, err error) {
		var found bool
		restored.state, found, err = env.Store.LoadSource(network.Domain)
		if err != nil {
			return restored, err
		}
		if !found {
			restored.state.Cursor, restored.state.Tip = origin, origin
		}
		restored.routes, err = env.Store.LoadRoutes(network.Domain)
		return restored, err
	}, s.restoreState)
	return s
}

// getInitialCursor returns the cursor of a network that has never been scanned.
func (s *source) getInitialCursor() messages.BlockID {
	return messages.BlockID{Number: max(s.network.Activation, 1) - 1}
}

func (s *source) restoreState(restored restoredState) {
	s.state, s.routes = restored.state, make(map[xita.RouteKey]*trackedRoute, len(restored.routes))
	s.stale.gaps = true
	for _, record := range restored.routes {
		s.addRoute(record)
	}
	s.ctx.Every("discovery", s.env.Intervals.Discovery, s.rediscoverRoutes)
	s.spawnRoutes(role.SortedRoutes(s.routes), s.poll)
}

func (s *source) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.GetSourceSummary:
		s.ctx.ReplyTo(m).Send(s.buildSummary())
	case messages.ValidatorSetObserved:
		s.setPollPhase(m.Set.Index(s.env.Self.Address), len(m.Set.Members))
	case messages.WatchMailbox:
		if !slices.Contains(s.deliveryMailboxes, m.Mailbox) && len(s.deliveryMailboxes) < maxMailboxes {
			s.deliveryMailboxes = append(s.deliveryMailboxes, m.Mailbox)
		}
	default:
		// The runtime fails the requests that are left unanswered here.
		if s.routes != nil {
			s.receiveRestored(message)
		}
	}
}

func (s *source) receiveRestored(message supervisor.Message) {
	switch m := message.(type) {
	case messages.GetRouteStatus:
		s.ctx.ReplyTo(m).SendResult(s.getRouteStatus(m.Route))
	case messages.ConfirmEvidence:
		s.confirmEvidence(m, s.ctx.ReplyTo(m))
	case messages.GetChainProgress:
		s.ctx.ReplyTo(m).Send(s.getChainProgress())
	case messages.AcquireRetryPermit:
		s.retryRequests = append(s.retryRequests, retryRequest{m.WaitingSince, s.ctx.ReplyTo(m)})
	case messages.RouteHint:
		s.queueRouteHint(m)
	case messages.HintVerified:
		s.handleVerifiedHint(m.Block)
	case messages.Pause:
		s.pause(m.Route, cmp.Or(m.Reason, "no reason given"), s.ctx.ReplyTo(m))
	case messages.Resume:
		s.resume(m.Route, s.ctx.ReplyTo(m))
	case messages.Rescan:
		s.rescan(messages.BlockRange{From: m.From, To: m.To}, s.ctx.ReplyTo(m))
	}
}

func (s *source) getRouteStatus(key xita.RouteKey) (messages.RouteStatus, error) {
	route := s.routes[key]
	if route == nil {
		return messages.RouteStatus{}, messages.ErrUnknownRoute
	}
	status := messages.RouteStatus{
		Route: route.record.Route, IsVerified: route.isVerified, StopReason: s.getStopReason(),
		Epoch: s.state.Epoch, Tip: s.unsaved.savedTip,
	}
	if route.record.PauseReason != "" {
		status.StopReason = cmp.Or(status.StopReason, messages.ReasonPaused)
	}
	return status, nil
}

// getStopReason returns why the source may be neither scanned nor signed from. It is zero if the source runs.
func (s *source) getStopReason() (reason messages.Reason) {
	switch {
	case s.state.Halt != nil:
		return messages.ReasonHalted
	case s.state.PauseReason != "":
		return messages.ReasonPaused
	}
	return reason
}

func (s *source) isStopped() bool { return s.state.Halt != nil || s.state.PauseReason != "" }

func (s *source) isHub() bool { return s.network.Name == s.env.Policy.Hub }

func (s *source) getPollInterval() time.Duration {
	if s.isHub() {
		return s.env.Intervals.HubScan
	}
	return s.env.Intervals.SpokeScan
}

func (s *source) poll() {
	s.isPollDeferred = s.summary.State != messages.ScanIdle && s.hintReadCount >= hintReadsPerEarlyScan
	s.hintReadCount = 0
	s.schedulePoll()
	s.grantRetryPermits()
	s.startHeadScan()
}

func (s *source) setPollPhase(validatorIndex, validatorCount int) {
	if validatorIndex < 0 || validatorIndex == s.validatorIndex && validatorCount == s.validatorCount {
		return
	}
	s.validatorIndex, s.validatorCount = validatorIndex, validatorCount
	if s.ctx.HasTimer("poll") {
		s.schedulePoll()
	}
}

// schedulePoll spreads the committee's polls evenly over the interval. The first member to see a transfer votes, and
// its vote makes the others examine it. The wall clock sets only the phase, so a wrong one costs only latency.
func (s *source) schedulePoll() {
	interval := s.getPollInterval()
	phase := interval * time.Duration(s.validatorIndex) / time.Duration(s.validatorCount)
	delay := interval - (time.Duration(role.UnixMilli(s.ctx))*time.Millisecond+interval-phase)%interval
	if delay < interval/4 {
		delay += interval
	}
	s.ctx.After("poll", delay, s.poll)
}

func (s *source) grantRetryPermits() {
	if s.isStopped() {
		return
	}
	slices.SortStableFunc(
		s.retryRequests,
		func(a, b retryRequest) int { return cmp.Compare(a.waitingSince, b.waitingSince) },
	)
	grantCount := min(len(s.retryRequests), retryPermitsPerPoll)
	for _, request := range s.retryRequests[:grantCount] {
		request.reply.Send(messages.Done{})
	}
	s.retryRequests = slices.Delete(s.retryRequests, 0, grantCount)
}
