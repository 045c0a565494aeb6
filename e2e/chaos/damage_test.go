//go:build chaos

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/testbed"
)

// corruption alters the content of a non-empty file. A nil result from apply deletes the file.
type corruption struct {
	name  string
	apply func(randomSource, []byte) []byte
}

var (
	deleted   = corruption{"deleted", func(randomSource, []byte) []byte { return nil }}
	emptied   = corruption{"emptied", func(randomSource, []byte) []byte { return []byte{} }}
	truncated = corruption{
		"truncated",
		func(rng randomSource, data []byte) []byte { return data[:rng.IntN(len(data))] },
	}
	flipped = corruption{"bit-flipped", func(rng randomSource, data []byte) []byte {
		data = slices.Clone(data)
		data[rng.IntN(len(data))] ^= 1 << rng.IntN(8)
		return data
	}}
)

func TestDamagedStore(t *testing.T) {
	t.Parallel()
	fx := newFixture(t, 1)
	node, rng := fx.Validators[0], newRandomSource("damage")
	dir, backup := datadir.StorePath(node.Dir), filepath.Join(node.Dir, "backup")

	// A restart flushes the write-ahead log into a table.
	fx.startAll()
	for line := range strings.Lines(fx.readLog(node)) {
		if strings.Contains(line, dir) && !strings.Contains(line, `"level":"INFO"`) {
			t.Errorf("first start logged above INFO: %s", line)
		}
	}
	workload := fx.startWorkload(300 * time.Millisecond)
	workload.waitForDeliveries(3)
	requireNoError(t, fx.processes[node].Stop())
	fx.startProcess(node)
	workload.waitForDeliveries(3)
	workload.finish()
	// With all providers down, the worker has only its store.
	fx.setFaults(provider.Faults{Dead: true})
	requireNoError(t, fx.processes[node].Stop())
	fx.runCommand("backup", "--data-dir", node.Dir, backup)
	intact, records := readFiles(t, dir), readRetainedRecords(t, dir)

	outcomes := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(intact)) {
		corruptions := []corruption{deleted}
		if len(intact[name]) > 0 {
			corruptions = slices.Concat(
				corruptions,
				selectByRunLength(nil, []corruption{emptied}),
				slices.Repeat([]corruption{truncated, flipped}, selectByRunLength(1, 25)),
			)
		}
		for _, c := range corruptions {
			files := maps.Clone(intact)
			files[name] = c.apply(rng, intact[name])
			if files[name] == nil {
				delete(files, name)
			}
			writeFiles(t, dir, files)
			outcome, err := fx.startOnDamagedStore(node, records)
			if err != nil {
				t.Fatalf("%s %s: %v", name, c.name, err)
			}
			outcomes[outcome]++
		}
	}
	t.Logf("%d files: %v", len(intact), outcomes)
	if outcomes["rejected"] == 0 {
		t.Error("no corruption was rejected")
	}

	for _, removed := range []string{dir, filepath.Dir(dir)} {
		requireNoError(t, os.RemoveAll(removed))
		log, hasStarted := fx.tryStart(node)
		if hasStarted || !strings.Contains(log, "the store is gone") ||
			!strings.Contains(log, "trestle restore --empty") {
			t.Fatalf("without %s the worker started, or its error lacks the cause or the fix: %s", removed, log)
		}
	}

	// Run the recovery commands that the errors name.
	fx.runCommand("restore", "--data-dir", node.Dir, "--empty")
	if log, hasStarted := fx.tryStart(node); !hasStarted {
		t.Fatalf("the worker rejects the store from restore --empty: %s", log)
	}
	requireNoError(t, fx.processes[node].Stop())
	requireNoError(t, os.Rename(dir, dir+".empty"))
	fx.runCommand("restore", "--data-dir", node.Dir, backup)
	if !maps.Equal(readRetainedRecords(t, dir), records) {
		t.Error("the restored store differs")
	}
	fx.setFaults(provider.Faults{})
	fx.startAll()
	fx.completeTransfer(node)
}

// startOnDamagedStore starts a worker, which must reject the store, report the damage on verification, or hold all of
// records.
func (fx *fixture) startOnDamagedStore(node *testbed.Node, records map[string]string) (outcome string, err error) {
	dir := datadir.StorePath(node.Dir)
	before := readFiles(fx.t, dir)
	checkErrorText := func(text string) error {
		if !strings.Contains(text, "the store is damaged: "+dir) || !strings.Contains(text, "trestle restore") {
			return fmt.Errorf("error lacks the damage or the fix: %s", text)
		}
		return nil
	}
	if log, hasStarted := fx.tryStart(node); !hasStarted {
		// Corruption inside a table may be detected only after the write-ahead log is replayed.
		if !strings.Contains(log, ".sst") && !maps.EqualFunc(before, readFiles(fx.t, dir), bytes.Equal) {
			err = errors.New("the rejected store was changed")
		}
		return "rejected", errors.Join(err, checkErrorText(log))
	}
	if out, verifyErr := exec.Command(
		*binary,
		"storage-status",
		"--verify",
		"--data-dir",
		node.Dir,
	).CombinedOutput(); verifyErr != nil {
		fx.waitForProblem(node, "the store is damaged")
		return "found while running", errors.Join(checkErrorText(string(out)), fx.processes[node].Stop())
	}
	err = fx.processes[node].Stop()
	if err == nil && !maps.Equal(readRetainedRecords(fx.t, dir), records) {
		err = errors.New("records were lost or changed without an error")
	}
	return "no data lost", err
}

// readRetainedRecords returns the signing record and the archive, from which a worker deletes nothing for a week.
func readRetainedRecords(t *testing.T, dir string) map[string]string {
	db, err := kv.Open(dir, kv.Options{ReadOnly: true})
	requireNoError(t, err)
	defer db.Close()
	records := map[string]string{}
	for _, table := range []byte("va") {
		before := len(records)
		requireNoError(t, db.Scan([]byte{table}, []byte{table + 1}, func(key, value []byte) bool {
			records[string(key)] = string(value)
			return true
		}))
		requireNoError(t, checkAtLeast(len(records), before+1))
	}
	return records
}

func readFiles(t *testing.T, dir string) map[string][]byte {
	entries, err := os.ReadDir(dir)
	requireNoError(t, err)
	files := map[string][]byte{}
	for _, entry := range entries {
		files[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name()))
		requireNoError(t, err)
	}
	return files
}

// writeFiles replaces the content of dir with files.
func writeFiles(t *testing.T, dir string, files map[string][]byte) {
	requireNoError(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)))
	for name, data := range files {
		requireNoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
}
