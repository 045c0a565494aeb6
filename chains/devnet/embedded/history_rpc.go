package embedded

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/big"
	"net/http"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/eth/filters"
	"github.com/ethereum/go-ethereum/rpc"
)

const (
	// maxRequestBytes is geth's own limit on a request body.
	maxRequestBytes = 5 << 20
	// maxFeeHistoryBlocks is geth's limit on the blocks of one eth_feeHistory reply.
	maxFeeHistoryBlocks = 1024
)

// rpcCall is the part of a JSON-RPC call that may name a block.
type rpcCall struct {
	Method string            `json:"method"`
	Params []json.RawMessage `json:"params"`
}

// serveHTTP stores each block of an emptyRange that a request names, and then has geth answer the request.
func (c *Chain) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if len(c.listEmptyRanges(0)) > 0 {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		if err != nil {
			http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		calls := make([]rpcCall, 1)
		if json.Unmarshal(body, &calls[0]) != nil {
			_ = json.Unmarshal(body, &calls) // geth rejects a body that is neither a call nor a batch
		}
		for _, call := range calls {
			c.storeNamedBlocks(r.Context(), call)
		}
	}
	c.rpc.ServeHTTP(w, r)
}

// storeNamedBlocks stores the block of every parameter that parses as a block number or hash. A false match is
// harmless.
func (c *Chain) storeNamedBlocks(ctx context.Context, call rpcCall) {
	if call.Method == "eth_getTransactionReceipt" || call.Method == "eth_getTransactionByHash" {
		return // a transaction hash would cost a search of all block hashes
	}
	for index, param := range call.Params {
		var block rpc.BlockNumberOrHash
		if json.Unmarshal(param, &block) != nil {
			continue
		}
		if hash, isHash := block.Hash(); isHash {
			c.storeBlockByHash(hash)
		}
		tagOrNumber, isNumber := block.Number()
		if !isNumber {
			continue
		}
		number := c.resolveNumber(ctx, big.NewInt(tagOrNumber.Int64()))
		c.storeBlockByNumber(number)
		if call.Method == "eth_feeHistory" && index == 1 {
			for offset := range min(number, maxFeeHistoryBlocks) {
				c.storeBlockByNumber(number - offset)
			}
		}
	}
}

// resolveNumber returns the height that a number or tag names. Nil, and a tag without a block, name the head.
func (c *Chain) resolveNumber(ctx context.Context, tagOrNumber *big.Int) uint64 {
	if tagOrNumber != nil && tagOrNumber.Sign() >= 0 {
		return tagOrNumber.Uint64()
	}
	if tagOrNumber != nil && tagOrNumber.Int64() != rpc.PendingBlockNumber.Int64() {
		header, err := c.eth.APIBackend.HeaderByNumber(ctx, rpc.BlockNumber(tagOrNumber.Int64()))
		if err == nil && header != nil {
			return header.Number.Uint64()
		}
	}
	return c.eth.BlockChain().CurrentBlock().Number.Uint64()
}

// logsAPI replaces geth's eth_getLogs, which reads every header of the requested range.
type logsAPI struct {
	chain *Chain
	geth  *filters.FilterAPI
}

// GetLogs has geth search the parts of the requested range that lie outside every emptyRange.
func (api logsAPI) GetLogs(ctx context.Context, criteria filters.FilterCriteria) ([]*types.Log, error) {
	from, to := api.chain.resolveNumber(ctx, criteria.FromBlock), api.chain.resolveNumber(ctx, criteria.ToBlock)
	ranges := api.chain.listEmptyRanges(from)
	if criteria.BlockHash != nil || from > to || len(ranges) == 0 {
		return api.geth.GetLogs(ctx, criteria)
	}
	logs := []*types.Log{}
	searchRange := func(first, last uint64) error {
		if first > last {
			return nil
		}
		criteria.FromBlock, criteria.ToBlock = toBigInt(first), toBigInt(last)
		found, err := api.geth.GetLogs(ctx, criteria)
		logs = append(logs, found...)
		return err
	}
	for _, blocks := range ranges {
		if err := searchRange(from, min(to, blocks.first-1)); err != nil {
			return nil, err
		}
		from = blocks.last + 1
	}
	err := searchRange(from, to)
	return logs, err
}
