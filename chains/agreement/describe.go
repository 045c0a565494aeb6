package agreement

import (
	"fmt"
	"slices"
	"strings"
)

// DescribeMissing lists the conditions of the rule that providers, which must be distinct, do not meet. It is empty if
// they satisfy the rule.
func (r Rule) DescribeMissing(providers []string) string {
	var parts []string
	if len(providers) < r.threshold {
		parts = append(parts, fmt.Sprintf("%d of %d", len(providers), r.threshold))
	}
	for _, provider := range r.required {
		if !slices.Contains(providers, provider) {
			parts = append(parts, "required provider "+provider+" is missing")
		}
	}
	if len(r.own) > 0 && !slices.ContainsFunc(providers, r.IsOwn) {
		parts = append(parts, "own provider "+strings.Join(r.own, " or ")+" is missing")
	}
	return strings.Join(parts, ", ")
}

// Summary describes a rule for the node operator.
type Summary struct {
	ProviderCount int `json:"providers"`
	Threshold     int `json:"threshold"`
	// MinProvidersToForge is the size of the smallest set of providers that satisfies the rule with the same false
	// answer.
	MinProvidersToForge int `json:"couldForge"`
	// MinProvidersToStall is the size of the smallest set of providers whose failure to respond leaves the rule
	// unsatisfied.
	MinProvidersToStall int `json:"couldStall"`
	// Own holds the providers of which one must agree. It is empty if every provider is the node operator's own.
	Own      []string `json:"own,omitempty"`
	Required []string `json:"required,omitempty"`
}

// Summarize returns the rule's Summary.
func (r Rule) Summarize() Summary {
	summary := Summary{
		ProviderCount: len(r.providers), Threshold: r.threshold, Required: slices.Clone(r.required),
		MinProvidersToStall: max(len(r.providers)-r.threshold+1, 0),
	}
	mandatoryCount := len(r.required)
	if len(r.own) > 0 && len(r.own) < len(r.providers) {
		summary.Own, summary.MinProvidersToStall = slices.Clone(r.own), min(summary.MinProvidersToStall, len(r.own))
		if !slices.ContainsFunc(r.required, r.IsOwn) {
			mandatoryCount++
		}
	}
	if len(r.required) > 0 {
		summary.MinProvidersToStall = min(summary.MinProvidersToStall, 1)
	}
	summary.MinProvidersToForge = max(r.threshold, mandatoryCount)
	return summary
}

// DescribeCondition describes which providers must agree, as in "3 of 5, with a or b (own), with c (required)".
func (s Summary) DescribeCondition() string {
	text := fmt.Sprintf("%d of %d", s.Threshold, s.ProviderCount)
	if len(s.Own) > 0 {
		text += ", with " + strings.Join(s.Own, " or ") + " (own)"
	}
	if len(s.Required) > 0 {
		text += ", with " + strings.Join(s.Required, " and ") + " (required)"
	}
	return text
}
