package kv

import (
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// errorLatchFS is the file system of one Pebble instance. Pebble cannot survive a write error: it panics or exits on
// the log and the manifest, and retries a flush without delay. So errorLatchFS reports none. It latches the first
// error, and from then on drops every write and reports success. The disk is left as a power loss would leave it, which
// the next instance recovers from. A caller must check err before it acknowledges a write.
type errorLatchFS struct {
	vfs.FS
	writeLock    sync.RWMutex // read-locked by each write in progress
	cause        atomic.Pointer[error]
	failed       chan struct{}
	droppedFiles sync.Map // names of the files that were never created
	// predecessorsClosed is closed once no earlier instance reads the directory's tables.
	predecessorsClosed <-chan struct{}
}

func (f *errorLatchFS) err() error {
	if cause := f.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (f *errorLatchFS) latchError(cause error) {
	if f.cause.CompareAndSwap(nil, &cause) {
		close(f.failed)
	}
}

// stopWrites returns once the instance can no longer change the disk.
func (f *errorLatchFS) stopWrites() {
	f.latchError(ErrClosed)
	f.writeLock.Lock()
	defer f.writeLock.Unlock()
}

// guardWrite runs change unless an error is latched, and latches its error. It always returns nil.
func (f *errorLatchFS) guardWrite(change func() error) error {
	f.writeLock.RLock()
	defer f.writeLock.RUnlock()
	if f.err() == nil {
		if err := change(); err != nil {
			f.latchError(err)
		}
	}
	return nil
}

// openFile returns the file from open or, once an error is latched, a file in memory. It never fails.
func (f *errorLatchFS) openFile(open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	_ = f.guardWrite(func() error {
		opened, err := open()
		if err == nil {
			file = opened
		}
		return err
	})
	if file == nil {
		file, _ = vfs.NewMem().Create("dropped", vfs.WriteCategoryUnspecified) // Cannot fail.
	}
	return errorLatchFile{file, f}, nil
}

// syncBeforeMarker syncs the directory before a marker file is created or removed. Pebble creates a manifest, creates
// its marker, removes the previous marker, and syncs the directory only then. A power loss could keep a later step and
// lose an earlier one.
func (f *errorLatchFS) syncBeforeMarker(name string) {
	if strings.HasPrefix(f.PathBase(name), "marker.") {
		_ = f.guardWrite(func() error { return syncFile(f.FS.OpenDir(f.PathDir(name))) })
	}
}

func (f *errorLatchFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f.syncBeforeMarker(name)
	file, err := f.openFile(func() (vfs.File, error) { return f.FS.Create(name, category) })
	if f.err() != nil {
		f.droppedFiles.Store(name, nil)
	}
	return file, err
}

// Open fails for a dropped file, whose name the next instance may have reused.
func (f *errorLatchFS) Open(name string, o ...vfs.OpenOption) (vfs.File, error) {
	if _, isDropped := f.droppedFiles.Load(name); isDropped {
		return nil, f.err()
	}
	return f.FS.Open(name, o...)
}

func (f *errorLatchFS) OpenReadWrite(
	name string, category vfs.DiskWriteCategory, o ...vfs.OpenOption,
) (vfs.File, error) {
	return f.openFile(func() (vfs.File, error) { return f.FS.OpenReadWrite(name, category, o...) })
}

func (f *errorLatchFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.openFile(func() (vfs.File, error) { return f.FS.ReuseForWrite(from, to, category) })
}

func (f *errorLatchFS) OpenDir(name string) (vfs.File, error) {
	return f.openFile(func() (vfs.File, error) { return f.FS.OpenDir(name) })
}

func (f *errorLatchFS) Link(from, to string) error {
	return f.guardWrite(func() error { return f.FS.Link(from, to) })
}

func (f *errorLatchFS) Rename(from, to string) error {
	return f.guardWrite(func() error { return f.FS.Rename(from, to) })
}

func (f *errorLatchFS) MkdirAll(dir string, perm os.FileMode) error {
	return f.guardWrite(func() error { return f.FS.MkdirAll(dir, perm) })
}

func (f *errorLatchFS) RemoveAll(name string) error {
	return f.guardWrite(func() error { return f.FS.RemoveAll(name) })
}

// Remove of a table waits until no earlier instance reads it; Pebble calls it in the background. It ignores a failure,
// because the next instance deletes the file.
func (f *errorLatchFS) Remove(name string) error {
	if strings.HasSuffix(name, ".sst") {
		select {
		case <-f.predecessorsClosed:
		case <-f.failed:
		}
	}
	f.syncBeforeMarker(name)
	return f.guardWrite(func() error {
		_ = f.FS.Remove(name)
		return nil
	})
}

// Lock does nothing: the store holds the lock for all its instances.
func (*errorLatchFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (f *errorLatchFS) Unwrap() vfs.FS { return f.FS }

type errorLatchFile struct {
	vfs.File
	latchFS *errorLatchFS
}

func (f errorLatchFile) Write(p []byte) (int, error) {
	return len(p), f.latchFS.guardWrite(func() error { _, err := f.File.Write(p); return err })
}

func (f errorLatchFile) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.latchFS.guardWrite(func() error { _, err := f.File.WriteAt(p, offset); return err })
}

func (f errorLatchFile) Sync() error     { return f.latchFS.guardWrite(f.File.Sync) }
func (f errorLatchFile) SyncData() error { return f.latchFS.guardWrite(f.File.SyncData) }

func (f errorLatchFile) SyncTo(length int64) (isFullSync bool, err error) {
	err = f.latchFS.guardWrite(func() (err error) { isFullSync, err = f.File.SyncTo(length); return err })
	return isFullSync, err
}

// Preallocate ignores a failure: it is a hint, which not every file system supports.
func (f errorLatchFile) Preallocate(offset, length int64) error {
	return f.latchFS.guardWrite(func() error {
		_ = f.File.Preallocate(offset, length)
		return nil
	})
}

func (f errorLatchFile) Close() error {
	if err := f.File.Close(); err != nil {
		f.latchFS.latchError(err)
	}
	return nil
}
