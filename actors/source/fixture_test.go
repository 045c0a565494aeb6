package source

import (
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
)

var providerNames = []string{"a", "b", "c", "d"}

// newRule returns the rule of a spoke with four providers, of which three must agree.
func newRule() agreement.Rule {
	network := chains.Network{Name: "spoke"}
	for _, name := range providerNames {
		network.Endpoints = append(network.Endpoints, chains.Endpoint{Label: name, Provider: name})
	}
	return agreement.NewRule(chains.Policy{Hub: "hub"}, network)
}

func newResponses[T any](values ...T) (responses []agreement.Response[T]) {
	for i, value := range values {
		name := providerNames[i]
		responses = append(responses, agreement.Response[T]{Endpoint: name, Provider: name, Value: value})
	}
	return responses
}
