package xgrdata

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	// maxNamesInMemory is how many entries of one directory are read at a time. A directory with no more is walked in
	// lexical order.
	maxNamesInMemory = 32 << 10
	// maxDepth is how many directories may lie between a directory of records and a file. An XGR node creates two.
	maxDepth = 4
)

// openDirectory opens path, and fails instead of blocking if it is a pipe.
func openDirectory(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// listFiles yields the files under dir, relative to the root, in constant memory. A directory deeper than maxDepth is
// yielded as a file.
func (t *Tree) listFiles(dir string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) { t.walkDirectory(dir, 0, yield) }
}

func (t *Tree) walkDirectory(dir string, depth int, yield func(string, error) bool) (canContinue bool) {
	directory, err := openDirectory(filepath.Join(t.root, dir))
	if err == nil {
		defer directory.Close()
	}
	for err == nil {
		var entries []fs.DirEntry
		entries, err = directory.ReadDir(maxNamesInMemory)
		slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
		for _, entry := range entries {
			switch name := entry.Name(); {
			case entry.IsDir() && depth < maxDepth:
				if !t.walkDirectory(dir+"/"+name, depth+1, yield) {
					return false
				}
			case strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".tmp"):
			case !yield(dir+"/"+name, nil):
				return false
			}
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return true
	}
	yield("", fmt.Errorf("cannot list %s: %w", t.root, err))
	return false
}
