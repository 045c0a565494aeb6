package rpc_test

import (
	"testing"

	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

func TestClassifyPoolErrorByText(t *testing.T) {
	type answer = messages.PoolAnswer
	const price, gas = messages.RejectionPrice, messages.RejectionGas
	textsByAnswer := map[answer][]string{
		{}: {
			"already known", "AlreadyKnown", "known transaction: 0xab", "ALREADY_EXISTS: already known",
			"Transaction with the same hash was already imported.", "tx already in mempool",
		},
		{Rejection: messages.RejectionFunds}: {
			"insufficient funds for gas * price + value: balance 0, tx cost 123, overshot 123", "InsufficientFunds",
			"Upfront cost exceeds account balance", "insufficient funds for l1fee + gas * price + value",
			"sender cannot afford the fee",
		},
		{Rejection: price}: {
			"transaction underpriced", "FeeTooLowToCompete", "FEE_TOO_LOW", "gas price too low",
			"Gas price below configured minimum gas price", "effective gas price is not high enough",
			"provided fee < minimum global fee (10 < 20). Please increase the gas price.",
			"insufficient fee; got: 100aevmos required: 2000000000aevmos",
		},
		{Rejection: price, MinTip: 1e9}: {
			"transaction underpriced: gas tip cap 100000000, minimum needed 1000000000",
			"transaction underpriced: tip needed 1000000000, tip permitted 1",
			"transaction gas price below minimum: gas tip cap 1, minimum needed 1000000000",
			"transaction priority fee below minimum required priority fee 1000000000",
			"maxPriorityFeePerGas too low: must be at least 1 gwei",
		},
		{Rejection: price, MinPrice: 25e8}: {
			"max fee per gas less than block base fee: address 0x12aB, maxFeePerGas: 7, baseFee: 2500000000",
			"FeeTooLow, MaxFeePerGas too low. MaxFeePerGas: 50, BaseFee: 2500000000",
			"transaction underpriced: address 0x12 have gas fee cap (1) < pool minimum fee cap (2500000000)",
			"Transaction gas price is too low. It does not satisfy your node's minimal gas price " +
				"(minimal: 2500000000, got: 1). Try increasing the gas price.",
			"gas price must be at least 2.5 Gwei", "gas price too low, minimum 0x9502f900",
		},
		{Rejection: price, IsNonceOccupied: true}: {
			"replacement transaction underpriced", "ReplacementNotAllowed", "could not replace existing tx",
			"Transaction gas price 1wei is too low. There is another transaction with same nonce in the queue",
		},
		{Rejection: gas}: {
			"intrinsic gas too low", "IntrinsicGas", "Intrinsic gas exceeds gas limit", "gas limit is too low",
			"out of gas", "not enough gas to cover L1 data",
		},
		{Rejection: gas, MinGas: 53000}: {
			"intrinsic gas too low: gas 21000, minimum needed 53000", "intrinsic gas too low: have 21000, want 53000",
			"insufficient gas for floor data gas cost: gas 21000, minimum needed 53000",
			"Transaction gas is too low. There is not enough gas to cover minimal cost of the transaction " +
				"(minimal: 53000, got: 1). Try increasing supplied gas.",
		},
		{Rejection: gas, IsGasTooHigh: true}: {
			"exceeds block gas limit", "transaction gas limit too high (cap: 16777216, tx: 20000000)",
			"GasLimitExceeded",
		},
		{Rejection: messages.RejectionNonce}: {
			"nonce too low", "nonce too low: next nonce 5, tx nonce 4", "nonce too high", "OldNonce", "NonceHole",
			"invalid nonce; got 5, expected 6", "account sequence mismatch",
		},
		{Rejection: messages.RejectionFull}: {
			"txpool is full", "account limit exceeded", "pending sub-pool is full",
			"transaction discarded outright due to pool size constraints",
			"maximum number of enqueued transactions reached", "rejected future tx due to low slots",
		},
		{Rejection: messages.RejectionForbidden}: {
			"the method eth_sendRawTransaction does not exist/is not available", "rpc method is not whitelisted",
			"Sender account not authorized to send transactions", "transaction type not supported",
			"tx fee (1.20 ether) exceeds the configured cap (1.00 ether)", "this endpoint is read-only",
			"address is sanctioned",
		},
		{Rejection: messages.RejectionUnreachable}: {"over rate limit", "monthly quota exceeded, top up your balance"},
		{Rejection: messages.RejectionUnknown}: {
			"", "computer says no", "unknown error", "error: unknown transaction", "invalid sender", "oversized data",
		},
	}
	for expected, texts := range textsByAnswer {
		for _, text := range texts {
			if actual := rpc.ClassifyPoolError(rpc.ProviderError{Message: text}); actual != expected {
				t.Errorf("%q: %+v, expected %+v", text, actual, expected)
			}
		}
	}
}

func TestClassifyPoolErrorByCodeAndStatus(t *testing.T) {
	tests := []struct {
		providerError rpc.ProviderError
		expected      messages.Rejection
	}{
		{rpc.ProviderError{HTTPStatus: 403}, messages.RejectionForbidden},
		{rpc.ProviderError{HTTPStatus: 405}, messages.RejectionForbidden},
		{rpc.ProviderError{HTTPStatus: 200, Code: -32601}, messages.RejectionForbidden},
		{rpc.ProviderError{HTTPStatus: 429}, messages.RejectionUnreachable},
		{rpc.ProviderError{HTTPStatus: 503, Message: "Service Unavailable"}, messages.RejectionUnreachable},
		{rpc.ProviderError{HTTPStatus: 500, Code: -32000, Message: "nonce too low"}, messages.RejectionNonce},
		{rpc.ProviderError{HTTPStatus: 200, Code: -32099}, messages.RejectionUnknown},
	}
	for _, test := range tests {
		actual := rpc.ClassifyPoolError(test.providerError)
		if actual.Rejection != test.expected || actual.RPCCode != test.providerError.Code {
			t.Errorf("%+v: %+v, expected %s", test.providerError, actual, test.expected)
		}
	}
}

func FuzzClassifyPoolError(f *testing.F) {
	f.Add("gas tip cap 1, minimum needed 99999999999999999999999999 gwei underpriced")
	f.Add("intrinsic gas too low: want 0xffffffffffffff")
	f.Fuzz(func(t *testing.T, text string) {
		answer := rpc.ClassifyPoolError(rpc.ProviderError{Message: text})
		if max(answer.MinPrice, answer.MinTip, answer.MinGas) > 1<<53 {
			t.Errorf("%q: a minimum in %+v can overflow", text, answer)
		}
	})
}

func TestPlanErrorIsNoPriceRejection(t *testing.T) {
	for _, providerError := range []rpc.ProviderError{
		{HTTPStatus: 403, Code: -32601, Message: "not available under the free plan, see the price list"},
		{HTTPStatus: 200, Code: -32000, Message: "daily limit reached, upgrade to premium to increase it"},
	} {
		if answer := rpc.ClassifyPoolError(providerError); answer.Rejection == messages.RejectionPrice {
			t.Errorf("%+v is classified as a price rejection", providerError)
		}
	}
}
