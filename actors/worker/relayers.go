package worker

import (
	"time"

	"github.com/trestle/trestle/actors/discovery"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/registry"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// RelayerDependencies configures relayer authorization. The zero value disables it.
type RelayerDependencies struct {
	Registries []RelayerRegistry
	Endpoints  map[messages.Direction][]discovery.Endpoint
	// Interval is the period of refreshes and discoveries. MaxAge is the staleness limit; zero means none.
	Interval, MaxAge time.Duration
}

// RelayerRegistry is a pair of contracts, and the directions that share it.
type RelayerRegistry struct {
	Name        string
	Directions  []messages.Direction
	EVM, Casper chains.RelayerReader
}

// RegistrySpecs returns the specs of the registry actors, as children of messages.RelayersPath. Without a discovery
// actor they read only on request.
func (d RelayerDependencies) RegistrySpecs() (specs []supervisor.Spec) {
	for _, r := range d.Registries {
		start := registry.New(registry.Config{EVM: r.EVM, Casper: r.Casper, Interval: d.Interval, MaxAge: d.MaxAge})
		specs = append(specs, supervisor.Spec{Name: "registry/" + r.Name, Kind: "registry", New: start})
	}
	return specs
}

func (d RelayerDependencies) listAttestationSubscribers() (paths []string) {
	for _, r := range d.Registries {
		for _, direction := range r.Directions {
			paths = append(paths, messages.DiscoveryPath(direction))
		}
	}
	return paths
}

func buildRelayerSpecs(env *role.Env, deps Dependencies) []supervisor.Spec {
	d := deps.Relayers
	if len(d.Registries) == 0 {
		return nil
	}
	children := d.RegistrySpecs()
	for _, r := range d.Registries {
		for _, direction := range r.Directions {
			config := discovery.Config{
				Direction: direction, Registry: messages.RegistryPath(r.Name),
				Interval: d.Interval, Endpoints: d.Endpoints[direction],
			}
			children = append(children, supervisor.Spec{
				Name: "discovery/" + string(direction),
				Kind: "discovery",
				New:  func(ctx *supervisor.Context) supervisor.Actor { return discovery.New(ctx, env, config) },
			})
		}
	}
	return []supervisor.Spec{{Name: "relayers", Kind: "relayers", Children: children}}
}
