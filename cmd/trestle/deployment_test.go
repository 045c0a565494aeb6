package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/keys"
)

func TestConfigCheckAndDataDirVariable(t *testing.T) {
	dir, otherDir := t.TempDir(), t.TempDir()
	t.Setenv("TRESTLE_DATA_DIR", "")
	runCommand(t, 2, []string{"config", "check"}, "set TRESTLE_DATA_DIR")
	t.Setenv("TRESTLE_DATA_DIR", dir)
	var created initResult
	requireNoError(t, json.Unmarshal(runCommand(t, 0, []string{"init", "--json"}), &created))
	runCommand(t, 0, []string{"config", "check"}, dir, "is valid", created.Address.Hex(), "xgr own")
	runCommand(t, 1, []string{"config", "check", "--data-dir", otherDir}, otherDir)
	runCommand(t, 1, []string{"config", "check", "--config", filepath.Join(otherDir, "x.toml")}, otherDir)
	runCommand(t, 1, []string{"reload"}, "no worker is running")

	requireNoError(t, os.Chmod(keys.DefaultPaths(dir).BLS, 0o644))
	runCommand(t, 1, []string{"config", "check"}, "mode 0644", "--skip-keys")
	runCommand(t, 0, []string{"config", "check", "--skip-keys", "--json"}, `"keysChecked": false`)
	if _, err := os.Stat(datadir.StorePath(dir)); err == nil {
		t.Error("config check created a store")
	}
}

func TestReloadReportsItsResult(t *testing.T) {
	t.Parallel()
	f := newDataFixture(t)
	f.requireNoError(f.Start(f.ctx))
	f.runCLI(0, `"restartKeys": []`, "reload", "--json")

	f.File.Log.Level, f.File.Endpoints[0].Label = "debug", "renamed"
	f.requireNoError(f.Save())
	f.requireNoError(os.WriteFile(keys.DefaultPaths(f.Dir).Network, []byte("rotated"), 0o600))
	f.runCLI(0, "until a restart: keys.network, log.level\n", "reload")
	f.runCLI(0, "renamed", "status")

	f.File.Endpoints[0].URL += "/${KEY}"
	f.requireNoError(f.Save())
	f.runCLI(1, "stays in effect: "+f.ConfigPath, "reload")
	if status, err := f.FetchStatus(f.ctx); err != nil || !status.LastReload.HasFailed {
		t.Errorf("the status has %+v (%v), expected a failed reload", status.LastReload, err)
	}

	// The worker is still found after data_dir has changed.
	f.File.Endpoints[0].URL, f.File.DataDir = f.net.Hub.URL, t.TempDir()
	f.requireNoError(f.Save())
	f.runCLI(0, "until a restart: data_dir", "reload")
	if result := f.Daemon.LastReload(); result.HasFailed || !slices.Contains(result.RestartKeys, "log.level") {
		t.Errorf("the last reload is %+v, expected a success that still names log.level", result)
	}
	f.waitForAttestation(f.sendTransfer())
}

func TestBackupAndRestoreThroughStandardStreams(t *testing.T) {
	t.Parallel()
	f := newDataFixture(t)
	restore := func(expectedExitCode int, backup []byte, flags ...string) {
		t.Helper()
		var output bytes.Buffer
		root := newRootCommand()
		root.SetArgs(append([]string{"restore", "-", "--data-dir", f.Dir}, flags...))
		root.SetIn(bytes.NewReader(backup))
		root.SetOut(&output)
		root.SetErr(&output)
		if exitCode := cli.Execute(f.ctx, root); exitCode != expectedExitCode {
			t.Fatalf("restore %s exited %d, expected %d: %s", flags, exitCode, expectedExitCode, &output)
		}
	}
	expectStores := func(attestationCount uint64, movedCount int) {
		t.Helper()
		moved, _ := filepath.Glob(datadir.StorePath(f.Dir) + ".before-*")
		if usage := f.fetchStorageUsage(); usage.Categories["attestations"].Entries != attestationCount ||
			len(moved) != movedCount {
			t.Fatalf("the store is %+v beside %q, expected %d attestations and %d moved stores",
				usage, moved, attestationCount, movedCount)
		}
	}
	f.requireNoError(f.Start(f.ctx))
	f.waitForAttestation(f.sendTransfer())
	backup := f.runCLI(0, `"records"`, "backup", "-", "--json")
	f.waitForAttestation(f.sendTransfer())
	restore(1, backup, "--move-aside")
	f.requireNoError(f.Stop())

	restore(1, backup)
	restore(1, backup[:len(backup)-1], "--move-aside")
	restore(1, nil, "--move-aside")
	expectStores(2, 0)
	restore(0, backup, "--move-aside")
	expectStores(1, 1)
	if secondBackup := f.runCLI(0, "records to stdout", "backup", "-"); !bytes.Equal(secondBackup, backup) {
		t.Error("the backup of the restored store differs from the one that was restored")
	}
}
