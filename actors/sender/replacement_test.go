package sender

import (
	"errors"
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/messages"
)

type answer = messages.PoolAnswer

const (
	rejectedPrice = messages.RejectionPrice
	rejectedGas   = messages.RejectionGas
)

// testPricer has a base fee of 90 and a tip of 10.
var testPricer = pricer{state: chains.Account{Price: 100, Tip: 10, Balance: toWei(1 << 40)}, maxPrice: 2000}

// newAnsweredTransaction returns a call with 200 gas at the suggested fees, to which the mempools gave poolAnswer.
func newAnsweredTransaction(poolAnswer answer, isLegacy bool) *transaction {
	t := &transaction{
		Gas: 200, Price: 200, Tip: 20, Legacy: isLegacy, Raw: []byte{1},
		Hashes: []common.Hash{crypto.Keccak256Hash([]byte{1})}, result: broadcastResult{PoolAnswer: poolAnswer},
	}
	if isLegacy {
		t.Tip = t.Price
	}
	return t
}

func TestPlanFees(t *testing.T) {
	tests := map[string]struct {
		answer                     answer
		isLegacy                   bool
		expectedPrice, expectedTip uint64
	}{
		"accepted":             {answer{}, false, 226, 23},
		"nonce occupied":       {answer{Rejection: rejectedPrice, IsNonceOccupied: true}, false, 226, 23},
		"stated tip":           {answer{Rejection: rejectedPrice, MinTip: 1000}, false, 1180, 1000},
		"stated tip, legacy":   {answer{Rejection: rejectedPrice, MinTip: 1000}, true, 1090, 1090},
		"stated price":         {answer{Rejection: rejectedPrice, MinPrice: 500}, false, 590, 410},
		"minimum at the limit": {answer{Rejection: rejectedPrice, MinTip: 2000}, false, 2000, 2000},
		"minimum above limit":  {answer{Rejection: rejectedPrice, MinTip: 2001}, false, 200, 20},
		"minimum already met":  {answer{Rejection: rejectedPrice, MinTip: 5}, false, 226, 40},
		"no minimum":           {answer{Rejection: rejectedPrice}, false, 226, 40},
		"no minimum, legacy":   {answer{Rejection: rejectedPrice}, true, 400, 400},
		"funds":                {answer{Rejection: messages.RejectionFunds}, false, 200, 20},
		"gas":                  {answer{Rejection: rejectedGas}, false, 200, 20},
		"unknown":              {answer{Rejection: messages.RejectionUnknown}, false, 200, 20},
	}
	for name, test := range tests {
		next, isPossible := testPricer.planFees(newAnsweredTransaction(test.answer, test.isLegacy))
		if !isPossible || next.Price != test.expectedPrice || next.Tip != test.expectedTip {
			t.Errorf("%s: price=%d tip=%d isPossible=%t, expected %d and %d",
				name, next.Price, next.Tip, isPossible, test.expectedPrice, test.expectedTip)
		}
	}
}

func TestFeesAfterRepeatedRejections(t *testing.T) {
	for name, test := range map[string]struct {
		result        broadcastResult
		initialPrice  uint64
		expectedPrice uint64
	}{
		"agreed price rejection": {broadcastResult{Rejection: rejectedPrice, isAgreed: true}, 200, testPricer.maxPrice},
		"one provider's":         {broadcastResult{Rejection: rejectedPrice}, 200, maxPriceMultiple * 100},
		"funds after a raise":    {broadcastResult{Rejection: messages.RejectionFunds}, 1500, 200},
	} {
		rejected := newAnsweredTransaction(answer{}, false)
		rejected.result, rejected.Price = test.result, test.initialPrice
		for range 20 {
			rejected.OutgoingTransaction, _ = testPricer.planFees(rejected)
		}
		if rejected.Price != test.expectedPrice {
			t.Errorf("%s: price=%d, expected %d", name, rejected.Price, test.expectedPrice)
		}
	}
}

func TestOnlyAStatedMinimumIsNoOutbidding(t *testing.T) {
	for poolAnswer, expected := range map[answer]bool{
		{}: true, {Rejection: rejectedPrice}: true, {Rejection: rejectedPrice, MinTip: 1000}: false,
	} {
		if actual := newAnsweredTransaction(poolAnswer, false).isOutbidding(); actual != expected {
			t.Errorf("%+v: got %t, expected %t", poolAnswer, actual, expected)
		}
	}
}

func TestCancellationShrinksARejectedGasLimit(t *testing.T) {
	cancellation := newAnsweredTransaction(answer{Rejection: rejectedGas, IsGasTooHigh: true}, false)
	cancellation.Gas, cancellation.Hashes = 6_000_000, nil
	next := testPricer.planVersion(cancellation, cancellation.OutgoingTransaction, requestLimits{maxGas: maxGas},
		costEstimate{}, messages.RevertError{PermanentError: "reverts"})
	if !next.isCancellation || next.Gas != 3_000_000 {
		t.Errorf("gas=%d isCancellation=%t, expected a cancellation with half the gas", next.Gas, next.isCancellation)
	}
}

