package provider_test

import (
	"context"
	"errors"
	"math/big"
	"reflect"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/chains/devnet/provider"
)

// fetchConsistentReceipt returns a transfer's receipt, once the block, its receipts and the logs all agree with it.
func (f fixture) fetchConsistentReceipt(tx common.Hash) *types.Receipt {
	f.Helper()
	receipt := must(f.TransactionReceipt(f.Context(), tx))
	var block struct {
		Hash         common.Hash
		Transactions []common.Hash
	}
	number := receipt.BlockNumber.Uint64()
	f.requireEqual("read the block",
		f.Client.Client().Call(&block, "eth_getBlockByNumber", hexutil.Uint64(number), false), nil)
	f.requireEqual("block hash", receipt.BlockHash, block.Hash)
	f.requireEqual("transaction at the receipt's index", block.Transactions[receipt.TransactionIndex], tx)
	f.requireEqual("block receipt", must(f.fetchReceipts(number))[receipt.TransactionIndex], receipt)
	f.requireEqual("operation",
		must(f.fetchOperations(number, number))[receipt.TransactionIndex], *receipt.Logs[len(receipt.Logs)-1])
	for i, l := range must(f.FilterLogs(f.Context(), ethereum.FilterQuery{BlockHash: &block.Hash})) {
		f.requireEqual("log index", l.Index, uint(i))
	}
	return receipt
}

func (f fixture) extractMessage(receipt *types.Receipt) []byte {
	event := contracts.Mailbox.ABI.Events["Dispatch"]
	for _, l := range receipt.Logs {
		if l.Address == f.route.Mailbox && l.Topics[0] == event.ID {
			return must(event.Inputs.Unpack(l.Data))[0].([]byte)
		}
	}
	f.Fatal("the receipt holds no dispatch")
	return nil
}

func (f fixture) fetchOperations(from, to uint64) ([]types.Log, error) {
	return f.FilterLogs(f.Context(),
		ethereum.FilterQuery{
			FromBlock: toBigInt(from), ToBlock: toBigInt(to), Addresses: []common.Address{f.route.Gateway},
		})
}

func (f fixture) fetchReceipts(block uint64) ([]*types.Receipt, error) {
	return f.BlockReceipts(f.Context(), rpc.BlockNumberOrHashWithNumber(rpc.BlockNumber(block)))
}

func (f fixture) isFeeAllocated(message common.Hash) (bool, error) {
	return contracts.Read[bool](f.Context(), f.Client, contracts.FeeVault, f.route.FeeVault, "allocatedOperation",
		message)
}

func (f fixture) sendBatch(size int) error {
	calls := make([]rpc.BatchElem, size)
	for i := range calls {
		calls[i] = rpc.BatchElem{Method: "eth_blockNumber", Result: new(hexutil.Uint64)}
	}
	return errors.Join(f.Client.Client().BatchCall(calls), calls[size-1].Error)
}

func (f fixture) requireTimeout() {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), 50*time.Millisecond)
	defer cancel()
	f.requireEqual("timed out", errors.Is(extractError(f.ChainID(ctx)), context.DeadlineExceeded), true)
}

func (f fixture) requireEqual(description string, actual, expected any) {
	f.Helper()
	if !reflect.DeepEqual(actual, expected) {
		f.Fatalf("%s: got %v, expected %v", description, actual, expected)
	}
}

func (f fixture) requireError(expectedText string, err error) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), expectedText) {
		f.Fatalf("got %v, expected an error containing %q", err, expectedText)
	}
}

func toFaults(responseFaults provider.ResponseFaults) provider.Faults {
	return provider.Faults{ResponseFaults: responseFaults}
}

func toBigInt(n uint64) *big.Int { return new(big.Int).SetUint64(n) }

// must fails by panicking, so that it can wrap a call.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func extractError[T any](_ T, err error) error { return err }
