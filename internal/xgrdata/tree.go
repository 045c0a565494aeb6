package xgrdata

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/trestle/trestle/internal/textfile"
)

// Limits of an import.
const (
	// MaxFileSize is far above any record that a node writes.
	MaxFileSize = 64 << 10
	// MaxFiles is the maximum number of record files in a tree.
	MaxFiles = 5_000_000
)

// maxHeartbeatAge is the maximum age of a running worker's heartbeat file.
const maxHeartbeatAge = 10 * time.Second

// Tree is the directory tree of an XGR node's record files.
type Tree struct {
	root      string
	fileCount int
}

// Open counts the records under a node's data directory.
func Open(dataDir string) (*Tree, error) {
	t := &Tree{root: filepath.Join(dataDir, treeName)}
	root, err := openDirectory(t.root)
	if err != nil {
		return nil, fmt.Errorf("specify the node's data directory, which contains the directory %s: %w", treeName, err)
	}
	defer root.Close()
	for _, dir := range []string{catalogDir, votesDir, retriesDir, attestationsDir} {
		for _, err := range t.listFiles(dir) {
			if err != nil {
				return nil, err
			}
			t.fileCount++
			if t.fileCount > MaxFiles {
				return nil, fmt.Errorf("%s holds more than the limit of %d files: import a part at a time",
					t.root, MaxFiles)
			}
		}
	}
	return t, nil
}

// isNodeRunning reports whether a worker is writing to the tree.
func (t *Tree) isNodeRunning() bool {
	info, err := os.Stat(filepath.Join(t.root, heartbeatFile))
	return err == nil && time.Since(info.ModTime()) <= maxHeartbeatAge
}

// file is one record's file.
type file struct {
	name string
	data []byte
	// modifiedUnixMilli is in Unix milliseconds, and never in the future.
	modifiedUnixMilli uint64
}

func (t *Tree) readFile(name string) (file, error) {
	path := filepath.Join(t.root, name)
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return file{}, retryableError{err}
	case !info.Mode().IsRegular():
		return file{}, newInvalidFileError("it is not a regular file")
	case info.Size() == 0:
		return file{}, newInvalidFileError("it is empty, as after a power loss")
	case info.Size() > MaxFileSize:
		return file{}, newInvalidFileError("it is over the limit of %d bytes", MaxFileSize)
	}
	data, err := textfile.Read(path, MaxFileSize)
	if _, isOSError := errors.AsType[syscall.Errno](err); isOSError {
		return file{}, retryableError{err}
	} else if err != nil {
		return file{}, invalidFileError{err}
	}
	return file{name, data, uint64(max(min(info.ModTime().UnixMilli(), time.Now().UnixMilli()), 0))}, nil
}
