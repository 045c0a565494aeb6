package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/testbed"
)

// runCommand executes a command in this process.
func runCommand(ctx context.Context, args ...string) (stdout, stderr string, code int) {
	var out, errs bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&errs)
	code = cli.Execute(ctx, root)
	return out.String(), errs.String(), code
}

func expectOutput(t *testing.T, code int, command string, parts ...string) string {
	t.Helper()
	stdout, stderr, actualCode := runCommand(t.Context(), strings.Fields(command)...)
	if actualCode != code {
		t.Fatalf("%s exits %d, expected %d:\n%s%s", command, actualCode, code, stdout, stderr)
	}
	for _, part := range parts {
		if !strings.Contains(stdout+stderr, part) {
			t.Errorf("%s does not print %q:\n%s%s", command, part, stdout, stderr)
		}
	}
	return stdout
}

func TestDemo(t *testing.T) {
	t.Parallel()
	expectOutput(t, 0, "demo", "by 2 providers", "the recipient has 25 tokens", "the recipient has 3 coins",
		"the recipient has 10 tokens", "names amber", "again, automatically", "opens a gap",
		"the recipient has 4 coins",
		"Every balance is correct")
}

func TestSimIsDeterministic(t *testing.T) {
	first := expectOutput(t, 0, "sim --seed 5 --runs 2 --json", `"seed":5`, `"seed":6`, `"digest":"`)
	if second := expectOutput(t, 0, "sim --seed 6 --json"); !strings.HasSuffix(first, second) {
		t.Errorf("seed 6 printed\n%sand then\n%s", first, second)
	}
	scenarioPath := filepath.Join(t.TempDir(), "scenario.txt")
	if err := os.WriteFile(scenarioPath, []byte("send t alpha>hub\r\nexpect attested t\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	expectOutput(t, 1, "sim --scenario "+scenarioPath, "1 of 1 runs failed")
	expectOutput(t, 1, "sim --scenario "+scenarioPath+".lost", "scenario.txt.lost")
	expectOutput(t, 2, "sim --validators 65", "expected 1 to 64")
	expectOutput(t, 2, "sim --seed x")
}

func TestUpAndControlCommands(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	dirFlag := " --dir " + dir
	expectOutput(t, 1, "send"+dirFlag, "no devnet is running")
	expectOutput(t, 2, "up --validators 0"+dirFlag)
	expectOutput(t, 2, "up --profile testnet"+dirFlag, "use standard or mainnet")
	expectOutput(t, 2, "up --history-blocks 1000"+dirFlag, "require --profile mainnet")
	expectOutput(t, 2, "up --profile mainnet --history-blocks 10"+dirFlag, "history length is 10 blocks")
	expectOutput(t, 2, "send --dir=~/net", "$HOME")
	foreignFile := filepath.Join(dir, "policy.toml")
	if err := os.WriteFile(foreignFile, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	expectOutput(t, 1, "up"+dirFlag, "policy.toml already exists")
	if err := os.Remove(foreignFile); err != nil {
		t.Fatal(err)
	}

	// The second round finds the first one's files.
	for round := range 2 {
		ctx, stop := context.WithCancel(t.Context())
		exitCodes := make(chan int)
		go func() {
			root := newRootCommand()
			root.SetArgs([]string{"up", "--validators", "2", "--dir", dir})
			root.SetOut(io.Discard)
			root.SetErr(io.Discard)
			exitCodes <- cli.Execute(ctx, root)
		}()
		if err := testbed.WaitUntil(ctx, manifestFileName,
			func() error { _, err := readManifest(dir); return err }); err != nil {
			t.Fatal(err)
		}
		if round == 0 {
			checkControlCommands(t, dir)
		}
		stop()
		if <-exitCodes != 0 {
			t.Fatal("up exited with a non-zero code")
		}
	}
}

func TestUpMainnetProfile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		command := "up --profile mainnet --history-blocks 2000 --old-transfers 2 --no-workers --dir " + dir
		if _, stderr, code := runCommand(ctx, strings.Fields(command)...); code != 0 {
			t.Errorf("up exited %d: %s", code, stderr)
			stop()
		}
	})
	var m manifest
	err := testbed.WaitUntil(ctx, manifestFileName, func() (err error) { m, err = readManifest(dir); return err })
	if err != nil {
		t.Fatal(err)
	}
	if len(m.OldTransfers) != 4 || len(m.Chains[1].Providers) != 4 {
		t.Errorf("got %d old transfers and %d providers, expected 4 and 4",
			len(m.OldTransfers), len(m.Chains[1].Providers))
	}
	configText, err := os.ReadFile(m.Validators[0].Config)
	if err != nil || bytes.Contains(configText, []byte("[intervals]")) ||
		bytes.Contains(configText, []byte("\nbudget")) {
		t.Errorf("expected a configuration without intervals and budgets, got %s (error %v)", configText, err)
	}
	expectOutput(t, 0, "send --dir "+dir, "in block 20")
}

