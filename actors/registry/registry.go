// Package registry is the actor that tracks the authorized relayers: those that an EVM contract and a Casper contract
// both listed in one refresh.
package registry

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

const (
	// minRetryInterval separates the refreshes that inbound messages trigger, since any key holder can send one. It
	// doubles with each further failure, at most maxRetryDoublings times.
	minRetryInterval  = 5 * time.Second
	maxRetryDoublings = 2
	// maxIngressWaiters bounds the callers that wait on one refresh.
	maxIngressWaiters = 256
	refreshTimerKey   = "refresh"
)

// Config describes a registry.
type Config struct {
	EVM, Casper chains.RelayerReader
	// Interval runs from the start of one refresh to the start of the next.
	Interval time.Duration
	// MaxAge is the maximum age at which a snapshot authorizes relayers. Zero means no limit.
	MaxAge time.Duration
}

// persistentState outlives an incarnation, in memory, so that a restart neither moves the deadline nor revokes the
// relayers' authorization.
type persistentState struct {
	holders    map[string]bool
	generation uint64
	// startedAt is the start of the last refresh, and dueAt that of the next.
	startedAt, dueAt time.Duration
	snapshot         *messages.RelayerSnapshot
	snapshotAt       time.Duration
	snapshotWallTime time.Time
	successCount     uint64
	// failures holds the errors of the last refresh. failuresByStage counts all failed reads.
	failures            []*messages.ListFailure
	consecutiveFailures int
	failuresByStage     map[string]uint64
}

type registry struct {
	Config
	*persistentState
	ctx *supervisor.Context
	// current is this generation's refresh in flight, or nil. No other starts while it is set.
	current *refresh
}

type refresh struct {
	waiters []supervisor.Reply[messages.Authorization]
}

// New returns the function that starts each incarnation of one registry.
func New(config Config) func(*supervisor.Context) supervisor.Actor {
	state := &persistentState{holders: map[string]bool{}, failuresByStage: map[string]uint64{}}
	return func(ctx *supervisor.Context) supervisor.Actor {
		r := &registry{Config: config, persistentState: state, ctx: ctx}
		// An earlier incarnation's reads may still be running.
		r.generation++
		for _, holder := range slices.Sorted(maps.Keys(r.holders)) {
			r.addHolder(holder)
		}
		ctx.Describe(r.buildSummary)
		return r
	}
}

func (r *registry) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.RetainRegistry:
		if !r.holders[m.Holder] {
			r.addHolder(m.Holder)
		}
	case messages.GetAuthorization:
		r.handleAuthorization(m.RefreshMode, r.ctx.ReplyTo(m))
	case messages.InvalidateRegistry:
		r.generation++
		r.current, r.snapshot, r.failures, r.consecutiveFailures = nil, nil, nil, 0
		r.updateTimer()
		r.ctx.Log().Warn("the relayer snapshot was invalidated: no relayer is authorized until a refresh succeeds")
		r.ctx.ReplyTo(m).Send(messages.Done{})
	}
}

// addHolder keeps the refresh timer set until the actor at the path holder stops.
func (r *registry) addHolder(holder string) {
	r.holders[holder] = true
	r.updateTimer()
	r.ctx.Ask(holder, messages.AwaitStop{}, func(messages.Done, error) {
		delete(r.holders, holder)
		r.updateTimer()
	})
}

// updateTimer sets the refresh timer to dueAt, or cancels it if there is no holder.
func (r *registry) updateTimer() {
	if len(r.holders) == 0 {
		r.ctx.Cancel(refreshTimerKey)
		return
	}
	r.ctx.At(refreshTimerKey, r.dueAt, r.startRefresh)
}

// handleAuthorization starts a refresh if mode requires one, and answers reply now or when the refresh ends.
func (r *registry) handleAuthorization(mode messages.RefreshMode, reply supervisor.Reply[messages.Authorization]) {
	result := r.buildAuthorization()
	shouldStart, shouldWait := r.decideRefresh(mode, r.ctx.Now(), result.IsServing())
	if shouldStart {
		r.startRefresh()
	}
	switch {
	case !shouldWait || r.current == nil:
		reply.Send(result)
	case mode == messages.RefreshOnIngress && len(r.current.waiters) >= maxIngressWaiters:
		reply.Fail(supervisor.ErrBusy)
	default:
		r.current.waiters = append(r.current.waiters, reply)
	}
}

