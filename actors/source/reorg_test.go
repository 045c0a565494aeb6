package source

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

func TestResumeRewindsBelowTheReplacedBlock(t *testing.T) {
	newTip := func(block uint64) messages.BlockID { return messages.BlockID{Number: block, Hash: common.Hash{1}} }
	halted := store.Source{
		Cursor:      newTip(90),
		Tip:         newTip(90),
		EarlierTips: []messages.BlockID{newTip(20), newTip(50), newTip(80)},
		Halt: &messages.Halt{
			ReorgedBlock: newTip(70),
		},
		PendingRanges: store.PendingRanges{{Blocks: messages.BlockRange{From: 40, To: 60}}},
		Ledgers: []store.NonceLedger{
			{Runs: []store.NonceRun{{LastBlock: 30}, {FirstNonce: 1, LastNonce: 1, LastBlock: 51}}},
		},
	}
	resumed := buildResumedState(halted, messages.BlockID{})
	if resumed.Cursor != newTip(50) || resumed.Tip != newTip(50) || resumed.Epoch != 1 || !resumed.IsRewinding ||
		resumed.PendingRanges.UnreadBlocks().String() != "40 to 50" || resumed.Ledgers[0].KnownCount() != 1 {
		t.Errorf("resumed state is %+v", resumed)
	}
	if len(halted.EarlierTips) != 3 || halted.Ledgers[0].KnownCount() != 2 {
		t.Errorf("the halted state was modified: %+v", halted)
	}
}
