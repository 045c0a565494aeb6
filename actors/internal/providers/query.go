package providers

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// HedgeDelay is how long a read may take before the same read is also sent to another provider.
const HedgeDelay = 3 * time.Second

// bulkHedgeDelay replaces HedgeDelay for backfill and review. Those reads queue behind rate limits, and an early hedge
// would repeat their calls at every provider.
const bulkHedgeDelay = 30 * time.Second

// Query is a read to run at several providers.
type Query[T any] struct {
	Name     string
	Priority rpc.Priority
	// Read runs as an effect of the reader of endpoint. It must not touch the calling actor's state.
	Read func(ctx context.Context, reader chains.Reader, endpoint string) (T, error)
	// IsSufficient reports whether the responses, whose providers satisfy the rule, end the query. Nil means true.
	IsSufficient func([]agreement.Response[T]) bool
	// AskAll asks every provider, demoted ones included.
	AskAll bool
}

// Query asks the smallest set of providers that can satisfy the rule in parallel, then one more at a time until the
// responders satisfy the rule and query.IsSufficient holds, or no endpoint is left. Required and own providers come
// first; the others follow in policy order, demoted endpoints last.
func (c *Client) Query[T any](query Query[T], onResult func(Result[T])) {
	c.queryCount++
	running := &call[T]{
		client: c, query: query, onResult: onResult, hedgeTimer: "hedge/" + strconv.Itoa(c.queryCount),
		queue: slices.Clone(c.endpoints), targetCount: c.Rule.Threshold(),
	}
	if query.AskAll {
		running.targetCount = len(c.endpoints)
	}
	running.advance()
}

// QueryGroup runs query until a group of equal responses satisfies the rule. onResult gets the group, or an error.
func (c *Client) QueryGroup[T any](
	query Query[T], equal func(a, b T) bool, onResult func([]agreement.Response[T], error),
) {
	query.IsSufficient = func(responses []agreement.Response[T]) bool {
		return c.Rule.FindGroup(responses, equal) != nil
	}
	c.Query(query, func(result Result[T]) {
		group := c.Rule.FindGroup(result.Responses, equal)
		if group == nil {
			onResult(nil, c.ErrorOf(result))
			return
		}
		onResult(group, nil)
	})
}

// call is the state of one running query.
type call[T any] struct {
	client     *Client
	query      Query[T]
	onResult   func(Result[T])
	hedgeTimer string

	// queue holds the endpoints not yet queried, and pending those whose read is in flight.
	queue, pending []endpoint
	// slowEndpoints holds the endpoints that were pending when the hedge timer last fired.
	slowEndpoints []endpoint
	// targetCount is the minimum number of responses and pending reads.
	targetCount int
	result      Result[T]
	isFinished  bool
}

// advance sends the reads that are due, and sets the hedge timer or finishes the query.
func (c *call[T]) advance() {
	for index := c.selectNext(); index >= 0; index = c.selectNext() {
		next := c.queue[index]
		c.queue = slices.Delete(c.queue, index, index+1)
		c.sendRead(next)
	}
	ctx := c.client.ctx
	switch {
	case len(c.pending) == 0:
		c.finish()
	case len(c.queue) > 0 && !ctx.HasTimer(c.hedgeTimer):
		delay := HedgeDelay
		if c.query.Priority == rpc.PriorityBackfill || c.query.Priority == rpc.PriorityReview {
			delay = bulkHedgeDelay
		}
		ctx.After(c.hedgeTimer, delay, func() {
			c.slowEndpoints = slices.Clone(c.pending)
			c.targetCount++
			c.advance()
		})
	}
}

// selectNext returns the index in queue of the endpoint to ask now, or -1.
func (c *call[T]) selectNext() int {
	rule := c.client.Rule
	var activeProviders []string
	hasOwn := false
	for _, response := range c.result.Responses {
		activeProviders = append(activeProviders, response.Provider)
		hasOwn = hasOwn || rule.IsOwn(response.Provider)
	}
	for _, e := range c.pending {
		activeProviders = append(activeProviders, e.provider)
		hasOwn = hasOwn || rule.IsOwn(e.provider) && !slices.Contains(c.slowEndpoints, e)
	}
	for _, isNeeded := range []func(provider string) bool{
		rule.IsRequired,
		func(provider string) bool { return !hasOwn && rule.IsOwn(provider) },
		func(string) bool { return len(activeProviders) < c.targetCount },
	} {
		index := slices.IndexFunc(c.queue, func(e endpoint) bool {
			return !slices.Contains(activeProviders, e.provider) && isNeeded(e.provider)
		})
		if index >= 0 {
			return index
		}
	}
	return -1
}

func (c *call[T]) sendRead(target endpoint) {
	c.pending = append(c.pending, target)
	var value T // Written by the reader's effect, and read here only after its reply.
	read := c.query.Read
	allowDemoted := target.allowDemoted || c.query.AskAll
	request := Read{Name: c.query.Name, Priority: c.query.Priority, AllowDemoted: allowDemoted}
	request.Run = func(ctx context.Context, reader chains.Reader) (err error) {
		value, err = read(ctx, reader, target.label)
		return err
	}
	c.client.ctx.Ask(target.path, request, func(_ messages.Done, err error) {
		if c.isFinished {
			return
		}
		c.pending = slices.DeleteFunc(c.pending, func(e endpoint) bool { return e == target })
		switch {
		case errors.Is(err, ErrDemoted):
			target.allowDemoted = true
			c.queue = append(c.queue, target)
		case err != nil:
			c.result.Failures = append(c.result.Failures, err)
		default:
			response := agreement.Response[T]{Endpoint: target.label, Provider: target.provider, Value: value}
			c.result.Responses = append(c.result.Responses, response)
			if c.isDecided() {
				c.finish()
				return
			}
			c.targetCount = max(c.targetCount, len(c.result.Responses)+1)
		}
		c.advance()
	})
}

func (c *call[T]) isDecided() bool {
	return !c.query.AskAll && c.client.HasEnoughResponses(c.result.Responses) &&
		(c.query.IsSufficient == nil || c.query.IsSufficient(c.result.Responses))
}

func (c *call[T]) finish() {
	c.isFinished = true
	c.client.ctx.Cancel(c.hedgeTimer)
	for _, e := range c.slowEndpoints {
		// A background read may be slow only because it waits behind other calls.
		if slices.Contains(c.pending, e) && c.query.Priority == rpc.PrioritySigning {
			c.client.ctx.Send(e.path, messages.Demote{Demotion: messages.DemotionSlow})
		}
	}
	c.onResult(c.result)
}
