package source

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/logrange"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

const (
	// maxParallelWindows is how many log queries one step sends to an endpoint whose limit is known.
	maxParallelWindows = 8
	// rejectionPenaltyDuration and omissionPenaltyDuration are how long an endpoint is selected last after it rejected
	// a log query, and after it omitted a dispatch.
	rejectionPenaltyDuration = 10 * time.Minute
	omissionPenaltyDuration  = time.Hour
	// recentBlockDepth is the depth below the tip from which an endpoint must show that it has not pruned its logs.
	recentBlockDepth = 1024
)

// scanner issues all log queries. It chooses an endpoint and the size of each window, and learns from the
// replies. Its callers keep the ranges that are left to read, so a window that has succeeded is never discarded.
type scanner struct {
	ctx       *supervisor.Context
	endpoints []*scanEndpoint
}

// scanEndpoint is what the scanner has learned of one endpoint.
type scanEndpoint struct {
	label, provider, path string
	limits                logrange.Limits
	// finalHeight is the endpoint's own final head when it was last read.
	finalHeight uint64
	// rejectionPenaltyUntil and omissionPenaltyUntil end the times during which other endpoints are preferred.
	rejectionPenaltyUntil, omissionPenaltyUntil time.Duration
	search                                      searchPass
}

// scanTask is a caller's state across the steps of one task.
type scanTask struct {
	priority rpc.Priority
	// unavailable holds the endpoints that are down or behind, and demoted those whose reader asked to be used last.
	unavailable, demoted []*scanEndpoint
	// lastError is why the last step read nothing.
	lastError error
}

// scanStep is a set of windows for one endpoint, newest first.
type scanStep struct {
	endpoint *scanEndpoint
	windows  []messages.BlockRange
}

// scanResult is what a step read. A window that failed is not in blocks.
type scanResult struct {
	endpoint *scanEndpoint
	blocks   messages.RangeSet
	logs     chains.Logs
}

func newScanner(ctx *supervisor.Context, network chains.Network, rule agreement.Rule) *scanner {
	s := &scanner{ctx: ctx}
	for _, e := range network.Endpoints {
		if rule.IsSuperseded(e.Label) {
			continue
		}
		path := messages.ReaderPath(network.Name, e.Label)
		s.endpoints = append(s.endpoints, &scanEndpoint{label: e.Label, provider: e.Provider, path: path})
	}
	return s
}

// planWindows takes up to maxCount windows from the newest blocks of pending that limits allow.
func planWindows(pending messages.RangeSet, limits *logrange.Limits, maxCount int) (windows []messages.BlockRange) {
	for len(pending) > 0 && len(windows) < maxCount {
		window, canServe := limits.NextWindow(pending[len(pending)-1])
		isSizeKnownToWork := canServe && limits.IsSizeKnownToWork(window) && window.From >= limits.FirstServed()
		if !canServe || !isSizeKnownToWork && len(windows) > 0 {
			break
		}
		windows = append(windows, window)
		if !isSizeKnownToWork {
			break
		}
		pending = pending.Subtract(messages.RangeSet{window})
	}
	return windows
}

