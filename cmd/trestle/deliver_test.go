package main

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet/provider"
)

func TestDeliverWithTransactionPoolFaults(t *testing.T) {
	f := newCommitteeFixture(t, 1, false)
	node, providers := f.Validators[0], f.Net.Alpha.Providers
	expectDelivery := func(first, others provider.Faults, exitCode int, phrase string) {
		t.Helper()
		sent, err := f.Net.ERC20.FromHub.Send(t.Context(), common.Address{0xab}, common.Big1)
		requireNoError(t, err)
		f.waitForAttestation(sent, node)
		providers[0].Set(first)
		for _, p := range providers[1:] {
			p.Set(others)
		}
		f.runCLI(node, exitCode, "deliver "+sent.MessageID.Hex(), phrase)
	}
	// The fastest provider reports a false revert.
	expectDelivery(provider.Faults{FalseRevert: true}, provider.Faults{LatencyMillis: 50}, 0, "is delivered")

	strict := provider.Faults{MinTip: 30e9, MinGas: 1_500_000, NoOptionalReads: true}
	expectDelivery(strict, strict, 0, "is delivered")

	unrecognized := provider.Faults{SendError: "error 17"}
	expectDelivery(unrecognized, unrecognized, 1, "unknown: the error is not recognized")
}
