package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestInitCreatesLoadableFilesExclusively(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "worker")
	var result initResult
	requireNoError(t, json.Unmarshal(runCommand(t, 0, []string{"init", "--data-dir", dir, "--json"}), &result))
	runCommand(t, 1, []string{"init", "--data-dir", dir}, "never overwrites")
	cfg, err := config.Load(result.Config)
	requireNoError(t, err)
	requireNoError(t, os.Remove(result.Config))
	runCommand(t, 1, []string{"init", "--data-dir", dir}, "validator.key exists")
	set, err := keys.Load(cfg.Keys)
	requireNoError(t, err)
	if publicKey := set.BLS.PublicKey(); set.Address() != result.Address ||
		!bytes.Equal(publicKey[:], result.BLSPublicKey) || !result.PeerID.MatchesPrivateKey(set.Network) {
		t.Errorf("the keys are not those of %+v", result)
	}

	passphraseFile, secondConfig := filepath.Join(t.TempDir(), `it's "odd"`), filepath.Join(t.TempDir(), "other.toml")
	requireNoError(t, os.WriteFile(passphraseFile, []byte("open sesame\n"), 0o600))
	out := runCommand(t, 0,
		[]string{"init", "--config", secondConfig, "--import", dir, "--passphrase-file", passphraseFile},
		result.Address.Hex(), "trestle doctor")
	cfg, err = config.Load(secondConfig)
	requireNoError(t, err)
	if _, err := keys.ReadBLS(cfg.Keys.BLS, ""); err == nil || bytes.Contains(out, []byte(result.PeerID.String())) {
		t.Error("an imported key is not encrypted, or the network key was imported too")
	}
	if key, err := keys.ReadBLS(cfg.Keys.BLS, cfg.Keys.Passphrase); err != nil ||
		key.PublicKey() != set.BLS.PublicKey() {
		t.Errorf("the BLS key was not imported: %v", err)
	}
}

func TestInitObserverCreatesNoKeys(t *testing.T) {
	dir := t.TempDir()
	runCommand(t, 2, []string{"init", "--data-dir", dir, "--observer", "--import", dir}, "no keys")
	runCommand(t, 0, []string{"init", "--data-dir", dir, "--observer"}, "never signs")
	cfg, err := config.Load(filepath.Join(dir, config.FileName))
	if files, _ := os.ReadDir(dir); err != nil || !cfg.Observer || len(files) != 1 {
		t.Errorf("%v, observer %v, files %v", err, cfg.Observer, files)
	}
}

func TestFailedInitLeavesNoFiles(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "a", "b")
	runCommand(t, 1, []string{"init", "--data-dir", dir, "--import", parent}, "--import needs")
	runCommand(t, 1, []string{"init", "--data-dir", dir, "--passphrase-file", filepath.Join(parent, "missing")},
		"passphrase")
	// The keys can be written here, and then the configuration cannot: its path is now the key directory.
	runCommand(t, 1, []string{"init", "--config", filepath.Join(dir, "consensus")}, "exists")
	if files, _ := os.ReadDir(parent); len(files) > 0 {
		t.Errorf("init left the files %v", files)
	}
}

func TestInitRejectsInvalidPaths(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	requireNoError(t, os.WriteFile("file", nil, 0o600))
	for flag, remedy := range map[string]string{
		"--data-dir=~/trestle": "$HOME", "--config=new/": "as --data-dir", "--config=.": "as --data-dir",
		"--data-dir=file": "as --config",
	} {
		runCommand(t, 2, []string{"init", flag}, remedy)
	}
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("init left the files %v", files)
	}
}

