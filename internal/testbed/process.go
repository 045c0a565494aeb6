package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

const mainPackage = "github.com/trestle/trestle/cmd/trestle"

// stopTimeout is the time that a worker has to exit after a signal.
const stopTimeout = 5 * time.Second

// FindBinary returns the path of trestle in the directory of the running executable, or else in PATH.
func FindBinary() (string, error) {
	executablePath, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, name := range []string{filepath.Join(filepath.Dir(executablePath), "trestle"), "trestle"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("trestle not found in this executable's directory or in PATH: run `make build`")
}

// BuildBinary builds the trestle program into dir, for a test anywhere in this module, and returns its path.
func BuildBinary(dir string) (string, error) {
	path := filepath.Join(dir, "trestle")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, mainPackage).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building trestle: %w: %s", err, out)
	}
	return path, nil
}

// Process is a node's worker running as a separate `trestle run` process. It logs to LogPath.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}
	err     error
}

// LogPath returns the log file of the node's processes.
func (n *Node) LogPath() string { return filepath.Join(n.Dir, "trestle.log") }

// StartProcess starts `binary run` with the node's configuration.
func (n *Node) StartProcess(binary string) (*Process, error) {
	log, err := os.OpenFile(n.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{command: exec.Command(binary, "run", "--config", n.ConfigPath), exited: make(chan struct{})}
	p.command.Stdout, p.command.Stderr = log, log
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Exited returns a channel that is closed when the process has exited.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.command.Process.Signal(signal) }

// Kill sends SIGKILL and waits for the process to exit.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// Stop calls StopWith(SIGTERM).
func (p *Process) Stop() error { return p.StopWith(syscall.SIGTERM) }

// StopWith sends signal, and fails unless the process exits with status 0 within stopTimeout.
func (p *Process) StopWith(signal os.Signal) error {
	p.Signal(signal)
	select {
	case <-p.exited:
		return p.err
	case <-time.After(stopTimeout):
		p.Kill()
		return fmt.Errorf("the worker did not stop within %s", stopTimeout)
	}
}

// Usage is the CPU time and the resident memory, in bytes, of a running process.
type Usage struct {
	CPU                    time.Duration
	Resident, PeakResident uint64
}

// ReadUsage reads the process's resource usage from Linux's /proc.
func (p *Process) ReadUsage() (Usage, error) {
	proc, err := procfs.NewProc(p.command.Process.Pid)
	if err != nil {
		return Usage{}, err
	}
	stat, statErr := proc.Stat()
	status, err := proc.NewStatus()
	return Usage{time.Duration(stat.CPUTime() * float64(time.Second)), status.VmRSS, status.VmHWM}, cmp.Or(statErr, err)
}
