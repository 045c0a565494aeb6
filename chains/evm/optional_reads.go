package evm

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

const (
	// maxEnvelopeSize bounds the bytes of an unsigned transaction apart from its call data.
	maxEnvelopeSize = 112
	// maxL1Fee caps a reported L1 data fee in wei, about 4.6 coins, which keeps arithmetic from overflowing.
	maxL1Fee = 1 << 62
)

var (
	// gasPriceOracle is the OP stack's predeployed contract. Other chains have no code at this address.
	gasPriceOracle    = common.HexToAddress("0x420000000000000000000000000000000000000F")
	fnL1FeeUpperBound = NewFunction("getL1FeeUpperBound(uint256)", 1)
)

// optionalReads are the reads that refine a transaction's nonce and fee, but are not required to send it. None is
// batched, because some RPC gateways reject a whole batch if they block one of its calls.
type optionalReads struct{ pendingNonce, gasPrice, l1Fee feature }

// callOptional returns the result of request, or nil if it fails or read is unavailable. It marks read unavailable if
// the endpoint rejects the method.
func (r *Reader) callOptional[T any](ctx context.Context, read *feature, request rpc.Request) *T {
	if !read.isAvailable() {
		return nil
	}
	var result *T
	request.Result = &result
	switch rpc.ClassOf(r.call(ctx, &request)) {
	case "":
		return result
	case rpc.Unsupported, rpc.Auth, rpc.Reverted:
		read.markUnavailable()
	}
	return nil
}

func (r *Reader) fetchPendingNonce(ctx context.Context, address common.Address) *Quantity {
	request := rpc.Request{Method: methodNonce, Params: []any{address, "pending"}}
	return r.callOptional[Quantity](ctx, &r.optionalReads.pendingNonce, request)
}

func (r *Reader) fetchGasPrice(ctx context.Context) *Quantity {
	return r.callOptional[Quantity](ctx, &r.optionalReads.gasPrice, rpc.Request{Method: "eth_gasPrice"})
}

// fetchL1Fee returns the oracle's upper bound of the L1 data fee of call in wei, or zero if there is no oracle or no
// answer.
func (r *Reader) fetchL1Fee(ctx context.Context, call messages.Call) uint64 {
	size := UintWord(uint64(len(call.Data)) + maxEnvelopeSize)
	arguments := callArguments{&gasPriceOracle, slices.Concat(fnL1FeeUpperBound.selector, size[:])}
	request := rpc.Request{Method: methodCall, Params: []any{arguments, Latest}}
	result := r.callOptional[hexutil.Bytes](ctx, &r.optionalReads.l1Fee, request)
	if result == nil {
		return 0
	}
	if len(*result) != wordSize {
		r.optionalReads.l1Fee.markUnavailable()
		return 0
	}
	fee, isUint64 := parseUint64(common.Hash(*result))
	if !isUint64 {
		return maxL1Fee
	}
	return min(fee, maxL1Fee)
}
