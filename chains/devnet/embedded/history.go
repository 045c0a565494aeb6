package embedded

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"slices"
	"sort"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
)

const (
	// checkpointInterval is the number of blocks between two stored hashes of an emptyRange.
	checkpointInterval = 64
	// storedTailLength is how many of the last blocks of an emptyRange are stored at once. It covers what geth reads
	// without a request: BLOCKHASH, the gas price oracle and the pool's reorg check.
	storedTailLength = 256
)

// emptyRange is a run of empty blocks that are stored only on request. Every header is a function of its number and
// its parent's hash, so any block can be recomputed from the checkpoint below it. It is immutable once published.
type emptyRange struct {
	// first and last are inclusive block numbers.
	first, last uint64
	// template holds the fields that all headers share. Its Time is that of block first-1.
	template *types.Header
	// durationSeconds is the time from block first-1 to block last.
	durationSeconds uint64
	// checkpoints[i] is the parent hash of block first + i*checkpointInterval.
	checkpoints []common.Hash
	// hashPrefixes[i] is the first four bytes of the hash of block first + i.
	hashPrefixes []uint32
}

// FastForward appends blockCount blocks, and moves the chain's clock forward by duration, but never past the wall
// clock. All but the last block are empty and cost one header hash each. To a client they look like mined blocks.
func (c *Chain) FastForward(blockCount uint64, duration time.Duration) error {
	if blockCount == 0 {
		return nil
	}
	c.sealLock.Lock()
	c.clockLag -= min(duration, c.clockLag)
	if c.fatalErr == nil && blockCount > 1 {
		if err := c.appendEmptyRange(blockCount - 1); err != nil {
			c.fatalErr = fmt.Errorf("append %d empty blocks: %w", blockCount-1, err)
		}
	}
	c.sealLock.Unlock()
	return c.Mine(1)
}

// appendEmptyRange makes the last of blockCount empty blocks the head. The caller holds c.sealLock.
func (c *Chain) appendEmptyRange(blockCount uint64) error {
	chain := c.eth.BlockChain()
	parent := chain.CurrentBlock()
	template := types.CopyHeader(parent)
	template.GasUsed, template.Bloom = 0, types.Bloom{}
	template.TxHash, template.ReceiptHash = types.EmptyTxsHash, types.EmptyReceiptsHash
	blocks := &emptyRange{
		first:           parent.Number.Uint64() + 1,
		last:            parent.Number.Uint64() + blockCount,
		template:        template,
		durationSeconds: max(parent.Time, c.currentTime()) - parent.Time,
		hashPrefixes:    make([]uint32, blockCount),
	}
	header, hash := types.CopyHeader(template), parent.Hash()
	for index := range blockCount {
		if index%checkpointInterval == 0 {
			blocks.checkpoints = append(blocks.checkpoints, hash)
		}
		blocks.fillHeader(header, blocks.first+index, hash)
		hash = header.Hash()
		blocks.hashPrefixes[index] = binary.BigEndian.Uint32(hash[:])
		if blockCount-index <= storedTailLength {
			c.storeEmptyBlock(header)
		}
	}
	c.rangesLock.Lock()
	c.emptyRanges = append(c.emptyRanges, blocks)
	c.rangesLock.Unlock()
	// SnapSyncComplete is geth's only way to move the head without reading every block in between.
	return chain.SnapSyncComplete(hash, false)
}

// fillHeader turns header, a copy of the template, into that of block number.
func (r *emptyRange) fillHeader(header *types.Header, number uint64, parentHash common.Hash) {
	header.ParentHash = parentHash
	header.Number.SetUint64(number)
	header.Time = r.template.Time + r.durationSeconds*(number-r.first+1)/(r.last-r.first+1)
}

// computeHeader returns the header of block number, which must lie in the range.
func (r *emptyRange) computeHeader(number uint64) *types.Header {
	checkpointIndex := (number - r.first) / checkpointInterval
	header, start := types.CopyHeader(r.template), r.first+checkpointIndex*checkpointInterval
	r.fillHeader(header, start, r.checkpoints[checkpointIndex])
	for next := start + 1; next <= number; next++ {
		r.fillHeader(header, next, header.Hash())
	}
	return header
}

// listEmptyRanges returns the ranges that end at or above block number, in ascending order.
func (c *Chain) listEmptyRanges(number uint64) []*emptyRange {
	c.rangesLock.RLock()
	defer c.rangesLock.RUnlock()
	index := sort.Search(len(c.emptyRanges), func(i int) bool { return c.emptyRanges[i].last >= number })
	return slices.Clip(c.emptyRanges[index:])
}

// storeBlockByNumber stores block number in geth's database, if it lies in an emptyRange and is not stored yet.
func (c *Chain) storeBlockByNumber(number uint64) {
	ranges := c.listEmptyRanges(number)
	if len(ranges) == 0 || ranges[0].first > number {
		return
	}
	if rawdb.ReadCanonicalHash(c.eth.ChainDb(), number) == (common.Hash{}) {
		c.storeEmptyBlock(ranges[0].computeHeader(number))
	}
}

// storeBlockByHash stores every block of an emptyRange whose hash has the same first four bytes as hash.
func (c *Chain) storeBlockByHash(hash common.Hash) {
	if _, isStored := rawdb.ReadHeaderNumber(c.eth.ChainDb(), hash); isStored {
		return
	}
	prefix := binary.BigEndian.Uint32(hash[:])
	for _, blocks := range c.listEmptyRanges(0) {
		for index, candidate := range blocks.hashPrefixes {
			if candidate == prefix {
				c.storeBlockByNumber(blocks.first + uint64(index))
			}
		}
	}
}

// storeEmptyBlock writes the canonical hash last, so that a reader who finds it finds the whole block.
func (c *Chain) storeEmptyBlock(header *types.Header) {
	block := types.NewBlockWithHeader(header).WithBody(types.Body{Withdrawals: types.Withdrawals{}})
	database := c.eth.ChainDb()
	rawdb.WriteReceipts(database, block.Hash(), block.NumberU64(), nil)
	rawdb.WriteBlock(database, block)
	rawdb.WriteCanonicalHash(database, block.Hash(), block.NumberU64())
}

// currentTime is the chain's clock in Unix seconds. The caller holds c.sealLock.
func (c *Chain) currentTime() uint64 { return uint64(time.Now().Add(-c.clockLag).Unix()) }

func toBigInt(number uint64) *big.Int { return new(big.Int).SetUint64(number) }
