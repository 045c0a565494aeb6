// Package guide runs the shell blocks of the pages in docs/.
package guide

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"
)

const scriptTimeout = 3 * time.Minute

// binDirectory holds the trestle and trestle-devnet binaries.
var binDirectory string

func TestMain(m *testing.M) {
	binDirectory = must(os.MkdirTemp("", "trestle-guide-"))
	defer os.RemoveAll(binDirectory)
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binDirectory,
		"../../cmd/...").CombinedOutput(); err != nil {
		panic(fmt.Errorf("%w: %s", err, out))
	}
	m.Run()
}

var shellBlockPattern = regexp.MustCompile("(?s)```sh\n(.*?)```")

func readShellBlocks(page string) (blocks []string) {
	for _, match := range shellBlockPattern.FindAllStringSubmatch(string(must(os.ReadFile("../../docs/"+page))), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// runScript runs script in dir with bash, and returns its output. If it fails, its process group is killed.
func runScript(t *testing.T, dir, script string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), scriptTimeout)
	defer cancel()
	bash := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	bash.Dir, bash.Env = dir, append(os.Environ(), "PATH="+binDirectory+":"+os.Getenv("PATH"), "no_proxy=127.0.0.1")
	bash.SysProcAttr, bash.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	out, err := bash.CombinedOutput()
	if err != nil && bash.Process != nil {
		_ = syscall.Kill(-bash.Process.Pid, syscall.SIGKILL) // Fails only if the group has exited.
	}
	return string(out), err
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}
