package source

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
)

func TestFindAgreedCounts(t *testing.T) {
	mailbox := common.Address{1}
	for expected, counts := range map[uint64][]uint64{0: {9, 9}, 5: {900, 900, 5, 5}, 7: {0, 7, 8, 9}} {
		var readings []counterReading
		for _, count := range counts {
			readings = append(readings, counterReading{minCounts: chains.DispatchCounts{mailbox: count}})
		}
		actual := findAgreedCounts(newRule(), newResponses(readings...), []common.Address{mailbox})[mailbox]
		if actual != expected {
			t.Errorf("counts %v: got %d, expected %d", counts, actual, expected)
		}
	}
}

func TestFindAgreedBaseline(t *testing.T) {
	mailbox := common.Address{1}
	count := func(value uint64) chains.DispatchCounts { return chains.DispatchCounts{mailbox: value} }
	for name, test := range map[string]struct {
		counts   []chains.DispatchCounts
		expected uint64
		isFound  bool
	}{
		"one archive node":    {[]chains.DispatchCounts{count(50), nil, nil, nil}, 0, false},
		"two of four":         {[]chains.DispatchCounts{count(50), count(50), nil, nil}, 0, false},
		"no state":            {[]chains.DispatchCounts{nil, nil, nil, nil}, 0, false},
		"one understates":     {[]chains.DispatchCounts{count(1), count(50), count(50), count(50)}, 50, true},
		"no earlier dispatch": {[]chains.DispatchCounts{count(0), count(0), count(0), nil}, 0, true},
	} {
		actual, isFound := findAgreedBaseline(newRule(), newResponses(test.counts...), mailbox)
		if actual != test.expected || isFound != test.isFound {
			t.Errorf("%s: got %d, %t; expected %d, %t", name, actual, isFound, test.expected, test.isFound)
		}
	}
}
