package binary

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/bls/cpucheck"
)

// findTool returns the path of a program that .ci/run installs. If it is absent the test is skipped, or fails in CI.
func findTool(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must(t, err)
	return path
}

func TestCPUWithoutADXRunsOrGetsAClearError(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("ADX is an amd64 extension, and qemu-x86_64 runs Linux programs")
	}
	qemu := findTool(t, "qemu-x86_64")
	command := exec.Command(qemu, "-cpu", "Nehalem", binaryPath, "init", "--data-dir", t.TempDir())
	out, err := command.CombinedOutput()
	expectedText, expectedExitCode := "BLS public key", 0
	if cpucheck.RequiresADX() {
		expectedText, expectedExitCode = "-D__BLST_PORTABLE__", 1
	}
	if command.ProcessState.ExitCode() != expectedExitCode || !strings.Contains(string(out), expectedText) {
		t.Errorf("got %v, expected exit code %d and %q:\n%s", err, expectedExitCode, expectedText, out)
	}
}

func TestWorkerNotifiesSystemd(t *testing.T) {
	t.Parallel()
	node, path := newEnvironment(t, 1, testbed.Options{}).Validators[0], filepath.Join(t.TempDir(), "notify")
	socket, err := net.ListenPacket("unixgram", path)
	must(t, err)
	defer socket.Close()
	must(t, socket.SetReadDeadline(time.Now().Add(time.Minute)))
	receive := func() string {
		buffer := make([]byte, 64)
		n, _, err := socket.ReadFrom(buffer)
		must(t, err)
		return string(buffer[:n])
	}
	worker := exec.CommandContext(t.Context(), binaryPath, "run")
	worker.Env = []string{"TRESTLE_DATA_DIR=" + node.Dir, "NOTIFY_SOCKET=" + path, "WATCHDOG_USEC=1000000"}
	must(t, worker.Start())
	if states := receive() + " " + receive(); states != "READY=1 WATCHDOG=1" {
		t.Errorf("received %s, expected READY=1 WATCHDOG=1", states)
	}
	if out, err := exec.Command(binaryPath, "reload", "--data-dir", node.Dir).CombinedOutput(); err != nil {
		t.Errorf("reload failed: %v: %s", err, out)
	}
	must(t, worker.Process.Signal(os.Interrupt))
	for state := receive(); state != "STOPPING=1"; state = receive() {
		if state != "WATCHDOG=1" {
			t.Errorf("received %s before STOPPING=1", state)
		}
	}
	must(t, worker.Wait())
}
