package evm_test

import (
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

func newRequests(route devnet.Route, sent ...devnet.SentTransfer) (requests []chains.EvidenceRequest) {
	for _, s := range sent {
		requests = append(requests, chains.EvidenceRequest{Route: route.Route, Candidate: s.Candidate})
	}
	return requests
}

// newHints returns requests whose candidates have no transaction hash.
func newHints(route devnet.Route, sent ...devnet.SentTransfer) []chains.EvidenceRequest {
	hints := newRequests(route, sent...)
	for i := range hints {
		hints[i].Candidate.TxHash = common.Hash{}
	}
	return hints
}

// assertVerified compares the evidence with what the chain itself recorded of each transfer.
func assertVerified(
	t *testing.T, reader *countingReader, chain *devnet.Chain, requests []chains.EvidenceRequest,
	sent ...devnet.SentTransfer,
) {
	t.Helper()
	results, err := reader.VerifyTransfers(t.Context(), requests)
	requireNoError(t, err)
	for i, s := range sent {
		expected := messages.Evidence{
			Route: requests[i].Route, MessageID: s.MessageID, Block: s.Block, TxHash: s.TxHash, Fee: s.Fee,
			BlockHash: must(chain.Client.TransactionReceipt(t.Context(), s.TxHash)).BlockHash,
			Message:   string(s.Message),
		}
		if results[i].Verdict != messages.Verified || results[i].Value != expected {
			t.Fatalf("request %d: got %+v, expected %+v", i, results[i], expected)
		}
	}
}

func assertResult(
	t *testing.T, reader *countingReader, requests []chains.EvidenceRequest, verdict messages.Verdict,
	reason messages.Reason,
) {
	t.Helper()
	results, err := reader.VerifyTransfers(t.Context(), requests)
	requireNoError(t, err)
	for _, got := range results {
		if got.Verdict != verdict || got.Reason != reason || got.Value != got.Value.WithoutReceipt() {
			t.Fatalf("got %s (%s), expected %s (%s)", got.Verdict, got.Reason, verdict, reason)
		}
		if got.IsFeeAllocated != (reason == messages.ReasonPruned) {
			t.Fatalf("IsFeeAllocated is %t with reason %q", got.IsFeeAllocated, reason)
		}
	}
}

func TestSingleTransferCallCount(t *testing.T) {
	for _, route := range []devnet.Route{net.ERC20.ToHub, net.Native.FromHub} {
		sent := sendFinalTransfers(t, route, 1)
		reader, p := startProvider(t, route.Source, provider.Faults{})
		assertVerified(t, reader, route.Source, newRequests(route, sent...), sent...)
		reader.assertCallCount(t, 4)
		assertVerified(t, reader, route.Source, newHints(route, sent...), sent...)
		reader.assertCallCount(t, 5)

		p.Set(minimalProvider)
		assertVerified(t, reader, route.Source, newRequests(route, sent...), sent...)
		reader.takeCalls()
		assertVerified(t, reader, route.Source, newRequests(route, sent...), sent...)
		reader.assertCallCount(t, 17)
		if learned := reader.Capabilities(); learned.Multicall || learned.Batch != 1 {
			t.Errorf("learned %+v", learned)
		}
	}
}

func TestBacklogCallCount(t *testing.T) {
	first, second := net.ERC20.FromHub, net.Native.FromHub
	a, b := sendFinalTransfers(t, first, 20), sendFinalTransfers(t, second, 20)
	requests, sent := append(newRequests(first, a...), newRequests(second, b...)...), append(a, b...)
	const blockCount = 2
	reader, p := startProvider(t, net.Hub, provider.Faults{})
	assertVerified(t, reader, net.Hub, requests, sent...)
	reader.assertCallCount(t, 2+2*blockCount)

	p.Set(provider.Faults{NoBlockReceipts: true})
	assertVerified(t, reader, net.Hub, requests, sent...)
	reader.takeCalls()
	assertVerified(t, reader, net.Hub, requests, sent...)
	reader.assertCallCount(t, 2+blockCount+40)

	reader, _ = startProvider(t, net.Hub, minimalProvider)
	assertVerified(t, reader, net.Hub, requests, sent...)
	if calls := reader.takeCalls(); calls["eth_getBlockReceipts"] != 1 {
		t.Errorf("got calls %v, expected one eth_getBlockReceipts probe", calls)
	}
	assertVerified(t, reader, net.Hub, requests, sent...)
	reader.assertCallCount(t, 1+2+2*10+blockCount+3*40)
}

func TestNoVerdictBeforeFinality(t *testing.T) {
	route := net.ERC20.ToHub
	sent := must(route.Send(t.Context(), common.Address{1}, big.NewInt(5)))
	fabricated := sent
	fabricated.TxHash = common.Hash{1}
	reader, p := startProvider(t, net.Alpha, provider.Faults{})
	requireNoError(t, net.Mine(net.Alpha, devnet.SafeDepth-1))
	assertResult(t, reader, newRequests(route, sent, fabricated), messages.Unknown, messages.ReasonNotFinal)
	requireNoError(t, net.Mine(net.Alpha, 1))
	assertVerified(t, reader, net.Alpha, newRequests(route, sent), sent)
	p.Set(provider.Faults{Lag: 1})
	assertResult(t, reader, newRequests(route, sent, fabricated), messages.Unknown, messages.ReasonNotFinal)

	deepFinalityNetwork := net.Alpha.Network
	deepFinalityNetwork.Finality = chains.Finality{Tag: "latest", Depth: devnet.SafeDepth + 1}
	reader = newReader(t, deepFinalityNetwork, net.Alpha.URL)
	assertResult(t, reader, newRequests(route, sent), messages.Unknown, messages.ReasonNotFinal)
	if final := must(reader.FetchFinalBlock(t.Context())); final != must(reader.FetchBlock(t.Context(), sent.Block-1)) {
		t.Errorf("final block %+v, expected %d", final, sent.Block-1)
	}
}

func TestFabricatedCandidatesAreRefuted(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 2)
	reader, _ := startProvider(t, net.Alpha, provider.Faults{})
	forgingReader, p := startProvider(t, net.Alpha, provider.Faults{})
	forged := must(p.Forge(t.Context(), provider.ForgeRequest{
		Gateway: route.Gateway, Recipient: common.Address{1}, Amount: big.NewInt(9), Block: sent[0].Block + 1,
	}))
	fabricated := devnet.SentTransfer{
		Route: route.Key, MessageID: forged.MessageID, Block: forged.Block, TxHash: forged.TxHash}
	assertResult(t, reader, newRequests(route, fabricated), messages.Refuted, messages.ReasonNotInBlock)
	if got := must(forgingReader.VerifyTransfers(t.Context(),
		newRequests(route, fabricated))); got[0].Verdict != messages.Verified {
		t.Errorf("got %+v, expected a self-consistent forgery to verify at the forging endpoint", got)
	}

	fabricated.Block, fabricated.TxHash = sent[0].Block, sent[0].TxHash
	swapped := sent[0]
	swapped.TxHash = sent[1].TxHash
	assertResult(t, reader, newRequests(route, fabricated, swapped), messages.Refuted, messages.ReasonBadReceipt)
}

