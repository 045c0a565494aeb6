package evm

import (
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

func TestParseSymbol(t *testing.T) {
	text := common.RightPadBytes([]byte("MKR"), wordSize)
	encodeString := func(offset, length uint64) []byte {
		return slices.Concat(UintWord(offset).Bytes(), UintWord(length).Bytes(), text)
	}
	for name, test := range map[string]struct {
		result   []byte
		expected string
	}{
		"string":            {encodeString(wordSize, 3), "MKR"},
		"bytes32":           {text, "MKR"},
		"reverted":          {nil, ""},
		"length past end":   {encodeString(wordSize, 1<<40), ""},
		"unexpected offset": {encodeString(0, 3), ""},
	} {
		if actual := parseSymbol(test.result); actual != test.expected {
			t.Errorf("%s: got %q, expected %q", name, actual, test.expected)
		}
	}
}
