// Package worker wires the role actors into one validator. The binary and the deterministic harness both start it, and
// differ only in the Dependencies that they pass.
package worker

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/gossip"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// Dependencies holds the configuration and the external resources of a worker.
type Dependencies struct {
	Policy    chains.Policy
	Intervals messages.Intervals
	Store     *store.Store
	Scheme    bls.Scheme
	// Address and Signer are the validator's. An observer has neither.
	Address common.Address
	Signer  bls.Signer
	// Reader returns the reader of one endpoint.
	Reader    func(chains.Network, chains.Endpoint) chains.Reader
	Transport gossip.Transport
	// Observe receives events from any goroutine, and must not block.
	Observe func(messages.Event)
	Runtime supervisor.Options

	Monitor   MonitorDependencies
	Committee CommitteeDependencies
	Relayers  RelayerDependencies
}

// Worker is a running validator. It is safe for concurrent use.
type Worker struct{ tree atomic.Pointer[tree] }

type tree struct {
	system *supervisor.System
	env    *role.Env
}

// Start runs a worker on a store that is already bound to the policy.
func Start(deps Dependencies) *Worker {
	w := &Worker{}
	w.start(deps)
	return w
}

func (w *Worker) start(deps Dependencies) {
	env := &role.Env{
		Policy:    deps.Policy,
		Intervals: deps.Intervals,
		Store:     deps.Store,
		Scheme:    deps.Scheme,
		Observe:   deps.Observe,
		AttestationSubscribers: slices.Concat(
			deps.Committee.listAttestationSubscribers(deps.Policy), deps.Relayers.listAttestationSubscribers(),
		),
	}
	if deps.Signer != nil {
		env.Self = messages.Member{Address: deps.Address, Key: deps.Signer.PublicKey()}
	}
	deps.Monitor.getReaderSummary = w.getReaderSummary
	w.tree.Store(&tree{supervisor.Start(deps.Runtime, buildRootSpec(env, deps)), env})
}

// Restart replaces the actors with new ones that use deps, for example with new endpoints. All state is restored from
// the store, as after a crash, but the listeners and peer connections stay open.
func (w *Worker) Restart(ctx context.Context, deps Dependencies) error {
	if err := w.Stop(ctx); err != nil {
		return err
	}
	w.start(deps)
	return nil
}

// Stop stops the actors and waits for their effects.
func (w *Worker) Stop(ctx context.Context) error { return w.System().Stop(ctx) }

// System returns the running actor system, for status queries and requests.
func (w *Worker) System() *supervisor.System { return w.tree.Load().system }

// Policy returns the current policy.
func (w *Worker) Policy() chains.Policy { return w.tree.Load().env.Policy }

// Intervals returns the current intervals.
func (w *Worker) Intervals() messages.Intervals { return w.tree.Load().env.Intervals }

// Store returns the worker's store, for reading.
func (w *Worker) Store() *store.Store { return w.tree.Load().env.Store }

// Self returns the validator's identity, which is zero for an observer.
func (w *Worker) Self() messages.Member { return w.tree.Load().env.Self }

// ResolvedRoute is a route between two networks of the policy, with the paths of its actors.
type ResolvedRoute = role.ResolvedRoute

// ResolveRoute resolves the route key. It returns false unless the policy contains both of its networks.
func (w *Worker) ResolveRoute(key xita.RouteKey) (ResolvedRoute, bool) {
	return w.tree.Load().env.ResolveRoute(key)
}

// Deliver dispatches inbound to the actors, and reports whether all its frames were accepted. It never blocks.
//
// SECURITY: every frame is untrusted.
func (w *Worker) Deliver(inbound messages.InboundFrames) bool {
	t := w.tree.Load()
	return gossip.Dispatcher{Env: t.env, System: t.system}.Dispatch(inbound)
}
