package kv

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const scratchFile = "SCRATCH"

// storeFilePattern matches the names of a store's files. The directory may contain others.
var storeFilePattern = regexp.MustCompile(
	`^(\d+\.(log|sst)|(MANIFEST|OPTIONS)-\d+|marker\..+|` + commitCountFile + `)$`,
)

// directory is the location of a store.
type directory struct {
	fs   vfs.FS
	path string
}

func (d directory) joinPath(name string) string { return d.fs.PathJoin(d.path, name) }

func (d directory) listFiles() ([]string, error) {
	names, err := d.fs.List(d.path)
	return slices.DeleteFunc(names, func(name string) bool { return !storeFilePattern.MatchString(name) }), err
}

// syncParents makes the directory's parents durable. It skips a parent that cannot be read or synced, since the store
// did not create that one.
func (d directory) syncParents() error {
	for path := d.path; d.fs.PathDir(path) != path; {
		path = d.fs.PathDir(path)
		err := syncFile(d.fs.OpenDir(path))
		isSkipped := errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)
		if err != nil && !isSkipped {
			return err
		}
	}
	return nil
}

// lock takes a flock on the directory itself, which needs no write and so works on a full or read-only disk. Readers
// pass isShared.
func (d directory) lock(isShared bool) (io.Closer, error) {
	dir, err := d.fs.OpenDir(d.path)
	if err != nil {
		return nil, err
	}
	if dir.Fd() == vfs.InvalidFd { // a file system in memory
		_ = dir.Close() // Nothing was written.
		return d.fs.Lock(d.joinPath("LOCK"))
	}
	mode := syscall.LOCK_EX
	if isShared {
		mode = syscall.LOCK_SH
	}
	if err := syscall.Flock(int(dir.Fd()), mode|syscall.LOCK_NB); err != nil {
		_ = dir.Close() // Nothing was written.
		return nil, err
	}
	return dir, nil
}

// removeFiles removes all of the store's files except the commit count.
func (d directory) removeFiles() error {
	names, err := d.listFiles()
	for _, name := range names {
		if name != commitCountFile {
			err = cmp.Or(err, d.fs.Remove(d.joinPath(name)))
		}
	}
	return cmp.Or(err, syncFile(d.fs.OpenDir(d.path)))
}

// syncLogs makes durable what a killed process wrote and never synced, before anyone reads it.
func (d directory) syncLogs() error {
	names, err := d.listFiles()
	for _, name := range names {
		if strings.HasSuffix(name, ".log") {
			err = cmp.Or(err, syncFile(d.fs.Open(d.joinPath(name))))
		}
	}
	return err
}

func (d directory) writeScratch(content []byte) error {
	file, err := d.fs.Create(d.joinPath(scratchFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return cmp.Or(err, file.Sync(), file.Close())
}

// probeFreeSpace writes and removes size bytes. It precedes a recovery, so that failed recoveries leave no partial
// files on a full disk.
func (d directory) probeFreeSpace(size int) error {
	defer func() { _ = d.fs.Remove(d.joinPath(scratchFile)) }() // The next probe overwrites a leftover.
	return d.writeScratch(make([]byte, size))
}

// newReadError wraps the cause of a failed read. Any cause other than an operating system error is ErrDamaged.
func (d directory) newReadError(cause error) error {
	if errors.Is(cause, ErrDamaged) {
		return cause
	}
	if errno, ok := errors.AsType[syscall.Errno](cause); ok && errno != syscall.ENOENT {
		return fmt.Errorf("cannot read the store in %s: %w; check the disk, and the owner of the files", d.path, cause)
	}
	detail := strings.Join(strings.Fields(cause.Error()), " ")
	return fmt.Errorf("%w: %s: %s; move it aside and restore a backup with `trestle restore`",
		ErrDamaged, d.path, detail)
}

func (d directory) newWriteError(cause error) error {
	remedy := "check the disk, and the owner of the files"
	if errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, syscall.EDQUOT) {
		remedy = "free some space"
	}
	return fmt.Errorf("cannot write the store in %s: %w; %s", d.path, cause, remedy)
}