func TestFabricatedHintsCallCount(t *testing.T) {
	route := net.ERC20.ToHub
	fabricated := make([]devnet.SentTransfer, 300)
	for i := range fabricated {
		fabricated[i].Candidate = messages.Candidate{Route: route.Key, MessageID: evm.UintWord(uint64(i + 1)),
			Block: uint64(i % 5)}
	}
	reader, _ := startProvider(t, net.Alpha, provider.Faults{})
	assertResult(t, reader, newHints(route, fabricated[0]), messages.Unknown, messages.ReasonFeeMissing)
	reader.assertCallCount(t, 3)
	assertResult(t, reader, newHints(route, fabricated...), messages.Unknown, messages.ReasonFeeMissing)
	reader.assertCallCount(t, 2)

	// A real message in the wrong block: the bloom filter excludes it, so no receipt is fetched.
	wrongBlock := sendFinalTransfers(t, route, 1)[0]
	wrongBlock.Block = sendFinalTransfers(t, route, 3)[0].Block
	assertResult(t, reader, newHints(route, wrongBlock), messages.Unknown, messages.ReasonNoOperation)
	reader.assertCallCount(t, 4)
}

func TestHintFallsBackToReceipts(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 3)
	for expectedCallCount, responseFaults := range map[int]provider.ResponseFaults{5: {OmitLogs: true},
		8: {OmitLogs: true, NoBlockReceipts: true}} {
		reader, _ := startProvider(t, net.Alpha, provider.Faults{ResponseFaults: responseFaults})
		assertVerified(t, reader, net.Alpha, newHints(route, sent[1]), sent[1])
		reader.assertCallCount(t, expectedCallCount)
	}
}

