package kv

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

const stepCount = 24

func isWriteOp(op errorfs.Op) bool {
	return slices.Contains([]errorfs.OpKind{
		errorfs.OpCreate, errorfs.OpLink, errorfs.OpRename, errorfs.OpReuseForWrite, errorfs.OpFileWrite,
		errorfs.OpFileWriteAt, errorfs.OpFileSync, errorfs.OpFileSyncData, errorfs.OpFileSyncTo,
	}, op.Kind)
}

// injectFaults is errorfs.Wrap, which by itself misses the writes to a recycled log.
func injectFaults(fs vfs.FS, injector errorfs.Injector) vfs.FS {
	return injectingFS{errorfs.Wrap(fs, injector)}
}

type injectingFS struct{ *errorfs.FS }

func (f injectingFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := f.Rename(from, to); err != nil {
		return nil, err
	}
	return f.OpenReadWrite(to, category)
}

// waitUntil polls condition. Pebble's goroutines run on the real clock.
func waitUntil(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timeout waiting for the condition")
		}
	}
}

func TestPowerLossKeepsAcknowledgedCommits(t *testing.T) {
	type crashImage struct {
		disk  *vfs.MemFS
		acked int
	}
	var (
		mu          sync.Mutex
		crashImages []crashImage
		acked       atomic.Int64
	)
	disk, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2))
	o := newSmallOptions(injectFaults(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isWriteOp(op) || op.Kind == errorfs.OpRemove {
			mu.Lock()
			defer mu.Unlock()
			for _, keptPercent := range []int{0, 50} {
				n := int(acked.Load())
				clone := disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: keptPercent, RNG: random})
				crashImages = append(crashImages, crashImage{clone, n})
			}
		}
		return nil
	})))
	for _, last := range []int{stepCount - 4, stepCount} { // The second Open is tested too.
		db := mustOpen(t, storeDir, o)
		for n := int(acked.Load()) + 1; n <= last; n++ {
			commitSteps(t, db, n, n)
			acked.Store(int64(n))
		}
		requireNoError(t, db.Close())
	}
	for i, c := range crashImages {
		db, err := Open(storeDir, newSmallOptions(c.disk))
		if err != nil {
			t.Fatalf("crash image %d: %v", i, err)
		}
		storedSteps := countSteps(t, db)
		if storedSteps < c.acked {
			t.Fatalf("crash image %d: %d steps of %d acknowledged", i, storedSteps, c.acked)
		}
		commitSteps(t, db, storedSteps+1, storedSteps+1)
		requireNoError(t, db.Close())
	}
	t.Log(len(crashImages), "crash images")
}

// limitedDisk fails with ENOSPC after writeBudget write operations, until removeLimit is called.
type limitedDisk struct {
	*vfs.MemFS
	writeBudget, rejected atomic.Int64
}

func newLimitedDisk(writeBudget int64) *limitedDisk {
	d := &limitedDisk{MemFS: vfs.NewCrashableMem()}
	d.writeBudget.Store(writeBudget)
	return d
}

func (d *limitedDisk) removeLimit() { d.writeBudget.Store(1 << 40) }

func (d *limitedDisk) options() Options {
	return newSmallOptions(injectFaults(d.MemFS, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isWriteOp(op) && d.writeBudget.Add(-1) < 0 {
			d.rejected.Add(1)
			return &os.PathError{Op: "write", Path: op.Path, Err: syscall.ENOSPC}
		}
		return nil
	})))
}

func TestCommitsResumeAfterFullDisk(t *testing.T) {
	for writeBudget := int64(0); ; writeBudget++ {
		disk := newLimitedDisk(writeBudget)
		db, err := Open(storeDir, disk.options())
		if err != nil { // there is no store yet to read
			if !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("write budget %d: %v", writeBudget, err)
			}
			continue
		}
		last := stepCount
		for n := 1; n <= last; n++ {
			err := db.Commit(buildStepOps(n))
			if err == nil {
				continue
			}
			if !errors.Is(err, syscall.ENOSPC) || !errors.Is(db.Err(), syscall.ENOSPC) || countSteps(t, db) != n-1 {
				t.Fatalf("write budget %d, step %d: %v; Err is %v", writeBudget, n, err, db.Err())
			}
			disk.removeLimit()
			waitUntil(t, func() bool { return db.Err() == nil })
			last = n + 1
			commitSteps(t, db, n, n)
		}
		recovered := mustOpen(t, storeDir, newSmallOptions(disk.CrashClone(vfs.CrashCloneCfg{})))
		if countSteps(t, db) != last || countSteps(t, recovered) != last {
			t.Fatalf("write budget %d: steps are missing", writeBudget)
		}
		requireNoError(t, errors.Join(recovered.Verify(), recovered.Close(), db.Close()))
		if disk.rejected.Load() == 0 {
			t.Log(writeBudget, "points of failure")
			return
		}
	}
}

