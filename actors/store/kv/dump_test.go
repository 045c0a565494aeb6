package kv

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func newDump(t failureReporter, stepCount int) []byte {
	var db Memory
	var dump bytes.Buffer
	commitSteps(t, &db, 1, stepCount)
	_, err := Dump(&db, &dump)
	requireNoError(t, err)
	return dump.Bytes()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestDumpIsConsistentDuringCommits(t *testing.T) {
	disk := vfs.NewMem()
	db := mustOpen(t, storeDir, Options{FS: disk})
	defer db.Close()
	commitSteps(t, db, 1, 200)
	var dump bytes.Buffer
	dumped, err := Dump(db, writerFunc(func(p []byte) (int, error) {
		commitSteps(t, db, 201, 201)
		return dump.Write(p)
	}))
	requireNoError(t, err)
	restored, err := Restore("/copy", bytes.NewReader(dump.Bytes()), Options{FS: disk})
	requireNoError(t, err)
	if _, err := Restore("/copy", bytes.NewReader(newDump(t, 1)), Options{FS: disk}); err == nil {
		t.Error("a store was overwritten")
	}
	restoredDB := mustOpen(t, "/copy", Options{FS: disk})
	defer restoredDB.Close()
	if storedSteps := countSteps(t, restoredDB); storedSteps != 200 || dumped != 202 || restored != dumped {
		t.Errorf("%d steps; %d records dumped and %d restored", storedSteps, dumped, restored)
	}
	if _, err := Dump(db, writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })); err == nil {
		t.Error("a failed write went unreported")
	}
}

func TestInvalidDumpLeavesNoStore(t *testing.T) {
	valid := newDump(t, 200)
	flipped := slices.Clone(valid)
	flipped[len(valid)/2] ^= 1
	disk := vfs.NewMem()
	for i, invalidDump := range [][]byte{
		nil, valid[:20], valid[:len(valid)-1], valid[1:], flipped, append(slices.Clone(valid), 0),
	} {
		if _, err := Restore(storeDir, bytes.NewReader(invalidDump), Options{FS: disk}); !errors.Is(err, ErrBadDump) {
			t.Errorf("dump %d: %v", i, err)
		}
		if _, err := Open(storeDir, Options{FS: disk, ReadOnly: true}); !errors.Is(err, ErrMissing) {
			t.Fatalf("dump %d left a store: %v", i, err)
		}
	}
}

func TestRestoreIsAtomicOnPowerLoss(t *testing.T) {
	disk, crashImages := vfs.NewCrashableMem(), make(chan *vfs.MemFS, 1000)
	_, err := Restore(storeDir, bytes.NewReader(newDump(t, 200)), Options{
		FS: injectFaults(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if isWriteOp(op) && op.Kind != errorfs.OpFileWrite {
				crashImages <- disk.CrashClone(vfs.CrashCloneCfg{})
			}
			return nil
		})),
	})
	requireNoError(t, err)
	close(crashImages)
	for crashImage := range crashImages {
		_, err := Open(storeDir, Options{FS: crashImage, ReadOnly: true})
		if !errors.Is(err, ErrMissing) && !errors.Is(err, ErrDamaged) {
			t.Fatalf("an unfinished restore: %v", err)
		}
	}
	db := mustOpen(t, storeDir, Options{FS: disk.CrashClone(vfs.CrashCloneCfg{})})
	defer db.Close()
	if countSteps(t, db) != 200 {
		t.Error("a finished restore is not durable")
	}
}

func FuzzReadDump(f *testing.F) {
	f.Add(newDump(f, 0))
	f.Add(newDump(f, 1))
	f.Fuzz(func(t *testing.T, dump []byte) {
		var db Memory
		if _, err := readDump(bytes.NewReader(dump), db.Commit); err != nil {
			return
		}
		var secondDump bytes.Buffer
		if _, err := Dump(&db, &secondDump); err != nil || !bytes.Equal(secondDump.Bytes(), dump) {
			t.Errorf("accepted a dump that Dump would not write: %v", err)
		}
	})
}
