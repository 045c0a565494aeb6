package datadir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains"
)

// OpenDump streams a consistent dump of a stopped worker's store.
func OpenDump(dataDir string) (io.ReadCloser, error) {
	db, err := OpenReadOnly(dataDir)
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	go func() {
		_, err := kv.Dump(db, writer)
		writer.CloseWithError(errors.Join(err, db.Close()))
	}()
	return reader, nil
}

// DumpOpener starts a consistent dump of a store.
type DumpOpener func() (io.ReadCloser, error)

// StreamBackup copies the dump that openDump returns to out, and fails unless it matches its checksum. After a failure
// out may hold a part of the dump, which Restore rejects.
func StreamBackup(ctx context.Context, openDump DumpOpener, out io.Writer) (recordCount int, err error) {
	dump, err := openDump()
	if err != nil {
		return 0, err
	}
	defer dump.Close()
	defer context.AfterFunc(ctx, func() { _ = dump.Close() })() // unblocks the read, which reports the failure
	recordCount, err = kv.CheckDump(io.TeeReader(dump, out))
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case errors.Is(err, kv.ErrBadDump):
		return 0, errors.New("the worker aborted the backup, which is incomplete: see its log")
	}
	return recordCount, err
}

// WriteBackup is StreamBackup to a new file at path, and to progress. The file appears only after the dump has matched
// its checksum.
func WriteBackup(ctx context.Context, path string, openDump DumpOpener, progress io.Writer) (int, error) {
	if _, err := os.Lstat(path); err == nil {
		return 0, fmt.Errorf("%s exists, and is never overwritten: choose another name for the backup", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return 0, fmt.Errorf("cannot create %s: %w", path, err)
	}
	defer func() { _ = file.Cleanup() }() // best effort: it removes only the temporary file
	recordCount, err := StreamBackup(ctx, openDump, io.MultiWriter(file, progress))
	if err != nil {
		return 0, err
	}
	return recordCount, file.CloseAtomicallyReplace()
}

// ReplaceStore renames the store of dataDir, calls restore, and returns the previous store's new path, or "" if there
// was none. If restore fails, the previous store is renamed back. A store that is in use is not modified.
func ReplaceStore(dataDir string, restore func() error) (previousPath string, err error) {
	dir := StorePath(dataDir)
	db, err := kv.Open(dir, kv.Options{ReadOnly: true})
	switch {
	case errors.Is(err, kv.ErrLocked):
		return "", err
	case errors.Is(err, kv.ErrMissing):
		return "", restore()
	case err == nil: // any other error is corruption, the usual reason to replace a store
		if err := db.Close(); err != nil {
			return "", err
		}
	}
	previousPath = dir + ".before-" + time.Now().UTC().Format("20060102T150405.000Z")
	if err := os.Rename(dir, previousPath); err != nil {
		return "", err
	}
	err = restore()
	if err == nil {
		return previousPath, nil
	}
	_ = os.Remove(dir) // a failed restore leaves it empty or absent; otherwise the rename reports the error
	return "", errors.Join(err, os.Rename(previousPath, dir))
}

// Restore builds the store of dataDir, which must have none, from backup. It keeps the result only if backup matches
// its checksum, every record decodes, and the stored network identities match policy.
func Restore(dataDir string, policy chains.Policy, backup io.Reader) (recordCount int, err error) {
	dir := StorePath(dataDir)
	existingFiles := listFiles(dir)
	recordCount, err = kv.Restore(dir, backup, kv.Options{})
	if err != nil {
		return 0, err
	}
	db, err := kv.Open(dir, kv.Options{ReadOnly: true})
	if err != nil {
		return 0, err
	}
	defer db.Close()
	restored := store.New(db)
	err = restored.CheckCompatibility(policy)
	if err == nil {
		err = restored.VerifyRecords()
	}
	if err == nil {
		return recordCount, nil
	}
	for _, file := range listFiles(dir) {
		if !slices.Contains(existingFiles, file) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, file)))
		}
	}
	return 0, fmt.Errorf("the backup was not restored: %w", err)
}

// listFiles returns the names in dir, or none if it cannot be read.
func listFiles(dir string) []string {
	names, _ := fs.Glob(os.DirFS(dir), "*") // fails only on a malformed pattern
	return names
}

// RestoreEmpty creates a store that holds only its format version in dataDir, which must have none.
func RestoreEmpty(dataDir string) error {
	var db kv.Memory
	var backup bytes.Buffer
	if err := store.New(&db).RegisterNetworks(chains.Policy{}); err != nil {
		return err
	}
	if _, err := kv.Dump(&db, &backup); err != nil {
		return err
	}
	_, err := Restore(dataDir, chains.Policy{}, &backup)
	return err
}