func TestReceiptMethodFallback(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 3)
	reader := newMutatingReader(t, net.Alpha, "eth_getTransactionReceipt", func(x *exchange) { x.Result = nil })
	assertVerified(t, reader, net.Alpha, newRequests(route, sent[0]), sent[0])
	for _, tc := range []struct {
		mutate            func(*exchange)
		expectedCallCount int
	}{
		{func(x *exchange) { x.Result = nil }, 3},
		{func(x *exchange) { x.Result = x.Result.([]any)[1:] }, 1},
		{func(x *exchange) { x.Result.([]any)[2].(object)["blockHash"] = common.Hash{1} }, 1},
		{func(x *exchange) { x.setError(-32000, "access denied") }, 3},
	} {
		reader = newMutatingReader(t, net.Alpha, "eth_getBlockReceipts", tc.mutate)
		assertVerified(t, reader, net.Alpha, newRequests(route, sent...), sent...)
		if calls := reader.takeCalls(); calls["eth_getTransactionReceipt"] != tc.expectedCallCount {
			t.Errorf("got %v, expected %d single receipts", calls, tc.expectedCallCount)
		}
	}
}

func TestCorruptReceiptsAndHeaders(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 1)
	findLog := func(receipt object, emitter common.Address) object {
		logs := receipt["logs"].([]any)
		return logs[slices.IndexFunc(logs, func(log any) bool {
			return strings.EqualFold(log.(object)["address"].(string), emitter.Hex()) &&
				len(log.(object)["topics"].([]any)) == 4
		})].(object)
	}
	setLog := func(emitter common.Address, field string, value any) func(object) {
		return func(receipt object) { findLog(receipt, emitter)[field] = value }
	}
	setTopic := func(emitter common.Address, i int) func(object) {
		return func(receipt object) { findLog(receipt, emitter)["topics"].([]any)[i] = evm.UintWord(7) }
	}
	duplicateLog := func(emitter common.Address) func(object) {
		return func(receipt object) { receipt["logs"] = append(receipt["logs"].([]any), findLog(receipt, emitter)) }
	}
	setField := func(field string, value any) func(object) { return func(o object) { o[field] = value } }
	const receipt, header = "eth_getTransactionReceipt", "eth_getBlockByNumber"
	unknown, refuted, gateway, mailbox := messages.Unknown, messages.Refuted, route.Gateway, route.Mailbox
	for name, tc := range map[string]struct {
		method  string
		mutate  func(object)
		verdict messages.Verdict
		reason  messages.Reason
	}{
		"failed":         {receipt, setField("status", "0x0"), refuted, messages.ReasonBadReceipt},
		"no status":      {receipt, setField("status", nil), unknown, messages.ReasonNoReceipt},
		"null logs":      {receipt, setField("logs", nil), unknown, messages.ReasonNoReceipt},
		"no logs":        {receipt, setField("logs", []any{}), unknown, messages.ReasonBadReceipt},
		"reorged header": {header, setField("hash", common.Hash{1}), unknown, messages.ReasonNoReceipt},
		"pruned body":    {header, setField("transactions", []any{}), unknown, messages.ReasonUnavailable},
		"transaction unlisted": {header, setField("transactions", []any{common.Hash{1}}), unknown,
			messages.ReasonNoReceipt},
		"removed log": {receipt, setLog(gateway, "removed", true), unknown, messages.ReasonNoReceipt},
		"log of another transaction": {receipt, setLog(mailbox, "transactionHash", common.Hash{1}), unknown,
			messages.ReasonNoReceipt},
		"no fee":             {receipt, setLog(gateway, "data", common.Hash{}), unknown, messages.ReasonBadReceipt},
		"truncated dispatch": {receipt, setLog(mailbox, "data", "0x00"), unknown, messages.ReasonBadReceipt},
		"another gateway": {receipt, setLog(gateway, "address", common.Address{1}), refuted,
			messages.ReasonBadReceipt},
		"another route":  {receipt, setTopic(gateway, 1), refuted, messages.ReasonBadReceipt},
		"another domain": {receipt, setTopic(gateway, 3), refuted, messages.ReasonBadReceipt},
		"two operations": {receipt, duplicateLog(gateway), refuted, messages.ReasonBadReceipt},
		"another mailbox": {receipt, setLog(mailbox, "address", common.Address{1}), refuted,
			messages.ReasonBadDispatch},
		"another sender":    {receipt, setTopic(mailbox, 1), refuted, messages.ReasonBadDispatch},
		"another target":    {receipt, setTopic(mailbox, 2), refuted, messages.ReasonBadDispatch},
		"another recipient": {receipt, setTopic(mailbox, 3), refuted, messages.ReasonBadDispatch},
		"two dispatches":    {receipt, duplicateLog(mailbox), refuted, messages.ReasonBadDispatch},
	} {
		t.Run(name, func(t *testing.T) {
			reader := newMutatingReader(t, net.Alpha, "", func(x *exchange) {
				switch x.Method {
				case tc.method:
					tc.mutate(x.Result.(object))
				case "eth_getBlockReceipts":
					x.Result = nil
				}
			})
			assertResult(t, reader, newRequests(route, sent...), tc.verdict, tc.reason)
			assertResult(t, reader, newHints(route, sent...), unknown, tc.reason)
		})
	}
	reader, p := startProvider(t, net.Alpha, provider.Faults{Alter: provider.AlterAmount})
	assertResult(t, reader, newRequests(route, sent...), refuted, messages.ReasonBadDispatch)
	p.Set(provider.Faults{PruneBelow: sent[0].Block + 1})
	assertResult(t, reader, append(newRequests(route, sent...), newHints(route, sent...)...), unknown,
		messages.ReasonPruned)
	// Stored evidence of a pruned block is signed again only if the fee is allocated.
	fabricated := sent[0]
	fabricated.MessageID[0]++
	assertResult(t, reader, newHints(route, fabricated), unknown, messages.ReasonFeeMissing)
}

