package main

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/internal/xgrdata"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// dataFixture is a committee of one, so that every attestation is signed by that worker.
type dataFixture struct {
	*testbed.Node
	t   testing.TB
	ctx context.Context
	net *devnet.Net
	// signedIDs holds the messages that the worker has signed since it was last cleared.
	signedIDs sync.Map
}

func newDataFixture(t testing.TB) *dataFixture {
	net, err := devnet.Start(devnet.Options{Validators: 1})
	f := &dataFixture{t: t, ctx: t.Context(), net: net}
	f.requireNoError(err)
	t.Cleanup(func() { f.requireNoError(net.Close()) })
	env, err := testbed.New(t.TempDir(), net, testbed.Options{Observe: func(_ *testbed.Node, event messages.Event) {
		if progress, ok := event.(messages.Progress); ok && progress.Stage == messages.StageSigned {
			f.signedIDs.Store(progress.MessageID, true)
		}
	}})
	f.requireNoError(err)
	t.Cleanup(func() { f.requireNoError(env.Close()) })
	f.Node = env.Validators[0]
	return f
}

func (f *dataFixture) requireNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// runCLI runs args on the fixture's data directory, requires exitCode and text in the output, and returns stdout.
func (f *dataFixture) runCLI(exitCode int, text string, args ...string) []byte {
	f.t.Helper()
	var stdout, stderr bytes.Buffer
	root := newRootCommand()
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	root.SetArgs(append(args, "--data-dir", f.Dir))
	if actual := cli.Execute(f.ctx, root); actual != exitCode ||
		!strings.Contains(stdout.String()+stderr.String(), text) {
		f.t.Fatalf("%s exited %d, expected %d with %q:\n%s%s", args, actual, exitCode, text, &stdout, &stderr)
	}
	return stdout.Bytes()
}

func (f *dataFixture) fetchStorageUsage() (usage datadir.Usage) {
	f.t.Helper()
	f.requireNoError(json.Unmarshal(f.runCLI(0, `"localVoteFiles"`, "storage-status", "--json", "--verify"),
		&usage))
	return usage
}

func (f *dataFixture) sendTransfer() devnet.SentTransfer {
	sent, err := f.net.ERC20.FromHub.Send(f.ctx, common.Address{1}, big.NewInt(1))
	f.requireNoError(errors.Join(err, f.net.Finalize()))
	return sent
}

func (f *dataFixture) waitForAttestation(sent devnet.SentTransfer) xita.Attestation {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.ctx, time.Minute)
	defer cancel()
	attestation, err := f.WaitForAttestation(ctx, sent, 0)
	f.requireNoError(err)
	return attestation
}

func TestDamagedStoreIsReportedAndRestored(t *testing.T) {
	t.Parallel()
	f, backup := newDataFixture(t), filepath.Join(t.TempDir(), "backup")
	f.requireNoError(f.Start(f.ctx))
	before := f.sendTransfer()
	attestation := f.waitForAttestation(before)

	if s := f.fetchStorageUsage(); !s.IsWorkerRunning || s.AttestationFiles != 1 || s.LocalVoteFiles != 1 ||
		s.TotalFiles != s.OtherFiles+2 || s.TotalBytes == 0 {
		t.Errorf("a running worker's store is %+v", s)
	}
	f.runCLI(0, "records to", "backup", backup)
	f.runCLI(1, "never overwritten", "backup", backup)
	f.runCLI(1, "in use", "restore", backup)
	content, err := os.ReadFile(backup)
	f.requireNoError(err)
	for _, key := range [][]byte{f.BLS.Bytes(), crypto.FromECDSA(f.Key)} {
		if bytes.Contains(content, key) || bytes.Contains(content, []byte(hex.EncodeToString(key))) {
			t.Error("the backup holds a key")
		}
	}
	after := f.sendTransfer()
	f.waitForAttestation(after)
	f.requireNoError(f.Stop())

	if s := f.fetchStorageUsage(); s.IsWorkerRunning || s.Categories["attestations"].Entries != 2 ||
		s.Categories["signingRecord"].Entries != 2 {
		t.Errorf("a stopped worker's store is %+v", s)
	}
	f.runCLI(0, "records to", "backup", backup+"-stopped")
	dir := datadir.StorePath(f.Dir)
	logs, _ := filepath.Glob(filepath.Join(dir, "*.log"))
	f.requireNoError(os.Truncate(logs[len(logs)-1], 100))
	f.runCLI(1, "damaged", "storage-status")
	f.runCLI(1, "damaged", "backup", backup+"-damaged")
	f.runCLI(1, "never overwritten", "restore", backup)
	f.requireNoError(os.Rename(dir, dir+".damaged"))

	content[len(content)/2]++
	f.requireNoError(os.WriteFile(backup+"-altered", content, 0o600))
	f.runCLI(1, "altered", "restore", backup+"-altered")
	f.runCLI(1, "there is no store", "storage-status")
	f.runCLI(0, "restored", "restore", backup)

	f.signedIDs.Clear()
	f.requireNoError(f.Start(f.ctx))
	f.waitForAttestation(after)
	if _, isSignedAgain := f.signedIDs.Load(before.MessageID); isSignedAgain ||
		!reflect.DeepEqual(f.waitForAttestation(before), attestation) {
		t.Error("the backup's vote or attestation was lost")
	}
}

