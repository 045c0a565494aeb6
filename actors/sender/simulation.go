package sender

import (
	"cmp"
	"context"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// selectRequests returns the requests to sign in this round: an empty transaction if a nonce gap needs filling, and
// otherwise as many pending requests as the pool has free slots, at most maxPerRound.
//
// A mempool transaction of this account that is not in the store, perhaps from a lost database, gets one retry
// interval to be mined, during which nothing is selected. After that the next transaction reuses its nonce.
func (r *round) selectRequests() []messages.SubmitTransaction {
	p, now := r.pool, r.ctx.Now()
	freeNonce, isGap := p.findNonceGap(r.accountState.Nonce, now)
	if r.accountState.PendingNonce > freeNonce && (isGap || len(p.pendingRequests) > 0) {
		p.unknownPendingSince = cmp.Or(p.unknownPendingSince, &now)
	} else {
		p.unknownPendingSince = nil
	}
	switch {
	case p.unknownPendingSince != nil && now-*p.unknownPendingSince < p.stuckTimeout:
		return nil
	case isGap:
		id := common.BigToHash(new(big.Int).SetUint64(freeNonce))
		return []messages.SubmitTransaction{{ID: id, Call: messages.Call{To: r.address}}}
	}
	return p.takeRequests(min(p.countFreeSlots(now), maxPerRound, len(p.pendingRequests)))
}

// simulateRequests simulates the result of selectRequests in parallel, and assigns nonces to those that succeed.
func (r *round) simulateRequests() {
	funds := r.accountState.Balance.Big()
	for _, t := range r.pool.transactions {
		if !t.isFinalized() && t.Nonce >= r.accountState.Nonce {
			funds.Sub(funds, computeMaxCost(t.OutgoingTransaction, t.l1Fee))
		}
	}
	r.requests = r.selectRequests()
	if len(r.requests) == 0 {
		r.signAndStore()
		return
	}
	estimates, errs := make([]costEstimate, len(r.requests)), make([]error, len(r.requests))
	done := role.NewJoin(len(r.requests), func() {
		nonce := r.pool.findFreeNonce(r.accountState.Nonce)
		for i, request := range r.requests {
			record := store.OutgoingTransaction{
				Domain: r.network.Domain, From: r.address, Nonce: nonce,
				ID: request.ID, RetainOutcome: request.RetainOutcome, Call: request.Call,
			}
			if errs[i] == nil {
				errs[i] = r.newPricer().setFees(&record, newRequestLimits(request), estimates[i], funds)
			}
			if errs[i] != nil {
				r.pool.notifyWaiters(request.ID, messages.Inclusion{}, errs[i])
				continue
			}
			funds.Sub(funds, computeMaxCost(record, estimates[i].l1Fee))
			r.l1Fees[nonce] = estimates[i].l1Fee
			r.puts, nonce = append(r.puts, record), r.pool.findFreeNonce(nonce+1)
		}
		r.signAndStore()
	})
	for i, request := range r.requests {
		r.simulateCall(request.Call, funds, func(estimate costEstimate, err error) {
			estimates[i], errs[i] = estimate, err
			done()
		})
	}
}

func (r *round) newPricer() pricer {
	return pricer{networkName: r.network.Name, address: r.address, state: r.accountState, maxPrice: r.account.MaxPrice}
}

// simulateCall is estimateCall for a call whose value must not exceed funds.
func (r *round) simulateCall(call messages.Call, funds *big.Int, onResult func(costEstimate, error)) {
	if value := call.Value.Big(); value.Sign() > 0 && value.Cmp(funds) > 0 {
		onResult(costEstimate{}, r.newPricer().newFundsError(value))
		return
	}
	r.estimateCall(call, onResult)
}

// estimateCall returns the estimate of a provider group that satisfies the agreement rule, and agrees that call
// succeeds with similar gas. An agreed revert is a messages.RevertError.
//
// SECURITY: while the L1 data fees differ another provider is queried, so a single one can neither raise nor hide it.
func (d dependencies) estimateCall(call messages.Call, onResult func(costEstimate, error)) {
	from, rule := d.address, d.client.Rule
	query := providers.Query[chains.Simulation]{
		Name:     "simulate",
		Priority: rpc.PriorityDelivery,
		Read: func(ctx context.Context, reader chains.Reader, _ string) (chains.Simulation, error) {
			return reader.Simulate(ctx, from, call)
		},
		IsSufficient: func(responses []agreement.Response[chains.Simulation]) bool {
			return rule.FindGroup(responses, func(a, b chains.Simulation) bool {
				return areSimulationsSimilar(a, b) && (a.Revert != "" || isWithinFactorOfTwo(a.L1Fee, b.L1Fee))
			}) != nil
		},
	}
	d.client.Query(query, func(result providers.Result[chains.Simulation]) {
		switch group := rule.FindGroup(result.Responses, areSimulationsSimilar); {
		case group == nil:
			onResult(costEstimate{}, d.client.ErrorOf(result))
		case group[0].Value.Revert != "":
			text := fmt.Sprintf("the transaction would revert on %s: %s", d.network.Name, group[0].Value.Revert)
			onResult(costEstimate{}, messages.RevertError{
				PermanentError: messages.PermanentError(text), ID: group[0].Value.RevertID,
			})
		default:
			estimate := costEstimate{minGas: maxGas + 1}
			for _, response := range group {
				gas := min(response.Value.Gas, maxGas+1)
				estimate.minGas, estimate.maxGas = min(estimate.minGas, gas), max(estimate.maxGas, gas)
			}
			compareL1Fees := func(a, b chains.Simulation) int { return cmp.Compare(a.L1Fee, b.L1Fee) }
			highest, _ := rule.FindHighest(result.Responses, compareL1Fees) // found, since group satisfies the rule
			estimate.l1Fee = highest.L1Fee
			onResult(estimate, nil)
		}
	})
}
