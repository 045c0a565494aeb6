// Package mainnet tests the built trestle program against providers that behave as mainnet's do.
//
// The tests in faults_test.go use short intervals and always run. Those in targets_test.go use the mainnet profile and
// the default intervals, and run only with -form.
package mainnet

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/testbed"
)

// logTailLines is how many lines of each worker's log a failed test prints.
const logTailLines = 60

var (
	binaryPath string
	recipient  = common.HexToAddress("0xbeef")
)

func TestMain(m *testing.M) {
	directory, err := os.MkdirTemp("", "trestle-mainnet-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(directory)
	if binaryPath, err = testbed.BuildBinary(directory); err != nil {
		log.Panic(err)
	}
	m.Run()
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newEnvironment starts a devnet, and writes its validators' data directories with empty stores.
func newEnvironment(t *testing.T, options devnet.Options) *testbed.Environment {
	t.Helper()
	net, err := devnet.Start(options)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, net.Close()) })
	env, err := testbed.New(t.TempDir(), net, testbed.Options{})
	requireNoError(t, err)
	return env
}

// spawnWorkers runs one process per validator until the test ends.
func spawnWorkers(t *testing.T, env *testbed.Environment) {
	t.Helper()
	for index, node := range env.Validators {
		process, err := node.StartProcess(binaryPath)
		requireNoError(t, err)
		t.Cleanup(func() {
			process.Kill()
			if t.Failed() && index == 0 {
				lines := strings.Split(readLog(t, node), "\n")
				t.Logf("log of %s:\n%s", node.Name, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
			}
		})
	}
}

func readLog(t *testing.T, node *testbed.Node) string {
	t.Helper()
	text, err := os.ReadFile(node.LogPath())
	requireNoError(t, err)
	return string(text)
}

func sendTransfers(t *testing.T, route devnet.Route, count int) []devnet.SentTransfer {
	t.Helper()
	transfers, err := route.SendMany(t.Context(), recipient, devnet.EtherToWei(1), count)
	requireNoError(t, err)
	return transfers
}

// waitForAttestations returns once node serves an attestation of every transfer.
func waitForAttestations(ctx context.Context, node *testbed.Node, transfers []devnet.SentTransfer) error {
	for index, sent := range transfers {
		if _, err := node.WaitForAttestation(ctx, sent, 0); err != nil {
			return fmt.Errorf("transfer %d of %d, in block %d: %w", index+1, len(transfers), sent.Block, err)
		}
	}
	return nil
}
