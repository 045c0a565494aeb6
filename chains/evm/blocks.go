package evm

import (
	"context"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

const (
	methodHeader = "eth_getBlockByNumber"
	// prunedDepth is the depth beyond which a null block means pruned history. Nearer the head it means a lagging node.
	prunedDepth = 1024
)

// FetchFinalBlock implements chains.BlockReader. It never falls back to a weaker tag.
func (r *Reader) FetchFinalBlock(ctx context.Context) (messages.Block, error) {
	tagged, height, err := r.fetchFinalHeight(ctx)
	if err != nil {
		return messages.Block{}, err
	}
	if height == uint64(tagged.Number) {
		return tagged.Block(), nil
	}
	return r.FetchBlock(ctx, height)
}

// FetchBlock implements chains.BlockReader.
func (r *Reader) FetchBlock(ctx context.Context, number uint64) (messages.Block, error) {
	header, err := r.FetchHeader(ctx, NewBlockRef(number))
	if err != nil {
		return messages.Block{}, err
	}
	return header.Block(), nil
}

// FetchHeader returns the header of block. A missing block is an error of class Behind or Pruned.
func (r *Reader) FetchHeader(ctx context.Context, block BlockRef) (*Header, error) {
	query := newHeaderQuery(block)
	if err := r.call(ctx, &query.Request); err != nil {
		return nil, err
	}
	return query.getHeader(r)
}

// fetchFinalHeight returns the header at the policy's finality tag, and that height minus the policy's depth.
func (r *Reader) fetchFinalHeight(ctx context.Context) (*Header, uint64, error) {
	tagged, err := r.FetchHeader(ctx, BlockRef(r.network.Finality.Tag))
	if err != nil {
		return nil, 0, err
	}
	r.taggedHeight.Store(uint64(tagged.Number))
	return tagged, uint64(tagged.Number) - min(uint64(tagged.Number), r.network.Finality.Depth), nil
}

func (r *Reader) hasInstantFinality() bool {
	return BlockRef(r.network.Finality.Tag) == Latest && r.network.Finality.Depth == 0
}

type headerQuery struct {
	rpc.Request
	block  BlockRef
	header *Header
}

func newHeaderQuery(block BlockRef) *headerQuery {
	query := &headerQuery{block: block}
	query.Request = rpc.Request{Method: methodHeader, Params: []any{block, false}, Result: &query.header}
	return query
}

// getHeader validates the reply to the sent query, and returns its header.
func (q *headerQuery) getHeader(r *Reader) (*Header, error) {
	requestedNumber, err := hexutil.DecodeUint64(string(q.block))
	isByNumber := err == nil
	switch {
	case q.Err != nil:
		return nil, q.Err
	case q.header == nil && isByNumber && requestedNumber+prunedDepth < r.taggedHeight.Load():
		return nil, r.client.NewResultError(methodHeader, rpc.Pruned, "block "+string(q.block)+" is pruned")
	case q.header == nil:
		return nil, r.client.NewResultError(methodHeader, rpc.Behind, "block "+string(q.block)+" is null")
	case q.header.Hash == common.Hash{} || isByNumber && uint64(q.header.Number) != requestedNumber:
		detail := fmt.Sprintf("requested block %s, got number=%d hash=%s", q.block, q.header.Number, q.header.Hash)
		return nil, r.client.NewResultError(methodHeader, rpc.Transient, detail)
	}
	return q.header, nil
}

// hasTransactionList reports whether h.Transactions is usable. A node that has pruned a body may send an empty list.
func (h *Header) hasTransactionList() bool {
	return len(h.Transactions) > 0 || h.Transactions != nil && h.TransactionsRoot == types.EmptyTxsHash
}

// mayContainTopic reports whether the bloom filter allows a log with topic. Some chains leave the filter empty.
func (h *Header) mayContainTopic(topic common.Hash) bool {
	if len(h.Bloom) != types.BloomByteLength {
		return true
	}
	bloom := types.Bloom(h.Bloom)
	return bloom == types.Bloom{} || bloom.Test(topic[:])
}
