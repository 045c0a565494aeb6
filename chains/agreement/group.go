package agreement

import "slices"

// minCompleteResponses is how many providers must return a complete value before others may corroborate it.
const minCompleteResponses = 2

// Response is one provider's answer, read from one endpoint.
type Response[T any] struct {
	Endpoint, Provider string
	Value              T
}

// ListProviders returns the distinct providers of the responses that count under the rule.
func (r Rule) ListProviders[T any](responses []Response[T]) []string {
	var providers []string
	for _, response := range r.appendMatching(nil, responses, func(T) bool { return true }) {
		providers = append(providers, response.Provider)
	}
	return providers
}

// FindMatching returns the responses whose value matches, one per provider, if they satisfy the rule, or else nil.
func (r Rule) FindMatching[T any](responses []Response[T], matches func(T) bool) []Response[T] {
	group := r.appendMatching(nil, responses, matches)
	if !r.IsSatisfiedBy(r.ListProviders(group)) {
		return nil
	}
	return group
}

// FindGroup returns the first group of equal responses, one per provider, that satisfies the rule, or nil.
// A response for which equal(x, x) is false starts no group.
func (r Rule) FindGroup[T any](responses []Response[T], equal func(a, b T) bool) []Response[T] {
	return r.FindCorroboratedGroup(responses, equal, func(_, _ T) bool { return false })
}

// FindCorroboratedGroup returns at least min(2, Threshold) equal complete responses, followed by the partial responses
// that corroborate them, if together they satisfy the rule, or else nil. A response is complete if equal(x, x) is true.
func (r Rule) FindCorroboratedGroup[T any](
	responses []Response[T], equal func(a, b T) bool, corroborates func(complete, partial T) bool,
) []Response[T] {
	for _, first := range responses {
		if !equal(first.Value, first.Value) {
			continue
		}
		group := r.appendMatching(nil, responses, func(value T) bool { return equal(first.Value, value) })
		if len(group) < r.CompleteResponseThreshold() {
			continue
		}
		group = r.appendMatching(group, responses, func(value T) bool {
			return !equal(value, value) && corroborates(first.Value, value)
		})
		if r.IsSatisfiedBy(r.ListProviders(group)) {
			return group
		}
	}
	return nil
}

// appendMatching appends to group each response that counts, matches, and is from a provider not yet in group.
func (r Rule) appendMatching[T any](group, responses []Response[T], matches func(T) bool) []Response[T] {
	for _, response := range responses {
		isRepeated := slices.ContainsFunc(group, func(other Response[T]) bool {
			return other.Provider == response.Provider
		})
		if !isRepeated && !r.IsSuperseded(response.Endpoint) && matches(response.Value) {
			group = append(group, response)
		}
	}
	return group
}

// FindHighest returns the highest value, by compare, that a set of providers satisfying the rule reaches or exceeds.
// So a set that does not satisfy the rule cannot raise it. isFound is false if all responses together do not.
func (r Rule) FindHighest[T any](responses []Response[T], compare func(a, b T) int) (highest T, isFound bool) {
	descending := slices.SortedStableFunc(slices.Values(responses), func(a, b Response[T]) int {
		return compare(b.Value, a.Value)
	})
	for i, response := range descending {
		if r.IsSatisfiedBy(r.ListProviders(descending[:i+1])) {
			return response.Value, true
		}
	}
	return highest, false
}

// CompleteResponseThreshold is the minimum number of equal complete responses in a corroborated group.
func (r Rule) CompleteResponseThreshold() int { return min(minCompleteResponses, r.threshold) }
