package provider_test

import (
	"math/big"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/chains/devnet/provider"
)

// fixture is a provider that proxies a chain with one transfer, which has just become final.
type fixture struct {
	*testing.T
	*ethclient.Client
	provider *provider.Provider
	route    devnet.Route
	sent     devnet.SentTransfer
}

func TestProvider(t *testing.T) {
	n := must(devnet.Start(devnet.Options{Manual: true}))
	defer n.Close()
	for name, test := range map[string]func(fixture){
		"call counts": checkCallCounts, "rejections": checkRejections, "lag": checkLag, "pruning": checkPruning,
		"omitted logs": checkOmittedLogs,
		"alterations":  checkAlterations,
		"forgery":      checkForgery,
		"hang":         checkHang,
		"latency":      checkLatency,
		"control API":  checkControlAPI,
		"prune modes":  checkPruneModes, "log encodings": checkLogEncodings, "rate limit": checkRateLimitPerClient,
		"baseline": checkBaseline, "closed connections": checkClosedConnections,
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture{T: t, provider: n.Alpha.Providers[0], route: n.ERC20.ToHub}
			f.sent = must(f.route.Send(t.Context(), n.Accounts[0].Address, common.Big1))
			f.requireEqual("finalize", n.Finalize(), nil)
			f.Client = must(ethclient.Dial(f.provider.URL()))
			defer f.Close()
			defer f.provider.ResetFaults()
			test(f)
		})
	}
}

func checkCallCounts(f fixture) {
	f.provider.ResetCalls()
	namedClient := must(ethclient.Dial(f.provider.URL() + "/second"))
	defer namedClient.Close()
	must(namedClient.ChainID(f.Context()))
	f.requireEqual("batch", f.sendBatch(10), nil)
	f.provider.Set(provider.Faults{Throttle: true})
	f.requireError("429", f.sendBatch(2))

	f.requireEqual("all", f.provider.Calls(), provider.Calls{"eth_chainId": 1, "eth_blockNumber": 12})
	f.requireEqual("one client", f.provider.Calls("second").Total(), 1)
}

func checkRejections(f fixture) {
	fetchHead := func() error { return extractError(f.BlockNumber(f.Context())) }
	for _, c := range []struct {
		faults       provider.Faults
		errorText    string
		rejectedCall func() error
		allowedCall  func() error
	}{
		{provider.Faults{Dead: true}, "EOF", fetchHead, nil},
		{provider.Faults{Throttle: true}, "429", fetchHead, nil},
		{provider.Faults{RateLimit: 5}, "429", func() error { return f.sendBatch(6) }, func() error {
			return f.sendBatch(5)
		}},
		{provider.Faults{NoBatches: true}, "cannot unmarshal object", func() error {
			return f.sendBatch(2)
		}, fetchHead},
		{
			toFaults(provider.ResponseFaults{MaxRange: 3}), "limited to a 3 block range",
			func() error { return extractError(f.fetchOperations(1, 4)) }, func() error {
				return extractError(f.fetchOperations(1, 3))
			},
		},
		{
			toFaults(provider.ResponseFaults{NoBlockReceipts: true}), "does not exist",
			func() error { return extractError(f.fetchReceipts(f.sent.Block)) }, fetchHead,
		},
		{
			toFaults(provider.ResponseFaults{NoDeployless: true}), "needs a to address",
			func() error { return extractError(f.CallContract(f.Context(), contracts.PayoutRejecter.Create(), nil)) },
			func() error { return extractError(f.isFeeAllocated(f.sent.MessageID)) },
		},
	} {
		f.provider.Set(c.faults)
		f.requireError(c.errorText, c.rejectedCall())
		if c.allowedCall != nil {
			f.requireEqual("allowed call under "+c.errorText, c.allowedCall(), nil)
		}
		f.provider.ResetFaults()
		f.requireEqual("after reset of "+c.errorText, c.rejectedCall(), nil)
	}
}

