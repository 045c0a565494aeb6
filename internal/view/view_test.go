package view

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

func TestFormatAmount(t *testing.T) {
	newToken := func(symbol string, decimals uint8) messages.Token {
		return messages.Token{Address: common.Address{0xab}, Symbol: symbol, Decimals: decimals, HasDecimals: true}
	}
	for _, test := range []struct {
		token           messages.Token
		units, expected string
	}{
		{newToken("USDC", 6), "1500000", "1.5 USDC"},
		{newToken("USDC", 6), "1", "0.000001 USDC"},
		{newToken("USDC", 6), "0", "0 USDC"},
		{newToken("", 0), "100", "100 0xab000000"},
		{newToken("a\x1b[2J\n\u202e\xff", 1), "10", "1 a?[2J???"},
		{newToken("0123456789abcdefgh", 0), "1", "1 0123456789abcdef"},
		{messages.Token{Address: common.Address{1}, Symbol: "X"}, "15", "15 units"},
		{messages.Token{}, "2000000000000000000", "2 native"},
	} {
		if actual := NewToken(test.token).FormatAmount(test.units); actual != test.expected {
			t.Errorf("got %q, expected %q", actual, test.expected)
		}
	}
}
