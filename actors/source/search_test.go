package source

import (
	"slices"
	"testing"

	"github.com/trestle/trestle/messages"
)

func TestSearchNarrowsTruncatedWindowToReceipts(t *testing.T) {
	const fullBlock = 37
	holes := messages.RangeSet{{From: 1, To: 64}}
	var pass searchPass
	var fromReceipts []messages.BlockRange
	for window, found := pass.nextWindow(holes); found; window, found = pass.nextWindow(holes) {
		if window.fromReceipts {
			fromReceipts = append(fromReceipts, window.blocks)
		}
		pass.recordWindow(window, false, window.blocks.Contains(fullBlock))
	}
	if !slices.Equal(fromReceipts, []messages.BlockRange{{From: fullBlock, To: fullBlock}}) || pass.queryCount != 14 {
		t.Errorf("read %v from receipts, in %d queries", fromReceipts, pass.queryCount)
	}
}
