package evm

import (
	"bytes"
	"context"
	"math"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

var (
	fnToken    = NewFunction("token()", 1)
	fnSymbol   = NewFunction("symbol()", 3)
	fnDecimals = NewFunction("decimals()", 1)
)

// FetchTokens implements chains.TokenReader, in two multicalls against the latest state.
func (r *Reader) FetchTokens(
	ctx context.Context, routers []common.Address,
) ([]messages.CheckResult[messages.Token], error) {
	var addressPlan, metadataPlan Plan
	addresses := make([]*Read, len(routers))
	for i, router := range routers {
		addresses[i] = addressPlan.AddRead(router, fnToken)
	}
	if err := r.Multicall(ctx, Latest, &addressPlan); err != nil {
		return nil, err
	}
	results := make([]messages.CheckResult[messages.Token], len(routers))
	symbols, decimals := make([]*Read, len(routers)), make([]*Read, len(routers))
	for i, read := range addresses {
		address, isContract := read.Address()
		switch {
		case isContract:
			results[i].Value.Address = address
			symbols[i], decimals[i] = metadataPlan.AddRead(address, fnSymbol), metadataPlan.AddRead(address, fnDecimals)
		case read.equals(common.Hash{}):
			results[i].Verdict = messages.Verified
		case read.isAnswered():
			results[i].Verdict = messages.Refuted
		}
	}
	if err := r.Multicall(ctx, Latest, &metadataPlan); err != nil {
		return nil, err
	}
	for i := range results {
		if symbols[i] == nil || !symbols[i].isAnswered() || !decimals[i].isAnswered() {
			continue
		}
		results[i].Verdict, results[i].Value.Symbol = messages.Verified, parseSymbol(symbols[i].Bytes())
		if count, isNumber := decimals[i].Uint64(); isNumber && count <= math.MaxUint8 {
			results[i].Value.Decimals, results[i].Value.HasDecimals = uint8(count), true
		}
	}
	return results, nil
}

// parseSymbol reads the result of symbol(): a string of at most 32 bytes, or a bytes32 as older tokens return. Anything
// else gives "".
func parseSymbol(result []byte) string {
	if len(result) == wordSize {
		return string(bytes.TrimRight(result, "\x00"))
	}
	if len(result) != 3*wordSize || getWord(result, 0) != UintWord(wordSize) {
		return ""
	}
	length, isNumber := parseUint64(getWord(result, 1))
	if !isNumber || length > wordSize {
		return ""
	}
	return string(result[2*wordSize:][:length])
}
