package relayers

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

const (
	// unknownBalance is shown for a balance that could not be read.
	unknownBalance = "unknown"
	// balanceTimeout bounds the delay that one registry's balances add to a listing.
	balanceTimeout = 2 * time.Second
)

// Report is the state of one registry.
type Report struct {
	Name       string               `json:"name"`
	Directions []messages.Direction `json:"directions"`
	messages.Authorization
	// Balances holds each member's balance on the locker's chain, in wei, or "unknown". It is for display only.
	Balances map[common.Address]string `json:"balances,omitempty"`
}

// Source is the origin of a Listing.
type Source string

// A listing comes from the running worker's snapshots, or directly from the chains if no worker is running.
const (
	SourceWorker Source = "worker"
	SourceChains Source = "chains"
)

// Listing is the state of all registries.
type Listing struct {
	Source     Source   `json:"source"`
	Registries []Report `json:"registries"`
}

// QueryRegistries queries the registry actors in system concurrently. A registry that fails to reply is reported
// without a snapshot, and its error is joined into the returned error. A nil settings yields ErrDisabled.
func QueryRegistries(
	ctx context.Context, system *supervisor.System, settings *config.Relayers, mode messages.RefreshMode,
) ([]Report, error) {
	if settings == nil {
		return nil, ErrDisabled
	}
	reports, errs := make([]Report, len(settings.Registries)), make([]error, len(settings.Registries))
	var group sync.WaitGroup
	for i, registry := range settings.Registries {
		reports[i] = Report{Name: registry.Name, Directions: registry.Directions}
		group.Go(func() {
			path, request := messages.RegistryPath(registry.Name), messages.GetAuthorization{RefreshMode: mode}
			reports[i].Authorization, errs[i] = supervisor.Call(ctx, system, path, request)
		})
	}
	group.Wait()
	return reports, errors.Join(errs...)
}

// FetchReports reads the registries without a worker, by running the registry actors for one refresh.
func FetchReports(ctx context.Context, settings *config.Relayers, pool *clients.Pool) ([]Report, error) {
	if settings == nil {
		return nil, ErrDisabled
	}
	dependencies, connections := NewDependencies(settings, pool, nil)
	defer connections.Close()
	root := supervisor.Spec{Name: messages.RelayersPath, Kind: "relayers", Children: dependencies.RegistrySpecs()}
	system := supervisor.Start(supervisor.Options{Log: slog.New(slog.DiscardHandler)}, root)
	reports, err := QueryRegistries(ctx, system, settings, messages.RefreshAlways)
	return reports, errors.Join(err, system.Stop(context.WithoutCancel(ctx)))
}

// FetchBalances returns the value for report.Balances. It returns nil if report has no snapshot, or if settings lacks
// its registry because the configuration file has changed since the worker loaded it.
func FetchBalances(
	ctx context.Context, settings *config.Relayers, pool *clients.Pool, report Report, log *slog.Logger,
) map[common.Address]string {
	if settings == nil || report.Snapshot == nil {
		return nil
	}
	index := slices.IndexFunc(settings.Registries, func(r config.Registry) bool { return r.Name == report.Name })
	if index < 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, balanceTimeout)
	defer cancel()
	reader := newLockerReader(settings, settings.Registries[index], pool)
	balances := map[common.Address]string{}
	var group sync.WaitGroup
	var mu sync.Mutex
	for _, member := range report.Snapshot.Members {
		group.Go(func() {
			balance, err := reader.FetchBalance(ctx, member)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				log.Debug("cannot read a relayer's balance", "relayer", member, "error", err)
				balances[member] = unknownBalance
				return
			}
			balances[member] = balance.String()
		})
	}
	group.Wait()
	return balances
}