func TestRetriedCreationKeepsCommits(t *testing.T) {
	for writeBudget := int64(0); ; writeBudget++ {
		disk := newLimitedDisk(writeBudget)
		o := disk.options()
		o.tickInterval = time.Hour
		if db, err := Open(storeDir, o); err == nil {
			requireNoError(t, db.Close())
			return
		}
		disk.removeLimit()
		db := mustOpen(t, storeDir, o)
		commitSteps(t, db, 1, 1)
		recovered := mustOpen(t, storeDir, newSmallOptions(disk.CrashClone(vfs.CrashCloneCfg{})))
		if countSteps(t, recovered) != 1 {
			t.Errorf("write budget %d: the commit is lost", writeBudget)
		}
		requireNoError(t, errors.Join(recovered.Close(), db.Close()))
	}
}

func TestOpenWithFullDiskDuringRecovery(t *testing.T) {
	first := newLimitedDisk(1 << 40)
	db := mustOpen(t, storeDir, first.options())
	commitSteps(t, db, 1, stepCount)
	requireNoError(t, db.Close())
	for writeBudget := int64(0); ; writeBudget++ {
		disk := newLimitedDisk(writeBudget)
		disk.MemFS = first.CrashClone(vfs.CrashCloneCfg{})
		db, err := Open(storeDir, disk.options())
		if err != nil { // Open fails if it cannot sync the existing logs
			if !errors.Is(err, syscall.ENOSPC) || writeBudget > 4 {
				t.Fatalf("write budget %d: %v", writeBudget, err)
			}
			continue
		}
		if countSteps(t, db) != stepCount {
			t.Fatalf("write budget %d: steps are missing", writeBudget)
		}
		rejected := disk.rejected.Load()
		disk.removeLimit()
		waitUntil(t, func() bool { return db.Commit(buildStepOps(stepCount+1)) == nil })
		if countSteps(t, db) != stepCount+1 {
			t.Fatalf("write budget %d: steps are missing", writeBudget)
		}
		requireNoError(t, db.Close())
		if rejected == 0 {
			return
		}
	}
}

func TestScanSurvivesReopen(t *testing.T) {
	disk := newLimitedDisk(1 << 40)
	db := mustOpen(t, storeDir, disk.options())
	defer db.Close()
	commitSteps(t, db, 1, 60)
	visitCount := 0
	requireNoError(t, db.Scan([]byte("record/"), nil, func(_, _ []byte) bool {
		visitCount++
		if visitCount <= 2 {
			disk.writeBudget.Store(0)
			if db.Commit(buildStepOps(30+30*visitCount+1)) == nil {
				t.Error("a full disk accepted a commit")
			}
			disk.removeLimit()
			waitUntil(t, func() bool { return db.Err() == nil })
			commitSteps(t, db, 30+30*visitCount+1, 60+30*visitCount)
		}
		return true
	}))
	if visitCount != 60 || countSteps(t, db) != 120 {
		t.Errorf("the scan saw %d records of 60", visitCount)
	}
}

func TestCorruptionNeverLosesCommitsSilently(t *testing.T) {
	source := t.TempDir()
	db := mustOpen(t, source, newSmallOptions(nil))
	commitSteps(t, db, 1, stepCount)
	requireNoError(t, db.Close())
	intact := readFiles(t, source)
	newBitFlip := func(getOffset func(size int) int) func(string) string {
		return func(data string) string {
			flipped := []byte(data)
			flipped[getOffset(len(data))] ^= 0x10
			return string(flipped)
		}
	}
	corruptions := map[string]func(string) string{
		"deleted":      nil,
		"emptied":      func(string) string { return "" },
		"halved":       func(data string) string { return data[:len(data)/2] },
		"shortened":    func(data string) string { return data[:max(0, len(data)-30)] },
		"first byte":   newBitFlip(func(int) int { return 0 }),
		"middle byte":  newBitFlip(func(size int) int { return size / 2 }),
		"a later byte": newBitFlip(func(size int) int { return size * 9 / 10 }),
		"last byte":    newBitFlip(func(size int) int { return size - 1 }),
	}
	rejected := map[string]int{}
	for name, data := range intact {
		for corruption, corrupt := range corruptions {
			if corrupt != nil && data == "" {
				continue
			}
			t.Run(name+" "+corruption, func(t *testing.T) {
				files := maps.Clone(intact)
				delete(files, name)
				if corrupt != nil {
					files[name] = corrupt(data)
				}
				if isRejected(t, files) {
					rejected[strings.Trim(name, "0123456789-")]++
				}
			})
		}
	}
	for _, kind := range []string{".log", ".sst", "MANIFEST", commitCountFile} {
		if rejected[kind] < 4 {
			t.Errorf("corruption of %s was rejected only %d times", kind, rejected[kind])
		}
	}
}

