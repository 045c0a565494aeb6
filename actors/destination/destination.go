// Package destination is the actor that reads a network as the destination of routes: its validator set, each router's
// ISM, and the delivery state of messages. It reports only values that satisfy the agreement rule.
package destination

import (
	"context"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	// batchDelay is how long a background request waits for those of other routes.
	batchDelay = 100 * time.Millisecond
	// maxWaitingSetRequests is the queue length from which messages.GetValidatorSet is rejected.
	maxWaitingSetRequests = 256
)

type destination struct {
	ctx     *supervisor.Context
	env     *role.Env
	client  *providers.Client
	summary messages.DestinationSummary

	// foreground serves new transfers and the validator set, and never waits for background.
	foreground, background readQueue
	// delayed holds the background requests that wait for batchDelay.
	delayed []request
	// setReadEndedAt and setReadStartedAt are the monotonic times of the read of summary.Set.
	setReadEndedAt, setReadStartedAt time.Duration

	logs *simplelru.LRU[logKey, messages.DeliveryLog]
	// mailboxes are those that the source actor is asked to scan.
	mailboxes []common.Address

	// routers holds the Mailbox and ISM last agreed for each router.
	routers map[common.Address]chains.RouterState
	// waitingRoutes are the routes that have read an undelivered message under the current set. They are notified when
	// the set changes.
	waitingRoutes map[xita.RouteKey]bool
}

// New starts the destination actor of network.
func New(ctx *supervisor.Context, env *role.Env, network chains.Network) supervisor.Actor {
	d := &destination{
		ctx:           ctx,
		env:           env,
		client:        providers.NewClient(ctx, env.Policy, network),
		summary:       messages.DestinationSummary{Network: network.Name},
		routers:       map[common.Address]chains.RouterState{},
		waitingRoutes: map[xita.RouteKey]bool{},
	}
	d.foreground = readQueue{ctx: ctx, priority: rpc.PrioritySigning, maxCalls: 192, freeSlots: 2, read: d.readBatch}
	d.background = readQueue{ctx: ctx, priority: rpc.PriorityReview, maxCalls: 128, freeSlots: 1, read: d.readBatch}
	d.logs, _ = simplelru.NewLRU[logKey, messages.DeliveryLog](maxCachedLogs, nil) // It fails only for a size below 1.
	ctx.Describe(func() supervisor.Summary { return d.summary })
	d.pollValidatorSet()
	return d
}

func (d *destination) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.GetDestinationState:
		d.enqueueRead(m, d.ctx.ReplyTo(m))
	case messages.DeliveriesObserved:
		d.addLogs(m.Logs)
	case messages.FindDeliveryLogs:
		d.ctx.ReplyTo(m).Send(d.findLoggedMessages(m))
	case messages.GetValidatorSet:
		d.getValidatorSet(m.MaxAge, d.ctx.ReplyTo(m))
	case messages.GetCachedDestinationState:
		cached := d.routers[m.Router]
		d.ctx.ReplyTo(m).Send(messages.DestinationState{Set: d.summary.Set, Mailbox: cached.Mailbox, ISM: cached.ISM})
	}
}

// pollValidatorSet reads the set, and sets the timer for the next poll. It repeats its notifications each time, because
// their receivers may have restarted.
func (d *destination) pollValidatorSet() {
	d.foreground.add(request{onResult: func(_ messages.DestinationState, err error) {
		delay := d.env.Intervals.Membership
		if err == nil {
			d.publishValidatorSet()
		} else {
			delay = min(delay, d.env.Intervals.Retry)
		}
		for _, mailbox := range d.mailboxes {
			d.ctx.Send(messages.SourcePath(d.summary.Network), messages.WatchMailbox{Mailbox: mailbox})
		}
		d.ctx.After("poll", delay, d.pollValidatorSet)
	}})
}

func (d *destination) getValidatorSet(maxAge time.Duration, reply supervisor.Reply[messages.ValidatorSet]) {
	switch {
	case d.summary.SetID != 0 && d.ctx.Now()-d.setReadEndedAt < maxAge:
		reply.Send(d.summary.Set)
	case len(d.foreground.waiting) >= maxWaitingSetRequests:
		reply.Fail(supervisor.ErrBusy)
	default:
		d.foreground.add(request{onResult: func(state messages.DestinationState, err error) {
			reply.SendResult(state.Set, err)
		}})
	}
}

