//go:build chaos

package chaos

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trestle/trestle/internal/testbed"
)

func TestFullDisk(t *testing.T) {
	t.Parallel()
	disk := mountSmallDisk(t)
	fx := newFixture(t, 1)
	node, monitor := fx.Validators[0], fx.startVoteMonitor()
	requireNoError(t, os.Symlink(disk, filepath.Join(node.Dir, "interchain")))
	// With less free space than Pebble preallocates for its log, the disk is full within a few commits.
	filler := fillDisk(t, disk, mebibyte)
	fx.startAll()
	workload := fx.startWorkload(selectByRunLength(500*time.Millisecond, 100*time.Millisecond))

	// Rounds alternate: the disk fills under a running worker, or the worker starts on a full disk. In the long run it
	// first exhausts its log's preallocation.
	rounds := selectByRunLength(2, 6)
	for round := range rounds {
		workload.waitForDeliveries(1)
		if round%2 == 0 {
			fillDisk(t, disk, 0)
		} else {
			fx.processes[node].Kill()
			fillDisk(t, disk, 0)
			fx.startProcess(node)
		}
		fx.waitForProblem(node, "free some space")

		sentCount := len(workload.listAll())
		fx.waitUntil("transfers on the full disk", func() error {
			return checkAtLeast(len(workload.listAll()), sentCount+8)
		})
		if blockedTransfer := workload.listAll()[sentCount+1]; monitor.hasVoteFor(blockedTransfer.MessageID) {
			t.Errorf("%s got a vote that could not be recorded", blockedTransfer.MessageID)
		}
		archived := workload.listDelivered()[0]
		if _, isFound, err := fetchAttestation(t.Context(), node, archived.Route, archived.MessageID); !isFound ||
			err != nil {
			t.Errorf("the archive is not served from a full disk (%v)", err)
		}
		requireNoError(t, os.Remove(filler))
		fx.waitUntilReady()
	}
	t.Logf("the disk filled %d times", rounds)
	workload.finish()
	monitor.verifyVotes(workload)
}

func checkAtLeast(actual, expected int) error {
	if actual < expected {
		return fmt.Errorf("count is %d, expected at least %d", actual, expected)
	}
	return nil
}

// mountSmallDisk returns a 32 MiB tmpfs. It is mounted in its own user namespace, which requires no privilege and ends
// with the test.
func mountSmallDisk(t *testing.T) string {
	dir := t.TempDir()
	mountProcess := exec.Command("unshare", "--user", "--map-root-user", "--mount",
		"sh", "-c", `mount -t tmpfs -o size=32m tmpfs "$0" && echo mounted && exec cat`, dir)
	in, err := mountProcess.StdinPipe()
	requireNoError(t, err)
	out, err := mountProcess.StdoutPipe()
	requireNoError(t, err)
	mountProcess.Stderr = mountProcess.Stdout
	if err := mountProcess.Start(); err != nil {
		t.Skip("cannot mount a tmpfs:", err)
	}
	t.Cleanup(func() {
		in.Close()
		_ = mountProcess.Wait() // A failure has already skipped the test.
	})
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "mounted\n" {
		t.Skip("cannot mount a tmpfs:", line)
	}
	return fmt.Sprintf("/proc/%d/root%s", mountProcess.Process.Pid, dir)
}

// fillDisk leaves freeBytes on disk, and returns the path of the file that occupies the rest.
func fillDisk(t *testing.T, disk string, freeBytes int64) string {
	filler, err := os.OpenFile(filepath.Join(disk, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	requireNoError(t, err)
	defer filler.Close()
	for page := make([]byte, 4096); err == nil; {
		_, err = filler.Write(page)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	info, err := filler.Stat()
	requireNoError(t, err)
	requireNoError(t, filler.Truncate(info.Size()-freeBytes))
	return filler.Name()
}

func (fx *fixture) waitForProblem(node *testbed.Node, phrase string) {
	fx.t.Helper()
	fx.waitUntil("the problem "+phrase, func() error {
		fx.assertRunning(node)
		status, err := node.FetchStatus(fx.t.Context())
		if err == nil && (status.IsReady || !strings.Contains(fmt.Sprint(status.Problems), phrase)) {
			err = fmt.Errorf("readiness is %+v", status.Readiness)
		}
		return err
	})
}
