package view

import (
	"strings"
	"unicode"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

const (
	// NativeSymbol represents a chain's own coin, which has no contract to name it.
	NativeSymbol   = "native"
	nativeDecimals = 18
	maxSymbolRunes = 16
)

// Token describes the asset of a route. All fields are zero until the source's providers have agreed on it.
type Token struct {
	// Address is on the source network. The zero address is its native coin.
	Address *common.Address `json:"token"`
	// Symbol is printable and short, but still chosen by whoever registered the route.
	Symbol   string `json:"symbol,omitempty"`
	Decimals *uint8 `json:"decimals,omitempty"`
}

// NewToken returns the description of token.
func NewToken(token messages.Token) Token {
	if token.Address == (common.Address{}) {
		return Token{Address: &token.Address, Symbol: NativeSymbol, Decimals: new(uint8(nativeDecimals))}
	}
	result := Token{Address: &token.Address, Symbol: SanitizeText(token.Symbol, maxSymbolRunes)}
	if token.HasDecimals {
		result.Decimals = &token.Decimals
	}
	return result
}

// SanitizeText returns the first maxRunes characters of text, with "?" for each one that is not printable.
//
// SECURITY: text comes from an untrusted contract. The result has no control, line-breaking or direction-changing
// character.
func SanitizeText(text string, maxRunes int) string {
	runes := []rune(strings.TrimSpace(text))
	runes = runes[:min(len(runes), maxRunes)]
	for i, r := range runes {
		if !unicode.IsPrint(r) || r == unicode.ReplacementChar {
			runes[i] = '?'
		}
	}
	return string(runes)
}

// Name returns the symbol, or else the start of the address, or else "".
func (t Token) Name() string {
	if t.Symbol == "" && t.Address != nil {
		return strings.ToLower(t.Address.Hex()[:10])
	}
	return t.Symbol
}

// FormatAmount returns units, a decimal number of base units, as an exact number of tokens: "1.5 USDC". Without
// decimals it returns "1500000 units".
func (t Token) FormatAmount(units string) string {
	if t.Decimals == nil {
		return units + " units"
	}
	decimals := int(*t.Decimals)
	digits := strings.Repeat("0", max(decimals+1-len(units), 0)) + units
	point := len(digits) - decimals
	return strings.TrimSuffix(digits[:point]+"."+strings.TrimRight(digits[point:], "0"), ".") + " " + t.Name()
}
