package store

import (
	"cmp"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

// MaxNonceRuns bounds the runs of one NonceLedger. A nonce that would need another run stays unaccounted for, and is
// found again when the holes before it are filled.
const MaxNonceRuns = 1024

// NonceRun is a sequence of consecutive dispatch nonces, and the blocks of its first and last dispatch.
type NonceRun struct {
	FirstNonce, LastNonce uint64
	FirstBlock, LastBlock uint64
}

// NonceLedger records which dispatches of one Mailbox are accounted for: stored, in a journal, deferred, finally
// delivered, or shown not to be transfers. Its methods never modify a slice that a copy of the ledger shares.
type NonceLedger struct {
	Mailbox common.Address
	// Runs are ascending and disjoint. Recent adjacent runs are not merged, so that a reorg can truncate between them.
	Runs []NonceRun
	// Count is the Mailbox's counter as the providers last agreed on it: that many dispatches lie at or below
	// CountBlock.
	Count, CountBlock uint64
}

// NonceHole is a sequence of nonces that exist and are not accounted for, and the blocks in which they must lie.
type NonceHole struct {
	FirstNonce, Count uint64
	Blocks            messages.BlockRange
}

// search returns the index of the first run that ends at or after nonce.
func (l *NonceLedger) search(nonce uint64) int {
	index, _ := slices.BinarySearchFunc(l.Runs, nonce, func(run NonceRun, nonce uint64) int {
		return cmp.Compare(run.LastNonce, nonce)
	})
	return index
}

// Has reports whether nonce is accounted for.
func (l *NonceLedger) Has(nonce uint64) bool {
	index := l.search(nonce)
	return index < len(l.Runs) && l.Runs[index].FirstNonce <= nonce
}

// KnownCount returns how many dispatches are known to be final, whether accounted for or not.
func (l *NonceLedger) KnownCount() uint64 {
	if len(l.Runs) == 0 {
		return l.Count
	}
	return max(l.Count, l.Runs[len(l.Runs)-1].LastNonce+1)
}

// Add accounts for the dispatch with nonce in block, and reports whether the ledger changed. tip is the newest final
// block: neighbouring runs are merged once they span fewer blocks than lie between them and tip.
func (l *NonceLedger) Add(nonce, block, tip uint64) bool {
	if l.Has(nonce) {
		return false
	}
	index := l.search(nonce)
	extendsRun := index > 0 && l.Runs[index-1].LastNonce+1 == nonce ||
		index < len(l.Runs) && l.Runs[index].FirstNonce == nonce+1
	isFull := len(l.Runs) >= MaxNonceRuns
	if isFull && !extendsRun {
		return false
	}
	runs := slices.Concat(l.Runs[:index], []NonceRun{{nonce, nonce, block, block}}, l.Runs[index:])
	merged := runs[:1]
	for _, run := range runs[1:] {
		last := &merged[len(merged)-1]
		isOld := run.LastBlock-min(last.FirstBlock, run.LastBlock) <= tip-min(run.LastBlock, tip)
		if last.LastNonce+1 == run.FirstNonce && (isOld || isFull) {
			last.LastNonce, last.LastBlock = run.LastNonce, run.LastBlock
		} else {
			merged = append(merged, run)
		}
	}
	l.Runs = merged
	return true
}

// TruncateAbove drops the runs and the count that depend on a block above block, as a reorg requires.
func (l *NonceLedger) TruncateAbove(block uint64) {
	l.Runs = slices.DeleteFunc(slices.Clone(l.Runs), func(run NonceRun) bool { return run.LastBlock > block })
	if l.CountBlock > block {
		l.Count, l.CountBlock = 0, 0
	}
}

// FindHoles returns the holes in ascending order. A hole that lies wholly below activation is left out, since a Mailbox
// may be older than the bridge. A hole that starts at nonce 0 starts at block 0.
func (l *NonceLedger) FindHoles(activation uint64) (holes []NonceHole) {
	var nextNonce, previousBlock uint64
	addHole := func(endNonce, endBlock uint64) {
		if endNonce > nextNonce && endBlock >= activation {
			blocks := messages.BlockRange{From: min(previousBlock, endBlock), To: max(previousBlock, endBlock)}
			holes = append(holes, NonceHole{FirstNonce: nextNonce, Count: endNonce - nextNonce, Blocks: blocks})
		}
	}
	for _, run := range l.Runs {
		addHole(run.FirstNonce, run.FirstBlock)
		nextNonce, previousBlock = run.LastNonce+1, run.LastBlock
	}
	addHole(l.Count, l.CountBlock)
	return holes
}
