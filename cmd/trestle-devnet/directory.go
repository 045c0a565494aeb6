package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
)

// markerFileName is the file that marks a directory as created by `up`, which may then replace its contents. A running
// `up` locks it.
const markerFileName = ".trestle-devnet"

var generatedFilePattern = regexp.MustCompile(`^(devnet\.json|policy\.toml|validator-\d+)$`)

func addDirFlag(command *cobra.Command, dir *string) {
	command.Flags().StringVar(dir, "dir", "", "the devnet's `DIR`")
	command.PreRunE = func(*cobra.Command, []string) error {
		if *dir == "" {
			return errors.New("--dir must name a directory")
		}
		return cli.CheckPaths(*dir)
	}
}

// acquireDirectory locks dir, and removes the files of an earlier devnet, whose chains no longer exist. It removes
// nothing else.
func acquireDirectory(ctx context.Context, dir string) (lock io.Closer, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot use %s: choose another directory: %w", dir, err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var stalePaths []string
	for _, entry := range entries {
		if generatedFilePattern.MatchString(entry.Name()) {
			stalePaths = append(stalePaths, filepath.Join(dir, entry.Name()))
		}
	}
	hasMarker := slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == markerFileName })
	if len(stalePaths) > 0 && !hasMarker {
		return nil,
			fmt.Errorf("%s already exists, and does not belong to a devnet: choose another directory", stalePaths[0])
	}
	for _, path := range append([]string{dir}, stalePaths...) {
		if isListening(ctx, path) {
			return nil, newInUseError(path)
		}
	}
	// A devnet that is still starting does not answer yet.
	lock, err = vfs.Default.Lock(filepath.Join(dir, markerFileName))
	if errors.Is(err, os.ErrPermission) {
		return nil, err
	} else if err != nil {
		return nil, newInUseError(dir)
	}
	for _, path := range stalePaths {
		if err := os.RemoveAll(path); err != nil {
			return nil, errors.Join(err, lock.Close())
		}
	}
	return lock, nil
}

// isListening reports whether a devnet or a worker serves an admin socket in path.
func isListening(ctx context.Context, path string) bool {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return false
	}
	_, err := pingMethod.Call(ctx, path, admin.None{})
	return !errors.Is(err, admin.ErrNotRunning)
}

func newInUseError(path string) error {
	return fmt.Errorf("%s is in use by a running devnet or worker: stop that, or choose another directory", path)
}
