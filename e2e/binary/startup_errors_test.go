package binary

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/testbed"
)

// listDirectory lists everything under dir, each file with its checksum.
func listDirectory(t *testing.T, dir string) (entries []string) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			path += fmt.Sprintf(" %x", sha256.Sum256([]byte(readFile(t, path))))
		}
		entries = append(entries, path)
		return err
	}))
	return entries
}

// assertStartFails requires `trestle run` to exit 1 with one line that contains all phrases, and to leave node.Dir
// unchanged.
func assertStartFails(t *testing.T, node *testbed.Node, phrases ...string) {
	t.Helper()
	before := listDirectory(t, node.Dir)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	run := exec.CommandContext(ctx, binaryPath, "run", "--config", node.ConfigPath)
	run.Stderr = &stderr
	stdout, err := run.Output()
	line := stderr.String()
	if run.ProcessState.ExitCode() != 1 || len(stdout) > 0 || strings.Count(line, "\n") != 1 ||
		!strings.HasPrefix(line, "trestle: ") {
		t.Fatalf("expected exit 1 and one line on stderr, got %v:\n%s%s", err, stdout, line)
	}
	for _, phrase := range phrases {
		if !strings.Contains(line, phrase) {
			t.Errorf("%q lacks %q", line, phrase)
		}
	}
	if after := listDirectory(t, node.Dir); !slices.Equal(before, after) {
		t.Errorf("the directory held\n%s\nand now holds\n%s", strings.Join(before, "\n"), strings.Join(after, "\n"))
	}
}

func occupyPort(t *testing.T, address string) {
	listener, err := net.Listen("tcp", address)
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
}

func TestStartupErrorIsOneLineAndWritesNothing(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, 1, testbed.Options{Configure: func(_ *testbed.Node, file *config.File) {
		file.Log.File = "logs/trestle.log"
	}})
	node := env.Validators[0]
	keyPath, listen := keys.DefaultPaths(node.Dir).BLS, node.File.Listen
	p2pPort := filepath.Base((*node.File.P2P.Listen)[0])
	editConfig := func(old, replacement string) func(*testing.T) {
		return func(t *testing.T) { editFile(t, node.ConfigPath, old, replacement) }
	}
	cases := []struct {
		name          string
		injectFault   func(*testing.T)
		cause, remedy string
	}{
		{"unknown key", editConfig("retry =", "retyr ="), "intervals.retyr: unknown key", "did you mean retry?"},
		{"wrong type", editConfig("retry = '2s'", "retry = 2"), "intervals.retry", "must be text"},
		{"wrong value", editConfig("retry = '2s'", "retry = 'soon'"), "intervals.retry", "such as"},
		{"missing key file", func(t *testing.T) {
			restoreOnCleanup(t, keyPath)
			must(t, os.Remove(keyPath))
		}, keyPath + ": no such file", "trestle init"},
		{"key file is a directory", func(t *testing.T) {
			restoreOnCleanup(t, keyPath)
			must(t, cmp.Or(os.Remove(keyPath), os.Mkdir(keyPath, 0o700)))
		}, keyPath + ": is a directory", "correct the path"},
		{"malformed key file", func(t *testing.T) {
			editFile(t, keyPath, "", "?")
		}, keyPath + ": it must hold", "restore the file"},
		{"world-readable key file", func(t *testing.T) {
			restoreOnCleanup(t, keyPath)
			must(t, os.Chmod(keyPath, 0o644))
		}, keyPath + ": every user", "chmod o-rwx"},
		{"missing delivery key", editConfig("[intervals]", "[delivery]\nkey_file = 'lost'\n[intervals]"),
			"delivery.key_file", "openssl rand"},
		{"rpc port in use", func(t *testing.T) {
			occupyPort(t, listen.RPC)
		}, listen.RPC + " is in use", "change listen.rpc"},
		{"ops port in use", func(t *testing.T) {
			occupyPort(t, listen.Ops)
		}, listen.Ops + " is in use", "change listen.ops"},
		{"p2p port in use", func(t *testing.T) {
			occupyPort(t, "127.0.0.1:"+p2pPort)
		}, p2pPort + " is in use", "choose another port"},
		{
			"endpoint on another chain",
			editConfig(env.Net.Alpha.Providers[1].URL()+"/", env.Net.Beta.Providers[1].URL()+"/other-"),
			"endpoint birch of network alpha is on another chain", "check endpoint.url",
		},
	}
	runAllCases := func(t *testing.T) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				c.injectFault(t)
				assertStartFails(t, node, c.cause, c.remedy)
			})
		}
	}
	t.Run("at the first start", runAllCases)
	first := startReadyWorker(t, node)
	sent := sendTransfer(t, env.Net.Native.FromHub)
	deliverTransfer(t, env, node, sent)

	t.Run("locked data directory", func(t *testing.T) {
		// The running worker writes in its own directory, so the second one has its configuration elsewhere.
		second := *node
		second.Dir = t.TempDir()
		second.ConfigPath = filepath.Join(second.Dir, config.FileName)
		second.File.DataDir, second.File.Policy = node.Dir, filepath.Join(node.Dir, node.File.Policy)
		must(t, second.Save())
		assertStartFails(t, &second, node.Dir+" is locked", "stop it, or use another directory")
		must(t, exec.Command(binaryPath, "status", "--data-dir", node.Dir).Run())
	})
	must(t, first.Stop())
	t.Run("with a store", runAllCases)

	hub := env.Net.Hub
	for name, change := range map[string][2]string{
		"source registry":    {hub.SourceRegistry.Hex(), hub.Mailbox.Hex()},
		"validator registry": {hub.ValidatorRegistry.Hex(), hub.Mailbox.Hex()},
		"activation": {fmt.Sprint("activation = ", hub.Activation),
			fmt.Sprint("activation = ", hub.Activation+1)},
	} {
		t.Run("store under another "+name, func(t *testing.T) {
			editFile(t, filepath.Join(node.Dir, node.File.Policy), change[0], change[1])
			assertStartFails(t, node, "the store holds network hub as",
				"restore the policy, or use a new data directory")
		})
	}
	startReadyWorker(t, node)
	_, err := node.FetchAttestation(t.Context(), sent, 0)
	must(t, err)
}
