package mainnet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

// faultFixture is one validator at short intervals, whose own vote is a quorum. The faults are on alpha.
type faultFixture struct {
	*testing.T
	env       *testbed.Environment
	node      *testbed.Node
	route     devnet.Route
	providers []*provider.Provider
}

func newFaultFixture(t *testing.T) *faultFixture {
	t.Parallel()
	env := newEnvironment(t, devnet.Options{Validators: 1, BlockTime: 250 * time.Millisecond})
	return &faultFixture{
		T: t, env: env, node: env.Validators[0], route: env.Net.ERC20.ToHub, providers: env.Net.Alpha.Providers,
	}
}

func setResponseFaults(responseFaults provider.ResponseFaults, providers ...*provider.Provider) {
	for _, p := range providers {
		p.Set(provider.Faults{ResponseFaults: responseFaults})
	}
}

func (f *faultFixture) clearProviderFaults() {
	for _, p := range f.providers {
		p.ResetFaults()
	}
}

// waitForSource waits until the summary of alpha's source satisfies isExpected.
func (f *faultFixture) waitForSource(description string, isExpected func(messages.SourceSummary) bool) {
	f.Helper()
	requireNoError(f.T, testbed.WaitUntil(f.Context(), description, func() error {
		network, err := f.node.FetchNetworkStatus(f.Context(), f.route.Source.Name)
		if err == nil && !isExpected(network.Source) {
			return fmt.Errorf("the source summary is %+v", network.Source)
		}
		return err
	}))
}

func (f *faultFixture) requireAttested(transfers []devnet.SentTransfer) {
	f.Helper()
	requireNoError(f.T, waitForAttestations(f.Context(), f.node, transfers))
}

// sendOldTransfers sends count transfers, and returns them with a final block number above all of theirs.
func (f *faultFixture) sendOldTransfers(count int) (transfers []devnet.SentTransfer, nextBlock uint64) {
	transfers = sendTransfers(f.T, f.route, count)
	requireNoError(f.T, f.env.Net.Mine(f.route.Source, 20))
	return transfers, transfers[count-1].Block + 1
}

func hasNoGaps(source messages.SourceSummary) bool {
	return source.IsCaughtUp && len(source.Gaps) == 0 && source.MissingDispatches == 0
}

func TestTransfersOmittedByTwoProvidersAreFound(t *testing.T) {
	t.Parallel()
	for name, buildResponseFaults := range map[string]func(nextBlock uint64) provider.ResponseFaults{
		"logs truncated at 100": func(uint64) provider.ResponseFaults { return provider.ResponseFaults{MaxLogs: 100} },
		"old logs empty": func(nextBlock uint64) provider.ResponseFaults {
			return provider.ResponseFaults{PruneBelow: nextBlock, PruneMode: provider.PruneSilent}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFaultFixture(t)
			// All lie in one block, so that no smaller range avoids the truncation.
			transfers, nextBlock := f.sendOldTransfers(130)
			setResponseFaults(buildResponseFaults(nextBlock), f.providers[:2]...)
			f.providers[2].Set(provider.Faults{Dead: true})
			spawnWorkers(t, f.env)
			f.waitForSource("the omission to be reported or repaired", func(source messages.SourceSummary) bool {
				_, err := f.node.FetchAttestation(t.Context(), transfers[len(transfers)-1], 0)
				return err == nil || source.Cursor >= nextBlock && len(source.Gaps) > 0
			})
			f.clearProviderFaults()
			f.requireAttested(transfers)
			f.waitForSource("the gaps to close", hasNoGaps)
		})
	}
}

func TestRefusedHistoryDoesNotStallNewTransfers(t *testing.T) {
	t.Parallel()
	for name, responseFaults := range map[string]provider.ResponseFaults{
		"unknown wording":  {PruneMode: provider.PruneRefuse, PruneMessage: "tier does not include this lookback"},
		"header not found": {PruneMode: provider.PruneHeaders},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFaultFixture(t)
			oldTransfers, nextBlock := f.sendOldTransfers(2)
			responseFaults.PruneBelow = nextBlock
			setResponseFaults(responseFaults, f.providers...)
			spawnWorkers(t, f.env)
			f.requireAttested(sendTransfers(t, f.route, 1))
			f.waitForSource("a visible gap", func(source messages.SourceSummary) bool { return len(source.Gaps) > 0 })
			f.clearProviderFaults()
			f.requireAttested(oldTransfers)
			f.waitForSource("the gaps to close", hasNoGaps)
		})
	}
}

