package harness

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	blockTime = 2 * time.Second
	// spokeFinalityDepth is how far a spoke's final block is behind its head. The hub has instant finality.
	spokeFinalityDepth = 5
	// activationBlock contains the initial routes and validator sets.
	activationBlock = 100
)

// chain is the model of one network, and the checkers' ground truth. Its height is derived from the clock, so empty
// blocks cost nothing. Every state change goes into the next block: a block that has been read changes only by a reorg.
type chain struct {
	chains.Network
	world         *world
	finalityDepth uint64
	// stalledFinalHeight is the final height while finality is stalled, and otherwise zero.
	stalledFinalHeight uint64
	// branchStarts holds the first block of each branch; the last branch is canonical.
	branchStarts []uint64
	// finalReorgAt is the time of the last reorg of final blocks, or zero.
	finalReorgAt time.Duration
	// byzantineProviders names every provider that has had a Byzantine fault.
	byzantineProviders []string
	// hasPrunedEndpoint is true if some endpoint has lacked old blocks, which can hide a reorg.
	hasPrunedEndpoint bool

	routes    []*route
	transfers []*transfer
	// unrelatedDispatches holds the dispatches that are not transfers. dispatches caches the result of
	// listDispatches, and is nil after an invalidation.
	unrelatedDispatches []*transfer
	dispatches          []dispatch
	sets                history[messages.ValidatorSet]
	isms                history[common.Address]
	deliveries          map[common.Hash]uint64
	fees                history[xita.Wei]
	// validatorsWithKeyProof have submitted a proof of possession of their keys.
	validatorsWithKeyProof []common.Address
	pool                   txPool
}

// history is the value of a contract variable by block.
type history[T any] struct {
	blocks []uint64
	values []T
	// allValues also holds the values that a reorg reverted.
	allValues []T
}

func (h *history[T]) set(block uint64, value T) {
	h.blocks, h.values, h.allValues = append(h.blocks, block), append(h.values, value), append(h.allValues, value)
}

func (h *history[T]) valueAt(block uint64) (value T) {
	if n, _ := slices.BinarySearch(h.blocks, block+1); n > 0 {
		value = h.values[n-1]
	}
	return value
}

func (h *history[T]) latest() T { return h.values[len(h.values)-1] }

func (h *history[T]) revertFrom(from uint64) {
	n, _ := slices.BinarySearch(h.blocks, from)
	h.blocks, h.values = h.blocks[:n], h.values[:n]
}

func hashName(name string) common.Hash { return sha256.Sum256([]byte(name)) }

func deriveAddress(name string) common.Address { return common.BytesToAddress(hashName(name).Bytes()) }

func (c *chain) head() uint64 { return c.world.setup.initialHeight + uint64(c.world.now()/blockTime) }

func (c *chain) finalHeight() uint64 {
	if c.stalledFinalHeight != 0 {
		return c.stalledFinalHeight
	}
	return c.head() - c.finalityDepth
}

// computeBlockHash encodes the domain, the branch and the block number, so that a hash in a trace is readable.
func (c *chain) computeBlockHash(branch int, number uint64) (hash common.Hash) {
	for number < c.branchStarts[branch] {
		branch--
	}
	binary.BigEndian.PutUint32(hash[0:], c.Domain)
	binary.BigEndian.PutUint32(hash[4:], uint32(branch))
	binary.BigEndian.PutUint64(hash[24:], number)
	return hash
}

func (c *chain) getBlock(number uint64) messages.Block {
	age := time.Duration(int64(number)-int64(c.world.setup.initialHeight)) * blockTime
	return messages.Block{
		Number: number, Hash: c.computeBlockHash(len(c.branchStarts)-1, number),
		Time: uint64(simulationStart.Add(age).Unix()),
	}
}

func (c *chain) isCanonical(cursor messages.BlockID) bool {
	return c.getBlock(cursor.Number).Hash == cursor.Hash
}

// isOnOneBranch reports whether all cursors were canonical at the same time.
func (c *chain) isOnOneBranch(cursors ...messages.BlockID) bool {
	for branch := range c.branchStarts {
		if !slices.ContainsFunc(cursors, func(block messages.BlockID) bool {
			return c.computeBlockHash(branch, block.Number) != block.Hash
		}) {
			return true
		}
	}
	return false
}

// applyReorg replaces the blocks starting at from. Their transfers move to the new branch's first block if
// keepTransfers is true, and are dropped otherwise. Deliveries, sets and ISMs are reverted unless they were final.
func (c *chain) applyReorg(from uint64, keepTransfers bool) {
	final := c.finalHeight()
	c.branchStarts = append(c.branchStarts, from)
	if from <= final {
		c.finalReorgAt = c.world.now()
	}
	c.dispatches = nil
	for _, t := range c.unrelatedDispatches {
		t.block = min(t.block, from)
	}
	for _, t := range c.transfers {
		if t.block < from {
			continue
		}
		if t.block <= final {
			t.orphans = append(t.orphans, orphan{t.block, c.world.now()})
		}
		t.block = 0
		if keepTransfers {
			t.block = max(from, t.route.block)
		}
	}
	from = max(from, final+1)
	c.sets.revertFrom(from)
	c.isms.revertFrom(from)
	c.fees.revertFrom(from)
	c.pool.revertFrom(from)
	c.revertDeliveries(from)
}

func (c *chain) revertDeliveries(from uint64) {
	for id, block := range c.deliveries {
		if block >= from {
			t := c.world.transferByID[id]
			t.hadFinalDelivery = t.hadFinalDelivery || block <= c.finalHeight()
			delete(c.deliveries, id)
		}
	}
}

func (c *chain) getDeliveryState(id common.Hash, head, final uint64) messages.Delivery {
	switch block, isDelivered := c.deliveries[id]; {
	case !isDelivered || block > head:
		return messages.Undelivered
	case block > final:
		return messages.Delivered
	}
	return messages.FinallyDelivered
}

func (c *chain) mailboxAddress() common.Address { return deriveAddress(c.Name + " mailbox") }

func (c *chain) findRoute(key xita.RouteKey, height uint64) *route {
	if r := c.world.routeByKey[key]; r != nil && r.source == c && r.block <= height {
		return r
	}
	return nil
}