func (d *destination) enqueueRead(m messages.GetDestinationState, reply supervisor.Reply[messages.DestinationState]) {
	r := request{m, func(state messages.DestinationState, err error) {
		if err != nil {
			reply.Fail(err)
			return
		}
		if slices.Contains(state.Deliveries, messages.Undelivered) {
			d.waitingRoutes[m.Route] = true
		}
		reply.Send(state)
	}}
	if !m.IsBackground {
		d.foreground.add(r)
		return
	}
	d.delayed = append(d.delayed, r)
	if len(d.delayed) == 1 {
		d.ctx.After("batch delay", batchDelay, func() {
			d.background.add(d.delayed...)
			d.delayed = nil
		})
	}
}

// readBatch serves batch with one query.
func (d *destination) readBatch(batch []request, priority rpc.Priority, onDone func()) {
	startedAt := d.ctx.Now()
	var queries []chains.DeliveryQuery
	for _, r := range batch {
		if r.Router != (common.Address{}) {
			queries = append(queries, chains.DeliveryQuery{Router: r.Router, Messages: r.Messages})
		}
	}
	query := providers.Query[chains.DestinationState]{
		Name:     "destination",
		Priority: priority,
		Read: func(ctx context.Context, reader chains.Reader, _ string) (chains.DestinationState, error) {
			return reader.FetchDestinationState(ctx, queries)
		},
		IsSufficient: func(responses []response) bool {
			return combineStates(d.client.Rule, responses, queries).isComplete
		},
	}
	d.client.Query(query, func(result providers.Result[chains.DestinationState]) {
		defer onDone()
		agreed := combineStates(d.client.Rule, result.Responses, queries)
		if agreed.Set.ID == 0 {
			err := d.client.ErrorOf(result)
			if priority == rpc.PrioritySigning { // Background reads may fail only because of the rate limit.
				d.summary.LastError = err.Error()
			}
			for _, r := range batch {
				r.onResult(messages.DestinationState{}, err)
			}
			return
		}
		if startedAt >= d.setReadStartedAt {
			d.setReadStartedAt = startedAt
			d.updateValidatorSet(agreed.Set)
		}
		for _, r := range batch {
			routerState := chains.RouterState{Deliveries: make([]messages.Delivery, len(r.Messages))}
			if r.Router != (common.Address{}) {
				routerState, agreed.Routers = agreed.Routers[0], agreed.Routers[1:]
			}
			if routerState.ISM != (common.Address{}) {
				d.routers[r.Router] = chains.RouterState{Mailbox: routerState.Mailbox, ISM: routerState.ISM}
				d.watchMailbox(routerState.Mailbox)
			}
			r.onResult(messages.DestinationState{
				Set: agreed.Set, Mailbox: routerState.Mailbox, ISM: routerState.ISM, IsUnbound: routerState.IsUnbound,
				Deliveries: routerState.Deliveries, Logs: d.reconcileLogs(routerState, r.Messages),
			}, nil)
		}
	})
}

// updateValidatorSet makes the agreed set the current one. A lower ID is accepted too, because the destination may
// have had a reorg.
func (d *destination) updateValidatorSet(set messages.ValidatorSet) {
	d.setReadEndedAt, d.summary.ReadAt, d.summary.LastError = d.ctx.Now(), d.ctx.WallTime(), ""
	if set.Equal(d.summary.Set) {
		return
	}
	network, _ := d.env.Policy.Network(d.summary.Network) // The actor runs only for a network of the policy.
	d.env.Observe(messages.ValidatorSetChanged{Destination: network.Domain, Set: set})
	d.summary.Set, d.summary.SetID = set, set.ID
	d.ctx.Log().Info("validator set", "set", set.ID, "members", len(set.Members),
		"isMember", set.Index(d.env.Self.Address) >= 0)
	d.publishValidatorSet()
	for _, key := range role.SortedRoutes(d.waitingRoutes) {
		if resolved, isKnown := d.env.ResolveRoute(key); isKnown {
			d.ctx.Send(resolved.Paths.Route, messages.ReprocessPending{})
		}
	}
	clear(d.waitingRoutes)
}

func (d *destination) publishValidatorSet() {
	network, set := d.summary.Network, d.summary.Set
	observed := messages.ValidatorSetObserved{Network: network, Set: set}
	d.ctx.Send(messages.GossipPath, observed)
	d.ctx.Send(messages.SourcePath(network), observed)
}
