package kv

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const storeDir = "/data/store"

// newSmallOptions makes a few commits enough for log rotations, flushes and compactions.
func newSmallOptions(fs vfs.FS) Options {
	return Options{FS: fs, memTableSize: 32 << 10, tickInterval: time.Millisecond}
}

type failureReporter interface {
	Helper()
	Fatal(...any)
}

func requireNoError(t failureReporter, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t failureReporter, dir string, o Options) *Pebble {
	t.Helper()
	db, err := Open(dir, o)
	requireNoError(t, err)
	return db
}

// buildStepOps returns commit n of a test run: it adds a record, replaces another and deletes a third.
func buildStepOps(n int) []Op {
	value := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(value)
	return []Op{
		{fmt.Appendf(nil, "record/%04d", n), value},
		{[]byte("cursor"), fmt.Append(nil, n)},
		{fmt.Appendf(nil, "pending/%04d", n), []byte{}},
		{Key: fmt.Appendf(nil, "pending/%04d", n-1)},
	}
}

func commitSteps(t failureReporter, db DB, from, to int) {
	t.Helper()
	for n := from; n <= to; n++ {
		requireNoError(t, db.Commit(buildStepOps(n)))
	}
}

func readAll(db DB) (map[string]string, error) {
	all := map[string]string{}
	return all, db.Scan(nil, nil, func(key, value []byte) bool { all[string(key)] = string(value); return true })
}

// countSteps returns how many steps db holds, and fails unless it holds exactly those, each one complete.
func countSteps(t failureReporter, db DB) (n int) {
	t.Helper()
	got, err := readAll(db)
	requireNoError(t, err)
	_, _ = fmt.Sscan(got["cursor"], &n)
	var model Memory
	commitSteps(t, &model, 1, n)
	if expected, _ := readAll(&model); !maps.Equal(got, expected) {
		t.Fatal("the store does not hold exactly the first", n, "steps")
	}
	return n
}

func readFiles(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	requireNoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		requireNoError(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

func TestMemoryAndPebbleAgree(t *testing.T) {
	key := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 'c', 'r', 0xff}), 1, 3)
	bound := rapid.OneOf(rapid.Just([]byte(nil)), rapid.Just([]byte{}), key)
	value := rapid.SampledFrom([][]byte{nil, {}, {1}, {2, 3}, bytes.Repeat([]byte{4}, 9000)})
	op := rapid.Custom(func(t *rapid.T) Op { return Op{key.Draw(t, "key"), value.Draw(t, "value")} })
	rapid.Check(t, func(t *rapid.T) {
		o := newSmallOptions(vfs.NewMem())
		disk, memory := mustOpen(t, storeDir, o), new(Memory)
		defer func() { requireNoError(t, disk.Close()) }()
		assertSame := func(t *rapid.T, query func(DB) []any) {
			if got, expected := fmt.Sprintf("%#v", query(disk)), fmt.Sprintf("%#v", query(memory)); got != expected {
				t.Fatalf("Pebble: %s\nMemory: %s", got, expected)
			}
		}
		describeValue := func(value []byte) string { return fmt.Sprint(value == nil, len(value)) }
		t.Repeat(map[string]func(*rapid.T){
			"commit": func(t *rapid.T) {
				ops := rapid.SliceOfN(op, 0, 6).Draw(t, "ops")
				assertSame(t, func(db DB) []any { return []any{db.Commit(ops)} })
			},
			"get": func(t *rapid.T) {
				k := bound.Draw(t, "key")
				assertSame(t, func(db DB) []any { v, err := db.Get(k); return []any{describeValue(v), err} })
			},
			"range": func(t *rapid.T) {
				from, to, limit := bound.Draw(t, "from"), bound.Draw(t, "to"), rapid.IntRange(1, 20).Draw(t, "limit")
				assertSame(t, func(db DB) (seen []any) {
					err := db.Scan(from, to, func(k, v []byte) bool {
						seen = append(seen, string(k)+describeValue(v))
						return len(seen) < limit
					})
					k, v, lastErr := db.Last(from, to)
					return append(seen, err, k, describeValue(v), lastErr)
				})
			},
			"reopen": func(t *rapid.T) {
				if rapid.IntRange(0, 7).Draw(t, "reopen chance") == 7 {
					requireNoError(t, disk.Close())
					disk = mustOpen(t, storeDir, o)
				}
			},
		})
	})
}

func TestScanIsSnapshotIsolated(t *testing.T) {
	disk := mustOpen(t, storeDir, newSmallOptions(vfs.NewMem()))
	defer disk.Close()
	for _, db := range []DB{disk, new(Memory)} {
		commitSteps(t, db, 1, 3)
		seen := 0
		requireNoError(t, db.Scan([]byte("record/"), nil, func(_, _ []byte) bool {
			seen++
			commitSteps(t, db, 3+seen, 3+seen)
			return seen < 10
		}))
		if seen != 3 {
			t.Errorf("%T: the scan saw %d records, expected the 3 that it began with", db, seen)
		}
	}
}

// countBlockedGoroutines counts the goroutines that are blocked in a select of function, a regular expression.
func countBlockedGoroutines(function string) int {
	stacks := make([]byte, 1<<20)
	return len(regexp.MustCompile(`\[select.*\n.*`+function).FindAll(stacks[:runtime.Stack(stacks, true)], -1))
}

func isLogSync(op errorfs.Op) bool {
	return strings.HasSuffix(op.Path, ".log") && (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData)
}

