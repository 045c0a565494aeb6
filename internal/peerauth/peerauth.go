// Package peerauth decides whether an address outside the committee may join a private mesh: an authorized relayer
// may, and so may an address that is active in the hub's staking contract.
package peerauth

import (
	"context"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/relayers"
	"github.com/trestle/trestle/messages"
)

// lookupTimeout bounds each of the two lookups of an address.
const lookupTimeout = 3 * time.Second

// Authorizer authorizes peers by address. It is safe for concurrent use.
type Authorizer struct {
	worker      *worker.Worker
	clients     *clients.Pool
	getRelayers func() *config.Relayers
	stakes      *stakeCache
}

// New returns an Authorizer that caches each stake lookup for stakeTTL. getRelayers returns the current [relayers]
// section, or nil.
func New(
	w *worker.Worker, pool *clients.Pool, getRelayers func() *config.Relayers, stakeTTL time.Duration,
) *Authorizer {
	a := &Authorizer{worker: w, clients: pool, getRelayers: getRelayers}
	a.stakes = newStakeCache(stakeTTL, a.fetchIsStaked)
	return a
}

// IsAuthorized reports whether address is an authorized relayer or is staked.
//
// SECURITY: any peer can present an address that it has just generated, so the RPC calls caused here are rate limited.
func (a *Authorizer) IsAuthorized(address common.Address) bool {
	return a.isRelayer(address) || a.stakes.isStaked(address)
}

// isRelayer reports whether an unexpired registry snapshot lists address. It triggers no refresh.
func (a *Authorizer) isRelayer(address common.Address) bool {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	// The error is not needed: a registry that fails to reply has no snapshot, and so authorizes nobody.
	reports, _ := relayers.QueryRegistries(ctx, a.worker.System(), a.getRelayers(), messages.RefreshNever)
	return slices.ContainsFunc(reports, func(report relayers.Report) bool { return report.IsAuthorized(address) })
}

// fetchIsStaked reads from the hub's first endpoint whether address is active in the staking contract.
func (a *Authorizer) fetchIsStaked(address common.Address) (bool, error) {
	policy := a.worker.Policy()
	if policy.Staking == (common.Address{}) {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	hub, _ := policy.Network(policy.Hub) // a valid policy contains its hub
	reader := a.clients.GetReader(hub, hub.Endpoints[0])
	// Any peer can cause this call, so it has the lowest priority.
	node, err := reader.FetchNodeState(rpc.WithPriority(ctx, rpc.PriorityDiagnostic), []common.Address{address})
	_, isStaked := node.Staked[address]
	return isStaked, err
}
