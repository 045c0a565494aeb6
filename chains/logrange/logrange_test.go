package logrange_test

import (
	"testing"

	"github.com/trestle/trestle/chains/logrange"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

func TestLimitsAreLearnedFromResponses(t *testing.T) {
	const head = 1_000_000
	unexplained := &rpc.Error{Class: rpc.Transient}
	newRangeError := func(hint uint64) error {
		return &rpc.Error{Class: rpc.RangeTooLarge, Hint: rpc.LimitHint{MaxBlocks: hint}}
	}
	for name, test := range map[string]struct {
		maxSize, firstBlock uint64
		failureInterval     int
		providerError       error
		maxQueries          int
	}{
		"no limit":          {maxQueries: 100},
		"stated limit":      {maxSize: 800, providerError: newRangeError(800), maxQueries: 1260},
		"misstated limit":   {maxSize: 100, providerError: newRangeError(10_000), maxQueries: 10_050},
		"unexplained limit": {maxSize: 2000, providerError: unexplained, maxQueries: 520},
		"stated pruning": {
			firstBlock: 987_654, providerError: &rpc.Error{Class: rpc.Pruned}, maxQueries: 40,
		},
		"pruning reported as Behind": {
			firstBlock: 987_654, providerError: &rpc.Error{Class: rpc.Behind}, maxQueries: 120,
		},
		"failures unrelated to size": {failureInterval: 3, providerError: unexplained, maxQueries: 160},
	} {
		t.Run(name, func(t *testing.T) {
			var limits logrange.Limits
			remaining, queryCount := messages.BlockRange{From: 1, To: head}, 0
			for remaining.Size() > 0 && queryCount <= test.maxQueries {
				window, canServe := limits.NextWindow(remaining)
				if !canServe {
					break
				}
				queryCount++
				isTooWide := test.maxSize > 0 && window.Size() > test.maxSize
				if isTooWide || window.From < test.firstBlock ||
					test.failureInterval > 0 && queryCount%test.failureInterval == 0 {
					limits.RecordFailure(window, test.providerError)
					continue
				}
				limits.RecordSuccess(window)
				remaining.To = window.From - 1
			}
			if expected := max(test.firstBlock, 1); remaining.To+1 != expected || queryCount > test.maxQueries {
				t.Errorf("read down to block %d in %d queries, expected block %d in at most %d",
					remaining.To+1, queryCount, expected, test.maxQueries)
			}
		})
	}
}

func TestProbeFindsRestoredHistory(t *testing.T) {
	var limits logrange.Limits
	prunedBlocks := messages.BlockRange{From: 1, To: 500}
	limits.RecordFailure(messages.BlockRange{From: 500, To: 600}, &rpc.Error{Class: rpc.Pruned})
	if _, canServe := limits.NextWindow(prunedBlocks); canServe {
		t.Fatal("pruned blocks were planned without a probe")
	}
	limits.AllowProbe()
	probe, canServe := limits.NextWindow(prunedBlocks)
	limits.RecordSuccess(probe)
	if window, _ := limits.NextWindow(prunedBlocks); !canServe || probe.Size() != 1 || window != prunedBlocks {
		t.Errorf("probe %v, then window %v", probe, window)
	}
}
