package harness

import (
	"github.com/trestle/trestle/messages"
)

// newTransferStatusFeature defines the facts that combine several replies about transfers.
func newTransferStatusFeature(*world) feature {
	return feature{facts: map[string]factParser{"stale": parseStaleFact, "attempted": parseAttemptedFact}}
}

// parseStaleFact parses `stale`: whether a validator has attestations of a transfer, and would report all as stale.
func parseStaleFact(l *scenarioLine) observer {
	return observeTransfers(l, func(v *validator, t *transfer) bool {
		request := messages.GetCachedDestinationState{Router: t.route.DestinationRouter}
		// A failed request yields the zero state, which invalidates nothing.
		state, _ := sendRequest(v, messages.DestinationPath(t.route.destination.Name), request)
		var hasStale, hasCurrent bool
		for key, record := range v.ledger.archive {
			if key.id == t.id {
				isStale := state.Invalidates(record.Message)
				hasStale, hasCurrent = hasStale || isStale, hasCurrent || !isStale
			}
		}
		return hasStale && !hasCurrent
	})
}

// parseAttemptedFact parses `attempted`: the sum of the journal's attempts for the transfers.
func parseAttemptedFact(l *scenarioLine) observer {
	transfers := l.takeTransfers()
	return observeValidators(l, func(v *validator) (sum uint64) {
		for _, t := range transfers {
			// A failed request counts as no attempts.
			status, _ := sendRequest(v, t.route.paths().Journal, messages.GetRetryStatus{MessageID: t.id})
			sum += status.Attempts
		}
		return sum
	})
}
