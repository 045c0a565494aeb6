package evm_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"pgregory.net/rapid"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/chains/logrange"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func newLogQuery(from, to uint64, routes ...devnet.Route) chains.LogQuery {
	query := chains.LogQuery{
		Blocks: messages.BlockRange{From: from, To: to}, Gateways: map[common.Address]xita.RouteKey{},
		IncludeNewRoutes: true,
	}
	for _, route := range routes {
		query.Gateways[route.Gateway], query.Mailboxes = route.Key, []common.Address{route.Mailbox}
	}
	return query
}

func assertOperations(t *testing.T, logs chains.Logs, sent []devnet.SentTransfer) {
	t.Helper()
	if len(logs.Operations) != len(sent) {
		t.Fatalf("%d operations, expected %d", len(logs.Operations), len(sent))
	}
	for _, s := range sent {
		if !slices.ContainsFunc(logs.Operations, func(o chains.Operation) bool {
			return o.Identity() == s.Identity()
		}) {
			t.Errorf("%+v is missing", s.Candidate)
		}
	}
}

func TestOneQueryFindsOperationsDispatchesAndNewRoutes(t *testing.T) {
	first, second := net.ERC20.FromHub, net.Native.FromHub
	sent := append(sendFinalTransfers(t, first, 2), sendFinalTransfers(t, second, 1)...)
	added := must(net.AddRoute(t.Context(), devnet.RoutePairSpec{Spoke: "beta", Native: true})).FromHub
	onNewRoute := sendFinalTransfers(t, added, 1)
	reader, _ := startProvider(t, net.Hub, provider.Faults{})
	query := newLogQuery(sent[0].Block, must(reader.FetchFinalBlock(t.Context())).Number, first, second)
	reader.takeCalls()
	logs := must(reader.ScanLogs(t.Context(), query))
	reader.assertCallCount(t, 1)
	assertOperations(t, logs, sent)
	if len(logs.NewRoutes) != 1 || logs.NewRoutes[0].Key != added.Key || logs.NewRoutes[0].Gateway != added.Gateway {
		t.Errorf("new routes: %+v", logs.NewRoutes)
	}

	count := must(reader.FetchDispatchCounts(t.Context(), query.Mailboxes, chains.LatestBlock))[first.Mailbox]
	earlierCount := must(reader.FetchDispatchCounts(t.Context(), query.Mailboxes, sent[0].Block-1))[first.Mailbox]
	if len(logs.Dispatches) != 4 || logs.Dispatches[0].Nonce != earlierCount || logs.Dispatches[3].Nonce != count-1 {
		t.Fatalf("the counter went from %d to %d, with the dispatches %+v", earlierCount, count, logs.Dispatches)
	}
	unknown, fabricated := logs.Dispatches[3], logs.Dispatches[3]
	fabricated.Nonce++
	inspections := must(reader.InspectDispatches(t.Context(), []chains.Dispatch{unknown, fabricated}))
	expected := []chains.Operation{{Candidate: onNewRoute[0].Identity(), Gateway: added.Gateway}}
	if !unknown.BelongsTo(added.Route) || inspections[0].Status != chains.DispatchConfirmed ||
		!slices.Equal(inspections[0].Operations, expected) || inspections[1].Status != chains.DispatchAbsent {
		t.Errorf("inspections: %+v", inspections)
	}

	query.IncludeUnknownGateways = true
	assertOperations(t, must(reader.ScanLogs(t.Context(), query)), slices.Concat(sent, onNewRoute))
	query.IncludeUnknownGateways, query.Gateways[first.Gateway] = false, second.Key
	assertOperations(t, must(reader.ScanLogs(t.Context(), query)), sent[2:])
}

func TestOnlyTheMalformedLogIsDropped(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 3)
	query := newLogQuery(sent[0].Block, sent[0].Block, route)
	query.Mailboxes = nil
	for field, value := range (object{
		"removed": true, "blockNumber": "0x1", "address": common.Address{1}, "topics": []common.Hash{{1}},
		"data": "0x01", "transactionHash": "no hash",
	}) {
		reader := newMutatingReader(t, net.Alpha, "eth_getLogs", func(x *exchange) {
			logs := x.Result.([]any)
			malformed := maps.Clone(logs[1].(object))
			malformed["transactionHash"] = common.Hash{7}
			malformed[field] = value
			x.Result = append([]any{malformed, nil, 7}, logs...)
		})
		assertOperations(t, must(reader.ScanLogs(t.Context(), query)), sent)
	}
	reader := newMutatingReader(t, net.Alpha, "eth_getLogs", func(x *exchange) { x.Result = nil })
	assertOperations(t, must(reader.ScanLogs(t.Context(), query)), nil)
}

