package evidence

import (
	"cmp"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/messages"
)

type (
	checkResult = messages.CheckResult[messages.Evidence]
	// response is one provider's result for one candidate.
	response = agreement.Response[checkResult]
)

// minIndependentRefuters applies on the hub too: a single node suffices to verify a transfer, but not to refute one
// that it reported earlier.
const minIndependentRefuters = 2

// selectResponses returns each provider's result for the request at index.
func selectResponses(responses []agreement.Response[[]checkResult], index int) []response {
	selected := make([]response, len(responses))
	for i, r := range responses {
		selected[i] = response{Endpoint: r.Endpoint, Provider: r.Provider, Value: r.Value[index]}
	}
	return selected
}

// combineResults applies rule to the providers' results for one candidate. reporters are the providers whose scans
// returned it.
func combineResults(rule agreement.Rule, responses []response, reporters []string) messages.VerificationResult {
	var combined messages.VerificationResult
	verifiers, refuters := findVerifiers(rule, responses), findRefuters(rule, responses, reporters)
	switch {
	case verifiers != nil:
		combined.CheckResult = verifiers[0].Value
		combined.Metadata = combineMetadata(verifiers)
	case refuters != nil:
		combined.Verdict, combined.Reason = messages.Refuted, refuters[0].Value.Reason
	default:
		combined.Reason = explainUndecided(responses)
	}
	for _, r := range responses {
		isDecided := r.Value.Verdict != messages.Unknown && combined.Verdict != messages.Unknown
		combined.ProviderResults = append(combined.ProviderResults, messages.ProviderResult{
			Provider:        r.Provider,
			Verdict:         r.Value.Verdict,
			Reason:          r.Value.Reason,
			IsContradicted:  isDecided && (r.Value.Verdict != combined.Verdict || r.Value.Value != combined.Value),
			IsCorroborating: isPartial(r.Value),
		})
	}
	return combined
}

// combineMetadata returns the fields of the metadata on which all of verifiers with complete evidence agree.
//
// SECURITY: one provider can make a field unknown, but can neither falsify it nor prevent the signature.
func combineMetadata(verifiers []response) messages.TransferMetadata {
	agreed := verifiers[0].Value.Metadata
	for _, r := range verifiers[1:] {
		if isPartial(r.Value) {
			continue
		}
		if r.Value.Metadata.Sender != agreed.Sender {
			agreed.Sender = common.Address{}
		}
		if r.Value.Metadata.BlockTime != agreed.BlockTime {
			agreed.BlockTime = 0
		}
	}
	return agreed
}

func isSameEvidence(a, b checkResult) bool {
	return a.Verdict == messages.Verified && b.Verdict == messages.Verified && a.Value == b.Value
}

// isPartial reports whether r is the result of a provider that has the block but lacks the receipt.
func isPartial(r checkResult) bool {
	return r.Verdict == messages.Unknown && r.Value != messages.Evidence{}
}

func isCorroboratedBy(complete, partial checkResult) bool {
	return isPartial(partial) && partial.Value == complete.Value.WithoutReceipt()
}

// findVerifiers returns the group that verifies the candidate, with complete evidence first, or nil.
//
// SECURITY: a provider without the receipt proves that the message exists, but neither its fee nor that it is in this
// block. Two colluding providers could misstate those, so corroboration counts only if no provider contradicts them.
func findVerifiers(rule agreement.Rule, responses []response) []response {
	if group := rule.FindGroup(responses, isSameEvidence); group != nil {
		return group
	}
	if hasContradiction(responses) {
		return nil
	}
	return rule.FindCorroboratedGroup(responses, isSameEvidence, isCorroboratedBy)
}

// hasContradiction reports whether one provider verifies the candidate, and another has read the block and does not
// return the same evidence.
func hasContradiction(responses []response) bool {
	index := slices.IndexFunc(responses, func(r response) bool { return r.Value.Verdict == messages.Verified })
	return index >= 0 && slices.ContainsFunc(responses, func(r response) bool {
		if r.Value.Verdict == messages.Unknown {
			return r.Value.Reason == messages.ReasonNoOperation
		}
		return !isSameEvidence(responses[index].Value, r.Value)
	})
}

// findRefuters returns the group that refutes the candidate, or nil.
//
// SECURITY: a refutation drops a candidate and demotes its reporter, so it needs the same rule as a signature. A
// reporter is not an independent refuter, unless several providers reported the log and its transaction is no longer
// in the block, as after a reorg.
func findRefuters(rule agreement.Rule, responses []response, reporters []string) []response {
	group := rule.FindMatching(responses, func(r checkResult) bool { return r.Verdict == messages.Refuted })
	independent := slices.DeleteFunc(group, func(r response) bool {
		isReorg := len(reporters) > 1 && r.Value.Reason == messages.ReasonNotInBlock
		return slices.Contains(reporters, r.Provider) && !isReorg
	})
	if len(independent) < minIndependentRefuters {
		return nil
	}
	return independent
}

// explainUndecided returns the reason why responses neither verify nor refute a candidate.
func explainUndecided(responses []response) messages.Reason {
	if hasContradiction(responses) {
		return messages.ReasonDisagreement
	}
	var unknownReason, refutedReason messages.Reason
	for _, r := range responses {
		switch r.Value.Verdict {
		case messages.Refuted:
			refutedReason = r.Value.Reason
		case messages.Unknown:
			unknownReason = r.Value.Reason
		}
	}
	return cmp.Or(unknownReason, refutedReason, messages.ReasonTooFewProviders)
}

// isDecided reports whether the remaining providers need not be queried about a candidate. A corroborated candidate is
// not decided, since they may contradict it. Neither is an undecided one from a scan, since they may refute it.
func isDecided(rule agreement.Rule, responses []response, reporters []string) bool {
	if rule.FindGroup(responses, isSameEvidence) != nil || findRefuters(rule, responses, reporters) != nil {
		return true
	}
	possibleVerifiers := slices.DeleteFunc(rule.Providers(), func(provider string) bool {
		return slices.ContainsFunc(responses, func(r response) bool {
			return r.Provider == provider && r.Value.Verdict != messages.Verified && !isPartial(r.Value)
		})
	})
	return len(reporters) == 0 && !rule.IsSatisfiedBy(possibleVerifiers)
}

// listContradicted returns the providers that the result combined proves wrong.
func listContradicted(combined messages.VerificationResult, reporters []string) (providers []string) {
	if combined.Verdict == messages.Refuted && len(reporters) == 1 {
		providers = append(providers, reporters[0])
	}
	for _, providerResult := range combined.ProviderResults {
		if providerResult.IsContradicted {
			providers = append(providers, providerResult.Provider)
		}
	}
	return providers
}