func checkLag(f fixture) {
	const lagBlocks = devnet.SafeDepth + 1
	f.provider.Set(toFaults(provider.ResponseFaults{Lag: lagBlocks}))
	f.requireEqual("head", must(f.BlockNumber(f.Context())), f.sent.Block-1)
	safe := must(f.HeaderByNumber(f.Context(), big.NewInt(rpc.SafeBlockNumber.Int64())))
	f.requireEqual("safe", safe.Number.Uint64(), f.sent.Block-lagBlocks)
	f.requireEqual("block", extractError(f.HeaderByNumber(f.Context(), toBigInt(f.sent.Block))), ethereum.NotFound)
	f.requireEqual("receipt", extractError(f.TransactionReceipt(f.Context(), f.sent.TxHash)), ethereum.NotFound)
	f.requireEqual("logs across its head", len(must(f.fetchOperations(f.sent.Block-1, f.sent.Block))), 0)
	f.requireEqual("state", must(f.isFeeAllocated(f.sent.MessageID)), false)
}

func checkPruning(f fixture) {
	f.provider.Set(toFaults(provider.ResponseFaults{PruneBelow: f.sent.Block}))
	f.requireEqual("logs at the limit", len(must(f.fetchOperations(f.sent.Block, f.sent.Block))), 1)
	f.provider.Set(toFaults(provider.ResponseFaults{PruneBelow: f.sent.Block + 1}))
	f.requireError("pruned", extractError(f.fetchOperations(f.sent.Block, f.sent.Block+1)))
	f.requireError("pruned", extractError(f.HeaderByNumber(f.Context(), toBigInt(f.sent.Block))))
	f.requireError("missing trie node",
		extractError(f.BalanceAt(f.Context(), f.route.FeeVault, toBigInt(f.sent.Block))))
	f.requireEqual("receipt", extractError(f.TransactionReceipt(f.Context(), f.sent.TxHash)), ethereum.NotFound)
	f.requireEqual("latest state", must(f.isFeeAllocated(f.sent.MessageID)), true)
}

func checkOmittedLogs(f fixture) {
	expectedReceipts := must(f.fetchReceipts(f.sent.Block))
	f.provider.Set(toFaults(provider.ResponseFaults{OmitLogs: true}))
	f.requireEqual("logs", len(must(f.fetchOperations(f.sent.Block, f.sent.Block))), 0)
	f.requireEqual("receipts", must(f.fetchReceipts(f.sent.Block)), expectedReceipts)
	quote := contracts.Gateway.Call(f.route.Gateway, "quoteILN", uint32(1), common.Hash{}, common.Big1)
	f.requireError("UnknownRoute", contracts.DecodeRevert(extractError(f.CallContract(f.Context(), quote, nil))))
}

func checkAlterations(f fixture) {
	f.provider.Set(toFaults(provider.ResponseFaults{Alter: provider.AlterFee}))
	receipt := f.fetchConsistentReceipt(f.sent.TxHash)
	f.requireEqual("fee",
		new(big.Int).SetBytes(receipt.Logs[len(receipt.Logs)-1].Data).Int64(), int64(devnet.InitialFee+1))

	f.provider.Set(toFaults(provider.ResponseFaults{Alter: provider.AlterAmount}))
	message := f.extractMessage(f.fetchConsistentReceipt(f.sent.TxHash))
	amountOffset := len(message) - common.HashLength
	f.requireEqual("all but the amount", message[:amountOffset], f.sent.Message[:amountOffset])
	f.requireEqual("the same amount", slices.Equal(message, f.sent.Message), false)

	f.provider.Set(toFaults(provider.ResponseFaults{Alter: provider.AlterStatus}))
	f.requireEqual("status", f.fetchConsistentReceipt(f.sent.TxHash).Status, types.ReceiptStatusFailed)
}

