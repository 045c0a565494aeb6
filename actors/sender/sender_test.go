package sender

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func toWei(amount int64) xita.Wei { return xita.WeiFromBig(big.NewInt(amount)) }

func TestSetFees(t *testing.T) {
	type request = messages.SubmitTransaction
	tests := map[string]struct {
		request                    request
		maxPrice                   uint64
		funds                      int64
		expectedGas, expectedPrice uint64
		expectedError              string
	}{
		"within limits":       {request{}, 50, 6000, 300, 20, ""},
		"capped price":        {request{}, 15, 6000, 300, 15, ""},
		"cap at low estimate": {request{MaxGas: 100}, 50, 6000, 100, 20, ""},
		"cap below estimates": {request{MaxGas: 99}, 50, 6000, 0, 0, "the cap is 99"},
		"market above limit":  {request{}, 9, 6000, 0, 0, "max_gas_price_gwei"},
		"reimbursed":          {request{MaxCost: toWei(1200)}, 50, 6000, 300, 20, ""},
		"not reimbursed":      {request{MaxCost: toWei(1199)}, 50, 6000, 0, 0, "would cost 1200 wei"},
		"insufficient funds":  {request{}, 50, 5999, 0, 0, "requires 6000 wei"},
	}
	for name, test := range tests {
		var record store.OutgoingTransaction
		p := pricer{state: chains.Account{Price: 10, Tip: 2}, maxPrice: test.maxPrice}
		err := p.setFees(&record, newRequestLimits(test.request), costEstimate{100, 150, 0}, big.NewInt(test.funds))
		if (err == nil) != (test.expectedError == "") || !strings.Contains(fmt.Sprint(err), test.expectedError) {
			t.Errorf("%s: error %v, expected %q", name, err, test.expectedError)
		}
		if err == nil && (record.Gas != test.expectedGas || record.Price != test.expectedPrice) {
			t.Errorf("%s: gas=%d price=%d, expected %d and %d",
				name, record.Gas, record.Price, test.expectedGas, test.expectedPrice)
		}
	}
}

func TestBumpFees(t *testing.T) {
	tests := map[string]struct {
		marketPrice, maxPrice uint64
		balance               int64
		// expectedPrice is 0 if no replacement is allowed.
		expectedPrice uint64
	}{
		"minimum bump":        {40, 1000, 10_000, 91},
		"market has risen":    {100, 1000, 10_000, 200},
		"capped at maxPrice":  {100, 150, 10_000, 150},
		"bump above maxPrice": {40, 90, 10_000, 0},
		"bump above multiple": {11, 1000, 10_000, 0},
		"insufficient funds":  {40, 1000, 909, 0},
	}
	for name, test := range tests {
		state := chains.Account{Price: test.marketPrice, Balance: toWei(test.balance)}
		p := pricer{state: state, maxPrice: test.maxPrice}
		next, isBumped := p.bumpFees(&transaction{Gas: 10, Price: 80, Tip: 8, Raw: []byte{1}})
		if isBumped != (test.expectedPrice != 0) {
			t.Errorf("%s: isBumped=%t, expected price %d", name, isBumped, test.expectedPrice)
		} else if isBumped && (next.Price != test.expectedPrice || next.Tip != 10 || next.Raw != nil) {
			t.Errorf("%s: replacement %+v, expected price %d and tip 10, unsigned", name, next, test.expectedPrice)
		}
	}
}

func TestFindNonceGap(t *testing.T) {
	tests := map[string]struct {
		nonces        []uint64
		now           time.Duration
		expectedNonce uint64
		expectedGap   bool
	}{
		"empty pool":         {nil, time.Minute, 5, false},
		"contiguous":         {[]uint64{5, 6}, time.Minute, 7, false},
		"gap":                {[]uint64{5, 7}, time.Minute, 6, true},
		"gap before timeout": {[]uint64{5, 7}, time.Minute - 1, 6, false},
	}
	for name, test := range tests {
		p := newPool(time.Minute)
		for _, nonce := range test.nonces {
			p.transactions = append(p.transactions, &transaction{Nonce: nonce})
		}
		if nonce, isGap := p.findNonceGap(5, test.now); nonce != test.expectedNonce || isGap != test.expectedGap {
			t.Errorf("%s: (%d, %t), expected (%d, %t)", name, nonce, isGap, test.expectedNonce, test.expectedGap)
		}
	}
}

func TestSimulationsAgree(t *testing.T) {
	tests := map[string]struct {
		a, b     chains.Simulation
		expected bool
	}{
		"similar gas":   {chains.Simulation{Gas: 100}, chains.Simulation{Gas: 200}, true},
		"different gas": {chains.Simulation{Gas: 100}, chains.Simulation{Gas: 202}, false},
		"both revert":   {chains.Simulation{Revert: "a"}, chains.Simulation{Revert: "b"}, true},
		"one reverts":   {chains.Simulation{Revert: "a"}, chains.Simulation{}, false},
	}
	for name, test := range tests {
		if areSimulationsSimilar(test.a, test.b) != test.expected ||
			areSimulationsSimilar(test.b, test.a) != test.expected {
			t.Errorf("%s: expected %t in both orders", name, test.expected)
		}
	}
}
