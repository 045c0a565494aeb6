package worker

import (
	"slices"

	"github.com/trestle/trestle/actors/destination"
	"github.com/trestle/trestle/actors/evidence"
	"github.com/trestle/trestle/actors/gossip"
	"github.com/trestle/trestle/actors/hub"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/journal"
	"github.com/trestle/trestle/actors/quorum"
	"github.com/trestle/trestle/actors/reader"
	"github.com/trestle/trestle/actors/requests"
	"github.com/trestle/trestle/actors/retention"
	"github.com/trestle/trestle/actors/route"
	"github.com/trestle/trestle/actors/source"
	"github.com/trestle/trestle/actors/tokens"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/supervisor"
)

// newLeafSpec returns the spec of an actor that has no children, and whose name is its kind.
func newLeafSpec(kind string, start func(*supervisor.Context) supervisor.Actor) supervisor.Spec {
	return supervisor.Spec{Name: kind, Kind: kind, New: start}
}

func buildRootSpec(env *role.Env, deps Dependencies) supervisor.Spec {
	children := []supervisor.Spec{
		newLeafSpec("hub", func(ctx *supervisor.Context) supervisor.Actor { return hub.New(ctx, env) }),
		newLeafSpec("gossip", func(ctx *supervisor.Context) supervisor.Actor {
			return gossip.New(ctx, env, deps.Transport)
		}),
		newLeafSpec("requests", func(ctx *supervisor.Context) supervisor.Actor { return requests.New(ctx, env) }),
		newLeafSpec("retention", func(ctx *supervisor.Context) supervisor.Actor { return retention.New(ctx, env) }),
	}
	for _, network := range env.Policy.Networks {
		children = append(children, buildNetworkSpec(env, deps, network))
	}
	children = slices.Concat(children,
		buildMonitorSpecs(env, deps), buildCommitteeSpecs(env, deps), buildRelayerSpecs(env, deps))
	return supervisor.Spec{Name: messages.WorkerPath, Kind: "worker", Children: children}
}

// buildNetworkSpec returns the subtree of network. The readers are siblings of the other actors, so that a reader's
// restart affects no other actor.
func buildNetworkSpec(env *role.Env, deps Dependencies, network chains.Network) supervisor.Spec {
	spec := supervisor.Spec{Name: "network/" + network.Name, Kind: "network"}
	canReadTokens := true
	for _, endpoint := range network.Endpoints {
		chain := deps.Reader(network, endpoint)
		_, isTokenReader := chain.(chains.TokenReader)
		canReadTokens = canReadTokens && isTokenReader
		spec.Children = append(spec.Children, supervisor.Spec{
			Name: "reader/" + endpoint.Label,
			Kind: "reader",
			New: func(ctx *supervisor.Context) supervisor.Actor {
				return reader.New(ctx, env, network.Name, endpoint, chain)
			},
		})
	}
	spec.Children = append(spec.Children,
		newLeafSpec("source", func(ctx *supervisor.Context) supervisor.Actor { return source.New(ctx, env, network) }),
		newLeafSpec("evidence", func(ctx *supervisor.Context) supervisor.Actor {
			return evidence.New(ctx, env, network)
		}),
		newLeafSpec("destination", func(ctx *supervisor.Context) supervisor.Actor {
			return destination.New(ctx, env, network)
		}),
	)
	if canReadTokens {
		spec.Children = append(spec.Children, newLeafSpec("tokens", func(ctx *supervisor.Context) supervisor.Actor {
			return tokens.New(ctx, env, network)
		}))
	}
	spec.New = func(ctx *supervisor.Context) supervisor.Actor {
		return &networkSupervisor{ctx, env, deps.Signer, network.Name, canReadTokens}
	}
	spec.Children = append(spec.Children, deps.Committee.buildTransactionSpecs(env, network)...)
	return spec
}

func buildRouteSpec(env *role.Env, resolved *role.ResolvedRoute, signer bls.Signer) supervisor.Spec {
	return supervisor.Spec{Name: "route/" + resolved.Key.String(), Kind: "route-group", Children: []supervisor.Spec{
		newLeafSpec("route", func(ctx *supervisor.Context) supervisor.Actor {
			return route.New(ctx, env, *resolved, signer)
		}),
		newLeafSpec("journal", func(ctx *supervisor.Context) supervisor.Actor {
			return journal.New(ctx, env, *resolved)
		}),
		newLeafSpec("quorum", func(ctx *supervisor.Context) supervisor.Actor { return quorum.New(ctx, env, resolved) }),
	}}
}

// networkSupervisor spawns the actors of the routes that its source discovers.
type networkSupervisor struct {
	ctx            *supervisor.Context
	env            *role.Env
	signer         bls.Signer
	network        string
	hasTokensActor bool
}

func (n *networkSupervisor) Receive(message supervisor.Message) {
	if m, isSpawnRequest := message.(messages.SpawnRoutes); isSpawnRequest {
		for _, key := range m.Keys {
			if resolved, isKnown := n.env.ResolveRoute(key); isKnown {
				n.ctx.Spawn(buildRouteSpec(n.env, &resolved, n.signer))
			}
		}
		if n.hasTokensActor {
			n.ctx.Send(messages.TokensPath(n.network), messages.ResolveTokens{Routes: m.Keys})
		}
		n.ctx.ReplyTo(m).Send(messages.Done{})
	}
}
