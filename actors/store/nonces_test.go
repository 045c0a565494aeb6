package store_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

// After any additions and any reorg, each nonce that the ledger lacks is in a hole whose range contains its block.
func TestHolesCoverEveryMissingDispatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const tip = 1000
		blocks := rapid.SliceOfN(rapid.Uint64Range(1, tip), 1, 30).Draw(t, "blocks")
		slices.Sort(blocks)
		var ledger store.NonceLedger
		added := rapid.SliceOf(rapid.IntRange(0, len(blocks)-1)).Draw(t, "added")
		for _, nonce := range added {
			ledger.Add(uint64(nonce), blocks[nonce], tip)
		}
		lastKept := rapid.SampledFrom([]uint64{tip, 900, 500}).Draw(t, "last kept block")
		ledger.TruncateAbove(lastKept)
		ledger.Count, ledger.CountBlock = uint64(len(blocks)), tip
		for index, block := range blocks {
			nonce := uint64(index)
			isInHole := slices.ContainsFunc(ledger.FindHoles(1), func(hole store.NonceHole) bool {
				return hole.FirstNonce <= nonce && nonce < hole.FirstNonce+hole.Count && hole.Blocks.Contains(block)
			})
			wasAdded := slices.Contains(added, index) && block <= lastKept
			if ledger.Has(nonce) == isInHole || ledger.Has(nonce) && !wasAdded ||
				lastKept == tip && wasAdded && isInHole {
				t.Fatalf("nonce %d in block %d: ledger %+v", nonce, block, ledger)
			}
		}
	})
}

func TestLedgerSizeIsBounded(t *testing.T) {
	var contiguous, sparse store.NonceLedger
	for nonce := range uint64(5000) {
		contiguous.Add(nonce, 10*nonce, 10*nonce)
		sparse.Add(2*nonce, nonce, nonce)
	}
	if len(contiguous.Runs) > 40 || len(sparse.Runs) != store.MaxNonceRuns {
		t.Errorf("%d runs without holes, %d with", len(contiguous.Runs), len(sparse.Runs))
	}
	if !sparse.Add(1, 0, 5000) {
		t.Error("a full ledger rejected a nonce that fills a hole")
	}
}

func TestRangeIsRemovedOnceEnoughProvidersHaveReadIt(t *testing.T) {
	isEnough := func(providers []string) bool { return len(providers) == 2 }
	ranges := store.PendingRanges{}.WithUnread(messages.BlockRange{From: 1, To: 100}).
		WithRead(messages.BlockRange{From: 51, To: 100}, "a", isEnough).
		WithRead(messages.BlockRange{From: 51, To: 100}, "a", isEnough).
		WithRead(messages.BlockRange{From: 41, To: 60}, "b", isEnough)
	pending := ranges.Select(func([]string) bool { return true })
	if pending.String() != "1 to 50, 61 to 100" || ranges.UnreadBlocks().String() != "1 to 40" {
		t.Errorf("pending ranges are %v", ranges)
	}
}
