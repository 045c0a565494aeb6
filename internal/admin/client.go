package admin

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/doctor"
	"github.com/trestle/trestle/internal/relayers"
)

// Each function in this file calls the running worker, and reads the store or the chains directly if none runs.

// FetchUsage measures the store of dataDir. verify is as in UsageRequest.
func FetchUsage(ctx context.Context, dataDir string, verify bool) (datadir.Usage, error) {
	usage, err := GetUsage.Call(ctx, dataDir, UsageRequest{Verify: verify})
	if errors.Is(err, ErrNotRunning) {
		return datadir.ReadUsage(dataDir, verify)
	}
	return usage, err
}

// NewDumpOpener returns a function that opens a dump of the store of dataDir, for a backup.
func NewDumpOpener(ctx context.Context, dataDir string) datadir.DumpOpener {
	return func() (io.ReadCloser, error) {
		dump, err := GetBackup.OpenStream(ctx, dataDir, None{})
		if errors.Is(err, ErrNotRunning) {
			return datadir.OpenDump(dataDir)
		}
		return dump, err
	}
}

// FetchProgress returns the scan progress in cfg.DataDir, which is zero if no worker has ever run there.
func FetchProgress(ctx context.Context, cfg config.Config) (doctor.Progress, error) {
	progress, err := GetProgress.Call(ctx, cfg.DataDir, None{})
	if !errors.Is(err, ErrNotRunning) {
		return progress, err
	}
	db, err := datadir.OpenReadOnly(cfg.DataDir)
	if errors.Is(err, kv.ErrMissing) {
		return doctor.Progress{}, nil
	} else if err != nil {
		return doctor.Progress{}, err
	}
	defer db.Close()
	return doctor.LoadProgress(store.New(db), cfg.Policy)
}

// ListRelayers returns the state of every registry, with its members' balances. forceRefresh is as in RelayersRequest.
func ListRelayers(
	ctx context.Context, cfg config.Config, forceRefresh bool, log *slog.Logger,
) (relayers.Listing, error) {
	pool := clients.NewPool(cfg.Policy, nil)
	defer pool.Close()
	source := relayers.SourceWorker
	reports, err := GetRelayers.Call(ctx, cfg.DataDir, RelayersRequest{ForceRefresh: forceRefresh})
	if errors.Is(err, ErrNotRunning) {
		source = relayers.SourceChains
		reports, err = relayers.FetchReports(ctx, cfg.Relayers, pool)
	}
	for i, report := range reports {
		reports[i].Balances = relayers.FetchBalances(ctx, cfg.Relayers, pool, report, log)
	}
	return relayers.Listing{Source: source, Registries: reports}, err
}