func TestMultipleOperationsPerTransaction(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 2)
	reader := newMutatingReader(t, net.Alpha, "eth_getTransactionReceipt", func(x *exchange) {
		other := exchange{Method: x.Method, Params: []any{sent[1].TxHash}}
		forwardCall(net.Alpha.URL, &other)
		for _, log := range other.Result.(object)["logs"].([]any) {
			log.(object)["transactionHash"], log.(object)["logIndex"] = sent[0].TxHash, "0x00"
			x.Result.(object)["logs"] = append(x.Result.(object)["logs"].([]any), log)
		}
	})
	merged := slices.Clone(sent)
	merged[1].TxHash = sent[0].TxHash
	assertVerified(t, reader, net.Alpha, newRequests(route, merged...), merged...)
	reader.assertCallCount(t, 4)
	if got := must(reader.FetchOperations(t.Context(), sent[0].TxHash)); len(got) != 2 {
		t.Errorf("the transaction lists %v", got)
	}
}

// Each state read is corrupted in turn, with the multicall disabled.
func TestCorruptStateReadYieldsUnknown(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 1)
	var stateReads []string
	var corrupted string
	var falseResult any
	reader := newMutatingReader(t, net.Alpha, "eth_call", func(x *exchange) {
		call := x.Params[0].(object)
		if call["to"] == nil {
			x.setError(-32602, "invalid params")
		} else if stateRead := call["to"].(string) + call["data"].(string); stateRead == corrupted {
			x.Result = falseResult
		} else if corrupted == "" {
			stateReads = append(stateReads, stateRead)
		}
	})
	assertVerified(t, reader, net.Alpha, newRequests(route, sent...), sent...)
	if len(stateReads) != 14 {
		t.Fatalf("%d state reads, expected 14", len(stateReads))
	}
	for _, corrupted = range stateReads {
		falseResults := []any{nil, "0x", common.Hash{}, "0x" + strings.Repeat("00", 9*32), common.Hash{0xff, 31: 1}}
		// any factory or set ID is valid
		if !strings.HasSuffix(corrupted, "0xc45a0155") && !strings.Contains(corrupted, "0x17da57cb") {
			falseResults = append(falseResults, evm.UintWord(2))
		}
		for _, falseResult = range falseResults {
			if got := must(reader.VerifyTransfers(t.Context(),
				newRequests(route, sent...)))[0]; got.Verdict != messages.Unknown {
				t.Errorf("%s = %v: %s", corrupted, falseResult, got.Verdict)
			}
		}
	}
}

