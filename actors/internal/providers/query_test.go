package providers

import (
	"slices"
	"testing"

	"github.com/trestle/trestle/chains"
)

func TestSelectNext(t *testing.T) {
	type endpoints = []chains.Endpoint
	a, b, c := chains.Endpoint{Label: "a", Provider: "a"}, chains.Endpoint{Label: "b", Provider: "b"},
		chains.Endpoint{Label: "c", Provider: "c"}
	secondOfA := chains.Endpoint{Label: "a2", Provider: "a"}
	ownB, ownC, requiredC := b, c, c
	ownB.IsOwn, ownC.IsOwn, requiredC.IsRequired = true, true, true
	tests := []struct {
		name      string
		endpoints endpoints
		expected  []string
	}{
		{"policy order", endpoints{a, b, c}, []string{"a", "b"}},
		{"one endpoint per provider", endpoints{a, secondOfA, b, c}, []string{"a", "b"}},
		{"required first", endpoints{a, b, requiredC}, []string{"c", "a"}},
		{"one own provider first", endpoints{a, ownB, ownC}, []string{"b", "a"}},
		{"required before own", endpoints{a, ownB, requiredC}, []string{"c", "b"}},
	}
	for _, test := range tests {
		policy, network := chains.Policy{Hub: "hub"}, chains.Network{Name: "spoke", Endpoints: test.endpoints}
		client := NewClient(nil, policy, network)
		running := call[int]{client: client, queue: client.endpoints, targetCount: client.Rule.Threshold()}
		var actual []string
		for index := running.selectNext(); index >= 0; index = running.selectNext() {
			actual = append(actual, running.queue[index].label)
			running.pending = append(running.pending, running.queue[index])
			running.queue = slices.Delete(running.queue, index, index+1)
		}
		if !slices.Equal(actual, test.expected) {
			t.Errorf("%s: selected %v, expected %v", test.name, actual, test.expected)
		}
	}
}