// decideRefresh reports whether a request with mode starts a refresh at the monotonic time now, and whether it waits
// for the refresh in flight, if there is one. isServing is true if there is an unexpired snapshot.
func (s *persistentState) decideRefresh(
	mode messages.RefreshMode, now time.Duration, isServing bool,
) (shouldStart, shouldWait bool) {
	isDue := now >= s.dueAt
	switch mode {
	case messages.RefreshIfDue:
		// A discovery tick and the refresh timer often expire together, and the result must not depend on their order.
		// Likewise at startup, when a request may precede the first holder.
		return isDue && (len(s.holders) > 0 || s.dueAt == 0), true
	case messages.RefreshOnIngress:
		retryInterval := minRetryInterval << min(max(s.consecutiveFailures-1, 0), maxRetryDoublings)
		needsRetry := s.consecutiveFailures > 0 || !isServing
		return needsRetry && (isDue || now >= s.startedAt+retryInterval), !isServing
	case messages.RefreshAlways:
		return true, true
	default:
		return false, false
	}
}

// startRefresh reads both contracts, unless a refresh is in flight. finishRefresh resets a timer that expired
// meanwhile.
func (r *registry) startRefresh() {
	if r.current != nil {
		return
	}
	started := &refresh{}
	r.current, r.startedAt, r.dueAt = started, r.ctx.Now(), r.ctx.Now()+r.Interval
	r.updateTimer()

	var lists [2]messages.RelayerList
	var errs [2]error
	done := role.NewJoin(len(lists), func() { r.finishRefresh(started, lists, errs) })
	for i, reader := range []chains.RelayerReader{r.EVM, r.Casper} {
		r.ctx.Do(supervisor.Effect{Name: "relayers"}, reader.FetchRelayers, func(list messages.RelayerList, err error) {
			lists[i], errs[i] = list, err
			done()
		})
	}
}

// finishRefresh applies the results of ended, unless it was invalidated, and answers its waiters.
func (r *registry) finishRefresh(ended *refresh, lists [2]messages.RelayerList, errs [2]error) {
	if ended != r.current {
		for _, reply := range ended.waiters {
			reply.Fail(messages.ErrInvalidated)
		}
		return
	}
	r.current, r.failures = nil, nil
	r.updateTimer()
	if errors.Join(errs[:]...) == nil {
		r.setSnapshot(messages.NewRelayerSnapshot(lists[0], lists[1]))
	} else {
		r.recordFailures(errs)
	}
	for _, reply := range ended.waiters {
		reply.Send(r.buildAuthorization())
	}
}

func (r *registry) setSnapshot(snapshot *messages.RelayerSnapshot) {
	old := r.snapshot
	if old == nil || r.consecutiveFailures > 0 || old.Threshold != snapshot.Threshold ||
		!slices.Equal(old.Members, snapshot.Members) {
		r.ctx.Log().Info("relayers authorized", "members", snapshot.Members, "threshold", snapshot.Threshold,
			"stateRoot", snapshot.Casper.StateRoot, "block", snapshot.EVM.Block)
	}
	for _, warning := range snapshot.Warnings {
		if old == nil || !slices.Contains(old.Warnings, warning) {
			r.ctx.Log().Warn("unsafe relayer threshold", "reason", warning)
		}
	}
	r.snapshot, r.snapshotAt, r.snapshotWallTime, r.consecutiveFailures = snapshot, r.ctx.Now(), r.ctx.WallTime(), 0
	r.successCount++
}

func (r *registry) recordFailures(errs [2]error) {
	r.consecutiveFailures++
	r.failuresByStage = maps.Clone(r.failuresByStage) // A summary holds the old one.
	for _, err := range errs {
		if failure, isListFailure := errors.AsType[*messages.ListFailure](err); isListFailure {
			r.failures = append(r.failures, failure)
			r.failuresByStage[failure.Chain+"/"+failure.Stage]++
			result := r.buildAuthorization()
			r.ctx.Log().Warn("relayer refresh failed", "error", failure, "serving", result.IsServing(), "ageMs",
				result.AgeMs)
		}
	}
}

func (r *registry) buildAuthorization() messages.Authorization {
	result := messages.Authorization{Snapshot: r.snapshot, Failures: r.failures}
	if r.snapshot != nil {
		age := r.ctx.Now() - r.snapshotAt
		result.AgeMs, result.IsExpired = age.Milliseconds(), r.MaxAge > 0 && age > r.MaxAge
	}
	return result
}

func (r *registry) buildSummary() supervisor.Summary {
	summary := messages.RegistrySummary{
		Generation: r.generation, Holders: len(r.holders), IsRefreshing: r.current != nil, Successes: r.successCount,
		Failures: r.failuresByStage,
	}
	if r.snapshot != nil {
		summary.Members, summary.Threshold, summary.RefreshedAt = len(r.snapshot.Members), r.snapshot.Threshold,
			r.snapshotWallTime
	}
	if len(r.failures) > 0 {
		summary.LastError = r.failures[0].Error()
	}
	return summary
}
