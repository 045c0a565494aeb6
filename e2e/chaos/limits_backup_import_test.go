//go:build chaos

package chaos

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	encoding "encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sys/unix"

	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/internal/xgrdata"
	"github.com/trestle/trestle/messages/xita"
)

// newStoppedFixture has one validator, which has attested one transfer and stopped.
func newStoppedFixture(t *testing.T) (*fixture, *testbed.Node) {
	fx := newMemoryCappedFixture(t, 1)
	node := fx.Validators[0]
	fx.startAll()
	fx.completeTransfer(node)
	requireNoError(t, fx.processes[node].Stop())
	return fx, node
}

// runMeasured is runTimed, and also logs an upper bound on peak memory: Linux includes the test's own memory.
func (fx *fixture) runMeasured(description string, command *exec.Cmd) (string, error) {
	fx.t.Helper()
	out, err := fx.runTimed(description, command)
	if command.ProcessState != nil {
		fx.t.Logf("at most %d MiB resident", command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss/kibibyte)
	}
	return out, err
}

func testBackupLimits(t *testing.T) {
	const keyLimit, valueLimit = 4 * kibibyte, 16 * mebibyte
	fx, node := newStoppedFixture(t)
	dir, path := datadir.StorePath(node.Dir), filepath.Join(node.Dir, "backup")
	fx.runCommand("backup", "--data-dir", node.Dir, path)
	backup, err := os.ReadFile(path)
	requireNoError(t, err)
	records := readRetainedRecords(t, dir)

	for _, input := range []struct {
		name                      string
		count, keySize, valueSize int
		isAccepted, isRandom      bool
	}{
		{"a key at ten times the limit", 1, 10 * keyLimit, 1, false, false},
		{"a value at ten times the limit", 1, 8, 10 * valueLimit, false, false},
		{"a key and a value at their limits", 1, keyLimit, valueLimit, true, false},
		{"a million tiny records", 1_000_000, 5, 1, true, false},
		{"more values at the limit than the memory holds", memoryCap/valueLimit + 1, 8, valueLimit, true, false},
		{"more incompressible values than the memory holds", memoryCap/valueLimit + 1, 8, valueLimit, true, true},
		{"more values of 1 MiB than the memory holds", memoryCap/mebibyte + 1, 8, mebibyte, true, false},
		{"a backup larger than the memory", memoryCap / (4 * kibibyte), 8, 4 * kibibyte, true, false},
	} {
		requireNoError(t, os.RemoveAll(dir))
		restore := exec.Command(fx.binaryPath, "restore", "--data-dir", node.Dir, "/dev/stdin")
		value := make([]byte, input.valueSize)
		if input.isRandom {
			_, _ = newRandomSource("values").Read(value)
		}
		stream := extendBackup(backup, input.count, input.keySize, value)
		restore.Stdin = stream
		out, err := fx.runMeasured(input.name, restore)
		stream.Close()
		switch {
		case (err == nil) != input.isAccepted:
			t.Fatalf("%s: %v", input.name, err)
		case err == nil:
			expected := fmt.Sprint(input.count + countRecords(t, backup))
			if !strings.Contains(out, expected) || !maps.Equal(readRetainedRecords(t, dir), records) {
				t.Errorf("%s: expected %s records, the worker's among them: %s", input.name, expected, out)
			}
			fx.startAll()
			fx.completeTransfer(node)
			fx.logPeakMemory(node, "a worker on that store")
			requireNoError(t, fx.processes[node].Stop())
		case !strings.Contains(err.Error(), "not a backup of this version"):
			t.Errorf("%s lacks the expected error: %v", input.name, err)
		}
	}
}

func countRecords(t *testing.T, backup []byte) int {
	count, err := kv.CheckDump(bytes.NewReader(backup))
	requireNoError(t, err)
	return count
}

// extendBackup streams backup with count more records, which belong to no table, and a valid checksum.
func extendBackup(backup []byte, count, keySize int, value []byte) io.ReadCloser {
	const lengthsSize = 8
	out, in := io.Pipe()
	go func() {
		hash := sha256.New()
		w := bufio.NewWriter(io.MultiWriter(in, hash)) // keeps its first error, for Flush
		_, _ = w.Write(backup[:len(backup)-lengthsSize-sha256.Size])
		record := make([]byte, lengthsSize+keySize)
		encoding.BigEndian.PutUint64(record, uint64(keySize)<<32|uint64(len(value)))
		record[lengthsSize] = 0xff
		for i := range uint32(count) {
			encoding.BigEndian.PutUint32(record[lengthsSize+1:], i)
			_, _ = w.Write(record)
			_, _ = w.Write(value)
		}
		_, _ = w.Write(make([]byte, lengthsSize))
		if w.Flush() == nil {
			_, _ = in.Write(hash.Sum(nil))
		}
		in.Close()
	}()
	return out
}

