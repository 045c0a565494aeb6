// Package agreement holds the rule that specifies which providers must return the same result before the worker acts on
// it. It is pure: the rule depends on the policy alone, so no provider's failure weakens it.
package agreement

import (
	"slices"

	"github.com/trestle/trestle/chains"
)

// Rule is the agreement rule of one network. A set of providers satisfies it if the set holds more than half of the
// network's providers (at least two on a spoke), every required provider, and one own provider if there is any.
// Nothing satisfies the zero Rule.
type Rule struct {
	threshold int
	providers []string
	own       []string
	required  []string
	// superseded holds the labels of the public endpoints of own providers.
	superseded []string
}

// NewRule returns the rule of network, which is one of policy's.
func NewRule(policy chains.Policy, network chains.Network) Rule {
	var rule Rule
	for _, endpoint := range network.Endpoints {
		rule.providers = appendDistinct(rule.providers, endpoint.Provider)
		if endpoint.IsOwn {
			rule.own = appendDistinct(rule.own, endpoint.Provider)
		}
		if endpoint.IsRequired {
			rule.required = appendDistinct(rule.required, endpoint.Provider)
		}
	}
	for _, endpoint := range network.Endpoints {
		if !endpoint.IsOwn && rule.IsOwn(endpoint.Provider) {
			rule.superseded = append(rule.superseded, endpoint.Label)
		}
	}
	rule.threshold = len(rule.providers)/2 + 1
	if network.Name != policy.Hub {
		rule.threshold = max(rule.threshold, chains.MinSpokeProviders)
	}
	return rule
}

func appendDistinct(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

// Threshold is the minimum number of providers that must agree.
func (r Rule) Threshold() int { return r.threshold }

// Providers returns the network's distinct providers in policy order.
func (r Rule) Providers() []string { return slices.Clone(r.providers) }

// IsOwn reports whether the node operator has configured an endpoint of provider.
func (r Rule) IsOwn(provider string) bool { return slices.Contains(r.own, provider) }

// IsRequired reports whether every agreeing set must include provider.
func (r Rule) IsRequired(provider string) bool { return slices.Contains(r.required, provider) }

// IsSuperseded reports whether the endpoint with this label is a public endpoint of an own provider.
//
// SECURITY: the answer of such an endpoint never counts. An own provider's name therefore always represents an answer
// from the node operator's own endpoint.
func (r Rule) IsSuperseded(label string) bool { return slices.Contains(r.superseded, label) }

// IsSatisfiedBy reports whether the agreement of providers is sufficient. Repeated and unknown names are ignored.
// The caller must leave out answers from superseded endpoints, as FindGroup and ListProviders do.
func (r Rule) IsSatisfiedBy(providers []string) bool {
	countAgreeing := func(candidates []string) int {
		total := 0
		for _, provider := range candidates {
			if slices.Contains(providers, provider) {
				total++
			}
		}
		return total
	}
	return countAgreeing(r.providers) >= max(r.threshold, 1) && countAgreeing(r.required) == len(r.required) &&
		(len(r.own) == 0 || countAgreeing(r.own) > 0)
}
