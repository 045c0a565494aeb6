package sender

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

// version is the content of a transaction's next version, before it is signed.
type version struct {
	store.OutgoingTransaction
	// isCancellation selects an empty transaction, which only consumes the nonce.
	isCancellation bool
}

// differsFrom reports whether v would be signed to other bytes than the newest version of t.
func (v version) differsFrom(t *transaction) bool {
	return v.Gas != t.Gas || v.Price != t.Price || v.Tip != t.Tip || v.isCancellation != t.isCancellation()
}

// isReviewDue reports whether t's next version is to be planned now: after reviewInterval, or at once if the mempools
// agree on a rejection that says what to change.
func (t *transaction) isReviewDue(now, reviewInterval time.Duration) bool {
	result := t.result
	isAdjustmentKnown := result.Rejection == messages.RejectionGas || t.isBelowStatedMinimum()
	return now-t.reviewedAt >= reviewInterval ||
		t.broadcast == broadcastAnswered && result.isAgreed && result.isInNoPool() &&
			isAdjustmentKnown && !t.hasNoAdjustment
}

// isBelowStatedMinimum reports whether the mempools have stated a minimum price or tip that t does not offer.
func (t *transaction) isBelowStatedMinimum() bool {
	return t.result.MinPrice > t.Price || t.result.MinTip > t.Tip
}

// needsFeeBump reports whether a new version of t must pay more than the mempools' transaction: t, or another with its
// nonce.
func (t *transaction) needsFeeBump() bool {
	return t.result.Rejection == messages.RejectionNone || t.result.IsNonceOccupied
}

// isOutbidding reports whether t's next version would raise its fees without a stated minimum to reach.
func (t *transaction) isOutbidding() bool {
	return t.needsFeeBump() || t.result.Rejection == messages.RejectionPrice && !t.isBelowStatedMinimum()
}

// planFees returns t with the fees of its next version. isPossible is false if the mempools would require a fee bump of
// any new version, and none is allowed.
func (p pricer) planFees(t *transaction) (next store.OutgoingTransaction, isPossible bool) {
	next = t.OutgoingTransaction
	state := p.state
	state.Legacy = t.Legacy
	price, tip := suggestFees(state, p.maxPrice)
	switch {
	case t.needsFeeBump():
		return p.bumpFees(t)
	case t.result.Rejection == messages.RejectionPrice:
		next.Price, next.Tip = p.raiseFeesToMinimum(t)
	case t.result.Rejection == messages.RejectionFunds && t.result.isInNoPool() && 2*price <= t.Price:
		// No mempool holds the transaction, so a price from a past congestion need not be outbid.
		next.Price, next.Tip = price, tip
	case t.result.Rejection == messages.RejectionUnknown:
		// The cause may be anything, so the fees rise only to the suggested fees.
		next.Price, next.Tip = max(next.Price, price), max(next.Tip, tip)
	}
	return next, true
}

// raiseFeesToMinimum returns fees for t that reach the minimum which the mempools have stated or, without one, twice
// its tip. Neither exceeds p.maxPrice. If the stated minimum does, it returns t's fees.
func (p pricer) raiseFeesToMinimum(t *transaction) (price, tip uint64) {
	// minTipFraction is the reciprocal of the market price's share from which a negligible tip starts to double.
	const minTipFraction = 16
	if !t.isBelowStatedMinimum() && !t.result.isAgreed {
		// SECURITY: one provider's unspecific rejection must not double the fees up to the configured limit.
		p.maxPrice = min(p.maxPrice, max(maxPriceMultiple*p.state.Price, t.Price))
	}
	minPrice, minTip, baseFee := t.result.MinPrice, t.result.MinTip, getBaseFee(p.state)
	switch {
	case max(minPrice, minTip) > p.maxPrice:
		return t.Price, t.Tip
	case t.isBelowStatedMinimum():
		price = max(bumpFee(t.Price), minPrice, baseFee+minTip)
		tip = max(bumpFee(t.Tip), minTip, minPrice-min(baseFee, minPrice))
	default:
		tip = max(2*t.Tip, p.state.Price/minTipFraction, 1)
		price = max(bumpFee(t.Price), tip)
	}
	if t.Legacy {
		price = min(max(price, 2*p.state.Price, 1), p.maxPrice)
		return price, price
	}
	price = min(max(price, 2*baseFee+tip), p.maxPrice)
	return price, min(tip, price)
}

// planGas returns the gas limit of t's next version, at most gasCap. cost is empty if the simulation failed.
func planGas(t *transaction, cost costEstimate, gasCap uint64) uint64 {
	switch isRejected := t.result.Rejection == messages.RejectionGas; {
	case isRejected && t.result.IsGasTooHigh && cost.maxGas > 0:
		return min(t.Gas, cost.maxGas+cost.maxGas/8)
	case isRejected && t.result.IsGasTooHigh:
		return t.Gas
	case isRejected:
		return min(2*max(cost.maxGas, t.result.MinGas, t.Gas), gasCap)
	case cost.maxGas > t.Gas:
		return min(2*cost.maxGas, gasCap)
	}
	return t.Gas
}