func TestUnusualRepliesAreTolerated(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]provider.Faults{
		"removed copies":          {ResponseFaults: provider.ResponseFaults{RemovedCopies: true}},
		"null for an empty range": {ResponseFaults: provider.ResponseFaults{NullLogs: true}},
		"leading zeros":           {ResponseFaults: provider.ResponseFaults{LeadingZeros: true}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFaultFixture(t)
			for _, p := range f.providers {
				p.Set(faults)
			}
			spawnWorkers(t, f.env)
			transfers := sendTransfers(t, f.route, 2)
			f.requireAttested(transfers)
			f.waitForSource("a scan of empty blocks", func(source messages.SourceSummary) bool {
				return source.Cursor > transfers[1].Block+8 && hasNoGaps(source)
			})
		})
	}
}

func TestTwoOfFourProvidersCannotForge(t *testing.T) {
	f := newFaultFixture(t)
	source := f.route.Source
	fourth, err := provider.Start("dogwood", source.URL)
	requireNoError(t, err)
	source.Providers = append(source.Providers, fourth)
	f.node.File.Endpoints = config.NewEndpointSections(f.env.Net.PolicyFor(f.node.Name))
	requireNoError(t, f.node.Save())

	// The forgery has a block before the start, so that the first scan of either provider shows it.
	_, nextBlock := f.sendOldTransfers(1)
	forgery := provider.ForgeRequest{
		Gateway: f.route.Gateway, Recipient: recipient, Amount: devnet.EtherToWei(500), Block: nextBlock,
	}
	var forged provider.ForgedTransfer
	for _, p := range f.providers[:2] {
		forged, err = p.Forge(t.Context(), forgery)
		requireNoError(t, err)
	}
	// The colluding providers answer first.
	for _, p := range source.Providers[2:] {
		p.Set(provider.Faults{LatencyMillis: 100})
	}
	spawnWorkers(t, f.env)
	requireNoError(t, testbed.WaitUntil(t.Context(), "the request to be accepted", func() error {
		return f.node.Call(t.Context(), nil, "xgr_requestILNQuorum", f.route.Key, forged.MessageID, forged.Block)
	}))

	// Each of these is signed in a later batch than the forgery would have been.
	for range 2 {
		f.requireAttested(sendTransfers(t, f.route, 1))
	}
	forgedTransfer := devnet.SentTransfer{Route: f.route.Key, MessageID: forged.MessageID}
	if _, err := f.node.FetchAttestation(t.Context(), forgedTransfer, 0); err == nil {
		t.Fatal("the forged transfer was attested")
	}
}

func TestRouteToAddressWithoutCodeIsUnusable(t *testing.T) {
	f := newFaultFixture(t)
	net, key := f.env.Net, f.env.Net.Accounts[0].Key
	route, err := net.RegisterRoute(t.Context(), key, net.Alpha, net.Hub, common.HexToAddress("0xdead"))
	requireNoError(t, err)
	transfer := devnet.Transfer{Gateway: route.Gateway, From: key, To: recipient, Amount: common.Big1}
	_, err = net.Alpha.Client.Send(t.Context(), transfer, 1)
	requireNoError(t, err)
	requireNoError(t, net.Alpha.DispatchUnrelated(t.Context(), key, 20))
	spawnWorkers(t, f.env)

	f.requireAttested(sendTransfers(t, f.route, 1))
	f.waitForSource("every dispatch to be accounted for", hasNoGaps)
	requireNoError(t, testbed.WaitUntil(t.Context(), "the route to be unusable", func() error {
		network, err := f.node.FetchNetworkStatus(t.Context(), net.Alpha.Name)
		if err == nil && (network.TransferCounts.UnusableRoutes != 1 || network.TransferCounts.Unattested != 0) {
			return fmt.Errorf("%d routes are unusable and %d transfers unattested, expected 1 and 0",
				network.TransferCounts.UnusableRoutes, network.TransferCounts.Unattested)
		}
		return err
	}))
	requireNoError(t, testbed.WaitUntilReady(t.Context(), f.node))
	if log := readLog(t, f.node); strings.Contains(log, "ERROR") {
		t.Error("the worker logged an error")
	}
}
