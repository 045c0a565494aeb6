package evm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/calls"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	methodNonce = "eth_getTransactionCount"
	// defaultGasPrice is the gas price in wei that XGR's nodes assume if a chain reports none.
	defaultGasPrice = 1_879_048_192
	// defaultTipDivisor divides the base fee to give the tip, if an endpoint suggests no price.
	defaultTipDivisor = 8
	// maxGasPrice caps a reported price in wei. It exceeds any plausible configured limit, and keeps arithmetic from
	// overflowing.
	maxGasPrice = 1 << 56
)

var (
	fnPossessionVerified = NewFunction("possessionVerified(bytes32)", 0)
	fnMinimumReserve     = NewFunction("minimumDeactivationReserveWei()", 1)
	fnMaxReimbursement   = NewFunction("maxExecutorReimbursementWei()", 1)
	fnGetValidator       = NewFunction("getValidator(address)", 6)
	fnSourceFeeNonce     = NewFunction("sourceFeeNonce()", 1)

	possessionKeyArguments = newABIArguments("address", "bytes", "bytes")
)

// FetchRegistryParams implements chains.Transactor, in one call.
func (r *Reader) FetchRegistryParams(ctx context.Context, subject xita.Bootstrap) (messages.RegistryParams, error) {
	identity, err := possessionKeyArguments.Pack(subject.Validator, subject.Key[:], subject.KeyEIP2537[:])
	if err != nil {
		return messages.RegistryParams{}, err
	}
	var plan Plan
	registry := r.network.ValidatorRegistry
	proofRead := plan.AddRead(registry, fnPossessionVerified, crypto.Keccak256Hash(identity))
	reserveRead := plan.AddRead(registry, fnMinimumReserve)
	maxReimbursementRead := plan.AddRead(registry, fnMaxReimbursement)
	validatorRead := plan.AddRead(registry, fnGetValidator, AddressWord(subject.Validator))
	nonceRead := plan.AddRead(r.network.SourceRegistry, fnSourceFeeNonce)
	if err := r.Multicall(ctx, Latest, &plan); err != nil {
		return messages.RegistryParams{}, err
	}
	isKeyProven, isKeyProofValid := proofRead.Bool()
	reserve, reserveOK := reserveRead.Word()
	maxReimbursement, maxReimbursementOK := maxReimbursementRead.Word()
	nonce, nonceOK := nonceRead.Uint64()
	if !isKeyProofValid || !reserveOK || !maxReimbursementOK || !nonceOK || len(validatorRead.Bytes()) < 3*wordSize {
		return messages.RegistryParams{}, r.client.NewResultError(methodCall, rpc.Transient,
			"the registries returned malformed parameters")
	}
	reimbursement := slices.MinFunc([]common.Hash{maxReimbursement, getWord(validatorRead.Bytes(), 2)}, common.Hash.Cmp)
	return messages.RegistryParams{
		IsKeyProven: isKeyProven, Reserve: xita.Wei(reserve), Reimbursement: xita.Wei(reimbursement), FeeNonce: nonce,
	}, nil
}

// FetchAccount implements chains.Transactor. The pending nonce and the suggested gas price are optional.
func (r *Reader) FetchAccount(ctx context.Context, address common.Address) (chains.Account, error) {
	var nonce, pending, price *Quantity
	var balance *BigQuantity
	var head *struct {
		Number  Quantity  `json:"number"`
		BaseFee *Quantity `json:"baseFeePerGas"`
	}
	requests := []*rpc.Request{
		{Method: methodNonce, Params: []any{address, Latest}, Result: &nonce},
		{Method: "eth_getBalance", Params: []any{address, Latest}, Result: &balance},
		{Method: methodHeader, Params: []any{Latest, false}, Result: &head},
	}
	var account chains.Account
	if err := runParallel(
		func() error { return r.sendBatchOrFail(ctx, requests) },
		func() (err error) { _, account.FinalHeight, err = r.fetchFinalHeight(ctx); return err },
		func() error { pending = r.fetchPendingNonce(ctx, address); return nil },
		func() error { price = r.fetchGasPrice(ctx); return nil },
	); err != nil {
		return chains.Account{}, err
	}
	if nonce == nil || balance == nil || head == nil {
		return chains.Account{}, r.client.NewResultError(methodNonce, rpc.Transient, "a part of the account is null")
	}
	account.Nonce, account.PendingNonce = uint64(*nonce), uint64(*cmp.Or(pending, nonce))
	account.Balance, account.HeadHeight = xita.WeiFromBig(balance.ToInt()), uint64(head.Number)
	// A node's gas price is the base fee and the tip that it suggests.
	base := min(uint64(*cmp.Or(head.BaseFee, new(Quantity))), maxGasPrice)
	account.Price = base + base/defaultTipDivisor
	if price != nil {
		account.Price = max(min(uint64(*price), maxGasPrice), base)
	}
	account.Legacy = r.network.LegacyGas || head.BaseFee == nil
	if account.Legacy || price == nil {
		account.Price = cmp.Or(account.Price, defaultGasPrice)
	}
	account.Tip = account.Price - base
	return account, nil
}

