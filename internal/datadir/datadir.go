// Package datadir defines the paths in a worker's data directory, and the operations on it that need no running
// worker: backup, restore, usage, import and export.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains"
)

// ErrStoreMissing reports a data directory that a worker has used and that has no store.
var ErrStoreMissing = errors.New("the store is gone, and the signing record with it")

// interchainPath is the subdirectory that XITA's monitors read.
func interchainPath(dataDir string) string { return filepath.Join(dataDir, "interchain") }

// StorePath returns the directory of the database in dataDir.
func StorePath(dataDir string) string { return filepath.Join(interchainPath(dataDir), "store") }

// startMarkerPath is outside interchainPath, so that the marker survives if that is a separate volume and is lost.
func startMarkerPath(dataDir string) string { return filepath.Join(dataDir, "trestle.started") }

// WriteStartMarker records that dataDir has had a store. The store must already be durable.
func WriteStartMarker(dataDir string) error {
	return os.WriteFile(startMarkerPath(dataDir), nil, 0o640)
}

// OpenReadOnly opens the store of a stopped worker without modifying it. If there is no store, the error is
// ErrStoreMissing, or kv.ErrMissing if no worker has ever run in dataDir.
func OpenReadOnly(dataDir string) (*kv.Pebble, error) {
	db, err := kv.Open(StorePath(dataDir), kv.Options{ReadOnly: true})
	if errors.Is(err, kv.ErrMissing) {
		return nil, cmp.Or(checkNeverStarted(dataDir), err)
	} else if err != nil {
		return nil, err
	}
	if err := store.New(db).CheckCompatibility(chains.Policy{}); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// checkNeverStarted returns ErrStoreMissing if dataDir has a file written by a Trestle worker or by an XGR node's.
// Trestle writes none of these files before its store is durable.
func checkNeverStarted(dataDir string) error {
	files := MonitorFiles{dataDir}
	for _, path := range []string{startMarkerPath(dataDir), files.heartbeatPath(), files.statusPath()} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%w: there is no store in %s, though %s shows that a worker has run here; "+
				"check the disk, or restore a backup with `trestle restore`, "+
				"or an XGR node's records with `trestle import`; "+
				"to continue without them, run `trestle restore --empty`", ErrStoreMissing, StorePath(dataDir), path)
		}
	}
	return nil
}

// CheckStore reports, without writing, whether a worker with policy can start on dataDir. An unused directory passes.
func CheckStore(dataDir string, policy chains.Policy) error {
	db, err := OpenReadOnly(dataDir)
	switch {
	case errors.Is(err, kv.ErrMissing):
		return nil
	case errors.Is(err, kv.ErrLocked):
		return fmt.Errorf("the data directory %s is locked by another process: stop it, or use another directory",
			dataDir)
	case err != nil:
		return err
	}
	return errors.Join(store.New(db).CheckCompatibility(policy), db.Close())
}