func TestPlanVersion(t *testing.T) {
	tests := map[string]struct {
		answer        answer
		estimate      costEstimate
		simulationErr error
		// expectedGas is 0 for a cancellation.
		expectedGas uint64
	}{
		"same estimate":       {answer{}, costEstimate{100, 100, 0}, nil, 200},
		"higher estimate":     {answer{}, costEstimate{300, 300, 0}, nil, 600},
		"rejected, more gas":  {answer{Rejection: rejectedGas}, costEstimate{300, 300, 0}, nil, 600},
		"rejected, same gas":  {answer{Rejection: rejectedGas}, costEstimate{100, 100, 0}, nil, 400},
		"rejected, no result": {answer{Rejection: rejectedGas}, costEstimate{}, errors.New("timeout"), 400},
		"stated minimum":      {answer{Rejection: rejectedGas, MinGas: 900}, costEstimate{100, 100, 0}, nil, 1000},
		"too high":            {answer{Rejection: rejectedGas, IsGasTooHigh: true}, costEstimate{96, 96, 0}, nil, 108},
		"gas above the cap":   {answer{Rejection: rejectedGas}, costEstimate{1001, 1001, 0}, nil, 0},
		"L1 fee above cost":   {answer{}, costEstimate{100, 100, 40_000}, nil, 0},
		"reverts":             {answer{}, costEstimate{}, messages.RevertError{PermanentError: "reverts"}, 0},
	}
	for name, test := range tests {
		stuck, limits := newAnsweredTransaction(test.answer, false), requestLimits{maxGas: 1000, maxCost: toWei(50_000)}
		next := testPricer.planVersion(stuck, stuck.OutgoingTransaction, limits, test.estimate, test.simulationErr)
		if next.isCancellation != (test.expectedGas == 0) || !next.isCancellation && next.Gas != test.expectedGas {
			t.Errorf("%s: gas=%d isCancellation=%t, expected gas %d",
				name, next.Gas, next.isCancellation, test.expectedGas)
		}
	}
}

func TestSetFeesRequiresFundsForL1Fee(t *testing.T) {
	limits, estimate := requestLimits{maxGas: maxGas}, costEstimate{100, 100, 7}
	err := testPricer.setFees(new(store.OutgoingTransaction), limits, estimate, big.NewInt(40_006))
	if err == nil || !strings.Contains(err.Error(), "requires 40007 wei") {
		t.Errorf("error %v, expected a requirement of 40007 wei", err)
	}
}

func TestCombineAnswers(t *testing.T) {
	providers := []string{"a", "b", "c"}
	network := chains.Network{Name: "spoke"}
	for _, name := range providers {
		network.Endpoints = append(network.Endpoints, chains.Endpoint{Label: name, Provider: name})
	}
	rule := agreement.NewRule(chains.Policy{}, network)
	accepted, forbidden := answer{}, answer{Rejection: messages.RejectionForbidden}
	funds, nonce := answer{Rejection: messages.RejectionFunds}, answer{Rejection: messages.RejectionNonce}
	low, high := answer{Rejection: rejectedPrice, MinTip: 5}, answer{Rejection: rejectedPrice, MinTip: 5000}
	tests := map[string]struct {
		answers  []answer
		expected broadcastResult
	}{
		"no answer":               {nil, broadcastResult{Rejection: messages.RejectionUnreachable}},
		"one rejects":             {[]answer{high, accepted, accepted}, broadcastResult{}},
		"one can send":            {[]answer{forbidden, forbidden, accepted}, broadcastResult{}},
		"mined immediately":       {[]answer{accepted, nonce, nonce}, broadcastResult{}},
		"lowest minimum":          {[]answer{high, low, low}, broadcastResult{low, "b", true, false}},
		"one accepts, two reject": {[]answer{accepted, low, low}, broadcastResult{low, "b", true, true}},
		"majority before order":   {[]answer{funds, low, low}, broadcastResult{low, "b", true, false}},
		"most specific":           {[]answer{forbidden, forbidden, low}, broadcastResult{low, "c", false, false}},
	}
	for name, test := range tests {
		var responses []agreement.Response[answer]
		for i, value := range test.answers {
			label := providers[i]
			responses = append(responses, agreement.Response[answer]{Endpoint: label, Provider: label, Value: value})
		}
		if actual := combineAnswers(responses, rule); actual != test.expected {
			t.Errorf("%s: %+v, expected %+v", name, actual, test.expected)
		}
	}
}