func testImportLimits(t *testing.T) {
	const fileLimit, maxReportedProblems, treeLimit, retryCount = 64 * kibibyte, 1000, 5_000_000, 50_000
	fx, node := newStoppedFixture(t)
	tree := t.TempDir()
	fx.runCommand("export", "--data-dir", node.Dir, tree)
	importTree := func(description string) (report xgrdata.Report) {
		requireNoError(t, os.RemoveAll(datadir.StorePath(node.Dir)))
		out, err := fx.runMeasured(
			description,
			exec.Command(fx.binaryPath, "import", "--json", "--data-dir", node.Dir, tree),
		)
		requireNoError(t, errors.Join(err, json.Unmarshal([]byte(out), &report)))
		return report
	}
	expectedTotal := importTree("the tree as exported").Total()
	requireNoError(t, checkAtLeast(expectedTotal.Imported, 2))
	files := map[string]string{}
	requireNoError(t, filepath.WalkDir(tree, func(path string, _ os.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".json") {
			var text []byte
			text, err = os.ReadFile(path)
			files[path] = string(text)
		}
		return err
	}))
	padFiles := func(size int) {
		for path, text := range files {
			requireNoError(t, os.WriteFile(path, []byte(padText(text, size)), 0o600))
		}
	}

	padFiles(10 * fileLimit)
	report := importTree("files at ten times the limit")
	if report.Total() != (xgrdata.FileCounts{Skipped: len(files)}) ||
		!strings.Contains(report.Problems[0].Reason, "limit of 65536 bytes") {
		t.Errorf("%d files are not all skipped with the size limit error: %+v", len(files), report)
	}
	padFiles(fileLimit)
	if total := importTree("files at the limit").Total(); total != expectedTotal {
		t.Errorf("expected %+v, got %+v", expectedTotal, total)
	}

	votes := filepath.Join(tree, "interchain", "iln", "local-votes")
	linkFiles(t, votes, newDenseArray(fileLimit), 0, 10*maxReportedProblems)
	report, expectedTotal.Skipped = importTree("ten times the limit of reported problems"), 10*maxReportedProblems
	if report.Total() != expectedTotal || len(report.Problems) != maxReportedProblems {
		t.Errorf("expected %+v, got %+v with %d problems", expectedTotal, report.Total(), len(report.Problems))
	}

	fx.startAll()
	fx.completeTransfer(node)
	requireNoError(t, fx.processes[node].Stop())

	// Routes and retries need no signature, so many can be valid records. Each retry adds its own route.
	for i := range retryCount {
		key := xita.RouteKey{
			Source:      fx.Net.Alpha.Domain,
			Destination: 999,
			ID:          common.BigToHash(big.NewInt(int64(i + 1))),
		}
		dir := filepath.Join(tree, "interchain", "iln", "observer-retries", "alpha", key.String())
		record := fmt.Appendf(
			nil,
			`{"Source":"alpha","Route":"%s","RouteID":"%[2]s","Gateway":"%s","DestinationDomain":999,`+
				`"MessageID":"%[2]s","SourceBlock":1000000,"SourceTxHash":"%[2]s"}`,
			key,
			key.ID,
			common.Address{1},
		)
		requireNoError(
			t,
			errors.Join(
				os.MkdirAll(dir, 0o700),
				os.WriteFile(filepath.Join(dir, fmt.Sprintf("%x.json", key.ID[:])), record, 0o600),
			),
		)
	}
	invalidCount := treeLimit - len(files) - retryCount
	linkFiles(t, votes, "{}", 10*maxReportedProblems, invalidCount)
	expectedTotal.Imported, expectedTotal.Skipped = expectedTotal.Imported+retryCount, invalidCount
	if total := importTree("a tree at the limit").Total(); total != expectedTotal {
		t.Errorf("expected %+v, got %+v", expectedTotal, total)
	}
	linkFiles(t, votes, "{}", invalidCount, invalidCount+1)
	_, err := fx.runTimed("one file over the limit",
		exec.Command(fx.binaryPath, "import", "--data-dir", node.Dir, tree))
	if err == nil || !strings.Contains(err.Error(), "limit of 5000000 files") {
		t.Errorf("it lacks the expected error: %v", err)
	}
}

// linkFiles fills dir with files that are named like votes. As hard links they use no space and few inodes.
func linkFiles(t *testing.T, dir, content string, from, to int) {
	const maxLinksPerInode = 50_000 // ext4 allows 65,000
	requireNoError(t, os.MkdirAll(dir, 0o700))
	directory, err := os.Open(dir)
	requireNoError(t, err)
	defer directory.Close()
	var original string
	for i, fd := from, int(directory.Fd()); i < to; i++ {
		if name := fmt.Sprintf("0x%064x.json", i); (i-from)%maxLinksPerInode == 0 {
			original = name
			requireNoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		} else {
			requireNoError(t, unix.Linkat(fd, original, fd, name, 0))
		}
	}
}
