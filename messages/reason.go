package messages

import (
	"fmt"
	"slices"
)

// Reason is the code for why a transfer or route was not verified or not signed. Compare and switch on the code; String
// returns the sentence that JSON, logs and commands show. The numbers are neither stored nor sent.
//
// It is wider than a byte so that go vet rejects string(reason).
type Reason uint16

const (
	// ReasonNone is the zero value. Its sentence is empty.
	ReasonNone Reason = iota

	// Results of checking a route or transfer against the source chain.

	ReasonNotFinal
	ReasonUnavailable
	ReasonPruned
	ReasonNoOperation
	ReasonNoReceipt
	ReasonNotInBlock
	ReasonBadReceipt
	ReasonBadDispatch
	ReasonNoRoute
	ReasonBadBinding
	ReasonFeeMissing
	ReasonTooFewProviders
	ReasonDisagreement

	// Failed preconditions of signing.

	ReasonHalted
	ReasonPaused
	ReasonRouteUnverified
	ReasonStorage
	ReasonDestination
	ReasonNoISM
	ReasonOutOfSync
	ReasonIneligible
	ReasonUnconfirmed
	ReasonConflict

	// ReasonImported marks a retry record that was imported from an XGR node and has not been attempted since.
	ReasonImported
)

var reasonSentences = []string{
	ReasonNone:            "",
	ReasonNotFinal:        "the block is not final yet",
	ReasonUnavailable:     "the endpoint did not answer",
	ReasonPruned:          "the endpoint no longer has the block",
	ReasonNoOperation:     "no such operation was found in the block",
	ReasonNoReceipt:       "the receipt is missing or belongs to another block",
	ReasonNotInBlock:      "the transaction is not in the block",
	ReasonBadReceipt:      "the receipt failed or does not hold exactly this operation",
	ReasonBadDispatch:     "the receipt holds no matching dispatch",
	ReasonNoRoute:         "the source registry does not list the route",
	ReasonBadBinding:      "the route's contracts are not bound to each other",
	ReasonFeeMissing:      "the validator fee is not allocated",
	ReasonTooFewProviders: "too few providers answered",
	ReasonDisagreement:    "the providers disagree",
	ReasonHalted:          "the source is halted: a final block was replaced",
	ReasonPaused:          "the node operator paused the source or the route",
	ReasonRouteUnverified: "the route has not been checked against the source registry",
	ReasonStorage:         "the store refused a write",
	ReasonDestination:     "the destination's validator set and delivery state could not be read",
	ReasonNoISM:           "the destination's ISM is not bound to the policy's registry",
	ReasonOutOfSync:       "the hub's node is out of sync",
	ReasonIneligible:      "this validator is not an eligible member of the destination's set",
	ReasonUnconfirmed:     "too few providers confirm that the transfer's block is still final",
	ReasonConflict:        "another payload was already signed for this message and set",
	ReasonImported:        "the XGR node had not verified it",
}

// String returns the reason's sentence, which never contains a provider's text.
func (r Reason) String() string {
	if int(r) >= len(reasonSentences) {
		return fmt.Sprintf("unknown reason %d", uint16(r))
	}
	return reasonSentences[r]
}

// MarshalText writes the reason's sentence.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what MarshalText writes, for clients of the worker's JSON.
func (r *Reason) UnmarshalText(text []byte) error {
	index := slices.Index(reasonSentences, string(text))
	if index < 0 {
		return fmt.Errorf("unknown reason %q; use the same version of trestle as the worker", text)
	}
	*r = Reason(index)
	return nil
}
