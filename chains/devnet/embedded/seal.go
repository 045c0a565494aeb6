package embedded

import (
	"context"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/txpool"
	"github.com/ethereum/go-ethereum/core/txpool/txorder"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
)

// Mine produces blockCount blocks from the pending transactions.
func (c *Chain) Mine(blockCount int) error {
	c.sealLock.Lock()
	defer c.sealLock.Unlock()
	for ; blockCount > 0 && c.fatalErr == nil; blockCount-- {
		if err := c.sealBlock(); err != nil {
			c.fatalErr = fmt.Errorf("seal a block: %w", err)
		}
	}
	return c.fatalErr
}

// sealBlock builds one block and makes it the head. It writes the block directly, because geth's miner and importer
// both require one second between blocks, which would run the chain's clock ahead of the wall clock. The base fee is
// constant, and no system contract is called, so an empty block changes no state.
func (c *Chain) sealBlock() error {
	chain := c.eth.BlockChain()
	parent := chain.CurrentBlock()
	header := types.CopyHeader(parent)
	header.ParentHash = parent.Hash()
	header.Number.Add(parent.Number, common.Big1)
	header.Time = max(parent.Time, c.currentTime())
	header.Difficulty = new(big.Int)
	header.Bloom = types.Bloom{}

	stateDB, err := chain.StateAt(parent.Root, parent.Number, parent.Time)
	if err != nil {
		return err
	}
	txs, receipts, err := c.applyPending(header, stateDB)
	if err != nil {
		return err
	}
	block := core.AssembleBlock(chain, header, stateDB,
		&types.Body{Transactions: txs, Withdrawals: types.Withdrawals{}}, receipts, nil)

	root, err := stateDB.Commit(chain.Config().Rules(header.Number, true, header.Time), block.NumberU64())
	if err != nil {
		return err
	}
	if err := chain.TrieDB().Commit(root, false); err != nil {
		return err
	}
	rawdb.WriteBlock(c.eth.ChainDb(), block)
	rawdb.WriteReceipts(c.eth.ChainDb(), block.Hash(), block.NumberU64(), receipts)
	if _, err := chain.SetCanonical(block); err != nil {
		return err
	}

	safe := block.NumberU64() - min(c.config.Depth, block.NumberU64())
	safe -= safe % max(1, c.config.SafeStride)
	finalized := safe - min(c.config.FinalizedLag, safe)
	c.storeBlockByNumber(safe)
	c.storeBlockByNumber(finalized)
	chain.SetSafe(chain.GetHeaderByNumber(safe))
	chain.SetFinalized(chain.GetHeaderByNumber(finalized))
	// A stored finalized hash would start geth's freezer, which iterates the whole in-memory database for every block.
	rawdb.WriteFinalizedBlockHash(c.eth.ChainDb(), common.Hash{})
	return nil
}

// applyPending executes pending transactions, highest price first, until the block is full. It sets header.GasUsed.
func (c *Chain) applyPending(header *types.Header, stateDB *state.StateDB) (types.Transactions, types.Receipts, error) {
	header.GasUsed = 0
	pool, chain := c.eth.TxPool(), c.eth.BlockChain()
	if ready, queued := pool.Stats(); ready+queued == 0 {
		return nil, nil, nil
	}
	// The pool sorts new transactions, and drops mined ones, in the background.
	if err := pool.Sync(); err != nil {
		return nil, nil, err
	}
	pending, _ := pool.Pending(txpool.PendingFilter{})
	queue := txorder.NewTransactionsByPriceAndNonce(types.LatestSigner(chain.Config()), pending, header.BaseFee)

	evm := vm.NewEVM(core.NewEVMBlockContext(header, chain, &header.Coinbase), stateDB, chain.Config(), vm.Config{})
	defer evm.Release()
	gas := core.NewGasPool(header.GasLimit)
	var txs types.Transactions
	var receipts types.Receipts
	for !queue.Empty() {
		next, _ := queue.Peek()
		tx := next.Resolve()
		stateSnapshot, gasSnapshot := stateDB.Snapshot(), gas.Snapshot()
		stateDB.SetTxContext(tx.Hash(), len(txs), uint32(len(txs)+1))
		receipt, _, err := core.ApplyTransaction(context.Background(), evm, gas, stateDB, header, tx)
		if err != nil {
			// tx cannot be applied (no gas left in the block, or no funds), so skip its sender's later ones too.
			stateDB.RevertToSnapshot(stateSnapshot)
			gas.Set(gasSnapshot)
			queue.Pop()
			continue
		}
		txs, receipts = append(txs, tx), append(receipts, receipt)
		queue.Shift()
	}
	header.GasUsed = gas.Used()
	return txs, receipts, nil
}