func checkForgery(f fixture) {
	forgeRequest := provider.ForgeRequest{
		Gateway: f.route.Gateway, Recipient: common.Address{7}, Amount: common.Big3, Block: f.sent.Block,
	}
	first := must(f.provider.Forge(f.Context(), forgeRequest))
	forgeRequest.Amount = common.Big2
	for _, forged := range []provider.ForgedTransfer{first, must(f.provider.Forge(f.Context(), forgeRequest))} {
		receipt := f.fetchConsistentReceipt(forged.TxHash)
		message := f.extractMessage(receipt)
		f.requireEqual("message ID", crypto.Keccak256Hash(message), forged.MessageID)
		f.requireEqual("routers and domains", message[5:77], f.sent.Message[5:77])
		f.requireEqual("operation", receipt.Logs[2].Topics[1:3], []common.Hash{f.route.Key.ID, forged.MessageID})
		f.requireEqual("allocated", must(f.isFeeAllocated(forged.MessageID)), true)
		_, err := f.route.Source.Client.TransactionReceipt(f.Context(), forged.TxHash)
		f.requireEqual("on the chain", err, ethereum.NotFound)
	}
	f.fetchConsistentReceipt(f.sent.TxHash)

	// Creation code that returns the vault's result for the 36 bytes of call data that follow the code.
	code := slices.Concat(common.FromHex("6024602a5f3960205f60245f73"), f.route.FeeVault[:],
		common.FromHex("5afa5060205ff30000"),
		contracts.FeeVault.Call(f.route.FeeVault, "allocatedSetId", first.MessageID).Data)
	f.requireEqual("allocated set ID in a deployless call",
		must(f.CallContract(f.Context(), ethereum.CallMsg{Data: code}, nil)), common.BigToHash(common.Big1).Bytes())

	forgeRequest.Block = 0
	futureTransfer := must(f.provider.Forge(f.Context(), forgeRequest))
	f.requireEqual("before its block",
		extractError(f.TransactionReceipt(f.Context(), futureTransfer.TxHash)), ethereum.NotFound)
	f.provider.ResetFaults()
	f.requireEqual("operations after ResetFaults", len(must(f.fetchOperations(f.sent.Block, f.sent.Block))), 1)
}

func checkHang(f fixture) {
	f.provider.Set(provider.Faults{Hang: true})
	f.provider.ResetCalls()
	hungCallResult := make(chan error)
	go func() { hungCallResult <- extractError(f.BlockNumber(f.Context())) }()
	for f.provider.Calls()["eth_blockNumber"] == 0 {
		f.requireTimeout()
	}
	f.provider.ResetFaults()
	f.requireEqual("the blocked request", <-hungCallResult, nil)
}

func checkLatency(f fixture) {
	f.provider.Set(provider.Faults{LatencyMillis: 60_000})
	f.requireTimeout()
	f.provider.Set(provider.Faults{LatencyMillis: 1})
	must(f.BlockNumber(f.Context()))
}

func checkControlAPI(f fixture) {
	callControl := f.Client.Client().Call
	f.requireError(`unknown field "deaf"`, callControl(nil, "devnet_setFaults", map[string]bool{"deaf": true}))
	f.requireError("cannot alter", callControl(nil, "devnet_setFaults", map[string]string{"alter": "colour"}))
	f.requireError("positive amount", callControl(nil, "devnet_forge", provider.ForgeRequest{Gateway: f.route.Gateway}))

	f.requireEqual("reset call counts", callControl(nil, "devnet_resetCalls"), nil)
	f.requireEqual("set the dead fault", callControl(nil, "devnet_setFaults", map[string]bool{"dead": true}), nil)
	f.requireError("EOF", extractError(f.ChainID(f.Context())))
	var calls provider.Calls
	f.requireEqual("read call counts", callControl(&calls, "devnet_calls"), nil)
	f.requireEqual("calls", calls, provider.Calls{"eth_chainId": 1})
	f.requireEqual("reset faults", callControl(nil, "devnet_heal"), nil)

	var forged provider.ForgedTransfer
	forgeRequest := provider.ForgeRequest{Gateway: f.route.Gateway, Amount: common.Big1, Block: f.sent.Block}
	f.requireEqual("forge", callControl(&forged, "devnet_forge", forgeRequest), nil)
	f.fetchConsistentReceipt(forged.TxHash)
}
