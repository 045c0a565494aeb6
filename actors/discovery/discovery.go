// Package discovery is the actor that determines which configured endpoints belong to authorized relayers, and sends
// them the attestations of one direction.
package discovery

import (
	"context"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// Endpoint is a configured relayer. It is safe for concurrent use, and its errors are safe to show.
type Endpoint interface {
	Label() string
	// Prove challenges the endpoint, and returns the address whose private key it proved to hold.
	Prove(ctx context.Context) (common.Address, error)
	Send(ctx context.Context, relayer common.Address, frame xita.Frame) error
}

// Config configures a discovery actor.
type Config struct {
	Direction messages.Direction
	// Registry is the path of the direction's registry.
	Registry  string
	Interval  time.Duration
	Endpoints []Endpoint
}

type discovery struct {
	Config
	ctx          *supervisor.Context
	env          *role.Env
	peers        []*peer
	isRefreshing bool
	ageMs        int64
	lastError    string
}

// New starts the discovery of one direction.
func New(ctx *supervisor.Context, env *role.Env, config Config) supervisor.Actor {
	d := &discovery{Config: config, ctx: ctx, env: env}
	for _, endpoint := range config.Endpoints {
		d.peers = append(d.peers, &peer{
			ctx: ctx, env: env, endpoint: endpoint, Label: endpoint.Label(),
		})
	}
	ctx.Describe(d.buildSummary)
	ctx.Every("tick", d.Interval, d.refreshPeers)
	d.refreshPeers()
	return d
}

func (d *discovery) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.AwaitStop:
		d.ctx.ReplyTo(m) // Never answered: the runtime fails the request when this actor stops.
	case messages.Attested:
		for _, attestation := range m.Attestations {
			route, isKnown := d.env.ResolveRoute(attestation.Message.Route)
			if !isKnown || d.env.Policy.Direction(route.Key) != d.Direction {
				continue
			}
			for _, p := range d.peers {
				p.enqueue(xita.CompletedQuorum{Attestation: attestation, Destination: route.Destination.Name})
			}
		}
	}
}

func (d *discovery) refreshPeers() {
	// Repeated at each tick, in case the registry crashed while handling it.
	d.ctx.Send(d.Registry, messages.RetainRegistry{Holder: d.ctx.Path()})
	if d.isRefreshing {
		return
	}
	d.isRefreshing = true
	d.ctx.Ask(d.Registry, messages.GetAuthorization{RefreshMode: messages.RefreshIfDue},
		func(authorization messages.Authorization, err error) {
			if err == nil {
				d.ageMs = authorization.AgeMs
			}
			switch {
			case err != nil:
				d.abortRefresh(err.Error())
			case authorization.Snapshot == nil:
				d.abortRefresh("the registry has no snapshot")
			case authorization.IsExpired:
				d.abortRefresh(fmt.Sprintf("the snapshot has expired, at an age of %d ms", authorization.AgeMs))
			default:
				d.authenticatePeers(authorization)
			}
		})
}

// abortRefresh records reason and leaves the peers unchanged. Attestations are public, so an outage of either chain
// need not suspend sending.
func (d *discovery) abortRefresh(reason string) {
	d.isRefreshing, d.lastError = false, reason
	d.ctx.Log().Warn("cannot refresh relayers: keeping the authenticated endpoints", "reason", reason, "ageMs", d.ageMs)
}

// authenticatePeers suspends the peers that authorization no longer lists, and challenges every endpoint.
func (d *discovery) authenticatePeers(authorization messages.Authorization) {
	d.lastError = ""
	done := role.NewJoin(len(d.peers)+1, func() { d.isRefreshing = false })
	for _, p := range d.peers {
		if p.IsAuthenticated() && !authorization.IsAuthorized(p.Address) {
			p.applyProof(p.Address, authorization, nil)
		}
		d.ctx.Do(supervisor.Effect{Name: "prove"}, p.endpoint.Prove, func(address common.Address, err error) {
			p.applyProof(address, authorization, err)
			done()
		})
	}
	done()
}

func (d *discovery) buildSummary() supervisor.Summary {
	summary := messages.DiscoverySummary{
		Peers: make([]messages.RelayerPeer, len(d.peers)), SnapshotAgeMs: d.ageMs, LastError: d.lastError,
	}
	for i, p := range d.peers {
		summary.Peers[i] = p.RelayerPeer
		summary.Peers[i].Queued = len(p.queue) + p.inFlightCount
	}
	return summary
}
