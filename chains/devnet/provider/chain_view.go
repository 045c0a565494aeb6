package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"
)

var (
	errUnknownBlock          = &rpcError{Code: -32000, Message: "header not found"}
	errDeploylessUnsupported = &rpcError{
		Code: -32602, Message: "eth_call needs a to address, and takes no state override",
	}
	errBlockReceiptsUnsupported = &rpcError{
		Code: -32601, Message: "the method eth_getBlockReceipts does not exist/is not available",
	}
)

// chainView serves one request from the chain, with the provider's faults applied.
type chainView struct {
	*faultState
	chain *rpc.Client
	// head is the latest block that the provider reports.
	head uint64
}

type header struct {
	Number       hexutil.Uint64 `json:"number"`
	Hash         common.Hash    `json:"hash"`
	Time         hexutil.Uint64 `json:"timestamp"`
	GasUsed      hexutil.Uint64 `json:"gasUsed"`
	Transactions []common.Hash  `json:"transactions"`
}

func (v *chainView) serveCalls(ctx context.Context, calls []call) []reply {
	var head hexutil.Uint64
	headErr := v.chain.CallContext(ctx, &head, "eth_blockNumber")
	v.head = min(v.subtractLag(uint64(head)), cmp.Or(v.StallAt, uint64(head)))

	replies := make([]reply, len(calls))
	for i, c := range calls {
		if headErr != nil {
			replies[i] = newErrorReply(c.ID, headErr)
		} else if result, err := v.serveCall(ctx, c); err != nil {
			replies[i] = newErrorReply(c.ID, err)
		} else {
			if v.LeadingZeros {
				result = padQuantities(c.Method, result)
			}
			replies[i] = reply{Version: "2.0", ID: c.ID, Result: result}
		}
	}
	return replies
}

func (v *chainView) serveCall(ctx context.Context, c call) (json.RawMessage, error) {
	if result, err := v.servePoolCall(c); result != nil || err != nil {
		return result, err
	}
	switch c.Method {
	case "eth_blockNumber":
		return encodeQuantity(v.head), nil
	case "eth_getBlockByNumber", "eth_getBlockByHash":
		return v.serveBlockCall(ctx, c, v.tamperWithBlock)
	case "eth_getBlockReceipts":
		if v.NoBlockReceipts {
			return nil, errBlockReceiptsUnsupported
		}
		return v.serveBlockCall(ctx, c, v.tamperWithReceipts)
	case "eth_getTransactionReceipt", "eth_getTransactionByHash":
		return v.serveTransaction(ctx, c)
	case "eth_getLogs":
		return v.serveLogs(ctx, c)
	case "eth_call":
		hasRecipient := decode[*common.Address](decode[object](c.getParam(0))["to"]) != nil
		if v.NoDeployless && (!hasRecipient || len(decode[object](c.getParam(2))) > 0) {
			return nil, errDeploylessUnsupported
		}
		return v.serveStateCall(ctx, c, 1)
	case "eth_getBalance", "eth_getCode":
		return v.serveStateCall(ctx, c, 1)
	case "eth_getStorageAt":
		return v.serveStateCall(ctx, c, 2)
	}
	return v.forwardCall(ctx, c)
}

// serveBlockCall serves a call whose first parameter identifies a block.
func (v *chainView) serveBlockCall(
	ctx context.Context, c call, tamper func(call, []indexedForgery, json.RawMessage) json.RawMessage,
) (json.RawMessage, error) {
	block, err := v.resolveHeight(ctx, c.getParam(0))
	switch {
	case errors.Is(err, errUnknownBlock) || block > v.head:
		return null, nil
	case err != nil:
		return nil, err
	case block < v.oldestBlock() && v.PruneMode == "":
		return nil, v.newPruneError(errPruned)
	case v.isReceiptPruned(block) && (v.PruneMode == PruneHeaders || c.Method == "eth_getBlockReceipts"):
		return null, nil
	case c.Method != "eth_getBlockByHash":
		c = c.withParam(0, encodeQuantity(block))
	}
	result, err := v.forwardCall(ctx, c)
	if err != nil {
		return nil, err
	}
	forged, err := v.listForgeries(ctx, block)
	return tamper(c, forged, result), err
}