func TestPauseResumeAndReobserve(t *testing.T) {
	t.Parallel()
	net, err := devnet.Start(devnet.Options{Validators: 1})
	requireNoError(t, err)
	defer net.Close()
	env, err := testbed.New(t.TempDir(), net, testbed.Options{})
	requireNoError(t, err)
	defer env.Close()
	node, route := env.Validators[0], net.ERC20.FromHub
	runCLI := func(exitCode int, commandLine string, phrases ...string) []byte {
		t.Helper()
		return runCommand(t, exitCode, append(strings.Fields(commandLine), "--data-dir", node.Dir), phrases...)
	}
	sendTransfer := func() devnet.SentTransfer {
		sent, err := route.Send(t.Context(), common.HexToAddress("0xbeef"), devnet.EtherToWei(1))
		requireNoError(t, err)
		return sent
	}
	waitForAttestation := func(sent devnet.SentTransfer) {
		_, err := node.WaitForAttestation(t.Context(), sent, 0)
		requireNoError(t, err)
	}

	runCLI(0, "doctor", "membership", " 0 failed")
	if _, err := os.Stat(datadir.StorePath(node.Dir)); err == nil {
		t.Error("doctor created a store")
	}
	runCLI(1, "pause hub", "no worker is running")
	requireNoError(t, env.StartAll(t.Context()))

	runCLI(1, "pause gamma", "none of the networks hub, alpha, beta")
	runCLI(1, "pause "+xita.RouteKey{Source: net.Hub.Domain, Destination: net.Alpha.Domain,
		ID: common.Hash{1}}.String(), "not configured")
	runCLI(1, "pause hub --reason "+strings.Repeat("x", admin.MaxReasonBytes+1), "at most 200 bytes")
	runCLI(0, "pause HUB --reason maintenance", "was  running", "now  paused: maintenance")
	requireNoError(t, node.Stop())
	runCLI(1, "doctor", "paused: maintenance", "could not be signed")
	requireNoError(t, node.Start(t.Context()))
	pausedTransfer := sendTransfer()
	runCLI(0, "explain "+strings.ToUpper(pausedTransfer.TxHash.Hex()[2:]), "paused: ", "maintenance", "What to do: ",
		pausedTransfer.MessageID.Hex(), route.Key.String())
	runCLI(1, "reobserve "+pausedTransfer.TxHash.Hex(), messages.ReasonPaused.String())
	runCLI(0, "resume "+route.Key.String(), "now  paused: with all of hub")
	runCLI(0, "pause "+route.Key.String()+" --reason audit", "now  paused: audit")
	runCLI(0, "resume hub", "now  running, except for its paused routes")

	// The worker stays reachable while its configuration is invalid.
	requireNoError(t, os.WriteFile(node.ConfigPath, []byte("half an edit"), 0o600))
	runCLI(0, "resume "+route.Key.String(), "now  running\n", "warning: ", "not valid TOML")
	runCLI(0, "backup "+filepath.Join(t.TempDir(), "backup"), "wrote ")
	runCLI(1, "doctor", "not valid TOML")
	requireNoError(t, node.Save())
	waitForAttestation(pausedTransfer)
	runCLI(0, "explain --json "+pausedTransfer.MessageID.Hex(), `"stage": "attested"`)

	// The hub's node omits the logs of two transfers, and the scan passes them.
	net.Hub.Providers[0].Set(provider.Faults{OmitLogs: true})
	first, second := sendTransfer(), sendTransfer()
	requireNoError(t, testbed.WaitUntil(t.Context(), "the scan", func() error {
		if node.Daemon.Worker.Sources()[0].Cursor <= second.Block {
			return errors.New("the cursor has not passed the block")
		}
		return nil
	}))
	runCLI(0, "reobserve "+first.TxHash.Hex(), first.MessageID.Hex(), "verified")
	waitForAttestation(first)
	runCLI(0, "explain "+second.TxHash.Hex(), "pending: ")
	// The fault is cleared only now, because the worker then finds the missing dispatch by itself.
	net.Hub.Providers[0].ResetFaults()
	runCLI(0, fmt.Sprintf("reobserve --network hub --from %d --to %[1]d", second.Block), "scanned again")
	waitForAttestation(second)

	runCLI(1, "reobserve "+first.MessageID.Hex(), "no network shows a transfer")
	runCLI(1, "reobserve --network hub --from 9000000 --to 9000001", "none of those blocks")
	runCLI(0, "reobserve --network hub --from 010 --to 31,000,500", "Blocks 10 to 31000500 ")
	runCLI(2, "explain", "use trestle explain TX_HASH|MESSAGE_ID")
	for _, invalidCommand := range []string{
		"explain 0x12", "reobserve", "reobserve --from 1", "reobserve --network hub --from 2 --to 1",
		"reobserve --network hub --from 1 --to 2,5", "resume",
	} {
		runCLI(2, invalidCommand, "--help")
	}
	runCommand(t, 0, []string{"__complete", "pause", "--data-dir", node.Dir, ""}, "hub\nalpha\nbeta\n")
	runCommand(t, 0, []string{"completion", "bash"}, "__start_trestle")
	runCommand(t, 0, []string{"version", "--json"}, `"commit"`, runtime.Version())
}
