package binary

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

func TestSignalStopsWorkerWithHangingEndpoints(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, 1, testbed.Options{})
	node := env.Validators[0]
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		setFaults(provider.Faults{}, env.Net.Chains...)
		process := startReadyWorker(t, node)
		setFaults(provider.Faults{Hang: true}, env.Net.Chains...)
		calls := env.Net.Calls().Total()
		must(t, testbed.WaitUntil(t.Context(), "a call that hangs", func() error {
			if env.Net.Calls().Total() == calls {
				return errors.New("none was made")
			}
			return nil
		}))
		must(t, process.StopWith(signal))
		for _, leftover := range []string{".admin", "interchain/worker.heartbeat"} {
			if _, err := os.Stat(filepath.Join(node.Dir, leftover)); err == nil {
				t.Errorf("%s leaves %s behind", signal, leftover)
			}
		}
	}
	for line := range strings.Lines(readFile(t, node.LogPath())) {
		var record struct{ Level string }
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.Level == "ERROR" {
			t.Errorf("the log has %s", line)
		}
	}
}

func TestUnreachableSourceBlocksNoOther(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, 1, testbed.Options{})
	node := env.Validators[0]
	setFaults(provider.Faults{Dead: true}, env.Net.Alpha)
	blocked := sendTransfer(t, env.Net.ERC20.ToHub)
	startWorker(t, node)
	deliverTransfer(t, env, node, sendTransfer(t, env.Net.Native.ToHub))
	waitForIndexerState(t, node, messages.StateDegraded)
	if status, err := node.FetchStatus(t.Context()); err != nil || status.IsReady ||
		!strings.Contains(fmt.Sprint(status.Problems), "alpha") {
		t.Errorf("the status hides that alpha is down: %+v, %v", status.Readiness, err)
	}
	setFaults(provider.Faults{}, env.Net.Alpha)
	deliverTransfer(t, env, node, blocked)
	waitForIndexerState(t, node, messages.StateOK)
}

func TestPolicyDigestIsReported(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, 1, testbed.Options{})
	node, digest := env.Validators[0], env.Net.Policy().Digest().Hex()
	startReadyWorker(t, node)
	waitForLog(t, node, digest, 1)
	if out, err := exec.Command(binaryPath, "status", "--data-dir", node.Dir).Output(); err != nil ||
		!strings.Contains(string(out), digest) {
		t.Errorf("the status lacks %s (%v):\n%s", digest, err, out)
	}
}

func TestProvidersWithLimitedFeaturesSuffice(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, 1, testbed.Options{})
	node := env.Validators[0]
	limited := provider.ResponseFaults{MaxRange: 10, NoBlockReceipts: true, NoDeployless: true}
	setFaults(provider.Faults{NoBatches: true, ResponseFaults: limited}, env.Net.Chains...)
	var backlog []devnet.SentTransfer
	for _, route := range env.Net.Routes() {
		backlog = append(backlog, sendTransfer(t, route))
		must(t, env.Net.Mine(route.Source, 25))
	}
	startWorker(t, node)
	for _, sent := range append(backlog, sendTransfer(t, env.Net.ERC20.ToHub)) {
		deliverTransfer(t, env, node, sent)
	}
}

func TestObserverServesWithoutSigning(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, 1, testbed.Options{Observers: 1})
	observer, validator := env.Observers[0], env.Validators[0]
	paths := keys.DefaultPaths(observer.Dir)
	must(t, errors.Join(os.Remove(paths.Validator), os.Remove(paths.BLS), os.Remove(paths.Network)))
	// With the whole committee's keys in its directory, an observer must still not sign.
	must(t, os.CopyFS(filepath.Join(observer.Dir, "consensus"), os.DirFS(filepath.Join(validator.Dir, "consensus"))))
	process := startReadyWorker(t, observer)
	sent := sendTransfer(t, env.Net.Native.FromHub)
	waitForQuorumStatus(t, observer, sent, "PARTIAL_QUORUM")
	must(t, process.Stop())
	out, err := exec.Command(binaryPath, "storage-status", "--json", "--data-dir", observer.Dir).Output()
	must(t, err)
	var usage struct {
		Categories map[string]struct{ Entries int }
	}
	must(t, json.Unmarshal(out, &usage))
	if record, isListed := usage.Categories["signingRecord"]; !isListed || record.Entries != 0 {
		t.Errorf("the observer's store holds %s", out)
	}

	must(t, os.RemoveAll(filepath.Join(observer.Dir, "consensus")))
	startReadyWorker(t, validator)
	startReadyWorker(t, observer)
	deliverTransfer(t, env, observer, sent)
	waitForField(t, observer, "stage", "delivered", "trestle_getTransfer", sent.MessageID)
	for _, line := range []string{"signed a transfer", "a transfer was attested", "a transfer was delivered"} {
		waitForLog(t, validator, line, 1)
	}
}

func TestValidatorVotesAfterRestoringPeerBackup(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, 2, testbed.Options{})
	first, second, backup := env.Validators[0], env.Validators[1], filepath.Join(t.TempDir(), "backup")
	startReadyWorker(t, first)
	sent := sendTransfer(t, env.Net.Native.FromHub)
	waitForQuorumStatus(t, first, sent, "PARTIAL_QUORUM")
	must(t, exec.Command(binaryPath, "backup", backup, "--data-dir", first.Dir).Run())
	must(t, exec.Command(binaryPath, "restore", backup, "--data-dir", second.Dir).Run())
	startWorker(t, second)
	deliverTransfer(t, env, first, sent)
}

func TestSIGHUPReloadsOnlyValidConfig(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, 1, testbed.Options{})
	node, hub := env.Validators[0], env.Net.Hub.Providers[0]
	process := startReadyWorker(t, node)

	// A provider counts calls under the last part of the URL, which represents a secret here.
	urlFile := filepath.Join(node.Dir, "hub.url")
	i := slices.IndexFunc(node.File.Endpoints, func(e config.EndpointSection) bool { return e.Network == "hub" })
	node.File.Endpoints[i].URL, node.File.Endpoints[i].URLFile = "", urlFile
	must(t, node.Save())
	assertTransferUsesToken := func(t *testing.T, token string) {
		hub.ResetCalls()
		deliverTransfer(t, env, node, sendTransfer(t, env.Net.Native.FromHub))
		if hub.Calls(token)["eth_getLogs"] == 0 {
			t.Errorf("the hub was not scanned with the token %s", token)
		}
	}
	for n, token := range []string{"first", "second"} {
		must(t, os.WriteFile(urlFile, []byte(hub.URL()+"/"+token+"\n"), 0o600))
		process.Signal(syscall.SIGHUP)
		waitForLog(t, node, "reloaded the endpoints", n+1)
		assertTransferUsesToken(t, token)
	}

	for n, invalid := range []struct{ path, old, replacement, cause string }{
		{node.ConfigPath, "url_file", "url_fiel", "unknown key"},
		{node.ConfigPath, "hub.url", "lost.url", "no such file"},
		{urlFile, hub.URL(), env.Net.Beta.Providers[0].URL(), "on another chain"},
		{filepath.Join(node.Dir, node.File.Policy), "activation = ", "activation = 1", "takes a restart"},
	} {
		t.Run(invalid.cause, func(t *testing.T) {
			editFile(t, invalid.path, invalid.old, invalid.replacement)
			process.Signal(syscall.SIGHUP)
			waitForLog(t, node, "not reloaded", n+1)
			waitForLog(t, node, invalid.cause, 1)
			assertTransferUsesToken(t, "second")
		})
	}
	must(t, process.Stop())
}
