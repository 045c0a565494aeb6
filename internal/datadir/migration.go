package datadir

import (
	"context"
	"errors"
	"fmt"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/xgrdata"
	"github.com/trestle/trestle/messages"
)

// Import adds the records in nodeDir, an XGR node's data directory, to the store of a stopped worker.
func Import(
	ctx context.Context, cfg config.Config, nodeDir string, progress xgrdata.Progress,
) (report xgrdata.Report, err error) {
	target := xgrdata.Target{Policy: cfg.Policy}
	if !cfg.Observer {
		keySet, err := keys.Load(cfg.Keys)
		if err != nil {
			return report, err
		}
		target.Self = messages.Member{Address: keySet.Address(), Key: keySet.BLS.PublicKey()}
	}
	tree, err := xgrdata.Open(nodeDir)
	if err != nil {
		return report, err
	}
	db, err := kv.Open(StorePath(cfg.DataDir), kv.Options{})
	if err != nil {
		return report, describeOpenError(err, cfg.DataDir)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	target.Store = store.New(db)
	if err := target.Store.RegisterNetworks(cfg.Policy); err != nil {
		return report, err
	}
	return xgrdata.Import(ctx, tree, target, progress)
}

// Export writes the store of a stopped worker to outputDir, in an XGR node's file layout.
func Export(ctx context.Context, dataDir, outputDir string, progress xgrdata.Progress) (xgrdata.Exported, error) {
	db, err := OpenReadOnly(dataDir)
	if err != nil {
		return xgrdata.Exported{}, describeOpenError(err, dataDir)
	}
	defer db.Close()
	return xgrdata.Export(ctx, store.New(db), outputDir, progress)
}

// describeOpenError replaces kv.ErrLocked with its remedy, and returns other errors unchanged.
func describeOpenError(err error, dataDir string) error {
	if errors.Is(err, kv.ErrLocked) {
		return fmt.Errorf("the store in %s is in use: stop the worker first", dataDir)
	}
	return err
}