func checkControlCommands(t *testing.T, dir string) {
	dirFlag := " --dir " + dir
	expectOutput(t, 1, "up"+dirFlag, "in use by a running devnet")
	expectOutput(t, 2, "send --from alpha --to beta"+dirFlag, "no route fits")
	expectOutput(t, 2, "send --amount 1e9"+dirFlag, "--amount")
	expectOutput(t, 2, "send --dir=", "must name a directory")
	expectOutput(t, 2, "fault alpha amber --alter nonce"+dirFlag, "use fee, amount or status")
	expectOutput(t, 1, "rotate hub"+dirFlag+"/validator-1", "no devnet is running")
	var senders sync.WaitGroup
	for amount := range 8 {
		senders.Go(func() {
			if _, stderr, code := runCommand(t.Context(), "send", "--dir", dir, "--amount",
				strconv.Itoa(amount+1)); code != 0 {
				t.Errorf("a concurrent send failed: %s", stderr)
			}
		})
	}
	senders.Wait()
	expectOutput(t, 1, "fault alpha nobody"+dirFlag, "no provider")
	expectOutput(t, 0, "fault beta amber --forge"+dirFlag)
	for _, providerName := range []string{"birch", "cedar"} {
		expectOutput(t, 0, "fault beta "+providerName+" --max-range 10 --no-batches --no-block-receipts"+dirFlag)
	}
	expectOutput(t, 0, "rotate hub"+dirFlag, "set 3")
	added := strings.Fields(expectOutput(t, 0, "add-route beta"+dirFlag, "beta → hub"))[0]
	expectOutput(t, 0, "send --amount .5 --deliver --route "+added+dirFlag, "under set 3", "delivered")
	expectOutput(t, 2, "fault alpha amber --prune-mode loud"+dirFlag, "use silent, refuse or headers")
	expectOutput(t, 0, "junk alpha --count 3"+dirFlag, "3 junk messages")
	expectOutput(t, 0, "add-route alpha --far-router 0x000000000000000000000000000000000000dead"+dirFlag, "alpha → hub")

	m, err := readManifest(dir)
	if err != nil || len(m.Chains) != 3 || len(m.Routes) != 7 || len(m.Validators) != 2 ||
		len(m.Chains[1].Providers) != 3 {
		t.Errorf("devnet.json: %+v, %v", m, err)
	}
}

func TestUpRejectsDirectoryInUse(t *testing.T) {
	dir := t.TempDir()
	directoryLock, err := acquireDirectory(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	expectOutput(t, 1, "up --dir "+dir, "in use by a running devnet")
	workerDir := filepath.Join(dir, "validator-1")
	if err := errors.Join(directoryLock.Close(), os.Mkdir(workerDir, 0o700)); err != nil {
		t.Fatal(err)
	}
	socket, err := admin.Listen(workerDir)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	go func() { _ = http.Serve(socket, http.NotFoundHandler()) }()
	expectOutput(t, 1, "up --dir "+dir, "validator-1 is in use")
	expectOutput(t, 1, "up --dir "+filepath.Join(dir, markerFileName), "not a directory")
}
