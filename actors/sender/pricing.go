package sender

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// maxGas is the highest gas limit of a transaction since EIP-7825.
	maxGas = 1 << 24
	// maxPriceMultiple bounds a replacement's gas price relative to the market price, because a low price may not be
	// why the transaction is stuck.
	maxPriceMultiple = 8
)

// pricer sets the fees of an account's new transactions. Its methods are pure.
type pricer struct {
	networkName string
	address     common.Address
	state       chains.Account
	maxPrice    uint64
}

// costEstimate is the result of a simulation that succeeded.
type costEstimate struct {
	// minGas and maxGas are the lowest and highest estimate of the providers that agree.
	minGas, maxGas uint64
	// l1Fee is the L1 data fee in wei.
	l1Fee uint64
}

// setFees sets record's gas limit and prices, or returns a permanent error if it violates limits or exceeds funds.
//
// SECURITY: limits are checked against the lowest gas estimate and the gas limit is derived from the highest, so
// one provider can neither block the transaction nor make it run out of gas.
func (p pricer) setFees(
	record *store.OutgoingTransaction, limits requestLimits, estimate costEstimate, funds *big.Int,
) error {
	record.Gas, record.Legacy = min(2*estimate.maxGas, limits.maxGas), p.state.Legacy
	record.Price, record.Tip = suggestFees(p.state, p.maxPrice)
	switch cost, required := estimateCost(*record, estimate, p.state), computeMaxCost(*record, estimate.l1Fee); {
	case estimate.minGas > limits.maxGas:
		return messages.NewPermanentError("the transaction needs %d gas, and the cap is %d",
			estimate.minGas, limits.maxGas)
	case p.state.Price > p.maxPrice:
		return messages.NewPermanentError("gas costs %d wei on %s, and max_gas_price_gwei allows %d wei",
			p.state.Price, p.networkName, p.maxPrice)
	case exceedsLimit(cost, limits.maxCost):
		return messages.NewPermanentError("the transaction would cost %s wei, and only %s wei are reimbursed",
			cost, limits.maxCost)
	case required.Cmp(funds) > 0:
		return p.newFundsError(required)
	}
	return nil
}

func (p pricer) newFundsError(required *big.Int) error {
	return messages.NewPermanentError("insufficient funds: account %s on %s has %s wei, transaction requires %s wei",
		p.address, p.networkName, p.state.Balance, required)
}

// suggestFees returns twice the market price and tip in state, as XGR's own nodes pay, capped at maxPrice. A legacy
// transaction's tip equals its price.
func suggestFees(state chains.Account, maxPrice uint64) (price, tip uint64) {
	price = min(2*state.Price, maxPrice)
	if state.Legacy {
		return price, price
	}
	return price, min(2*state.Tip, price)
}

// bumpFee returns fee plus the 12.5% that a mempool requires of a replacement.
func bumpFee(fee uint64) uint64 { return fee + fee/8 + 1 }

// bumpFees returns an unsigned replacement of t at the suggested fees, raised by at least bumpFee. It returns false if
// that would exceed p.maxPrice, maxPriceMultiple or the balance.
func (p pricer) bumpFees(t *transaction) (store.OutgoingTransaction, bool) {
	record, state := t.OutgoingTransaction, p.state
	state.Legacy = record.Legacy
	price, tip := suggestFees(state, p.maxPrice)
	record.Price, record.Tip, record.Raw = max(price, bumpFee(record.Price)), max(tip, bumpFee(record.Tip)), nil
	isAffordable := computeMaxCost(record, t.l1Fee).Cmp(state.Balance.Big()) <= 0
	// A mempool's minimum may have put the price above the multiple, and must not end all further replacements.
	priceLimit := max(maxPriceMultiple*state.Price, maxPriceMultiple/2*t.admissionPrice)
	return record, isAffordable && record.Price <= min(p.maxPrice, priceLimit)
}

// computeFee returns the cost in wei of gas at price, plus l1Fee.
func computeFee(gas, price, l1Fee uint64) *big.Int {
	fee := new(big.Int).SetUint64(gas)
	fee.Mul(fee, new(big.Int).SetUint64(price))
	return fee.Add(fee, new(big.Int).SetUint64(l1Fee))
}

// computeMaxCost returns the balance that a mempool requires to accept record, whose L1 data fee is l1Fee.
func computeMaxCost(record store.OutgoingTransaction, l1Fee uint64) *big.Int {
	cost := computeFee(record.Gas, record.Price, l1Fee)
	return cost.Add(cost, record.Call.Value.Big())
}

func getBaseFee(state chains.Account) uint64 { return state.Price - min(state.Tip, state.Price) }

// estimateCost returns the fee that record pays in the next block, at the prices in state.
func estimateCost(record store.OutgoingTransaction, estimate costEstimate, state chains.Account) *big.Int {
	price := record.Price
	if !record.Legacy {
		price = min(price, getBaseFee(state)+record.Tip)
	}
	return computeFee(estimate.minGas, price, estimate.l1Fee)
}

// exceedsLimit reports whether cost is above limit. A zero limit means no limit.
func exceedsLimit(cost *big.Int, limit xita.Wei) bool {
	return limit != xita.Wei{} && cost.Cmp(limit.Big()) > 0
}
