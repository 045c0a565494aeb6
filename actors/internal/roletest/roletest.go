// Package roletest builds agreement rules and provider responses for the roles' table tests.
package roletest

import (
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
)

// NewRule returns the majority rule of a spoke with providerCount providers, named "a", "b" and so on.
func NewRule(providerCount int) agreement.Rule {
	network := chains.Network{Name: "spoke"}
	for i := range providerCount {
		name := string(rune('a' + i))
		network.Endpoints = append(network.Endpoints, chains.Endpoint{Label: name, Provider: name})
	}
	return agreement.NewRule(chains.Policy{Hub: "hub"}, network)
}

// NewResponses returns values as the responses of the providers "a", "b" and so on.
func NewResponses[T any](values ...T) (responses []agreement.Response[T]) {
	for i, value := range values {
		name := string(rune('a' + i))
		responses = append(responses, agreement.Response[T]{Endpoint: name, Provider: name, Value: value})
	}
	return responses
}
