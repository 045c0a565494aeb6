package evm_test

import (
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/messages"
)

func newHintWithTxHash(route devnet.Route, sent devnet.SentTransfer, txHash common.Hash) []chains.EvidenceRequest {
	hints := newHints(route, sent)
	hints[0].TxHashHint = txHash
	return hints
}

func TestCorrectTxHashHintNeedsNoLogs(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 3)[1]
	reader, _ := startProvider(t, route.Source, provider.Faults{OmitLogs: true, NoBlockReceipts: true})
	assertVerified(t, reader, route.Source, newHintWithTxHash(route, sent, sent.TxHash), sent)
	reader.assertCallCount(t, 4)
}

func TestWrongTxHashHintChangesNoResult(t *testing.T) {
	route := net.ERC20.ToHub
	earlier, sent := sendFinalTransfers(t, route, 1)[0], sendFinalTransfers(t, route, 2)
	for name, txHash := range map[string]common.Hash{
		"unknown": {1}, "in another block": earlier.TxHash, "of another transfer": sent[1].TxHash,
	} {
		t.Run(name, func(t *testing.T) {
			for _, faults := range []provider.Faults{{}, {NoBlockReceipts: true}} {
				reader, _ := startProvider(t, route.Source, faults)
				assertVerified(t, reader, route.Source, newHintWithTxHash(route, sent[0], txHash), sent[0])
				// A hint without a hash takes 5 calls.
				if calls := reader.takeCalls(); calls.Total() > 7 {
					t.Errorf("got %v, expected at most 7 calls", calls)
				}
			}
		})
	}
}

func TestTxHashHintIsNeverRefuted(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 1)[0]
	reader, _ := startProvider(t, route.Source, provider.Faults{})

	fabricated := sent
	fabricated.MessageID = common.Hash{1}
	hint := newHintWithTxHash(route, fabricated, sent.TxHash)
	assertResult(t, reader, hint, messages.Unknown, messages.ReasonFeeMissing)
	reader.assertCallCount(t, 2)

	wrongBlock := sent
	wrongBlock.Block--
	hint = newHintWithTxHash(route, wrongBlock, sent.TxHash)
	assertResult(t, reader, hint, messages.Unknown, messages.ReasonNoOperation)

	pending := must(route.Send(t.Context(), common.Address{1}, big.NewInt(5)))
	hint = newHintWithTxHash(route, pending, pending.TxHash)
	assertResult(t, reader, hint, messages.Unknown, messages.ReasonNotFinal)
}
