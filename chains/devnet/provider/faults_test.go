package provider_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
)

func checkPruneModes(f fixture) {
	block := f.sent.Block
	// The transfer's block is the newest one that is pruned.
	setMode := func(mode provider.PruneMode, message string) {
		f.provider.Set(toFaults(provider.ResponseFaults{
			KeepBlocks: devnet.SafeDepth, PruneMode: mode, PruneMessage: message,
		}))
	}
	fetchHeader := func() error { return extractError(f.HeaderByNumber(f.Context(), toBigInt(block))) }
	fetchReceipt := func() error { return extractError(f.TransactionReceipt(f.Context(), f.sent.TxHash)) }
	fetchState := func(number uint64) error {
		return extractError(f.BalanceAt(f.Context(), f.route.FeeVault, toBigInt(number)))
	}

	setMode(provider.PruneSilent, "")
	f.requireEqual("silent: logs", len(must(f.fetchOperations(block, block+1))), 0)
	f.requireEqual("silent: header", fetchHeader(), nil)
	f.requireEqual("silent: receipt", fetchReceipt(), ethereum.NotFound)
	f.requireEqual("silent: block receipts", extractError(f.fetchReceipts(block)), ethereum.NotFound)
	f.requireError("missing trie node", fetchState(block))
	f.requireEqual("silent: state of the oldest kept block", fetchState(block+1), nil)

	setMode(provider.PruneRefuse, "upgrade required")
	f.requireError("upgrade required", extractError(f.fetchOperations(block, block+1)))
	f.requireError("upgrade required", fetchState(block))
	f.requireEqual("refuse: header and receipt", errors.Join(fetchHeader(), fetchReceipt()), nil)

	setMode(provider.PruneHeaders, "")
	f.requireError("header not found", extractError(f.fetchOperations(block, block+1)))
	f.requireError("header not found", fetchState(block))
	f.requireEqual("headers: header", fetchHeader(), ethereum.NotFound)
	f.requireEqual("headers: receipt", fetchReceipt(), ethereum.NotFound)

	f.provider.Set(toFaults(provider.ResponseFaults{PruneBelow: block, PruneMode: provider.PruneSilent}))
	f.requireEqual("silent: logs of the kept part of a range", len(must(f.fetchOperations(0, block))), 1)
}

func checkLogEncodings(f fixture) {
	query := ethereum.FilterQuery{FromBlock: toBigInt(f.sent.Block), ToBlock: toBigInt(f.sent.Block)}
	expectedLogs := must(f.FilterLogs(f.Context(), query))
	f.provider.Set(toFaults(provider.ResponseFaults{MaxLogs: 2}))
	f.requireEqual("truncated logs", must(f.FilterLogs(f.Context(), query)), expectedLogs[:2])

	f.provider.Set(toFaults(provider.ResponseFaults{RemovedCopies: true}))
	logs := must(f.fetchOperations(f.sent.Block, f.sent.Block))
	f.requireEqual("removed flags", []bool{logs[0].Removed, logs[1].Removed}, []bool{true, false})
	f.requireEqual("the copy has the same block hash", logs[0].BlockHash == logs[1].BlockHash, false)

	fetchRaw := func(method string, params ...any) string {
		var result json.RawMessage
		f.requireEqual(method, f.Client.Client().Call(&result, method, params...), nil)
		return string(result)
	}
	f.provider.Set(toFaults(provider.ResponseFaults{NullLogs: true}))
	f.requireEqual("empty range", fetchRaw("eth_getLogs", map[string]string{"fromBlock": "latest"}), "null")
	f.requireEqual("range with logs", must(f.FilterLogs(f.Context(), query)), expectedLogs)

	f.provider.Set(toFaults(provider.ResponseFaults{LeadingZeros: true}))
	paddedNumber := `"0x0000` + hexutil.EncodeUint64(f.sent.Block)[2:] + `"`
	f.requireEqual("padded receipt",
		strings.Contains(fetchRaw("eth_getTransactionReceipt", f.sent.TxHash), paddedNumber), true)
	f.requireEqual("padded balance", fetchRaw("eth_getBalance", f.route.Gateway, "latest"), `"0x00000"`)
}

func checkRateLimitPerClient(f fixture) {
	f.provider.ResetCalls()
	f.provider.Set(provider.Faults{RateLimit: 4, Proxyd: true})
	f.requireEqual("a full burst", f.sendBatch(4), nil)
	other := f
	other.Client = must(ethclient.Dial(f.provider.URL() + "/other"))
	defer other.Close()
	f.requireEqual("another client's burst", other.sendBatch(4), nil)

	httpError, _ := errors.AsType[rpc.HTTPError](f.sendBatch(5))
	f.requireEqual("status", httpError.StatusCode, http.StatusTooManyRequests)
	f.requireEqual("code -32016", strings.Contains(string(httpError.Body), "-32016"), true)
	var counters provider.Counters
	f.requireEqual("read counters", f.Client.Client().Call(&counters, "devnet_counters"), nil)
	f.requireEqual("counters", counters, provider.Counters{Calls: 13, Throttled: 5})
	f.requireEqual("the other client's counters", f.provider.Counters("other"), provider.Counters{Calls: 4})
}

func checkBaseline(f fixture) {
	f.provider.SetBaseline(toFaults(provider.ResponseFaults{MaxRange: 2, ClaimedRange: 10_000}))
	defer f.provider.SetBaseline(provider.Faults{})
	f.provider.Set(toFaults(provider.ResponseFaults{OmitLogs: true}))
	f.requireError("10000 block range", extractError(f.fetchOperations(1, 3)))
	f.requireEqual("logs under the fault", len(must(f.fetchOperations(f.sent.Block, f.sent.Block))), 0)
	f.provider.ResetFaults()
	f.requireError("10000 block range", extractError(f.fetchOperations(1, 3)))
	f.requireEqual("logs after ResetFaults", len(must(f.fetchOperations(f.sent.Block, f.sent.Block))), 1)
}

func checkClosedConnections(f fixture) {
	f.provider.Set(provider.Faults{CloseIdle: true})
	transport := &http.Transport{MaxConnsPerHost: 1}
	defer transport.CloseIdleConnections()
	option := rpc.WithHTTPClient(&http.Client{Transport: transport})
	client := ethclient.NewClient(must(rpc.DialOptions(f.Context(), f.provider.URL(), option)))
	defer client.Close()
	must(client.BlockNumber(f.Context()))
	f.requireError("EOF", extractError(client.BlockNumber(f.Context())))
	must(client.BlockNumber(f.Context()))
}
