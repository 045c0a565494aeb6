package xgrpeer

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

var errNotFinal = errors.New("the source block is not final")

// checkFinality returns errNotFinal if block is above the network's final block.
func (n Network) checkFinality(ctx context.Context, block uint64) error {
	var final struct {
		Number hexutil.Uint64 `json:"number"`
	}
	if err := n.Client.Client().CallContext(ctx, &final, "eth_getBlockByNumber", n.FinalityTag, false); err != nil {
		return err
	}
	if block > uint64(final.Number) {
		return fmt.Errorf("%w: block=%d final=%d", errNotFinal, block, final.Number)
	}
	return nil
}

// fetchOperation returns the ILNOperation log of message in block, which must be final. It reads the receipt of txHash,
// or the block's logs if txHash is zero.
func (r route) fetchOperation(
	ctx context.Context, message common.Hash, block uint64, txHash common.Hash,
) (types.Log, error) {
	if err := r.source.checkFinality(ctx, block); err != nil {
		return types.Log{}, err
	}
	logs, err := r.fetchLogs(ctx, block, txHash)
	logs = slices.DeleteFunc(logs, func(log types.Log) bool {
		return log.Address != r.gateway || log.BlockNumber != block || len(log.Topics) != 4 ||
			!slices.Equal(log.Topics[:3], []common.Hash{operationTopic, r.id, message})
	})
	if err != nil || len(logs) != 1 {
		return types.Log{}, errors.Join(err,
			fmt.Errorf("block %d has %d matching operations, expected 1", block, len(logs)))
	}
	return logs[0], nil
}

func (r route) fetchLogs(ctx context.Context, block uint64, txHash common.Hash) (logs []types.Log, _ error) {
	if txHash != (common.Hash{}) {
		receipt, err := r.source.Client.TransactionReceipt(ctx, txHash)
		if err != nil {
			return nil, err
		}
		for _, log := range receipt.Logs {
			logs = append(logs, *log)
		}
		return logs, nil
	}
	if r.source.IsLookupOnly {
		return nil, errors.New("the frame has no sourceTxHash, and the providers do not serve eth_getLogs")
	}
	height := new(big.Int).SetUint64(block)
	query := ethereum.FilterQuery{FromBlock: height, ToBlock: height, Addresses: []common.Address{r.gateway}}
	return r.source.Client.FilterLogs(ctx, query)
}