// serveStateCall serves a call that reads the state at the block in parameter blockParam.
func (v *chainView) serveStateCall(ctx context.Context, c call, blockParam int) (json.RawMessage, error) {
	block, err := v.resolveHeight(ctx, c.getParam(blockParam))
	switch {
	case err != nil:
		return nil, err
	case block > v.head:
		return nil, errUnknownBlock
	case block < v.oldestBlock():
		return nil, v.newPruneError(errStatePruned)
	case c.Method == "eth_call":
		c = v.withForgedAllocations(c, block)
	}
	return v.forwardCall(ctx, c.withParam(blockParam, encodeQuantity(block)))
}

// serveTransaction serves a transaction or its receipt.
func (v *chainView) serveTransaction(ctx context.Context, c call) (json.RawMessage, error) {
	result, err := v.forwardCall(ctx, c)
	if err != nil {
		return nil, err
	}
	found := decode[object](result)
	if found == nil {
		found, err = v.findForgedTransaction(ctx, c)
		if found == nil {
			return null, err
		}
	} else if c.Method == "eth_getTransactionReceipt" {
		v.alterReceipt(found)
	}
	number := decode[*hexutil.Uint64](found["blockNumber"])
	if number != nil && (uint64(*number) > v.head || v.isReceiptPruned(uint64(*number))) {
		return null, nil
	}
	return encode(found), nil
}

func (v *chainView) serveLogs(ctx context.Context, c call) (json.RawMessage, error) {
	filter := decode[object](c.getParam(0))
	if filter == nil {
		return v.forwardCall(ctx, c)
	}
	first, last := filter["fromBlock"], filter["toBlock"]
	if decode[*common.Hash](filter["blockHash"]) != nil {
		first, last = filter["blockHash"], filter["blockHash"]
		delete(filter, "blockHash")
	}
	from, err := v.resolveHeight(ctx, first)
	if err != nil {
		return nil, err
	}
	to, err := v.resolveHeight(ctx, last)
	switch {
	case err != nil:
		return nil, err
	case from > to:
		return nil, &rpcError{Code: -32602, Message: "invalid block range params"}
	case v.MaxRange > 0 && to-from >= v.MaxRange:
		return nil, v.newRangeError()
	case from < v.oldestBlock() && v.PruneMode != PruneSilent:
		return nil, v.newPruneError(errPruned)
	}
	from, to = max(from, v.oldestBlock()), min(to, v.head)
	if v.OmitLogs || from > to {
		return v.encodeLogs(nil), nil
	}
	filter["fromBlock"], filter["toBlock"] = encodeQuantity(from), encodeQuantity(to)
	result, err := v.forwardCall(ctx, c.withParam(0, encode(filter)))
	if err != nil {
		return nil, err
	}
	return v.tamperWithLogs(ctx, encode(filter), from, to, result)
}

// resolveHeight converts a tag, a hash or a number to a number, which may be above the head.
func (v *chainView) resolveHeight(ctx context.Context, name json.RawMessage) (uint64, error) {
	if name == nil || string(name) == "null" {
		return v.head, nil
	}
	var requested rpc.BlockNumberOrHash
	if err := json.Unmarshal(name, &requested); err != nil {
		return 0, &rpcError{Code: -32602, Message: "invalid block: " + err.Error()}
	}
	if hash, ok := requested.Hash(); ok {
		var block *header
		if err := v.chain.CallContext(ctx, &block, "eth_getBlockByHash", hash, false); err != nil {
			return 0, err
		}
		if block == nil {
			return 0, errUnknownBlock
		}
		return uint64(block.Number), nil
	}
	switch number, _ := requested.Number(); number {
	case rpc.LatestBlockNumber, rpc.PendingBlockNumber:
		return v.head, nil
	case rpc.EarliestBlockNumber:
		return 0, nil
	case rpc.SafeBlockNumber, rpc.FinalizedBlockNumber:
		var block header
		err := v.chain.CallContext(ctx, &block, "eth_getBlockByNumber", number, false)
		return min(v.subtractLag(uint64(block.Number)), v.head), err
	default:
		return uint64(number), nil
	}
}

func (v *chainView) forwardCall(ctx context.Context, c call) (json.RawMessage, error) {
	args := make([]any, len(c.Params))
	for i, param := range c.Params {
		args[i] = param
	}
	var result json.RawMessage
	err := v.chain.CallContext(ctx, &result, c.Method, args...)
	return result, err
}

func (v *chainView) subtractLag(number uint64) uint64 { return number - min(number, v.Lag) }

func encodeQuantity(n uint64) json.RawMessage { return encode(hexutil.Uint64(n)) }
