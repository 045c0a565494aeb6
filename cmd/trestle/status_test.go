package main

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/ops"
	"github.com/trestle/trestle/internal/testbed"
)

func TestStatusAndActorsOutput(t *testing.T) {
	t.Parallel()
	net, err := devnet.Start(devnet.Options{Validators: 1, BlockTime: 200 * time.Millisecond})
	requireNoError(t, err)
	defer net.Close()
	env, err := testbed.New(t.TempDir(), net, testbed.Options{})
	requireNoError(t, err)
	defer env.Close()
	requireNoError(t, env.StartAll(t.Context()))
	node := env.Validators[0]
	sent, err := net.ERC20.ToHub.Send(t.Context(), common.Address{1}, devnet.EtherToWei(1))
	requireNoError(t, err)
	_, err = node.WaitForAttestation(t.Context(), sent, 0)
	requireNoError(t, err)

	runCLI := func(command string, exitCode int, phrases ...string) []byte {
		t.Helper()
		return runCommand(t, exitCode, append(strings.Fields(command), "--data-dir", node.Dir), phrases...)
	}
	runCLI("status", 0, node.Address.Hex()+": ready", "1 of 1", "ago (this validator)", "healthy", "COULD FORGE",
		"2 of 3")
	runCLI("status --json", 0, `"couldForge": 2`, `"couldStall": 2`)
	var status ops.Status
	requireNoError(t, json.Unmarshal(runCLI("status --json", 0), &status))
	if len(status.Transfers) != 1 || status.Transfers[0].MessageID != sent.MessageID ||
		status.Transfers[0].Source != "alpha" {
		t.Errorf("the transfers are %+v", status.Transfers)
	}
	runCLI("actors", 0, "├─ network/alpha running", "├─ journal running", "1 undelivered")
	runCLI("actors --routes 1", 0, "routes of hub not shown: 1")
	runCLI("actors --path alpha/source --json", 0, `"kind": "source"`, `"cursor":`)
	runCLI("actors --path nothing", 0, "No actor")
	runCLI("actors --routes -1", 2, "non-negative integer")

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	frameCount := 0
	frameCounter := writerFunc(func() {
		frameCount++
		if frameCount == 2 {
			interrupt()
		}
	})
	if exitCode := executeCommand(ctx, frameCounter, io.Discard, "actors", "--watch", "--json", "--data-dir",
		node.Dir); exitCode != 0 || frameCount != 2 {
		t.Errorf("a watch that was interrupted at its second frame showed %d and exited %d", frameCount, exitCode)
	}
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}