func TestGroupCommitIsInvisibleUntilSynced(t *testing.T) {
	var shouldBlockSync atomic.Bool
	var syncCount atomic.Int32
	entered, release := make(chan struct{}), make(chan struct{})
	db := mustOpen(t, storeDir, Options{FS: injectFaults(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isLogSync(op) {
			syncCount.Add(1)
			if shouldBlockSync.Swap(false) {
				close(entered)
				<-release
			}
		}
		return nil
	}))})
	defer db.Close()
	shouldBlockSync.Store(true)
	done := make(chan error)
	go func() { done <- db.Commit(buildStepOps(1)) }()
	<-entered
	waitUntil(t, func() bool { // Pebble itself shows the write by now
		_, closer, err := db.current.db.Get(encodeDataKey([]byte("cursor")))
		return err == nil && closer.Close() == nil
	})
	if countSteps(t, db) != 0 {
		t.Error("a reader saw a write before its sync")
	}
	const queuedCommitCount = 50
	var finished sync.WaitGroup
	for range queuedCommitCount {
		finished.Go(func() {
			if err := db.Commit(buildStepOps(1)); err != nil {
				t.Error(err)
			}
		})
	}
	waitUntil(t, func() bool { return countBlockedGoroutines(`\(\*Pebble\)\.Commit`) == queuedCommitCount })
	syncCount.Store(0)
	close(release)
	requireNoError(t, <-done)
	finished.Wait()
	if countSteps(t, db) != 1 || syncCount.Load() != 1 {
		t.Errorf("%d commits took %d syncs", queuedCommitCount, syncCount.Load())
	}
}

func TestWriterLockIsExclusive(t *testing.T) {
	dir := t.TempDir()
	db := mustOpen(t, dir, Options{})
	for _, o := range []Options{{}, {ReadOnly: true}} {
		if _, err := Open(dir, o); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), dir) {
			t.Errorf("read-only %v: %v", o.ReadOnly, err)
		}
	}
	requireNoError(t, db.Close())
	if _, err := db.Get([]byte("k")); !errors.Is(err, ErrClosed) || !errors.Is(db.Commit(buildStepOps(1)), ErrClosed) {
		t.Errorf("a closed store did not return ErrClosed: %v", err)
	}
	requireNoError(t, mustOpen(t, dir, Options{}).Close())
}

func TestReadOnlyChangesNothing(t *testing.T) {
	dir := t.TempDir()
	for _, absent := range []string{dir, filepath.Join(dir, "absent")} {
		if _, err := Open(absent, Options{ReadOnly: true}); !errors.Is(err, ErrMissing) || len(readFiles(t, dir)) > 0 {
			t.Fatalf("%s: %v", absent, err)
		}
	}
	db := mustOpen(t, dir, newSmallOptions(nil))
	commitSteps(t, db, 1, 20)
	requireNoError(t, db.Close())
	before := readFiles(t, dir)
	disk := injectFaults(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isWriteOp(op) || op.Kind == errorfs.OpRemove {
			t.Errorf("a reader changed %s", op.Path)
		}
		return nil
	}))
	db = mustOpen(t, dir, Options{ReadOnly: true, FS: disk})
	requireNoError(t, db.Verify())
	usage, err := db.DiskUsage()
	requireNoError(t, err)
	if countSteps(t, db) != 20 || !errors.Is(db.Commit(buildStepOps(21)), ErrReadOnly) ||
		usage.Store < 20*3000 || usage.Free == 0 {
		t.Errorf("usage %+v, or the wrong contents", usage)
	}
	requireNoError(t, db.Close())
	if !maps.Equal(before, readFiles(t, dir)) {
		t.Error("the files changed")
	}
}

func TestTablesAreCompacted(t *testing.T) {
	db := mustOpen(t, storeDir, newSmallOptions(vfs.NewMem()))
	defer db.Close()
	commitSteps(t, db, 1, 200)
	waitUntil(t, func() bool {
		metrics := db.current.db.Metrics()
		return metrics.Compact.Count > 1 && metrics.Levels[0].Sublevels < 4
	})
}

func TestLimits(t *testing.T) {
	db := mustOpen(t, storeDir, Options{FS: vfs.NewMem()})
	defer db.Close()
	key, value := make([]byte, MaxKeySize+1), make([]byte, MaxValueSize+1)
	for _, op := range []Op{{nil, value[:1]}, {key, value[:1]}, {key[:1], value}} {
		if err := db.Commit(append(buildStepOps(1), op)); !errors.Is(err, ErrLimit) || countSteps(t, db) != 0 {
			t.Errorf("key of %d and value of %d bytes: %v", len(op.Key), len(op.Value), err)
		}
	}
	requireNoError(t, db.Commit([]Op{{key[1:], value[1:]}}))
	if got, err := db.Get(key[1:]); len(got) != MaxValueSize {
		t.Errorf("read %d bytes: %v", len(got), err)
	}
}

func BenchmarkOpen(b *testing.B) {
	for _, records := range []int{1000, 1_000_000} {
		dir, random := b.TempDir(), rand.NewChaCha8([32]byte{})
		db := mustOpen(b, dir, Options{})
		for range records / 1000 {
			ops := make([]Op, 1000)
			for i := range ops {
				record := make([]byte, 32+200)
				_, _ = random.Read(record)
				ops[i] = Op{record[:32], record[32:]}
			}
			requireNoError(b, db.Commit(ops))
		}
		requireNoError(b, db.Close())
		b.Run(fmt.Sprint(records), func(b *testing.B) {
			for b.Loop() {
				requireNoError(b, mustOpen(b, dir, Options{}).Close())
			}
		})
	}
}