func TestSilentPruningIsDetected(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 1)
	firstRetainedBlock := sent[0].Block
	for name, prune := range map[string]func(*exchange){
		"logs": func(x *exchange) {
			if x.Method != "eth_getLogs" {
				return
			}
			if from, _, _ := x.parseFilter(); from < firstRetainedBlock {
				x.Result = []any{}
			}
		},
		"receipts": func(x *exchange) {
			receipt, isReceipt := x.Result.(object)
			if x.Method == "eth_getBlockReceipts" || x.Method == "eth_getTransactionReceipt" && isReceipt &&
				hexutil.MustDecodeUint64(receipt["blockNumber"].(string)) < firstRetainedBlock {
				x.Result = nil
			}
		},
	} {
		reader := newMutatingReader(t, net.Alpha, "", prune)
		query := newLogQuery(net.Alpha.Activation, firstRetainedBlock, route)
		query.RequireUnprunedLogs = true
		if _, err := reader.ScanLogs(t.Context(), query); rpc.ClassOf(err) != rpc.Pruned {
			t.Errorf("pruned %s: got %v", name, err)
		}
		query.Blocks.From = firstRetainedBlock
		assertOperations(t, must(reader.ScanLogs(t.Context(), query)), sent)
	}
}

func TestOrderAndIdentityIgnoreTheLogIndex(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 4)
	query := newLogQuery(sent[0].Block, sent[0].Block, route)
	expected := must(newReader(t, net.Alpha.Network, net.Alpha.URL).ScanLogs(t.Context(), query)).Operations
	reader := newMutatingReader(t, net.Alpha, "eth_getLogs", func(x *exchange) {
		logs := x.Result.([]any)
		for _, log := range logs {
			log.(object)["logIndex"] = "0x0"
		}
		slices.Reverse(logs)
		x.Result = append(logs, logs[1])
	})
	got := must(reader.ScanLogs(t.Context(), query)).Operations
	if len(expected) != 4 || !slices.EqualFunc(got, expected, func(a, b chains.Operation) bool {
		return a.Identity() == b.Identity()
	}) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

func TestScanFallsBackToReceipts(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 3)
	block := sent[0].Block
	var unsupported []string
	reader := newMutatingReader(t, net.Alpha, "", func(x *exchange) {
		if slices.Contains(unsupported, x.Method) {
			x.setError(-32601, "method not found")
		} else if x.Method == "eth_getLogs" && len(x.Result.([]any)) > 2 {
			x.setError(-32005, "query returned more than 2 results")
		}
	})
	for _, unsupported = range [][]string{nil, {"eth_getBlockReceipts"}} {
		assertOperations(t, must(reader.ScanLogs(t.Context(), newLogQuery(block, block, route))), sent)
	}
	unsupported = append(unsupported, "eth_getTransactionReceipt")
	if _, err := reader.ScanLogs(t.Context(), newLogQuery(block, block, route)); err == nil {
		t.Error("the block was skipped")
	}
}

// fakeLogServer replays a long history of logs under a provider's limits.
type fakeLogServer struct {
	gatewayCount                    int
	blocks                          []uint64 // of the operations; assigned to the Gateways round-robin
	maxRange, maxLogs, maxAddresses int
	rangeCode                       int
	rangeMessage                    string
	needsAddress                    bool
}

func newGatewayAddress(i int) common.Address { return common.Address{1, 18: byte(i >> 8), 19: byte(i)} }

