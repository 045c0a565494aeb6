package evm_test

import (
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/messages"
)

func deliverTransfer(t *testing.T, route devnet.Route) []chains.DeliveryQuery {
	sent := must(route.Send(t.Context(), common.Address{1}, big.NewInt(5)))
	must(net.Deliver(t.Context(), must(net.Attest(t.Context(), route, sent)), sent.Message))
	return []chains.DeliveryQuery{{Router: route.DestinationRouter, Messages: []common.Hash{sent.MessageID, {1}}}}
}

func assertDeliveryState(
	t *testing.T, reader *countingReader, queries []chains.DeliveryQuery, expected messages.Delivery,
) {
	t.Helper()
	got := must(reader.FetchDestinationState(t.Context(), queries)).Routers[0].Deliveries
	if !slices.Equal(got, []messages.Delivery{expected, messages.Undelivered}) {
		t.Fatalf("got %v, expected %v and an undelivered one", got, expected)
	}
}

func TestThousandDeliveryReadsCostOneCall(t *testing.T) {
	query := chains.DeliveryQuery{Router: net.ERC20.FromHub.DestinationRouter}
	for i := range 1000 {
		query.Messages = append(query.Messages, evm.UintWord(uint64(i)))
	}
	reader, _ := startProvider(t, net.Alpha, provider.Faults{})
	for _, expectedCallCount := range []int{3, 1} {
		state := must(reader.FetchDestinationState(t.Context(), []chains.DeliveryQuery{query}))
		reader.assertCallCount(t, expectedCallCount)
		router := state.Routers[0]
		if !state.Set.Equal(must(net.Alpha.ValidatorSet(t.Context()))) || router.ISM != net.Alpha.ISM ||
			router.Mailbox != net.Alpha.Mailbox ||
			!slices.Equal(router.Deliveries, slices.Repeat([]messages.Delivery{messages.Undelivered}, 1000)) {
			t.Fatalf("got %+v", state)
		}
		requireNoError(t, net.RotateSet(t.Context(), net.Alpha))
	}
}

func TestDeliveryBecomesFinal(t *testing.T) {
	reader, _ := startProvider(t, net.Alpha, provider.Faults{})
	minimalReader, _ := startProvider(t, net.Alpha, minimalProvider)
	queries := deliverTransfer(t, net.ERC20.FromHub)
	requireNoError(t, net.Mine(net.Alpha, devnet.SafeDepth-1))
	assertDeliveryState(t, reader, queries, messages.Delivered)
	assertDeliveryState(t, minimalReader, queries, messages.Delivered)
	reader.takeCalls()
	requireNoError(t, net.Mine(net.Alpha, 1))
	assertDeliveryState(t, reader, queries, messages.FinallyDelivered)
	assertDeliveryState(t, minimalReader, queries, messages.FinallyDelivered)
	reader.assertCallCount(t, 3)

	hub, _ := startProvider(t, net.Hub, provider.Faults{})
	queries = deliverTransfer(t, net.ERC20.ToHub)
	assertDeliveryState(t, hub, queries, messages.FinallyDelivered)
	hub.takeCalls()
	assertDeliveryState(t, hub, queries, messages.FinallyDelivered)
	hub.assertCallCount(t, 1)
}

func TestDeliveryFinalityWithPrunedState(t *testing.T) {
	var reorgedBlock string
	reader := newMutatingReader(t, net.Alpha, "", func(x *exchange) {
		head := hexutil.EncodeUint64(must(net.Alpha.Client.BlockNumber(t.Context())))
		if x.Method == "eth_call" && x.Params[1] != "latest" && x.Params[1] != head {
			x.setError(-32000, "missing trie node")
		} else if x.Method == "eth_getBlockByNumber" && x.Params[0] == reorgedBlock {
			x.Result.(object)["hash"] = common.Hash{1}
		}
	})
	queries := deliverTransfer(t, net.ERC20.FromHub)
	observedHeight := must(net.Alpha.Client.BlockNumber(t.Context()))
	assertDeliveryState(t, reader, queries, messages.Delivered)

	// The observed block is reorged, so a new observation must become final.
	requireNoError(t, net.Mine(net.Alpha, devnet.SafeDepth))
	reorgedBlock = hexutil.EncodeUint64(observedHeight)
	assertDeliveryState(t, reader, queries, messages.Delivered)
	requireNoError(t, net.Mine(net.Alpha, devnet.SafeDepth-1))
	reader.takeCalls()
	assertDeliveryState(t, reader, queries, messages.Delivered)
	reader.assertCallCount(t, 2)
	requireNoError(t, net.Mine(net.Alpha, 1))
	assertDeliveryState(t, reader, queries, messages.FinallyDelivered)
	assertDeliveryState(t, reader, queries, messages.FinallyDelivered)
	reader.assertCallCount(t, 3+2)
}

