package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/rpc"
)

const (
	methodLogs = "eth_getLogs"
	// MaxLogAddresses bounds the address list of one query, until the endpoint reports a lower limit.
	MaxLogAddresses = 1000
	// maxParallelQueries bounds the log queries that one read sends at once.
	maxParallelQueries = 8
)

// Filter selects the logs of an inclusive range.
type Filter struct {
	From, To uint64
	// Addresses are the emitters; none means any.
	Addresses []common.Address
	// Events are the values that the first topic may have. There must be at least one.
	Events []common.Hash
}

func (f Filter) matches(log *Log) bool {
	return uint64(log.Block) >= f.From && uint64(log.Block) <= f.To && slices.ContainsFunc(f.Events, log.hasTopic) &&
		(len(f.Addresses) == 0 || slices.Contains(f.Addresses, log.Address))
}

// FetchLogs makes exactly one query. It drops each log that is malformed, removed or outside the filter, and reads null
// as an empty list.
//
// SECURITY: the result may lack logs; only the Mailbox's counter proves completeness.
func (r *Reader) FetchLogs(ctx context.Context, filter Filter) ([]Log, error) {
	type query struct {
		From      BlockRef         `json:"fromBlock"`
		To        BlockRef         `json:"toBlock"`
		Addresses []common.Address `json:"address,omitempty"`
		Topics    [][]common.Hash  `json:"topics"`
	}
	var items []optional[Log]
	params := []query{{
		NewBlockRef(filter.From), NewBlockRef(filter.To), filter.Addresses, [][]common.Hash{filter.Events},
	}}
	if err := r.call(ctx, &rpc.Request{Method: methodLogs, Params: params, Result: &items}); err != nil {
		return nil, err
	}
	var logs []Log
	for _, item := range items {
		if item.isValid && !item.value.Removed && filter.matches(&item.value) {
			logs = append(logs, item.value)
		}
	}
	return logs, nil
}

// fetchLogsInAddressChunks returns the logs that match filter, and perhaps some of other emitters. It splits the
// address list as the endpoint requires, and never the range.
func (r *Reader) fetchLogsInAddressChunks(ctx context.Context, filter Filter) ([]Log, error) {
	if len(filter.Addresses) == 0 {
		return nil, nil
	}
	maxAddresses := r.logAddressLimit.Get(MaxLogAddresses)
	if len(filter.Addresses) <= maxAddresses {
		logs, err := r.FetchLogs(ctx, filter)
		failure, isFailure := errors.AsType[*rpc.Error](err)
		if !isFailure || !failure.Hint.Addresses || len(filter.Addresses) == 1 {
			return logs, err
		}
		r.logAddressLimit.Lower((len(filter.Addresses) + 1) / 2)
		return r.fetchLogsInAddressChunks(ctx, filter)
	}
	if logs, ok := r.tryFetchLogsOfAnyEmitter(ctx, filter); ok {
		return logs, nil
	}
	var logs []Log
	for addresses := range slices.Chunk(filter.Addresses, maxAddresses) {
		part, err := r.fetchLogsInAddressChunks(ctx, Filter{filter.From, filter.To, addresses, filter.Events})
		if err != nil {
			return nil, err
		}
		logs = append(logs, part...)
	}
	return logs, nil
}

// tryFetchLogsOfAnyEmitter sends filter without its addresses, and reports whether the endpoint served that.
func (r *Reader) tryFetchLogsOfAnyEmitter(ctx context.Context, filter Filter) ([]Log, bool) {
	if !r.addresslessLogs.isAvailable() {
		return nil, false
	}
	filter.Addresses = nil
	logs, err := r.FetchLogs(ctx, filter)
	if class := rpc.ClassOf(err); isPossibleRejection(err) && class != rpc.RangeTooLarge &&
		class != rpc.TooManyResults {
		r.addresslessLogs.markUnavailable()
	}
	return logs, err == nil
}

// fetchLogsFromReceipts returns the logs of block filter.From that match, from all of its receipts.
func (r *Reader) fetchLogsFromReceipts(ctx context.Context, filter Filter) (logs []Log, err error) {
	block := &blockFetch{number: filter.From, shouldSearch: func(*Header) bool { return true }}
	if err := r.fetchBlocks(ctx, []*blockFetch{block}); err != nil {
		return nil, err
	}
	if !block.hasAllReceipts() {
		detail := fmt.Sprintf("not all receipts of block %d are available", filter.From)
		return nil, cmp.Or(block.failure, error(r.client.NewResultError(methodLogs, rpc.Transient, detail)))
	}
	for _, hash := range block.header.Transactions {
		for _, log := range block.receipts[hash].Logs {
			if filter.matches(&log) {
				logs = append(logs, log)
			}
		}
	}
	return logs, nil
}
