package agreement_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
)

// parseRule builds a rule from "NETWORK LABEL…". A label's first letter is its provider; + marks it own, ! required.
func parseRule(text string) agreement.Rule {
	fields := strings.Fields(text)
	network := chains.Network{Name: fields[0]}
	for _, field := range fields[1:] {
		network.Endpoints = append(network.Endpoints, chains.Endpoint{
			Label: strings.TrimRight(field, "+!"), Provider: field[:1],
			IsOwn: strings.Contains(field, "+"), IsRequired: strings.Contains(field, "!"),
		})
	}
	return agreement.NewRule(chains.Policy{Hub: "hub"}, network)
}

// parseResponses builds responses from "LABEL=VALUE…".
func parseResponses(text string) (responses []agreement.Response[string]) {
	for field := range strings.FieldsSeq(text) {
		label, value, _ := strings.Cut(field, "=")
		responses = append(responses, agreement.Response[string]{Endpoint: label, Provider: label[:1], Value: value})
	}
	return responses
}

func TestIsSatisfiedBy(t *testing.T) {
	for _, test := range []struct{ rule, sufficient, insufficient string }{
		{"hub a+", "a", "z"},
		{"hub a+ a2+", "a", ""},
		{"hub a+ b+", "ab", "aa"},
		{"hub a+ b+ c+", "bc", "a"},
		{"spoke a b", "ab", "az"},
		{"spoke a a2 b c", "bc", "aa"},
		{"spoke a b c d", "bcd", "ab"},
		{"spoke a b c d e", "cde", "ab"},
		{"spoke a+ b c d e", "ade", "bcde"},
		{"spoke a+ b+ c d e", "bde", "cde"},
		{"spoke a+! b+ c", "ac", "bc"},
		{"spoke a+! b+! c+! d e", "abc", "abde"},
	} {
		rule := parseRule(test.rule)
		if providers := strings.Split(test.sufficient, ""); !rule.IsSatisfiedBy(providers) ||
			rule.DescribeMissing(providers) != "" {
			t.Errorf("%s: expected %q to satisfy the rule", test.rule, providers)
		}
		if providers := strings.Split(test.insufficient, ""); rule.IsSatisfiedBy(providers) {
			t.Errorf("%s: expected %q not to satisfy the rule", test.rule, providers)
		}
	}
	if (agreement.Rule{}).IsSatisfiedBy(nil) || parseRule("spoke a").IsSatisfiedBy([]string{"a"}) {
		t.Error("the zero rule, or a spoke with one provider, is satisfied")
	}
}

// The summary's counts are compared with a search over all subsets, for every configuration of up to five providers.
func TestSummaryMatchesExhaustiveSearch(t *testing.T) {
	var checkExtensions func(text string, count int)
	checkExtensions = func(text string, count int) {
		rule := parseRule(text)
		forgeCount, stallCount := count, count
		for subset := range 1 << count {
			var agreeing []string
			for i, provider := range rule.Providers() {
				if subset>>i&1 == 1 {
					agreeing = append(agreeing, provider)
				}
			}
			if rule.IsSatisfiedBy(agreeing) {
				forgeCount = min(forgeCount, len(agreeing))
			} else {
				stallCount = min(stallCount, count-len(agreeing))
			}
		}
		if summary := rule.Summarize(); count >= 2 &&
			(summary.MinProvidersToForge != forgeCount || summary.MinProvidersToStall != stallCount) {
			t.Errorf("%s: got %+v, expected %d to forge and %d to stall", text, summary, forgeCount, stallCount)
		}
		for _, suffix := range []string{"", "+", "!", "+!"} {
			if count < 5 {
				checkExtensions(text+" "+"abcde"[count:count+1]+suffix, count+1)
			}
		}
	}
	checkExtensions("spoke", 0)
}

func TestFindCorroboratedGroup(t *testing.T) {
	// An upper-case value is complete, and its lower-case form corroborates it.
	isEqual := func(a, b string) bool { return a == b && a == strings.ToUpper(a) }
	corroborates := func(complete, partial string) bool { return strings.EqualFold(complete, partial) }
	for _, test := range []struct{ rule, responses, expected string }{
		{"hub a+", "a=X", "a"},
		{"hub a+", "a=x", ""},
		{"spoke a b c", "a=Y b=X c=X", "b c"},
		{"spoke a b c", "a=X b=x c=x", ""},
		{"spoke a a2 b", "a=X a2=X", ""},
		{"spoke a b c d", "a=X b=X", ""},
		{"spoke a b c d", "a=X b=X c=Y d=Y", ""},
		{"spoke a b c d", "a=x b=X c=X", "b c a"},
		{"spoke a b c d", "a=y b=X c=X", ""},
		{"spoke a a2 b c d", "a=X a2=x b=X", ""},
		{"spoke a+ b c d", "a=x b=X c=X", "b c a"},
		{"spoke a+ a2 b c", "a2=X b=X c=X", ""},
		{"spoke a+ a2 b c", "a2=Y a=X c=X", "a c"},
		{"spoke a b c+!", "a=X b=X c=Y", ""},
	} {
		var labels []string
		for _, response := range parseRule(test.rule).FindCorroboratedGroup(parseResponses(test.responses), isEqual,
			corroborates) {
			labels = append(labels, response.Endpoint)
		}
		if !slices.Equal(labels, strings.Fields(test.expected)) {
			t.Errorf("%s, %s: got %q, expected %q", test.rule, test.responses, labels, test.expected)
		}
	}
	if group := parseRule("spoke a b c d").FindGroup(parseResponses("a=x b=X c=X"), isEqual); group != nil {
		t.Errorf("FindGroup counted a partial response: %v", group)
	}
}

func TestFindHighest(t *testing.T) {
	for _, test := range []struct{ rule, responses, expected string }{
		{"spoke a b c d", "a=9 b=9 c=5 d=4", "5"},
		{"spoke a+ b c d", "a=3 b=9 c=9 d=9", "3"},
		{"spoke a+ b c d", "b=9 c=9 d=9", ""},
	} {
		highest, isFound := parseRule(test.rule).FindHighest(parseResponses(test.responses), cmp.Compare)
		if highest != test.expected || isFound != (test.expected != "") {
			t.Errorf("%s, %s: got %q, expected %q", test.rule, test.responses, highest, test.expected)
		}
	}
}
