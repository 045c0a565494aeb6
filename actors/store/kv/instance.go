package kv

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	memTableSize = 2 << 20  // also bounds the log that a start replays
	cacheSize    = 32 << 20 // holds the memtables, and the index blocks of a million transfers
	// The bytes that a batch needs for each op's kind, prefix and lengths, and for its header and the commit counters.
	opOverhead, batchOverhead = 16, 64
)

// instance is one open pebble.DB. The store replaces it after a failed write.
type instance struct {
	db        *pebble.DB
	options   *pebble.Options
	latchFS   *errorLatchFS
	countFile vfs.File // nil unless the instance writes
	commits   uint64

	compactor                 *compactor
	mergeMemory, largestValue int
	bytesSinceThrottle        uint64 // bytes written since throttleWrite last checked the depth

	// view is the state after the last synced commit; readers clone it. Pebble's own state would show them a batch
	// before its sync and, once an error is latched, tables that were never written.
	view    *pebble.Iterator
	readers sync.WaitGroup
	closed  chan struct{} // closed when this instance and all earlier ones are closed
}

// openInstance opens Pebble, and checks that it holds every acknowledged commit.
func (p *Pebble) openInstance(isReadOnly bool, acknowledgedCommits uint64) (*instance, error) {
	inst := &instance{
		latchFS:     &errorLatchFS{FS: p.dir.fs, failed: make(chan struct{})},
		mergeMemory: cmp.Or(p.options.mergeMemory, mergeMemory),
		closed:      make(chan struct{}),
	}
	if p.current != nil {
		inst.latchFS.predecessorsClosed = p.current.closed
	} else {
		predecessorsClosed := make(chan struct{})
		close(predecessorsClosed)
		inst.latchFS.predecessorsClosed = predecessorsClosed
	}
	inst.options = p.newPebbleOptions(inst)
	inst.options.ReadOnly, inst.options.ErrorIfNotExists = isReadOnly, acknowledgedCommits > 0
	err := inst.start(p.dir, acknowledgedCommits)
	if latchedErr := inst.latchFS.err(); latchedErr != nil {
		err = p.dir.newWriteError(latchedErr)
	} else if err != nil {
		err = p.dir.newReadError(err)
	}
	if err != nil {
		inst.latchFS.stopWrites()
		_ = inst.close() // err is the cause to report.
		return nil, err
	}
	return inst, nil
}

func (inst *instance) start(dir directory, acknowledgedCommits uint64) (err error) {
	defer func() {
		if panicValue := recover(); panicValue != nil {
			err = fmt.Errorf("%v", panicValue)
		}
	}()
	inst.compactor = newCompactor()
	inst.options.Experimental.CompactionScheduler = inst.compactor
	inst.db, err = pebble.Open(dir.path, inst.options)
	if err != nil {
		return err
	}
	inst.commits, err = verifyCommitCount(inst.db, acknowledgedCommits)
	if err != nil {
		return err
	}
	if !inst.options.ReadOnly {
		// latchFS keeps the errors of these calls, and openInstance checks it.
		inst.countFile, _ = inst.latchFS.OpenReadWrite(dir.joinPath(commitCountFile), vfs.WriteCategoryUnspecified)
		// The commit count that was read may be unsynced, so the disk may still hold commitCountCreating.
		if inst.commits > 0 {
			_, _ = inst.countFile.WriteAt(encodeCommitCount(inst.commits), 0)
			_ = inst.countFile.Sync()
		}
	}
	inst.view, err = inst.db.NewIter(nil)
	inst.compactor.start(inst.latchFS.failed)
	return err
}

func (p *Pebble) newPebbleOptions(inst *instance) *pebble.Options {
	o := &pebble.Options{
		FS:                    inst.latchFS,
		FormatMajorVersion:    pebble.FormatValueSeparation, // named, so that a newer Pebble changes no file
		Merger:                sumMerger,
		Logger:                pebbleLog{p.log},
		CacheSize:             cacheSize,
		MemTableSize:          uint64(cmp.Or(p.options.memTableSize, memTableSize)),
		MaxOpenFiles:          256,
		MaxManifestFileSize:   1 << 20,
		L0StopWritesThreshold: math.MaxInt32, // see throttleWrite
		DisableTableStats:     true,          // collecting them opens every table at each start
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				if inst.latchFS.err() == nil { // Otherwise it is a table whose writes were dropped.
					cause := fmt.Errorf("%s: %w", p.dir.fs.PathBase(info.Path), info.Details)
					p.setWriteError(p.dir.newReadError(cause))
				}
			},
			BackgroundError: inst.latchFS.latchError,
		},
	}
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // the other levels inherit it
	o.EnsureDefaults()
	return o
}

// apply writes one synced batch, and returns the view that includes it.
func (inst *instance) apply(group []commitRequest) (*pebble.Iterator, error) {
	size, largestValue := 0, 0
	for _, r := range group {
		for _, op := range r.ops {
			size, largestValue = size+len(op.Key)+len(op.Value)+opOverhead, max(largestValue, len(op.Value))
		}
	}
	inst.throttleWrite(size, largestValue)
	batch := inst.db.NewBatchWithSize(size + batchOverhead) // Growing would allocate up to twice the size.
	defer batch.Close()
	err := cmp.Or(
		batch.Set([]byte(lastKey), encodeUint64(inst.commits+1), nil),
		batch.Merge([]byte(countKey), encodeUint64(1), nil),
	)
	var key []byte
	for _, r := range group {
		for _, op := range r.ops {
			key = append(append(key[:0], dataPrefix), op.Key...)
			if op.Value == nil {
				err = cmp.Or(err, batch.Delete(key, nil))
			} else {
				err = cmp.Or(err, batch.Set(key, op.Value, nil))
			}
		}
	}
	if err := cmp.Or(err, inst.latchFS.err()); err != nil {
		return nil, err
	}
	if err := batch.Commit(pebble.Sync); err != nil {
		return nil, err
	}
	view, err := inst.db.NewIter(nil)
	if err != nil {
		return nil, err
	}
	if err := inst.latchFS.err(); err != nil {
		_ = view.Close() // err is the cause to report.
		return nil, err
	}
	inst.commits++
	return view, nil
}

func (inst *instance) close() (err error) {
	inst.readers.Wait()
	if inst.view != nil {
		err = inst.view.Close()
	}
	if inst.countFile != nil {
		err = cmp.Or(err, inst.countFile.Sync(), inst.countFile.Close())
	}
	if inst.db != nil {
		err = cmp.Or(err, inst.db.Close())
	}
	return err
}

// closeAfterPredecessors closes the instance once its readers are done, and then waits for all earlier instances to
// close.
func (inst *instance) closeAfterPredecessors() error {
	defer close(inst.closed)
	err := inst.close()
	<-inst.latchFS.predecessorsClosed
	return err
}

type pebbleLog struct{ log *slog.Logger }

func (l pebbleLog) Infof(format string, args ...any)  { l.print(slog.LevelDebug, format, args) }
func (l pebbleLog) Errorf(format string, args ...any) { l.print(slog.LevelWarn, format, args) }

// Fatalf must not return. errorLatchFS hides write errors, so only a broken invariant in Pebble leads here.
func (pebbleLog) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (l pebbleLog) print(level slog.Level, format string, args []any) {
	l.log.Log(context.Background(), level, "pebble", "event", fmt.Sprintf(format, args...))
}
