package history

import (
	"cmp"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// query is one call of a Reader. It reads the facts of each route once, so that the stages of its transfers are
// consistent.
type query struct {
	Reader
	names   map[xita.RouteKey]RouteName
	facts   map[xita.RouteKey]routeFacts
	sources map[uint32]store.Source
	// err is the first error of the store. After it, results are incomplete.
	err error
}

// routeFacts are the stored facts of a route that decide the stages of its transfers.
type routeFacts struct {
	source      messages.SourceSummary
	pauseReason string
	usability   messages.Usability
	destination messages.DestinationState
}

func (r Reader) newQuery() *query {
	return &query{
		Reader: r, names: map[xita.RouteKey]RouteName{}, facts: map[xita.RouteKey]routeFacts{},
		sources: map[uint32]store.Source{},
	}
}

func (q *query) recordError(err error) { q.err = cmp.Or(q.err, err) }

func (q *query) loadRouteFacts(key xita.RouteKey) routeFacts {
	if facts, isLoaded := q.facts[key]; isLoaded {
		return facts
	}
	source, isLoaded := q.sources[key.Source]
	if !isLoaded {
		var err error
		source, _, err = q.Store.LoadSource(key.Source)
		q.recordError(err)
		q.sources[key.Source] = source
	}
	route, _, routeErr := q.Store.LoadRoute(key)
	usability, usabilityErr := q.Store.LoadUsability(key)
	verifier, verifierErr := q.Store.LoadRouteVerifier(key)
	q.recordError(cmp.Or(routeErr, usabilityErr, verifierErr))
	if network, isServed := q.Policy.Domain(key.Destination); isServed && q.CurrentSetID != nil {
		// A paused route does not update its stored set ID, but the destination actor still tracks the current one.
		verifier.SetID = cmp.Or(q.CurrentSetID(network.Name), verifier.SetID)
	}
	q.facts[key] = routeFacts{
		source:      messages.SourceSummary{Halt: source.Halt, PauseReason: source.PauseReason},
		pauseReason: route.PauseReason, usability: usability,
		destination: messages.DestinationState{Set: messages.ValidatorSet{ID: verifier.SetID}, ISM: verifier.ISM},
	}
	return q.facts[key]
}

// newStageFacts returns the facts that all transfers of the route share.
func (f routeFacts) newStageFacts() explain.Facts {
	facts := explain.Facts{Source: f.source}
	facts.Transfer.Usability = f.usability
	if f.pauseReason != "" {
		facts.StopReason = messages.ReasonPaused
	}
	return facts
}

// decideStage returns the stage of the transfers of group.
func (q *query) decideStage(group store.HistoryGroup) explain.Stage {
	if group.State == store.HistoryDelivered {
		return explain.DecideStage(explain.Facts{Delivery: messages.Delivered})
	}
	if group.State == store.HistoryUntracked {
		return explain.DecideStage(explain.Facts{IsRouteUnknown: true})
	}
	if group.State == store.HistoryRefuted { // A pause or a halt does not change that.
		return explain.DecideStage(explain.Facts{Verification: &messages.VerificationResult{Verdict: messages.Refuted}})
	}
	route := q.loadRouteFacts(group.Route)
	facts := route.newStageFacts()
	facts.Transfer.IsOpen = true
	// A group records only whether a reason, a tally or a revert exists, so the values below are placeholders.
	switch group.State {
	case store.HistoryUnsigned:
		facts.Transfer.UnsignedReason = messages.ReasonIneligible
	case store.HistoryUnattested:
		facts.Tally.Threshold = 1
	case store.HistoryReverting:
		facts.Revert = "reverted"
		fallthrough
	default:
		facts.IsAttested = true
		facts.IsStale = route.destination.Invalidates(xita.DirectMessage{SetID: group.SetID, DestinationISM: group.ISM})
	}
	return explain.DecideStage(facts)
}

// decideRetryStage returns the stage of a journal record, with its last attempt in place of a new verification.
func (q *query) decideRetryStage(retry store.Retry) explain.Stage {
	facts := q.loadRouteFacts(retry.Observation.Candidate.Route).newStageFacts()
	facts.Retry.Found, facts.Verification = true, &messages.VerificationResult{Reason: retry.Reason}
	return explain.DecideStage(facts)
}
