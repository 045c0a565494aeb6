//go:build chaos

package chaos

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/internal/testbed"
)

const (
	kibibyte = 1 << 10
	// memoryCap is a quarter of what deploy/trestle.service allows.
	memoryCap = 1 << 30
)

// The limits in these tests are the documented ones, stated again so that changing one fails a test.
func TestLimits(t *testing.T) {
	t.Parallel()
	t.Run("files", testFileLimits)
	t.Run("listeners", testListenerLimits)
	t.Run("gossip", testGossipLimits)
	t.Run("peers", testUnauthorizedPeerLimits)
	t.Run("providers", testProviderLimits)
	if *isLongRun {
		t.Run("backups", testBackupLimits)
		t.Run("imports", testImportLimits)
		t.Run("casper", testCasperLimits)
		t.Run("relayers", testRelayerLimits)
		t.Run("streams", testStreamLimits)
		t.Run("peer-replies", testPeerReplyLimits)
		t.Run("private-mesh", testUnreadStreamLimits)
		t.Run("quotas", testQuotaLimits)
		t.Run("signatures", testSignatureLimits)
		t.Run("proposals", testProposalLimits)
		t.Run("requests", testRequestLimits)
		t.Run("locker", testLockerLimits)
		t.Run("outboxes", testOutboxLimits)
		t.Run("nonces", testNonceLimits)
		t.Run("batch-results", testBatchResultLimits)
		t.Run("connections", testConnectionLimits)
		t.Run("journal", testJournalLimits)
		t.Run("rates", testRateLimits)
		t.Run("packets", testPacketLimits)
		t.Run("send-queues", testSendQueueLimits)
		t.Run("grpc-calls", testGRPCCallLimits)
		t.Run("unread-replies", testUnreadReplyLimits)
		t.Run("client-hints", testClientHintLimits)
		t.Run("lookups", testLookupLimits)
		t.Run("pending-votes", testPendingVoteLimits)
	}
}

// newMemoryCappedFixture returns a fixture whose workers crash if they allocate more than memoryCap.
func newMemoryCappedFixture(t *testing.T, validators int) *fixture {
	fx := newFixture(t, validators)
	fx.binaryPath = filepath.Join(t.TempDir(), "capped")
	script := fmt.Sprintf("#!/bin/sh\nulimit -d %d && exec '%s' \"$@\"\n", memoryCap/kibibyte, *binary)
	// A file that this process has just written may be busy, while another test's child process still holds it open.
	requireNoError(t, exec.Command("sh", "-c", `printf %s "$1" > "$0" && chmod +x "$0"`, fx.binaryPath, script).Run())
	return fx
}

func (fx *fixture) logPeakMemory(node *testbed.Node, description string) {
	fx.t.Helper()
	fx.assertRunning(node)
	usage, err := fx.processes[node].ReadUsage()
	requireNoError(fx.t, err)
	fx.t.Logf("%s: at most %d MiB resident", description, usage.PeakResident/mebibyte)
}

// runTimed runs command and logs its duration. It returns stdout; an error includes stderr.
func (fx *fixture) runTimed(description string, command *exec.Cmd) (string, error) {
	fx.t.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	start := time.Now()
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%w: %.1000s", err, stderr.String())
	}
	fx.t.Logf("%s: %s", description, time.Since(start).Round(time.Millisecond))
	return string(out), err
}

// waitForMetricAtLeast waits for a metric's series to reach a value.
func (fx *fixture) waitForMetricAtLeast(node *testbed.Node, series string, expected int) {
	fx.t.Helper()
	fx.waitUntil(series, func() error {
		fx.assertRunning(node)
		sample, err := scrapeMetrics(fx.t.Context(), node)
		return cmp.Or(err, checkAtLeast(int(sample[series]), expected))
	})
}

// waitForMetricValue waits for a metric's series to have exactly a value.
func (fx *fixture) waitForMetricValue(node *testbed.Node, series string, expected int) {
	fx.t.Helper()
	fx.waitUntil(series, func() error {
		fx.assertRunning(node)
		sample, err := scrapeMetrics(fx.t.Context(), node)
		if actual := int(sample[series]); err == nil && actual != expected {
			return fmt.Errorf("value is %d, expected %d", actual, expected)
		}
		return err
	})
}

// padText pads text with spaces to size bytes.
func padText(text string, size int) string { return text + strings.Repeat(" ", size-len(text)) }

// newDenseArray returns the JSON array with the most elements that fits size bytes. Decoded, it is many times larger.
func newDenseArray(size int) string { return "[" + strings.Repeat("{},", (size-4)/3) + "{}]" }
