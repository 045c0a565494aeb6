package kv

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestLargeValuesAreThrottled(t *testing.T) {
	const commitCount, valueSize, depthLimit = 40, 64 << 10, 8
	for _, openErr := range []error{nil, &os.PathError{Op: "read", Err: syscall.EIO}} {
		release := make(chan struct{})
		o := newSmallOptions(injectFaults(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpOpen && strings.HasSuffix(op.Path, ".sst") { // only a compaction reads here
				<-release
				return openErr
			}
			return nil
		})))
		o.mergeMemory, o.tickInterval = depthLimit*valueSize, time.Hour
		db := mustOpen(t, storeDir, o)
		var acked atomic.Int32
		done := make(chan error, 1)
		go func() {
			var err error
			for ; err == nil && acked.Load() < commitCount; acked.Add(1) {
				err = db.Commit([]Op{{encodeUint64(uint64(acked.Load())), make([]byte, valueSize)}})
			}
			done <- err
		}()
		waitUntil(t, func() bool {
			isThrottled := countBlockedGoroutines(`\(\*instance\)\.throttleWrite`) > 0
			return len(done) > 0 || isThrottled && db.current.measureDepth() >= depthLimit
		})
		// A large batch and the memtable before it count as two.
		if depth := db.current.measureDepth(); len(done) > 0 || depth > depthLimit+1 {
			t.Errorf("%d commits left %d tables for one compaction", acked.Load(), depth)
		}
		close(release)
		if err := <-done; !errors.Is(err, errors.Unwrap(openErr)) {
			t.Errorf("got %v, expected %v", err, openErr)
		}
		requireNoError(t, db.Close())
	}
}

// Pebble leaves a few tables unmerged, and the small memtables of a start unflushed, until more is written.
func TestThrottleNeedsPendingCompaction(t *testing.T) {
	const memTableBytes = 8 << 20
	db := mustOpen(t, storeDir, Options{FS: vfs.NewMem(), memTableSize: memTableBytes, mergeMemory: 1})
	for db.current.measureDepth() < minDepth {
		requireNoError(t, db.Commit([]Op{{[]byte("small"), make([]byte, 64<<10)}}))
	}
	done := make(chan error, 1)
	go func() { done <- db.Commit([]Op{{[]byte("large"), make([]byte, memTableBytes)}}) }()
	waitUntil(t, func() bool { return len(done) > 0 })
	requireNoError(t, <-done)
	requireNoError(t, db.Close())
}
