package source

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
)

func TestFindAgreedReceipt(t *testing.T) {
	unrelated := receiptResults{{Status: chains.DispatchConfirmed}}
	transfer := receiptResults{{Status: chains.DispatchConfirmed, Operations: []chains.Operation{{}}}}
	headerOnly, absent := receiptResults{
		{Status: chains.DispatchWithoutReceipt},
	}, receiptResults{
		{Status: chains.DispatchAbsent},
	}
	otherBlock := receiptResults{{Status: chains.DispatchWithoutReceipt, BlockHash: common.Hash{1}}}
	for name, test := range map[string]struct {
		values   []receiptResults
		expected bool
	}{
		"three receipts":                 {[]receiptResults{unrelated, unrelated, transfer, unrelated}, true},
		"two receipts":                   {[]receiptResults{unrelated, unrelated}, false},
		"two receipts and a header":      {[]receiptResults{unrelated, unrelated, headerOnly}, true},
		"one receipt and headers":        {[]receiptResults{unrelated, headerOnly, headerOnly, headerOnly}, false},
		"a header of another block":      {[]receiptResults{unrelated, unrelated, otherBlock}, false},
		"a header and another receipt":   {[]receiptResults{unrelated, unrelated, headerOnly, transfer}, false},
		"a header and a missing receipt": {[]receiptResults{unrelated, unrelated, headerOnly, absent}, false},
	} {
		if actual := findAgreedReceipt(newRule(), newResponses(test.values...), 0) != nil; actual != test.expected {
			t.Errorf("%s: got %t, expected %t", name, actual, test.expected)
		}
	}
}
