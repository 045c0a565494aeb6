package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/testbed"
)

const (
	clientCount = 4
	// callsPerMethod stays within one client's burst limit for all methods together.
	callsPerMethod = 240
)

// timeUnderLoad reports the median time of a call while several clients make it at once.
func (f *fixture) timeUnderLoad(description string, callCount int, call func(i int) error) {
	durations := make([]time.Duration, callCount)
	var group errgroup.Group
	group.SetLimit(clientCount)
	for i := range callCount {
		group.Go(func() error {
			startedAt := time.Now()
			defer func() { durations[i] = time.Since(startedAt) }()
			return call(i)
		})
	}
	abortOnError(group.Wait())
	f.report(Measurement{Description: description, Value: toMilliseconds(median(durations)), Unit: "ms"})
}

func (f *fixture) timeMethod(label, method string, callCount int, params func(i int) []any) {
	f.timeUnderLoad(method+", "+label, callCount, func(i int) error {
		return f.Validators[0].Call(f.ctx, new(json.RawMessage), method, params(i)...)
	})
}

// timeStatusEndpoints times the endpoints whose cost grows with the number of routes.
func (f *fixture) timeStatusEndpoints(label string) {
	const callCount = 8
	for _, path := range []string{"/actors", "/metrics", "/status", "/readyz"} {
		f.timeUnderLoad("GET "+path+", "+label, callCount, func(int) error {
			response, err := http.Get(f.Validators[0].OpsURL + path)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			_, err = io.Copy(io.Discard, response.Body)
			if err == nil && response.StatusCode != http.StatusOK {
				err = fmt.Errorf("GET %s: %s", path, response.Status)
			}
			return err
		})
	}
	f.timeMethod(label, "xgr_getILNIndexerStatus", callCount, func(int) []any { return nil })
}

// timeMethodsAndCommands times the methods and commands whose cost grows with the archive. It stops the committee.
func (f *fixture) timeMethodsAndCommands(label string, sent []devnet.SentTransfer) {
	timePerTransfer := func(name string, params func(devnet.SentTransfer) []any) {
		f.timeMethod(label, name, callsPerMethod, func(i int) []any { return params(sent[i*len(sent)/callsPerMethod]) })
	}
	timePerTransfer("xgr_getILNQuorumAttestation", func(s devnet.SentTransfer) []any {
		return []any{s.Route, s.MessageID, 1}
	})
	timePerTransfer("xgr_getILNInterchainAttestation", func(s devnet.SentTransfer) []any {
		return []any{s.Route, s.MessageID}
	})
	timePerTransfer("xgr_getInterchainAttestation", func(s devnet.SentTransfer) []any { return []any{s.Route} })
	timePerTransfer("xgr_getILNQuorum", func(s devnet.SentTransfer) []any { return []any{s.Route, s.MessageID} })
	timePerTransfer("xgr_requestILNQuorum", func(s devnet.SentTransfer) []any {
		return []any{s.Route, s.MessageID, s.Block}
	})
	timePerTransfer("xgr_getInterchainValidators", func(devnet.SentTransfer) []any { return []any{"alpha"} })
	proposal := f.createFeeQuorum()
	timePerTransfer("xgr_getILNGovernanceQuorum", func(devnet.SentTransfer) []any { return []any{proposal} })
	timePerTransfer("eth_chainId", func(devnet.SentTransfer) []any { return nil })
	f.timeStatusEndpoints(label)

	f.timeCommand(label, "storage-status")
	f.killWorkers()
	f.measureStartup(label)
	f.killWorkers()
	dir := f.Validators[0].Dir
	exportDir := filepath.Join(dir, "exported")
	f.timeCommand(label, "export", exportDir)
	abortOnError(os.RemoveAll(datadir.StorePath(dir)))
	f.timeCommand(label, "import", exportDir)
}

// createFeeQuorum has the committee approve a fee, and returns the proposal's ID once its quorum is served.
func (f *fixture) createFeeQuorum() string {
	var proposal struct{ ProposalID string }
	proposer := f.Validators[0]
	abortOnError(json.Unmarshal(f.runCommand(proposer, "fee create --json --fee-wei 1 --source", f.Net.Alpha.Name),
		&proposal))
	for _, node := range f.Validators {
		f.runCommand(node, "fee approve --proposal-id", proposal.ProposalID)
	}
	abortOnError(testbed.WaitUntil(f.ctx, "the fee's quorum", func() error {
		return proposer.Call(f.ctx, new(json.RawMessage), "xgr_getILNGovernanceQuorum", proposal.ProposalID)
	}))
	return proposal.ProposalID
}

// runCommand runs a trestle subcommand with node's configuration, and returns its standard output.
func (f *fixture) runCommand(node *testbed.Node, subcommand string, operands ...string) []byte {
	args := slices.Concat(strings.Fields(subcommand), operands, []string{"--config", node.ConfigPath})
	output, err := exec.CommandContext(f.ctx, f.binary, args...).Output()
	if exit, isExitError := errors.AsType[*exec.ExitError](err); isExitError {
		err = fmt.Errorf("trestle %s: %w: %s", subcommand, err, exit.Stderr)
	}
	return must(output, err)
}

func (f *fixture) timeCommand(label, name string, operands ...string) {
	startedAt := time.Now()
	f.runCommand(f.Validators[0], name, operands...)
	f.report(Measurement{
		Description: "trestle " + name + ", " + label, Value: toMilliseconds(time.Since(startedAt)), Unit: "ms",
	})
}