// sendBatchOrFail sends requests, and returns an error if any of them fails.
func (r *Reader) sendBatchOrFail(ctx context.Context, requests []*rpc.Request) error {
	err := r.sendBatch(ctx, requests)
	for _, request := range requests {
		err = cmp.Or(err, request.Err)
	}
	return err
}

// Simulate implements chains.Transactor.
func (r *Reader) Simulate(ctx context.Context, from common.Address, call messages.Call) (chains.Simulation, error) {
	const method = "eth_estimateGas"
	arguments := struct {
		callArguments
		From  common.Address `json:"from"`
		Value *hexutil.Big   `json:"value"`
	}{callArguments{&call.To, call.Data}, from, (*hexutil.Big)(call.Value.Big())}
	var gas *Quantity
	err := r.call(ctx, &rpc.Request{Method: method, Params: []any{arguments}, Result: &gas})
	switch failure, isFailure := errors.AsType[*rpc.Error](err); {
	case isFailure && failure.Class == rpc.Reverted:
		return chains.Simulation{
			Revert:   calls.DescribeRevert(failure.RevertData, failure.RevertReason),
			RevertID: calls.IdentifyRevert(failure.RevertData, failure.RevertReason),
		}, nil
	case isFailure && failure.Class == rpc.InsufficientFunds:
		return chains.Simulation{Revert: "insufficient funds: account " + from.Hex() + " cannot pay for it"}, nil
	case err != nil:
		return chains.Simulation{}, err
	case gas == nil || *gas == 0:
		return chains.Simulation{}, r.client.NewResultError(method, rpc.Transient, "the estimate is empty")
	}
	return chains.Simulation{Gas: uint64(*gas), L1Fee: r.fetchL1Fee(ctx, call)}, nil
}

// FetchInclusions implements chains.Transactor.
func (r *Reader) FetchInclusions(ctx context.Context, hashes []common.Hash) ([]messages.Inclusion, error) {
	receipts, requests := make([]*Receipt, len(hashes)), make([]*rpc.Request, len(hashes))
	for i, hash := range hashes {
		requests[i] = &rpc.Request{Method: "eth_getTransactionReceipt", Params: []any{hash}, Result: &receipts[i]}
	}
	if err := r.sendBatchOrFail(ctx, requests); err != nil {
		return nil, err
	}
	inclusions := make([]messages.Inclusion, len(hashes))
	for i, receipt := range receipts {
		if receipt != nil && receipt.TxHash == hashes[i] && receipt.Status != nil && receipt.Block != 0 {
			inclusions[i] = messages.Inclusion{
				Hash: hashes[i], Block: uint64(receipt.Block), Succeeded: receipt.Succeeded(),
			}
		}
	}
	return inclusions, nil
}

// Broadcast implements chains.Transactor.
func (r *Reader) Broadcast(ctx context.Context, transactions [][]byte) ([]messages.PoolAnswer, error) {
	answers := make([]messages.PoolAnswer, len(transactions))
	for i, raw := range transactions {
		if i > 0 && appliesToLaterNonces(answers[i-1].Rejection) {
			answers[i] = answers[i-1]
			continue
		}
		var ignored json.RawMessage // the sender computes the hash itself
		request := rpc.Request{Method: "eth_sendRawTransaction", Params: []any{hexutil.Bytes(raw)}, Result: &ignored}
		err := r.call(ctx, &request)
		// A pool's rejection, or an RPC gateway that allows only reads, must not start a cool-down.
		if failure, isFailure := errors.AsType[*rpc.Error](err); isFailure && failure.Pool != nil {
			answers[i] = *failure.Pool
		} else if err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// appliesToLaterNonces reports whether rejection makes it pointless to send the account's later transactions.
func appliesToLaterNonces(rejection messages.Rejection) bool {
	return rejection == messages.RejectionFunds || rejection == messages.RejectionFull ||
		rejection == messages.RejectionForbidden || rejection == messages.RejectionUnreachable
}
