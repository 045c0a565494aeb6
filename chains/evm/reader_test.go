package evm_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

func TestWrongChainIDFailsEveryRead(t *testing.T) {
	route, ctx := net.ERC20.ToHub, t.Context()
	requests := newRequests(route, sendFinalTransfers(t, route, 1)...)
	chainID := net.Alpha.ChainID
	reader := newMutatingReader(t, net.Alpha, "eth_chainId", func(x *exchange) {
		x.Result = hexutil.EncodeUint64(chainID)
	})
	chainID++
	must(reader.FetchFinalBlock(ctx))
	reader.assertCallCount(t, 1)
	reader.ExpireChainCheck()
	getError := func(_ any, err error) error { return err }
	for i, err := range []error{
		getError(reader.FetchFinalBlock(ctx)), getError(reader.FetchBlock(ctx, 1)),
		getError(reader.ScanLogs(ctx, newLogQuery(0, 1, route))),
		getError(reader.VerifyTransfers(ctx, requests)), getError(reader.FetchDestinationState(ctx, nil)),
		getError(reader.FetchNodeState(ctx, nil)),
		getError(reader.VerifyRoutes(ctx, []messages.RouteCandidate{{Key: route.Key}})),
		getError(reader.FetchOperations(ctx, common.Hash{1})),
	} {
		if rpc.ClassOf(err) != rpc.WrongChain {
			t.Errorf("read %d: %v", i, err)
		}
	}
	chainID--
	reader.takeCalls()
	must(reader.VerifyTransfers(ctx, requests))
	reader.assertCallCount(t, 1+4)
}

func TestFetchBlockChecksNumber(t *testing.T) {
	reader := newMutatingReader(t, net.Alpha, "eth_getBlockByNumber", func(x *exchange) {
		if x.Params[0] == "0x1" {
			x.Result.(object)["number"] = "0x2"
		}
	})
	for number, expected := range map[uint64]rpc.Class{1: rpc.Transient, 2: "", 1 << 40: rpc.Behind} {
		if _, err := reader.FetchBlock(t.Context(), number); rpc.ClassOf(err) != expected {
			t.Errorf("block %d: %v", number, err)
		}
	}
}

func TestDeepNullBlockIsPruned(t *testing.T) {
	reader := newMutatingReader(t, net.Alpha, "eth_getBlockByNumber", func(x *exchange) {
		if x.Params[0] == net.Alpha.Finality.Tag {
			x.Result.(object)["number"] = hexutil.Uint64(5000)
		} else {
			x.Result = nil
		}
	})
	must(reader.FetchFinalBlock(t.Context()))
	for number, expected := range map[uint64]rpc.Class{1: rpc.Pruned, 3975: rpc.Pruned, 3976: rpc.Behind,
		5001: rpc.Behind} {
		if _, err := reader.FetchBlock(t.Context(), number); rpc.ClassOf(err) != expected {
			t.Errorf("block %d: %v", number, err)
		}
	}
}