func TestRequestRouteIsNotTrusted(t *testing.T) {
	route, other := net.ERC20.FromHub, net.Native.FromHub
	sent := sendFinalTransfers(t, route, 1)
	reader, _ := startProvider(t, net.Hub, provider.Faults{})
	requests := newRequests(route, sent[0], sent[0], sent[0])
	requests[0].Route.DestinationRouter, requests[0].Route.Mailbox = common.Address{1}, common.Address{2}
	requests[1].Route.FeeVault = other.FeeVault
	requests[2].Route.Gateway = other.Gateway
	got := must(reader.VerifyTransfers(t.Context(), requests))
	if got[0].Value.Route != route.Route || got[1].Verdict != messages.Unknown || got[2].Verdict != messages.Unknown {
		t.Errorf("got %+v", got)
	}
}

func TestEndpointDownReturnsError(t *testing.T) {
	route := net.ERC20.ToHub
	requests := newRequests(route, sendFinalTransfers(t, route, 1)...)
	for class, faults := range map[rpc.Class]provider.Faults{rpc.RateLimited: {Throttle: true},
		rpc.Transient: {Dead: true}} {
		reader, _ := startProvider(t, net.Alpha, faults)
		if _, err := reader.VerifyTransfers(t.Context(), requests); rpc.ClassOf(err) != class ||
			!reader.Capabilities().Multicall {
			t.Errorf("got %v and learned %+v", err, reader.Capabilities())
		}
	}
	reader := newMutatingReader(t, net.Alpha, "eth_getTransactionReceipt", func(x *exchange) {
		x.setError(429, "slow down")
	})
	if _, err := reader.VerifyTransfers(t.Context(), requests); rpc.ClassOf(err) != rpc.RateLimited {
		t.Errorf("got %v", err)
	}
}

func BenchmarkEvidenceOfTwentyTransfers(b *testing.B) {
	route := net.ERC20.ToHub
	requests := newRequests(route, sendFinalTransfers(b, route, 20)...)
	reader := newReader(b, net.Alpha.Network, net.Alpha.URL)
	for b.Loop() {
		must(reader.VerifyTransfers(b.Context(), requests))
	}
}