func TestBrokenRouterIsIsolated(t *testing.T) {
	var queries []chains.DeliveryQuery
	for _, router := range []common.Address{
		net.ERC20.FromHub.DestinationRouter, {1},
		deployCode(t, net.Alpha, consumesAllGas), deployCode(t, net.Alpha, reverts),
		deployCode(t, net.Alpha, returnsOversizedData),
	} {
		queries = append(queries, chains.DeliveryQuery{Router: router, Messages: []common.Hash{{1}}})
	}
	for _, faults := range []provider.Faults{{}, minimalProvider} {
		reader, _ := startProvider(t, net.Alpha, faults)
		for range 2 {
			for i, router := range must(reader.FetchDestinationState(t.Context(), queries)).Routers {
				if isValid := i == 0; (router.ISM == net.Alpha.ISM) != isValid ||
					(router.Deliveries[0] == messages.Undelivered) != isValid ||
					router.IsUnbound == isValid {
					t.Errorf("router %d: %+v", i, router)
				}
			}
		}
	}
}

func TestISMAddressesAreReadOnEveryCall(t *testing.T) {
	queries := []chains.DeliveryQuery{{Router: net.ERC20.FromHub.DestinationRouter}}
	var selector string
	var corrupt func(*exchange)
	reader := newMutatingReader(t, net.Alpha, "eth_call", func(x *exchange) {
		if call := x.Params[0].(object); call["to"] == nil {
			x.setError(-32602, "invalid params")
		} else if selector != "" && strings.HasPrefix(call["data"].(string), selector) {
			corrupt(x)
		}
	})
	fetchISM := func() common.Address { return must(reader.FetchDestinationState(t.Context(), queries)).Routers[0].ISM }
	const mailbox, routerISM, defaultISM = "0xd5438eae", "0xde523cf3", "0x6e5f516e"
	const registry, domain = "0x7b103999", "0x2858c55a"
	for _, corrupt = range []func(*exchange){
		func(x *exchange) { x.Result = evm.UintWord(77) },
		func(x *exchange) { x.setError(-32603, "internal error") },
	} {
		for _, corrupted := range []string{mailbox, routerISM, defaultISM, registry, domain} {
			selector = ""
			if fetchISM() != net.Alpha.ISM {
				t.Fatal("the ISM was not found again")
			}
			selector = corrupted
			if fetchISM() != (common.Address{}) {
				t.Errorf("an ISM was returned although %s was corrupted", corrupted)
			}
		}
	}
	corrupt = func(x *exchange) { x.setError(-32603, "internal error") }
	for _, selector = range []string{mailbox, routerISM, defaultISM, registry, domain} {
		if must(reader.FetchDestinationState(t.Context(), queries)).Routers[0].IsUnbound {
			t.Errorf("IsUnbound is set although the provider failed call %s", selector)
		}
	}
	selector, corrupt = routerISM, func(x *exchange) { x.setError(3, "execution reverted") }
	if fetchISM() != net.Alpha.ISM {
		t.Error("a router with no ISM of its own was rejected")
	}
	selector, corrupt = "0xcf331250", func(x *exchange) { x.Result = "0x" }
	if _, err := reader.FetchDestinationState(t.Context(), queries); err == nil {
		t.Error("an empty validator set was accepted")
	}
}