// isRejected reports whether a store made of files is rejected as corrupt. If it is not, it must hold every step.
func isRejected(t *testing.T, files map[string]string) bool {
	dir := t.TempDir()
	for name, data := range files {
		requireNoError(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600))
	}
	db, err := Open(dir, newSmallOptions(nil))
	if err == nil {
		defer db.Close()
		err = db.Verify()
		if err == nil {
			if storedSteps := countSteps(t, db); storedSteps != stepCount {
				t.Errorf("silently rolled back to step %d", storedSteps)
			}
			return false
		}
		if !errors.Is(db.Commit(buildStepOps(stepCount+1)), ErrDamaged) {
			t.Error("a damaged store accepted a commit")
		}
	} else if !strings.Contains(err.Error(), ".sst") && !maps.Equal(files, readFiles(t, dir)) {
		t.Error("the rejected store was changed") // A corrupt table may be found only after the log is replayed.
	}
	text := fmt.Sprint(err)
	if !errors.Is(err, ErrDamaged) || !strings.Contains(text, "restore") || strings.Contains(text, "\n") {
		t.Errorf("unexpected error text: %v", err)
	}
	return true
}

func TestMissingCommitsAreDetected(t *testing.T) {
	dir := t.TempDir()
	db := mustOpen(t, dir, Options{})
	commitSteps(t, db, 1, stepCount/2)
	requireNoError(t, db.Close())
	db = mustOpen(t, dir, Options{}) // moves those steps into a table
	commitSteps(t, db, stepCount/2+1, stepCount)
	requireNoError(t, db.Close())
	files := readFiles(t, dir)
	for name, data := range files {
		if strings.HasSuffix(name, ".log") && strings.Contains(data, "record/0001") {
			delete(files, name)
		} else if strings.HasPrefix(name, "MANIFEST") {
			files[name] = data[:len(data)-1] // Drops the table's entry, while the newest log is intact
		}
	}
	if !isRejected(t, files) {
		t.Error("the store opened")
	}
}

func TestResumeKeepsTablesOfCorruptStore(t *testing.T) {
	dir := t.TempDir()
	var isDiskFull atomic.Bool
	o := newSmallOptions(injectFaults(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isWriteOp(op) && isDiskFull.Load() {
			return &os.PathError{Op: "write", Path: op.Path, Err: syscall.ENOSPC}
		}
		return nil
	})))
	o.memTableSize = 0
	db := mustOpen(t, dir, o)
	commitSteps(t, db, 1, stepCount)
	requireNoError(t, db.Close())
	db = mustOpen(t, dir, o) // moves those steps into a table
	isDiskFull.Store(true)
	if db.Commit(buildStepOps(stepCount+1)) == nil {
		t.Fatal("a full disk accepted a commit")
	}
	before := readFiles(t, dir)
	for name, data := range before {
		if strings.HasPrefix(name, "MANIFEST") {
			requireNoError(t, os.Truncate(filepath.Join(dir, name), int64(len(data)-1))) // Drops the table's entry
		} else if strings.Contains(data, "record/0001") && strings.HasSuffix(name, ".log") {
			requireNoError(t, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	isDiskFull.Store(false)
	waitUntil(t, func() bool { return errors.Is(db.Err(), ErrDamaged) })
	requireNoError(t, db.Close())
	after := readFiles(t, dir)
	for name, data := range before {
		if strings.HasSuffix(name, ".sst") && after[name] != data {
			t.Errorf("%s is gone", name)
		}
	}
}

func TestVerifyFailsOnUncheckedTable(t *testing.T) {
	disk := newLimitedDisk(1 << 40)
	o := disk.options()
	o.memTableSize, o.tickInterval = 0, time.Hour
	db := mustOpen(t, storeDir, o)
	commitSteps(t, db, 1, stepCount)
	requireNoError(t, db.Close())

	db = mustOpen(t, storeDir, o) // moves those steps into a table
	disk.writeBudget.Store(0)
	if db.Commit(buildStepOps(1)) == nil || !errors.Is(db.Verify(), syscall.ENOSPC) {
		t.Error("the store passed while its tables could not be listed")
	}
	disk.removeLimit()
	requireNoError(t, db.Close())

	db = mustOpen(t, storeDir, o)
	defer db.Close()
	requireNoError(t, db.Verify()) // Pebble now holds the table open
	names, err := disk.List(storeDir)
	requireNoError(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, ".sst") {
			requireNoError(t, disk.Remove(disk.PathJoin(storeDir, name)))
		}
	}
	if err := db.Verify(); !errors.Is(err, ErrDamaged) {
		t.Errorf("without its tables: %v", err)
	}
}

// A file system may keep the later of two changes to a directory and lose the earlier.
func TestMarkerIsSyncedBeforePreviousIsRemoved(t *testing.T) {
	var isUnsynced, isReplaced atomic.Bool
	o := newSmallOptions(injectFaults(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		switch isMarker := strings.Contains(op.Path, "marker."); {
		case isMarker && op.Kind == errorfs.OpCreate:
			isUnsynced.Store(true)
		case op.Path == storeDir && op.Kind == errorfs.OpFileSync:
			isUnsynced.Store(false)
		case isMarker && op.Kind == errorfs.OpRemove:
			isReplaced.Store(true)
			if isUnsynced.Load() {
				t.Errorf("%s was removed before the directory was synced", op.Path)
			}
		}
		return nil
	})))
	for range 2 {
		requireNoError(t, mustOpen(t, storeDir, o).Close())
	}
	if !isReplaced.Load() {
		t.Error("no marker was replaced")
	}
}