// planStep selects the endpoint that can read the most blocks in one query. getPending returns the blocks to read from
// a provider. It returns false if no endpoint can serve any of them.
func (s *scanner) planStep(task *scanTask, getPending func(provider string) messages.RangeSet) (scanStep, bool) {
	var steps []scanStep
	for _, endpoint := range s.endpoints {
		if slices.Contains(task.unavailable, endpoint) {
			continue
		}
		if windows := planWindows(getPending(endpoint.provider), &endpoint.limits, maxParallelWindows); windows != nil {
			steps = append(steps, scanStep{endpoint, windows})
		}
	}
	if steps == nil {
		return scanStep{}, false
	}
	now := s.ctx.Now()
	preferFalse := func(a, b scanStep, predicate func(scanStep) bool) int {
		return compareBools(predicate(a), predicate(b))
	}
	isHead := task.priority == rpc.PrioritySigning
	return slices.MinFunc(steps, func(a, b scanStep) int {
		return cmp.Or(
			preferFalse(a, b, func(x scanStep) bool { return slices.Contains(task.demoted, x.endpoint) }),
			preferFalse(a, b, func(x scanStep) bool { return isHead && now < x.endpoint.omissionPenaltyUntil }),
			preferFalse(a, b, func(x scanStep) bool { return isHead && now < x.endpoint.rejectionPenaltyUntil }),
			cmp.Compare(b.windows[0].Size(), a.windows[0].Size()),
			preferFalse(a, b, func(x scanStep) bool { return now < x.endpoint.omissionPenaltyUntil }),
			preferFalse(a, b, func(x scanStep) bool { return x.endpoint.finalHeight < x.windows[0].To }),
		)
	}), true
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// windowReply is the outcome of one window at an endpoint that is up.
type windowReply struct {
	logs        chains.Logs
	finalHeight uint64
	// rejection is set if the endpoint failed this query while it served another request.
	rejection error
}

// runStep queries the windows of step concurrently. query supplies everything but the blocks; tip is the final height.
func (s *scanner) runStep(task *scanTask, step scanStep, query chains.LogQuery, tip uint64, onResult func(scanResult)) {
	endpoint := step.endpoint
	replies, failures := make([]windowReply, len(step.windows)), make([]error, len(step.windows))
	join := role.NewJoin(len(step.windows), func() { onResult(s.mergeReplies(task, step, replies, failures)) })
	for i, window := range step.windows {
		query, finalHeight := query, endpoint.finalHeight
		query.Blocks, query.RequireUnprunedLogs = window, query.RequireUnprunedLogs ||
			window.From+recentBlockDepth < tip
		request := providers.Read{
			Name:         "scan",
			Priority:     task.priority,
			AllowDemoted: slices.Contains(task.demoted, endpoint),
		}
		var reply windowReply // Written by the reader's effect, and read here only after its answer.
		request.Run = func(ctx context.Context, reader chains.Reader) (err error) {
			reply, err = readWindow(ctx, reader, query, finalHeight)
			return err
		}
		s.ctx.Ask(endpoint.path, request, func(_ messages.Done, err error) {
			failures[i] = err
			if err == nil {
				replies[i] = reply
			}
			join()
		})
	}
}

// readWindow runs as a reader's effect. It returns an error only if the endpoint as a whole is failing, so that no
// rejection of old or wide ranges, whatever its error text, starts a cool-down.
func readWindow(
	ctx context.Context,
	reader chains.SourceReader,
	query chains.LogQuery,
	finalHeight uint64,
) (windowReply, error) {
	reply := windowReply{finalHeight: finalHeight}
	if finalHeight < query.Blocks.To {
		// A node answers for blocks that it has not reached with an empty list.
		final, err := reader.FetchFinalBlock(ctx)
		reply.finalHeight = final.Number
		if err != nil || final.Number < query.Blocks.To {
			return reply, err
		}
	}
	reply.logs, reply.rejection = reader.ScanLogs(ctx, query)
	failure, isRPCError := errors.AsType[*rpc.Error](reply.rejection)
	switch {
	case !isRPCError || failure.Class == rpc.RangeTooLarge || failure.Class == rpc.TooManyResults ||
		failure.Class == rpc.Pruned:
		return reply, nil
	case rpc.IsQueueTimeout(failure) || failure.Kind == rpc.KindCanceled ||
		failure.Kind == rpc.KindTransport && failure.HTTPStatus == 0:
		return reply, failure
	}
	final, err := reader.FetchFinalBlock(ctx)
	reply.finalHeight = final.Number
	return reply, err
}

// mergeReplies merges the windows that succeeded, and updates the endpoint's limits from those and from the first
// rejected one.
func (s *scanner) mergeReplies(task *scanTask, step scanStep, replies []windowReply, failures []error) scanResult {
	endpoint := step.endpoint
	result, hasLearnedLimit := scanResult{endpoint: endpoint}, false
	for i, window := range step.windows {
		reply := replies[i]
		if failures[i] == nil {
			endpoint.finalHeight = reply.finalHeight
		}
		switch {
		case errors.Is(failures[i], providers.ErrDemoted):
			task.demoted = append(task.demoted, endpoint)
		case failures[i] != nil || reply.finalHeight < window.To:
			task.unavailable = append(task.unavailable, endpoint)
			task.lastError = cmp.Or(failures[i], task.lastError)
		case reply.rejection != nil && !hasLearnedLimit:
			hasLearnedLimit, task.lastError = true, reply.rejection
			endpoint.limits.RecordFailure(window, reply.rejection)
			if task.priority == rpc.PrioritySigning {
				endpoint.rejectionPenaltyUntil = s.ctx.Now() + rejectionPenaltyDuration
			}
		case reply.rejection == nil:
			if !hasLearnedLimit {
				endpoint.limits.RecordSuccess(window)
			}
			result.blocks = result.blocks.Union(window)
			result.logs = chains.Logs{
				Operations: append(reply.logs.Operations, result.logs.Operations...),
				Dispatches: append(reply.logs.Dispatches, result.logs.Dispatches...),
				NewRoutes:  append(reply.logs.NewRoutes, result.logs.NewRoutes...),
				Deliveries: append(reply.logs.Deliveries, result.logs.Deliveries...),
			}
		}
	}
	return result
}

// recordFinalHeight records the final head that the endpoint with label has just reported.
func (s *scanner) recordFinalHeight(label string, height uint64) {
	for _, endpoint := range s.endpoints {
		if endpoint.label == label {
			endpoint.finalHeight = height
		}
	}
}

// allowProbes lets each endpoint that is assumed to lack a block above height be asked for one such block again.
func (s *scanner) allowProbes(height uint64) {
	for _, endpoint := range s.endpoints {
		if endpoint.limits.FirstServed() > height {
			endpoint.limits.AllowProbe()
		}
	}
}
