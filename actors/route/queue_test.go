package route

import (
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

// newHints returns one observation without reporters per byte of ids.
func newHints(ids ...byte) (hints []messages.Observation) {
	for _, id := range ids {
		hints = append(hints, messages.Observation{Candidate: messages.Candidate{MessageID: common.Hash{id}}})
	}
	return hints
}

func TestIsForegroundRequest(t *testing.T) {
	open := map[common.Hash]*transfer{{1}: {Transfer: store.Transfer{Evidence: &messages.Evidence{}}}, {2}: {}}
	verified, unverified, unknown := newHints(1), newHints(2), newHints(3)
	scanned := []messages.Observation{{Candidate: verified[0].Candidate, Reporters: []string{"a"}}}
	tests := []struct {
		name        string
		request     messages.Examine
		queuedCount int
		expected    bool
	}{
		{"new transfer", messages.Examine{Observations: unknown}, 0, true},
		{"open without evidence", messages.Examine{Observations: unverified}, 0, true},
		{"verified", messages.Examine{Observations: verified, SetID: 2}, 0, false},
		{"verified and scanned", messages.Examine{Observations: scanned}, 0, true},
		{"verified and forced", messages.Examine{Observations: verified, Force: true}, 0, true},
		{"background", messages.Examine{Observations: unknown, IsBackground: true}, 0, false},
		{"burst", messages.Examine{Observations: slices.Repeat(unknown, foregroundBatchSize+1)}, 0, false},
		{"peer's vote at a full queue", messages.Examine{Observations: unknown, SetID: 1}, foregroundBatchSize, false},
		{"new transfer at a full queue", messages.Examine{Observations: unknown}, foregroundBatchSize, true},
	}
	for _, test := range tests {
		if actual := isForegroundRequest(test.request, open, test.queuedCount); actual != test.expected {
			t.Errorf("%s: got %t, expected %t", test.name, actual, test.expected)
		}
	}
}

func TestIsBacklogHint(t *testing.T) {
	const scannedTip = 100
	newRequest := func(block uint64, reporters ...string) messages.Examine {
		observation := messages.Observation{Candidate: messages.Candidate{Block: block}, Reporters: reporters}
		return messages.Examine{Observations: []messages.Observation{observation}}
	}
	forced := newRequest(scannedTip)
	forced.Force = true
	tests := map[string]struct {
		request  messages.Examine
		expected bool
	}{
		"hint at the tip":    {newRequest(scannedTip), true},
		"hint above the tip": {newRequest(scannedTip + 1), false},
		"scanned":            {newRequest(scannedTip, "a"), false},
		"forced":             {forced, false},
	}
	for name, test := range tests {
		if actual := isBacklogHint(test.request, scannedTip); actual != test.expected {
			t.Errorf("%s: got %t, expected %t", name, actual, test.expected)
		}
	}
}

func TestTakeItems(t *testing.T) {
	tests := []struct {
		name                        string
		jobs                        [][]byte
		expectedIDs                 []byte
		completeCount, partialCount int
	}{
		{"jobs share a batch", [][]byte{{1}, {2, 3}}, []byte{1, 2, 3}, 2, 0},
		{"batch size", [][]byte{{1, 2, 3, 4}, {5}}, []byte{1, 2, 3}, 0, 1},
		{"job stops at a locked message", [][]byte{{1, 9, 2}, {3}}, []byte{1, 3}, 1, 1},
		{"all locked", [][]byte{{9}}, nil, 0, 1},
	}
	for _, test := range tests {
		queue := jobQueue{batchSize: 3}
		for _, ids := range test.jobs {
			outcomes := make([]messages.Outcome, len(ids))
			queue.jobs = append(queue.jobs, &job{observations: newHints(ids...), outcomes: outcomes})
		}
		items, complete, partial := queue.takeItems(map[common.Hash]bool{{9}: true})
		var ids []byte
		for _, item := range items {
			ids = append(ids, item.Candidate.MessageID[0])
		}
		if !slices.Equal(ids, test.expectedIDs) {
			t.Errorf("%s: took %v, expected %v", test.name, ids, test.expectedIDs)
		}
		if len(complete) != test.completeCount || len(partial) != test.partialCount {
			t.Errorf("%s: got %d complete and %d partial jobs, expected %d and %d",
				test.name, len(complete), len(partial), test.completeCount, test.partialCount)
		}
	}
}
