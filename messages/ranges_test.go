package messages_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/trestle/trestle/messages"
)

func TestRangeSetMatchesBlockByBlockModel(t *testing.T) {
	const maxBlock = 40
	generateSet := rapid.Custom(func(t *rapid.T) messages.RangeSet {
		var ranges []messages.BlockRange
		for range rapid.IntRange(0, 5).Draw(t, "count") {
			block := rapid.Uint64Range(0, maxBlock)
			ranges = append(ranges, messages.BlockRange{From: block.Draw(t, "from"), To: block.Draw(t, "to")})
		}
		return messages.NewRangeSet(ranges...)
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := generateSet.Draw(t, "a"), generateSet.Draw(t, "b")
		union, difference := a.Union(b...), a.Subtract(b)
		for block := range uint64(maxBlock + 2) {
			isInA, isInB := a.Contains(block), b.Contains(block)
			if union.Contains(block) != (isInA || isInB) || difference.Contains(block) != (isInA && !isInB) {
				t.Fatalf("block %d: union %v, difference %v", block, union, difference)
			}
		}
		if union.Size() != difference.Size()+b.Size() {
			t.Fatalf("union %v counts a block twice", union)
		}
		for i := 1; i < len(union); i++ {
			if union[i].From <= union[i-1].To+1 {
				t.Fatalf("union %v has adjacent ranges", union)
			}
		}
	})
}