func TestVerifyRoutes(t *testing.T) {
	first, second := net.ERC20.FromHub, net.Native.FromHub
	fabricated := first.Key
	fabricated.ID = common.Hash{1}
	candidates := []messages.RouteCandidate{
		{Key: first.Key}, {Key: second.Key, Gateway: second.Gateway},
		{Key: fabricated}, {Key: fabricated, Block: 1 << 40}, {Key: net.ERC20.ToHub.Key},
		{Key: first.Key, Gateway: second.Gateway},
	}
	expected := []messages.CheckResult[messages.Route]{
		{Verdict: messages.Verified, Value: first.Route}, {Verdict: messages.Verified, Value: second.Route},
		{Verdict: messages.Refuted, Reason: messages.ReasonNoRoute}, {Reason: messages.ReasonNotFinal},
		{Verdict: messages.Refuted, Reason: messages.ReasonNoRoute},
		{Verdict: messages.Refuted, Reason: messages.ReasonBadBinding},
	}
	reader, p := startProvider(t, net.Hub, provider.Faults{})
	must(reader.VerifyRoutes(t.Context(), candidates[:2]))
	reader.assertCallCount(t, 3)
	for _, faults := range []provider.Faults{{}, minimalProvider} {
		p.Set(faults)
		if got := must(reader.VerifyRoutes(t.Context(), candidates)); !slices.Equal(got, expected) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestStaleStateRefutesNoRoute(t *testing.T) {
	staleHeight := must(net.Hub.Client.BlockNumber(t.Context()))
	added := must(net.AddRoute(t.Context(), devnet.RoutePairSpec{Spoke: "beta", Native: true})).FromHub
	reader := newMutatingReader(t, net.Hub, "eth_call", func(x *exchange) {
		if x.Params[1] == "latest" {
			x.Params[1] = hexutil.EncodeUint64(staleHeight)
			forwardCall(net.Hub.URL, x)
		}
	})
	if got := must(reader.VerifyRoutes(t.Context(),
		[]messages.RouteCandidate{{Key: added.Key}})); got[0].Value != added.Route {
		t.Errorf("got %+v", got)
	}
}

func TestFetchNodeState(t *testing.T) {
	active, inactive := net.Validators[0].Address, net.NonMembers[0].Address
	requireNoError(t, net.SetStaked(t.Context(), inactive, false))
	var mutateSyncing func(*exchange)
	reader := newMutatingReader(t, net.Hub, "eth_syncing", func(x *exchange) { mutateSyncing(x) })
	mutateSyncing = func(x *exchange) { x.Result = false }
	state := must(reader.FetchNodeState(t.Context(), []common.Address{active, inactive, {1}}))
	reader.assertCallCount(t, 3)
	set := must(net.Hub.ValidatorSet(t.Context()))
	if state.Syncing || state.Head != must(reader.FetchFinalBlock(t.Context())) || len(state.Staked) != 1 ||
		state.Staked[active] != set.Members[set.Index(active)].Key {
		t.Errorf("got %+v", state)
	}
	reader.takeCalls()
	mutateSyncing = func(x *exchange) { x.Result = object{"currentBlock": "0x0"} }
	if !must(reader.FetchNodeState(t.Context(), nil)).Syncing {
		t.Error("a syncing node counts as in sync")
	}
	reader.assertCallCount(t, 2)
	mutateSyncing = func(x *exchange) { x.setError(-32601, "method not found") }
	if must(reader.FetchNodeState(t.Context(), nil)).Syncing {
		t.Error("a node without the method counts as syncing")
	}
}

// echoCode returns its argument, truncated or padded to the length in its first byte:
// CALLDATACOPY(0, 4, 32), RETURN(0, CALLDATALOAD(4) >> 248).
const echoCode = "60206004600037" + "60043560f81c" + "6000f3"

func TestMulticallMatchesIndividualCalls(t *testing.T) {
	// wordContract returns its argument: MSTORE(0, CALLDATALOAD(4)), RETURN(0, 32).
	wordContract, echoContract := deployCode(t, net.Beta, "60043560005260206000f3"), deployCode(t, net.Beta, echoCode)
	eightWordFunction, noWordFunction := evm.NewFunction("f(bytes32)", 8), evm.NewFunction("g(bytes32)", 0)
	fetchResults := func(reader *countingReader) (results [][]byte) {
		var plan evm.Plan
		var reads []*evm.Read
		for _, n := range []byte{0, 1, 2, 31, 32, 33, 0xef, 0xfd, 0xfe, 0xff} {
			reads = append(reads, plan.AddRead(echoContract, eightWordFunction, common.Hash{n, 7, 31: n}),
				plan.AddRead(wordContract, eightWordFunction, common.Hash{31: n}),
				plan.AddRead(wordContract, noWordFunction, common.Hash{31: n % 2}),
				plan.AddRead(common.Address{1, n}, eightWordFunction))
		}
		requireNoError(t, reader.Multicall(t.Context(), evm.Latest, &plan))
		for _, read := range reads {
			results = append(results, read.Bytes())
		}
		return results
	}
	multicallReader, _ := startProvider(t, net.Beta, provider.Faults{})
	minimalReader, _ := startProvider(t, net.Beta, minimalProvider)
	if got, expected := fetchResults(multicallReader), fetchResults(minimalReader); len(expected[4*5]) != 33 ||
		!slices.EqualFunc(got, expected, bytes.Equal) {
		t.Errorf("got %x, expected %x", got, expected)
	}
	multicallReader.assertCallCount(t, 1)

	// Reads whose results exceed the output limit are split, and an endpoint's lower limit is learned.
	gasCappedReader := newMutatingReader(t, net.Beta, "eth_call", func(x *exchange) {
		if result, _ := x.Result.(string); len(result) > 20_000 {
			x.setError(-32000, "out of gas")
		}
	})
	for reader, expectedCallCount := range map[*countingReader]int{multicallReader: 3, gasCappedReader: 14} {
		for range 2 {
			var plan evm.Plan
			var reads []*evm.Read
			for i := range 2000 {
				reads = append(reads, plan.AddRead(wordContract, evm.NewFunction("f(bytes32)", 1),
					evm.UintWord(uint64(1000+i))))
			}
			reader.takeCalls()
			requireNoError(t, reader.Multicall(t.Context(), evm.Latest, &plan))
			for i, read := range reads {
				if got, ok := read.Uint64(); !ok || got != uint64(1000+i) {
					t.Fatalf("read %d: %x", i, read.Bytes())
				}
			}
		}
		if calls := reader.takeCalls().Total(); calls > expectedCallCount || !reader.Capabilities().Multicall {
			t.Errorf("%d calls, expected at most %d; learned %+v", calls, expectedCallCount, reader.Capabilities())
		}
	}
}

func TestDisabledRouteVerifies(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 1)
	reader := newMutatingReader(t, net.Alpha, "eth_call", func(x *exchange) {
		call := x.Params[0].(object)
		switch selector := call["data"].(string)[:10]; {
		case call["to"] == nil:
			x.setError(-32602, "invalid params")
		case selector == "0x8527ff69": // getRoute, whose last word is the flag
			x.Result = strings.TrimSuffix(x.Result.(string), "1") + "0"
		case selector == "0xd5438eae" || selector == "0x7ef7520e": // mailbox, dispatchHook
			x.setError(3, "execution reverted")
		}
	})
	assertVerified(t, reader, net.Alpha, newRequests(route, sent...), sent...)
}
