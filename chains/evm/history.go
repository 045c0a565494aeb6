package evm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/rpc"
)

// historyProbe is the result of asking an endpoint for a log that is known to exist.
type historyProbe uint8

const (
	// probeInconclusive means that the block has no transaction, or none with a log.
	probeInconclusive historyProbe = iota
	probeServed
	probeMissing
)

const (
	// maxProbedTransactions is how many receipts of a block are read in search of a log.
	maxProbedTransactions = 3
	// minRetainedBlocks is the depth to which an endpoint that prunes is trusted when a probe is inconclusive.
	minRetainedBlocks = 1024
)

// activationProbe is the last probe of the network's activation block.
type activationProbe struct {
	result    historyProbe
	checkedAt time.Time
}

// checkLogsNotPruned returns an error of class Pruned if the endpoint would omit the logs of block without an error, as
// a pruned reth node does. An endpoint that serves the activation block's logs serves all later ones, so the block
// itself is probed only where that fails.
func (r *Reader) checkLogsNotPruned(ctx context.Context, block uint64) error {
	probe := r.activationProbe.Load()
	if probe == nil || time.Since(probe.checkedAt) >= rpc.LimitLifetime {
		result, err := r.probeBlock(ctx, r.network.Activation)
		if err != nil {
			return err
		}
		probe = &activationProbe{result: result, checkedAt: time.Now()}
		r.activationProbe.Store(probe)
	}
	if probe.result != probeMissing {
		return nil
	}
	result, err := r.probeBlock(ctx, block)
	switch {
	case err != nil:
		return err
	case result == probeServed && block <= r.network.Activation:
		r.activationProbe.Store(nil)
	case result == probeMissing || result == probeInconclusive && block+minRetainedBlocks < r.taggedHeight.Load():
		return r.client.NewResultError(methodLogs, rpc.Pruned,
			fmt.Sprintf("the endpoint omits the logs of block %d", block))
	}
	return nil
}

// probeBlock reads a receipt of block number, and asks for one of its logs. Any rejection counts as a missing log.
func (r *Reader) probeBlock(ctx context.Context, number uint64) (historyProbe, error) {
	classifyError := func(err error) (historyProbe, error) {
		if isPossibleRejection(err) {
			return probeMissing, nil
		}
		return probeMissing, filterEndpointDownError(err)
	}
	header, err := r.FetchHeader(ctx, NewBlockRef(number))
	if err != nil {
		return classifyError(err)
	}
	// The last transactions, since the first of an L2 block is a system transaction without logs.
	hashes := header.Transactions[max(len(header.Transactions)-maxProbedTransactions, 0):]
	block := &blockFetch{number: number, requestedHashes: hashes}
	block.setHeader(header)
	if err := r.fetchBlocks(ctx, []*blockFetch{block}); err != nil {
		return classifyError(err)
	}
	for _, hash := range hashes {
		receipt := block.receipts[hash]
		if receipt == nil {
			return probeMissing, nil
		}
		index := slices.IndexFunc(receipt.Logs, func(log Log) bool { return len(log.Topics) > 0 })
		if index < 0 {
			continue
		}
		knownLog := receipt.Logs[index]
		logs, err := r.FetchLogs(ctx, Filter{number, number, []common.Address{knownLog.Address}, knownLog.Topics[:1]})
		if len(logs) == 0 {
			return classifyError(err)
		}
		return probeServed, nil
	}
	return probeInconclusive, nil
}
