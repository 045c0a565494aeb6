// Package providers sends one query to a network's readers until the providers that answered satisfy the network's
// agreement rule.
package providers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// ErrDemoted is a reader's reply to a Read without AllowDemoted while its endpoint is demoted.
var ErrDemoted = errors.New("the endpoint is demoted")

// Read requests a reader actor to call Run with its endpoint's client. Name is the effect's name.
type Read struct {
	messages.Returns[messages.Done]
	Name         string
	AllowDemoted bool
	Priority     rpc.Priority
	Run          func(context.Context, chains.Reader) error
}

// Client is one actor's access to the readers of a network.
type Client struct {
	Rule agreement.Rule

	ctx        *supervisor.Context
	endpoints  []endpoint
	queryCount int
}

type endpoint struct {
	label, provider, path string
	allowDemoted          bool
}

// NewClient returns the client of network. It omits the endpoints that the rule supersedes.
func NewClient(ctx *supervisor.Context, policy chains.Policy, network chains.Network) *Client {
	client := &Client{ctx: ctx, Rule: agreement.NewRule(policy, network)}
	for _, e := range network.Endpoints {
		if !client.Rule.IsSuperseded(e.Label) {
			path := messages.ReaderPath(network.Name, e.Label)
			client.endpoints = append(client.endpoints, endpoint{label: e.Label, provider: e.Provider, path: path})
		}
	}
	return client
}

// Notify sends message to the readers of all endpoints of provider.
func (c *Client) Notify(provider string, message supervisor.Message) {
	for _, e := range c.endpoints {
		if e.provider == provider {
			c.ctx.Send(e.path, message)
		}
	}
}

// Result is the outcome of a query: at most one response per provider, and the errors of the endpoints that failed.
type Result[T any] struct {
	Responses []agreement.Response[T]
	Failures  []error
}

// HasFailure reports whether any endpoint failed with an error of class.
func (r Result[T]) HasFailure(class rpc.Class) bool {
	return slices.ContainsFunc(r.Failures, func(err error) bool { return rpc.ClassOf(err) == class })
}

// HasEnoughResponses reports whether the providers of responses satisfy the rule, whatever their values.
func (c *Client) HasEnoughResponses[T any](responses []agreement.Response[T]) bool {
	return c.Rule.IsSatisfiedBy(c.Rule.ListProviders(responses))
}

// ErrorOf returns the error for a result in which no group satisfied the rule.
func (c *Client) ErrorOf[T any](result Result[T]) error {
	if c.HasEnoughResponses(result.Responses) {
		return errors.New(messages.ReasonDisagreement.String())
	}
	if len(result.Failures) == 0 {
		return errors.New(messages.ReasonTooFewProviders.String())
	}
	missing := c.Rule.DescribeMissing(c.Rule.ListProviders(result.Responses))
	return fmt.Errorf("%s (%s): %w", messages.ReasonTooFewProviders, missing, result.Failures[0])
}

// FindVerified returns the value that a group satisfying rule has verified. selectResult selects it from a response.
func FindVerified[T any, V comparable](
	rule agreement.Rule, responses []agreement.Response[T], selectResult func(T) messages.CheckResult[V],
) (value V, isVerified bool) {
	group := rule.FindGroup(responses, func(a, b T) bool {
		x, y := selectResult(a), selectResult(b)
		return x.Verdict == messages.Verified && y.Verdict == messages.Verified && x.Value == y.Value
	})
	if group == nil {
		return value, false
	}
	return selectResult(group[0].Value).Value, true
}
