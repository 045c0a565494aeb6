package destination

import (
	"slices"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/messages"
)

// response is one provider's destination state.
type response = agreement.Response[chains.DestinationState]

// agreedState holds each value that a group satisfying the rule returned.
type agreedState struct {
	chains.DestinationState
	// isComplete is true if another provider's response could add nothing.
	isComplete bool
}

// combineStates applies rule to the responses to queries. Honest providers at different heights return different
// states, so each value is combined separately, and a difference demotes no provider.
func combineStates(rule agreement.Rule, responses []response, queries []chains.DeliveryQuery) agreedState {
	group := rule.FindGroup(responses, func(a, b chains.DestinationState) bool { return a.Set.Equal(b.Set) })
	if group == nil {
		return agreedState{}
	}
	agreed := agreedState{Set: group[0].Value.Set, isComplete: true}
	for i, query := range queries {
		routerState := chains.RouterState{Deliveries: make([]messages.Delivery, len(query.Messages))}
		group = rule.FindGroup(responses, func(a, b chains.DestinationState) bool {
			return a.Routers[i].Mailbox == b.Routers[i].Mailbox && a.Routers[i].ISM == b.Routers[i].ISM &&
				a.Routers[i].IsUnbound == b.Routers[i].IsUnbound
		})
		if group == nil {
			agreed.isComplete = false
		} else {
			first := group[0].Value.Routers[i]
			routerState.Mailbox, routerState.ISM, routerState.IsUnbound = first.Mailbox, first.ISM, first.IsUnbound
		}
		for j := range routerState.Deliveries {
			delivery, isDecided := combineDeliveries(rule, responses, i, j)
			routerState.Deliveries[j], agreed.isComplete = delivery, agreed.isComplete && isDecided
		}
		agreed.Routers = append(agreed.Routers, routerState)
	}
	return agreed
}

// combineDeliveries returns the agreed delivery state of one message of one query. isDecided is false if another
// provider's response could change it.
func combineDeliveries(
	rule agreement.Rule, responses []response, queryIndex, messageIndex int,
) (delivery messages.Delivery, isDecided bool) {
	isAgreed := func(deliveries ...messages.Delivery) bool {
		return rule.FindMatching(responses, func(state chains.DestinationState) bool {
			return slices.Contains(deliveries, state.Routers[queryIndex].Deliveries[messageIndex])
		}) != nil
	}
	switch {
	case isAgreed(messages.FinallyDelivered):
		return messages.FinallyDelivered, true
	case isAgreed(messages.Undelivered):
		return messages.Undelivered, true
	case isAgreed(messages.Delivered, messages.FinallyDelivered):
		// If one provider reports finality, a further one may too. A lagging one must not keep the transfer open.
		return messages.Delivered, !slices.ContainsFunc(responses, func(r response) bool {
			return r.Value.Routers[queryIndex].Deliveries[messageIndex] == messages.FinallyDelivered
		})
	}
	return messages.DeliveryUnknown, isAgreed(messages.DeliveryUnknown)
}
