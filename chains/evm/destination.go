package evm

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

const (
	maxCachedBindings = 16384
	// maxBindingRounds is the number of multicalls that resolve a router's Mailbox and then that Mailbox's ISM.
	maxBindingRounds = 3
)

// routerBinding holds the last known Mailbox and ISM of a router, so that one multicall can read all three contracts.
//
// SECURITY: it only selects the addresses to query. Each query reads both addresses again.
type routerBinding struct{ mailbox, ism common.Address }

type bindingCache struct {
	byRouter *lru.Cache[common.Address, routerBinding]
	// lastVerified is the default for an unknown router, since most routers of a chain share the Mailbox and the ISM.
	lastVerified atomic.Pointer[routerBinding]
}

func (c *bindingCache) get(router common.Address) routerBinding {
	binding, isCached := c.byRouter.Get(router)
	if lastVerified := c.lastVerified.Load(); !isCached && lastVerified != nil {
		return *lastVerified
	}
	return binding
}

// FetchDestinationState implements chains.DestinationReader, usually in one call. Delivered messages cost further
// calls, to determine whether the delivery is final.
func (r *Reader) FetchDestinationState(
	ctx context.Context, queries []chains.DeliveryQuery,
) (chains.DestinationState, error) {
	state := chains.DestinationState{Routers: make([]chains.RouterState, len(queries))}
	pending := make([]*routerQuery, len(queries))
	for i, query := range queries {
		state.Routers[i].Deliveries = make([]messages.Delivery, len(query.Messages))
		pending[i] = &routerQuery{DeliveryQuery: query, state: &state.Routers[i], binding: r.bindings.get(query.Router)}
	}
	var set *Read
	for round := 0; round == 0 || round < maxBindingRounds && len(pending) > 0; round++ {
		var plan Plan
		set = plan.AddRead(r.network.ValidatorRegistry, fnGetValidatorSet)
		for _, query := range pending {
			query.addReads(&plan)
		}
		if err := r.Multicall(ctx, Latest, &plan); err != nil {
			return chains.DestinationState{}, err
		}
		pending = slices.DeleteFunc(pending, r.applyRound)
	}
	var err error
	state.Set, err = r.resolveValidatorSet(ctx, set)
	if err != nil {
		return chains.DestinationState{}, err
	}
	if err := r.finalizeDeliveries(ctx, queries, state.Routers); err != nil {
		return chains.DestinationState{}, err
	}
	return state, nil
}

func (r *Reader) resolveValidatorSet(ctx context.Context, read *Read) (_ messages.ValidatorSet, err error) {
	result := read.Bytes()
	if result == nil { // too large for a multicall, or a failure whose cause a separate call will return
		result, err = r.Call(ctx, Latest, read.to, read.data)
		if err != nil {
			return messages.ValidatorSet{}, err
		}
	}
	set, ok := parseValidatorSet(result)
	if !ok {
		return set, r.client.NewResultError(methodCall, rpc.Transient, "the validator registry returned no valid set")
	}
	return set, nil
}

// routerQuery is a DeliveryQuery with its result and the reads of the current round.
type routerQuery struct {
	chains.DeliveryQuery
	state   *chains.RouterState
	binding routerBinding

	mailbox, routerISM, defaultISM, registry, domain *Read
	delivered                                        []*Read
}

func (q *routerQuery) addReads(plan *Plan) {
	q.mailbox, q.routerISM = plan.AddRead(q.Router, fnMailbox), plan.AddRead(q.Router, fnRouterISM)
	if q.binding.mailbox != (common.Address{}) {
		q.defaultISM = plan.AddRead(q.binding.mailbox, fnDefaultISM)
	}
	if q.binding.ism != (common.Address{}) {
		q.registry, q.domain = plan.AddRead(q.binding.ism, fnRegistry), plan.AddRead(q.binding.ism, fnDestinationDomain)
	}
	q.delivered = nil
	if q.binding.mailbox != (common.Address{}) && q.state.Mailbox != q.binding.mailbox {
		for _, id := range q.Messages {
			q.delivered = append(q.delivered, plan.AddRead(q.binding.mailbox, fnDelivered, id))
		}
	}
}

// applyRound updates q.state from the round's reads. It returns false if they went to the wrong Mailbox or ISM, so that
// another round is needed.
func (r *Reader) applyRound(q *routerQuery) bool {
	mailbox, ok := q.mailbox.Address()
	if !ok || mailbox != q.binding.mailbox {
		q.state.Mailbox = common.Address{}
		clear(q.state.Deliveries)
		q.binding = routerBinding{mailbox: mailbox}
		q.state.IsUnbound = !ok && q.mailbox.isAnswered()
		return !ok
	}
	q.state.Mailbox = mailbox
	for i, read := range q.delivered {
		if delivered, ok := read.Bool(); delivered {
			q.state.Deliveries[i] = messages.Delivered
		} else if ok {
			q.state.Deliveries[i] = messages.Undelivered
		}
	}
	ism, ok := q.defaultISM.Address()
	queriedISM := q.binding.ism
	q.binding.ism = ism
	r.bindings.byRouter.Add(q.Router, q.binding)
	if !ok || ism != queriedISM {
		q.state.IsUnbound = !ok && q.defaultISM.isAnswered()
		return !ok
	}
	// A router need not have its own ISM. SECURITY: an unanswered read is not "none"; it might have named another ISM.
	routerISM := q.routerISM
	hasNoOwnISM := routerISM.isReverted || routerISM.result != nil && len(routerISM.result) == 0
	matchesPolicy := q.registry.equals(AddressWord(r.network.ValidatorRegistry)) &&
		q.domain.equals(UintWord(uint64(r.network.Domain)))
	if matchesPolicy && (hasNoOwnISM || routerISM.equals(common.Hash{}) || routerISM.equals(AddressWord(ism))) {
		q.state.ISM = ism
		r.bindings.lastVerified.Store(new(q.binding))
	} else {
		q.state.IsUnbound = routerISM.isAnswered() && q.registry.isAnswered() && q.domain.isAnswered()
	}
	return true
}