// planVersion completes next, the result of planFees for t, with the result of simulating t's call. The version is a
// cancellation if the call would now revert or exceed limits: the nonce must still be used, or it would block every
// later transaction.
func (p pricer) planVersion(
	t *transaction, next store.OutgoingTransaction, limits requestLimits, cost costEstimate, simulationErr error,
) version {
	next.Raw = nil
	if t.isCancellation() && t.result.IsGasTooHigh {
		// It has inherited the call's gas limit. Some L2s need far more than params.TxGas for an empty transaction.
		next.Gas = min(t.Gas, max(t.Gas/2, params.TxGas))
		return version{next, true}
	}
	if simulationErr != nil {
		cost = costEstimate{minGas: t.Gas / 2, l1Fee: t.l1Fee}
	}
	isOverLimit := max(cost.minGas, t.result.MinGas) > limits.maxGas ||
		exceedsLimit(estimateCost(next, cost, p.state), limits.maxCost)
	// An empty transaction that the mempools accept instead of a call that they reject is kept.
	isCallRejected := t.cancellationCause != messages.RejectionNone && t.cancellationCause != t.result.Rejection
	if isOverLimit || messages.IsPermanentError(simulationErr) ||
		t.isCancellation() && (simulationErr != nil || isCallRejected) {
		return version{next, true}
	}
	next.Gas = planGas(t, cost, limits.maxGas)
	return version{next, false}
}

// mayDependOnCall reports whether an empty transaction with the same fees may avoid rejection.
func mayDependOnCall(rejection messages.Rejection) bool {
	return rejection == messages.RejectionGas || rejection == messages.RejectionForbidden ||
		rejection == messages.RejectionUnknown
}

// reviewTransactions plans the next version of those of unmined, which is sorted by nonce, whose review is due.
func (r *round) reviewTransactions(unmined []*transaction) {
	r.state = messages.SenderSimulating
	now, prices, isAfterRejected := r.ctx.Now(), r.newPricer(), false
	unmined = unmined[:min(len(unmined), maxPerRound)]
	done := role.NewJoin(len(unmined)+1, r.simulateRequests)
	for i, t := range unmined {
		// A higher price helps neither behind a rejected nonce, nor while the chain makes no blocks.
		if t.needsFeeBump() && isAfterRejected {
			t.reviewedAt = now
		}
		isAfterRejected = isAfterRejected || !t.needsFeeBump()
		next, isPossible := prices.planFees(t)
		if !isPossible || !t.isReviewDue(now, r.env.Intervals.Retry) || t.isOutbidding() && !r.hasNewBlock {
			done()
			continue
		}
		t.reviewedAt = now
		r.simulateCall(t.Call, r.accountState.Balance.Big(), func(cost costEstimate, err error) {
			if err == nil {
				t.l1Fee = cost.l1Fee
			}
			r.applyVersion(t, prices.planVersion(t, next, r.pool.findLimits(t), cost, err), i == 0)
			done()
		})
	}
	done()
}

// applyVersion queues next for storing if it changes t. Otherwise it sets t.hasNoAdjustment. If t is also the next to
// be mined, it is cancelled once to unblock the later requests, or else the requests with FailOnRejection fail.
func (r *round) applyVersion(t *transaction, next version, isNextToMine bool) {
	p, rejection := r.pool, t.result.Rejection
	isBlocking := isNextToMine && p.countUnmined()+len(p.pendingRequests) > 1
	if !next.differsFrom(t) && isBlocking && mayDependOnCall(rejection) && t.cancellationCause != rejection {
		next.isCancellation, t.cancellationCause = true, rejection
	}
	t.hasNoAdjustment = !next.differsFrom(t)
	switch {
	case !t.hasNoAdjustment:
		r.puts = append(r.puts, next.OutgoingTransaction)
		if rejection == messages.RejectionPrice && !t.needsFeeBump() {
			t.admissionPrice = next.Price
		}
		if next.isCancellation {
			r.cancelledNonces = append(r.cancelledNonces, t.Nonce)
		}
	case isNextToMine && !t.needsFeeBump() && !t.result.isTransientRejection():
		p.failBlockedRequests(r.newRejectionError(t))
	}
}

// failBlockedRequests sends err to the waiters of each unmined request that has FailOnRejection. The stored
// transactions stay, and the unsigned requests are dropped.
func (p *pool) failBlockedRequests(err error) {
	for _, t := range p.transactions {
		if !t.isMined() && p.limits[t.ID].failOnRejection {
			p.replyToWaiters(t.ID, messages.Inclusion{}, err)
		}
	}
	p.pendingRequests = slices.DeleteFunc(p.pendingRequests, func(request messages.SubmitTransaction) bool {
		if request.FailOnRejection {
			p.notifyWaiters(request.ID, messages.Inclusion{}, err)
		}
		return request.FailOnRejection
	})
}