func TestMissingStoreRequiresRestoreEmpty(t *testing.T) {
	t.Parallel()
	f := newDataFixture(t)
	f.requireNoError(f.Start(f.ctx))
	f.requireNoError(f.Stop())
	f.runCLI(1, "never overwritten", "restore", "--empty")
	expectStoreMissing := func(markerFile string) {
		t.Helper()
		if err := f.Start(f.ctx); !errors.Is(err, datadir.ErrStoreMissing) ||
			!strings.Contains(err.Error(), markerFile) {
			t.Fatalf("with %s: %v", markerFile, err)
		}
	}
	f.requireNoError(os.RemoveAll(filepath.Join(f.Dir, "interchain")))
	expectStoreMissing("trestle.started")
	f.runCLI(1, "the store is gone", "storage-status")
	f.requireNoError(errors.Join(os.Remove(filepath.Join(f.Dir, "trestle.started")),
		os.MkdirAll(filepath.Join(f.Dir, "interchain/iln"), 0o700)))
	for _, markerFile := range []string{"interchain/iln/indexer-health.json", "interchain/worker.heartbeat"} {
		f.requireNoError(os.WriteFile(filepath.Join(f.Dir, markerFile), nil, 0o600))
		expectStoreMissing(markerFile)
	}
	f.runCLI(2, "FILE | - | --empty", "restore", "--empty", "backup")
	f.runCLI(0, "made an empty store", "restore", "--empty")
	f.requireNoError(f.Start(f.ctx))
	f.waitForAttestation(f.sendTransfer())
}

func TestImportInPlace(t *testing.T) {
	t.Parallel()
	f, exported := newDataFixture(t), t.TempDir()
	f.requireNoError(f.Start(f.ctx))
	voted := f.sendTransfer()
	attestation := f.waitForAttestation(voted)
	f.runCLI(1, "stop the worker", "export", exported)
	f.runCLI(1, "stop the worker", "import", f.Dir)
	f.requireNoError(f.Stop())
	f.runCLI(0, "4 routes, 1 votes, 0 retries and 1 attestations", "export", exported)

	// The node's cursor has passed a transfer, and its vote was lost.
	interchainDir, missed := filepath.Join(f.Dir, "interchain"), f.sendTransfer()
	f.requireNoError(errors.Join(os.RemoveAll(interchainDir),
		os.Rename(filepath.Join(exported, "interchain"), interchainDir)))
	cursorPath := filepath.Join(interchainDir, "iln/cursors", fmt.Sprintf("_direct_%s.cursor", missed.Route))
	f.requireNoError(os.WriteFile(cursorPath, fmt.Appendln(nil, missed.Block+1), 0o600))
	f.requireNoError(os.WriteFile(filepath.Join(interchainDir, "iln/local-votes/0x01.json"), nil, 0o600))

	for _, p := range f.net.Alpha.Providers {
		p.Set(provider.Faults{Dead: true})
	}
	f.runCLI(1, "import again", "import", f.Dir)
	for _, p := range f.net.Alpha.Providers {
		p.ResetFaults()
	}
	var report xgrdata.Report
	f.requireNoError(json.Unmarshal(f.runCLI(0, "0x01.json", "import", f.Dir, "--json"), &report))
	if expected := (xgrdata.FileCounts{Imported: 1, Present: 5, Skipped: 1}); report.Total() != expected {
		t.Errorf("the second import returned %+v", report)
	}

	f.signedIDs.Clear()
	f.requireNoError(f.Start(f.ctx))
	f.waitForAttestation(missed)
	if _, isSignedAgain := f.signedIDs.Load(voted.MessageID); isSignedAgain ||
		!reflect.DeepEqual(f.waitForAttestation(voted), attestation) {
		t.Error("the imported vote or attestation was not used")
	}
}

func TestDataCommandsCreateNoStore(t *testing.T) {
	emptyDir := t.TempDir()
	for _, dir := range []string{emptyDir, filepath.Join(emptyDir, "missing")} {
		f := &dataFixture{Node: &testbed.Node{Dir: dir}, t: t, ctx: t.Context()}
		f.runCLI(1, "there is no store", "storage-status")
		f.runCLI(1, "there is no store", "backup", filepath.Join(emptyDir, "backup"))
		f.runCLI(1, "there is no store", "export", filepath.Join(emptyDir, "export"))
		f.runCLI(1, "no such file", "restore", filepath.Join(emptyDir, "backup"))
		f.runCLI(2, "--help", "backup")
	}
	if remaining, _ := os.ReadDir(emptyDir); len(remaining) > 0 {
		t.Errorf("the commands left the files %v", remaining)
	}
}

func TestFailedRestoreLeavesNoFiles(t *testing.T) {
	f := &dataFixture{t: t}
	policy := chains.Policy{Networks: []chains.Network{{Name: "hub", Domain: 1}}}
	for expected, corruptStore := range map[string]func(kv.DB) error{
		"holds network hub": func(db kv.DB) error {
			return store.New(db).RegisterNetworks(chains.Policy{Networks: []chains.Network{{Name: "hub", Domain: 2}}})
		},
		"is damaged": func(db kv.DB) error {
			invalidRecords := []kv.Op{{Key: []byte("a1"), Value: []byte{1}}}
			return errors.Join(store.New(db).RegisterNetworks(policy), db.Commit(invalidRecords))
		},
	} {
		var backup bytes.Buffer
		db, dir := new(kv.Memory), t.TempDir()
		f.requireNoError(corruptStore(db))
		_, err := kv.Dump(db, &backup)
		f.requireNoError(err)
		_, err = datadir.Restore(dir, policy, &backup)
		if remaining, _ := os.ReadDir(datadir.StorePath(dir)); err == nil || !strings.Contains(err.Error(), expected) ||
			len(remaining) > 0 {
			t.Errorf("got %v and the files %v, expected %q and none", err, remaining, expected)
		}
	}
}
