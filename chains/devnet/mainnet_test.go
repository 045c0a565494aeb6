package devnet

import (
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/trestle/trestle/chains/devnet/contracts"
)

func TestMainnetHistory(t *testing.T) {
	const historyBlocks, transferCount = 3_000, 3
	n := startNet(t,
		Options{Manual: true, Mainnet: &Mainnet{HistoryBlocks: historyBlocks, OldTransfers: transferCount}})
	ctx, client, route := t.Context(), n.Alpha.Client, n.ERC20.ToHub
	requireEqual(t, "old transfers", len(n.OldTransfers), 2*transferCount)
	transfers := n.OldTransfers[:transferCount]
	toHeight := func(number uint64) *big.Int { return new(big.Int).SetUint64(number) }

	t.Run("fee history covers blocks that were never requested", func(t *testing.T) {
		history := must(client.FeeHistory(ctx, 50, toHeight(transfers[0].Block+100), []float64{50}))
		requireEqual(t, "blocks", len(history.GasUsedRatio), 50)
	})

	t.Run("headers form one hash chain", func(t *testing.T) {
		// ethclient recomputes each hash. The parent is requested by hash before any request names its number.
		header := must(client.HeaderByNumber(ctx, nil))
		headTime := header.Time
		requireEqual(t, "the head is recent", time.Since(time.Unix(int64(headTime), 0)) < time.Minute, true)
		for header.Number.Sign() > 0 {
			parent := must(client.HeaderByHash(ctx, header.ParentHash))
			requireEqual(t, "parent hash", parent.Hash(), header.ParentHash)
			requireEqual(t, "parent number", parent.Number.Uint64()+1, header.Number.Uint64())
			requireEqual(t, "timestamps ascend", parent.Time <= header.Time, true)
			header = parent
		}
		requireEqual(t, "the history spans its block times", headTime-header.Time >= historyBlocks/2, true)
	})

	t.Run("logs, receipts and state agree", func(t *testing.T) {
		client, route := n.Beta.Client, n.Native.ToHub
		logs := must(client.FilterLogs(ctx, ethereum.FilterQuery{Addresses: []common.Address{route.Gateway}}))
		requireEqual(t, "logs", len(logs), transferCount)
		for index, sent := range n.OldTransfers[transferCount:] {
			blockHash := must(client.HeaderByNumber(ctx, toHeight(sent.Block))).Hash()
			requireEqual(t, "block hash in the log", logs[index].BlockHash, blockHash)
			requireEqual(t, "block hash in the receipt",
				must(client.TransactionReceipt(ctx, sent.TxHash)).BlockHash, blockHash)
			for number, expectedNonce := range map[uint64]int{sent.Block - 300: index, sent.Block + 5: index + 1} {
				nonce := must(client.CallContract(ctx, contracts.Mailbox.Call(route.Mailbox, "nonce"),
					toHeight(number)))
				requireEqualWei(t, "nonce", new(big.Int).SetBytes(nonce), int64(expectedNonce))
				block := rpc.BlockNumberOrHashWithNumber(rpc.BlockNumber(number + 1))
				requireEqual(t, "receipts of an empty block", len(must(client.BlockReceipts(ctx, block))), 0)
			}
		}
	})

	t.Run("log ranges are inclusive", func(t *testing.T) {
		first, second := transfers[0].Block, transfers[1].Block
		for bounds, expectedCount := range map[[2]uint64]int{
			{first, second}: 2, {first + 1, second}: 1, {first, second - 1}: 1, {first + 1, second - 1}: 0,
			{first + 10, first + 20}: 0, {first - 100, second + 100}: 2,
		} {
			logs := must(client.FilterLogs(ctx, ethereum.FilterQuery{
				FromBlock: toHeight(bounds[0]),
				ToBlock:   toHeight(bounds[1]),
				Addresses: []common.Address{route.Gateway},
			}))
			requireEqual(t, "logs", len(logs), expectedCount)
		}
	})

	t.Run("the safe tag advances in steps", func(t *testing.T) {
		fetchTag := func(tag rpc.BlockNumber) uint64 {
			return must(client.HeaderByNumber(ctx, big.NewInt(tag.Int64()))).Number.Uint64()
		}
		previous, stepCount := fetchTag(rpc.SafeBlockNumber), 0
		for range 2 * MainnetSafeStride {
			requireNoError(t, n.Mine(n.Alpha, 1))
			safe := fetchTag(rpc.SafeBlockNumber)
			requireEqual(t, "finalized", fetchTag(rpc.FinalizedBlockNumber), safe-MainnetFinalizedLag)
			if safe != previous {
				requireEqual(t, "step size", safe-previous, MainnetSafeStride)
				previous, stepCount = safe, stepCount+1
			}
		}
		requireEqual(t, "step count", stepCount, 2)
	})

	t.Run("an old transfer can be delivered", func(t *testing.T) {
		must(n.Deliver(ctx, must(n.Attest(ctx, route, transfers[0])), transfers[0].Message))
	})
}
