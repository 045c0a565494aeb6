// Package relayers builds the readers of the configured relayer registries, and reports the registries' state to the
// command line and to Prometheus.
package relayers

import (
	"context"
	"errors"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/chains/relayers/casper"
	"github.com/trestle/trestle/chains/relayers/locker"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/messages"
)

// ErrDisabled reports a configuration without a [relayers] section.
var ErrDisabled = errors.New("relayer admission is off: add a [relayers] section to the configuration")

// Connections is a list of clients that are closed together.
type Connections []interface{ Close() }

// Close closes every client.
func (c Connections) Close() {
	for _, client := range c {
		client.Close()
	}
}

// NewDependencies returns the readers of the registries in settings, and the Casper clients, which the caller must
// close. The EVM clients belong to pool. newHook may be nil.
func NewDependencies(
	settings *config.Relayers, pool *clients.Pool, newHook clients.HookFactory,
) (worker.RelayerDependencies, Connections) {
	dependencies := worker.RelayerDependencies{Interval: settings.Refresh, MaxAge: settings.MaxAge}
	var connections Connections
	for _, registry := range settings.Registries {
		casperReader := newCasperReader(settings, registry, newHook)
		dependencies.Registries = append(dependencies.Registries, worker.RelayerRegistry{
			Name: registry.Name, Directions: registry.Directions,
			EVM: newLockerReader(settings, registry, pool), Casper: casperReader,
		})
		connections = append(connections, casperReader)
	}
	return dependencies, connections
}

func newLockerReader(settings *config.Relayers, registry config.Registry, pool *clients.Pool) *locker.Reader {
	return locker.New(locker.Config{
		Client:  pool.GetReader(registry.Network, registry.EVM).Client(),
		ChainID: registry.Network.ChainID, Address: registry.Locker, Limits: settings.Limits,
	})
}

func newCasperReader(settings *config.Relayers, registry config.Registry, newHook clients.HookFactory) *casper.Reader {
	registry.Casper.Provider = registry.Casper.Label
	readerConfig := casper.Config{
		Endpoint: registry.Casper, ChainName: registry.ChainName, Package: registry.Package,
		Layout: settings.Layout, Limits: settings.Limits,
	}
	if newHook != nil {
		readerConfig.OnCall = newHook(chains.Network{Name: registry.ChainName}, registry.Casper)
	}
	return casper.New(readerConfig)
}

// IsEventProcessed reads from Casper whether the contract of direction has processed eventID. direction may be empty
// if both directions share one contract.
func IsEventProcessed(
	ctx context.Context, settings *config.Relayers, direction messages.Direction, eventID common.Hash,
) (bool, error) {
	if settings == nil {
		return false, ErrDisabled
	}
	for _, registry := range settings.Registries {
		if len(registry.Directions) > 1 || registry.Directions[0] == direction {
			reader := newCasperReader(settings, registry, nil)
			defer reader.Close()
			return reader.IsProcessed(ctx, eventID)
		}
	}
	return false, errors.New("each direction has its own contract: choose one with --direction")
}