func (s fakeLogServer) respond(x *exchange) {
	if x.Method == "eth_chainId" {
		x.Result = hexutil.EncodeUint64(net.Alpha.ChainID)
		return
	}
	if x.Method == "eth_getBlockByNumber" { // ScanNewest reads the head after an error that may be an outage.
		x.Result = object{"number": "0x1000", "hash": common.Hash{1}}
		return
	}
	from, to, addresses := x.parseFilter()
	logs := []object{}
	for i, block := range s.blocks {
		gateway := newGatewayAddress(i % (s.gatewayCount + 1)) // the last is an unknown Gateway
		if block >= from && block <= to &&
			(addresses == nil || slices.Contains(addresses, any(hexutil.Encode(gateway[:])))) {
			id := evm.UintWord(uint64(i + 1))
			logs = append(logs, object{
				"address": gateway, "blockNumber": hexutil.EncodeUint64(block), "transactionHash": id, "data": id,
				"topics": []common.Hash{
					crypto.Keccak256Hash([]byte("ILNOperation(bytes32,bytes32,uint32,uint256)")), {1}, id,
					evm.UintWord(9),
				},
			})
		}
	}
	switch {
	case s.maxRange > 0 && to-from >= uint64(s.maxRange):
		x.setError(s.rangeCode, s.rangeMessage)
	case s.needsAddress && addresses == nil:
		x.setError(-32701, "Please specify address in your request")
	case s.maxAddresses > 0 && len(addresses) > s.maxAddresses:
		x.setError(-32000, "too many addresses")
	case s.maxLogs > 0 && len(logs) > s.maxLogs:
		x.setError(-32005, fmt.Sprintf("too many results, retry with the range %d-%d", from, to)) // a useless hint
	default:
		x.Result = logs
	}
}

func (s fakeLogServer) newQuery(from, to uint64) chains.LogQuery {
	query := newLogQuery(from, to)
	for i := range s.gatewayCount {
		query.Gateways[newGatewayAddress(i)] = xita.RouteKey{
			Source: net.Alpha.Domain, Destination: 9, ID: common.Hash{1},
		}
	}
	return query
}

// scanAll scans the blocks up to last, newest first, and returns the blocks of the operations in ascending order.
func (s fakeLogServer) scanAll(t *testing.T, reader *countingReader, last uint64) (found []uint64) {
	var limits logrange.Limits
	for end := last + 1; end > 0; {
		logs, window, err := reader.ScanNewest(t.Context(), s.newQuery(0, end-1), &limits)
		requireNoError(t, err)
		for _, operation := range logs.Operations {
			found = append(found, operation.Block)
		}
		end = window.From
	}
	slices.Sort(found)
	return found
}

func TestScanFindsEveryOperationUnderAnyLimit(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		const last = 150
		s := fakeLogServer{
			gatewayCount: rapid.IntRange(1, 5).Draw(rt, "gateways"),
			blocks:       rapid.SliceOfNDistinct(rapid.Uint64Range(0, last), 0, 12, rapid.ID).Draw(rt, "blocks"),
			maxRange:     rapid.SampledFrom([]int{0, 10, 33, 100}).Draw(rt, "range"),
			maxLogs:      rapid.IntRange(0, 3).Draw(rt, "logs"),
			maxAddresses: rapid.SampledFrom([]int{0, 3}).Draw(rt, "addresses"),
			needsAddress: rapid.Bool().Draw(rt, "needs address"),
			rangeCode:    rapid.SampledFrom([]int{-32000, -32005, -32602}).Draw(rt, "code"),
			rangeMessage: rapid.SampledFrom([]string{"range too wide", "max range 100", "computer says no"}).Draw(rt,
				"message"),
		}
		var expected []uint64
		for i, block := range s.blocks {
			if i%(s.gatewayCount+1) < s.gatewayCount {
				expected = append(expected, block)
			}
		}
		slices.Sort(expected)
		if got := s.scanAll(t, newReader(t, net.Alpha.Network, startServer(t, s.respond)), last); !slices.Equal(got,
			expected) {
			rt.Errorf("found %v, expected %v", got, expected)
		}
	})
}

func TestIdleCallCountDoesNotGrowWithRoutes(t *testing.T) {
	for _, tc := range []struct {
		fakeLogServer
		expectedCallCount int
	}{
		{fakeLogServer{gatewayCount: 1}, 1},
		{fakeLogServer{gatewayCount: 500}, 1},
		{fakeLogServer{gatewayCount: 2500}, 1},
		{fakeLogServer{gatewayCount: 2500, needsAddress: true}, 3},
	} {
		tc.maxAddresses, tc.blocks = 1000, []uint64{5}
		reader := newReader(t, net.Alpha.Network, startServer(t, tc.respond))
		tc.scanAll(t, reader, 99)
		reader.takeCalls()
		if found := tc.scanAll(t, reader, 99); len(found) != 1 {
			t.Errorf("%d Gateways: found %v", tc.gatewayCount, found)
		}
		reader.assertCallCount(t, tc.expectedCallCount)
	}
}
