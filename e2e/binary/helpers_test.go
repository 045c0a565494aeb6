// Package binary tests the built trestle binary on the devnet, through its command line and its listeners.
package binary

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/xita"
)

var binaryPath string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "trestle-binary-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	binaryPath, err = testbed.BuildBinary(dir)
	if err != nil {
		log.Panic(err)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newEnvironment(t *testing.T, validators int, options testbed.Options) *testbed.Environment {
	net, err := devnet.Start(devnet.Options{Validators: validators, BlockTime: 250 * time.Millisecond})
	must(t, err)
	t.Cleanup(func() { must(t, net.Close()) })
	env, err := testbed.New(t.TempDir(), net, options)
	must(t, err)
	return env
}

// startWorker runs a node's worker until the test ends.
func startWorker(t *testing.T, node *testbed.Node) *testbed.Process {
	process, err := node.StartProcess(binaryPath)
	must(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Logf("the log of %s:\n%s", node.Name, readFile(t, node.LogPath()))
		}
	})
	return process
}

// startReadyWorker calls startWorker, and waits until the worker is ready.
func startReadyWorker(t *testing.T, node *testbed.Node) *testbed.Process {
	process := startWorker(t, node)
	must(t, testbed.WaitUntilReady(t.Context(), node))
	return process
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func waitForLog(t *testing.T, node *testbed.Node, text string, minCount int) {
	t.Helper()
	must(t, testbed.WaitUntil(t.Context(), text+" in the log", func() error {
		if n := strings.Count(readFile(t, node.LogPath()), text); n < minCount {
			return fmt.Errorf("it is there %d times of %d", n, minCount)
		}
		return nil
	}))
}

func sendTransfer(t *testing.T, route devnet.Route) devnet.SentTransfer {
	t.Helper()
	sent, err := route.Send(t.Context(), common.HexToAddress("0xbeef"), devnet.EtherToWei(1))
	must(t, err)
	return sent
}

// deliverTransfer delivers sent with the attestation that node serves.
func deliverTransfer(
	t *testing.T, env *testbed.Environment, node *testbed.Node, sent devnet.SentTransfer,
) xita.Attestation {
	t.Helper()
	attestation, err := node.WaitForAttestation(t.Context(), sent, 0)
	must(t, err)
	_, err = env.Net.Deliver(t.Context(), attestation, sent.Message)
	must(t, err)
	return attestation
}

func setFaults(faults provider.Faults, chains ...*devnet.Chain) {
	for _, chain := range chains {
		for _, p := range chain.Providers {
			p.Set(faults)
		}
	}
}

// restoreOnCleanup restores the current content of path when the test ends.
func restoreOnCleanup(t *testing.T, path string) {
	text := readFile(t, path)
	t.Cleanup(func() { must(t, cmp.Or(os.RemoveAll(path), os.WriteFile(path, []byte(text), 0o600))) })
}

// editFile replaces old with replacement in the file at path until the test ends.
func editFile(t *testing.T, path, old, replacement string) {
	t.Helper()
	restoreOnCleanup(t, path)
	text := readFile(t, path)
	if !strings.Contains(text, old) {
		t.Fatalf("%s lacks %q", path, old)
	}
	must(t, os.WriteFile(path, []byte(strings.Replace(text, old, replacement, 1)), 0o600))
}
