package sender

import (
	"fmt"
	"time"

	"github.com/trestle/trestle/messages"
)

// isRejected reports whether the mempools' rejection of t is to be shown at the time now. A transient one is shown only
// once t is stuck.
func (p *pool) isRejected(t *transaction, now time.Duration) bool {
	if t.isMined() || t.result.Rejection == messages.RejectionNone {
		return false
	}
	isTransient := t.result.isAcceptedElsewhere || t.result.isTransientRejection() ||
		t.result.Rejection == messages.RejectionUnreachable
	return !isTransient || now-t.unminedSince >= p.stuckTimeout
}

// updateSummary derives the summary's transaction fields from the pool, and logs a new rejection.
func (s *sender) updateSummary() {
	p, now, summary := s.pool, s.ctx.Now(), &s.summary
	previous := summary.Rejection
	summary.UnminedCount, summary.IsStuck = p.countUnmined(), p.isStuck(now)
	summary.IsChainStalled = summary.IsStuck && now-p.headSeenAt >= p.stuckTimeout && s.roundErr == nil
	summary.Rejected, summary.Rejection, summary.LastError = 0, messages.RejectionNone, ""
	for _, t := range p.transactions {
		if !p.isRejected(t, now) {
			continue
		}
		if summary.Rejected == 0 {
			summary.Rejection, summary.LastError = t.result.Rejection, s.newRejectionError(t).Error()
		}
		summary.Rejected++
	}
	if summary.Rejection != previous && summary.Rejected > 0 {
		s.ctx.Log().Warn("the pools reject a transaction", "rejection", summary.Rejection, "error", summary.LastError)
	}
	switch {
	case s.roundErr != nil:
		summary.LastError = s.roundErr.Error()
	case summary.Rejected > 0:
	case summary.IsChainStalled:
		summary.LastError = fmt.Sprintf(
			"%s has made no block after %d: a transaction is waiting at an unchanged price", s.network.Name, p.head)
	case summary.IsStuck:
		summary.LastError = "a transaction is waiting for a block"
	}
}

// newRejectionError describes the mempools' rejection of t, and its remedy.
func (d dependencies) newRejectionError(t *transaction) error {
	result, source := t.result, ""
	if result.endpoint != "" {
		source = fmt.Sprintf(" (endpoint=%s status=%d code=%d)", result.endpoint, result.HTTPStatus, result.RPCCode)
	}
	return fmt.Errorf("the pools of %s reject the transaction with nonce %d: %s: %s%s",
		d.network.Name, t.Nonce, result.Rejection, d.describeRemedy(t), source)
}

func (d dependencies) describeRemedy(t *transaction) string {
	result, maxPrice := t.result, d.account.MaxPrice
	switch minimum := max(result.MinPrice, result.MinTip); {
	case result.Rejection == messages.RejectionFunds:
		return fmt.Sprintf("insufficient funds: it requires %s wei; fund account %s",
			computeMaxCost(t.OutgoingTransaction, t.l1Fee), d.address)
	case result.IsNonceOccupied:
		return fmt.Sprintf("they hold another with that nonce, which %d wei per gas does not replace", t.Price)
	case minimum > maxPrice:
		return fmt.Sprintf("they require %d wei per gas, and max_gas_price_gwei allows %d wei", minimum, maxPrice)
	case result.Rejection == messages.RejectionPrice:
		return fmt.Sprintf("it is underpriced at %d wei per gas with a tip of %d; max_gas_price_gwei allows %d wei",
			t.Price, t.Tip, maxPrice)
	case result.IsGasTooHigh:
		return fmt.Sprintf("its gas limit of %d is too high", t.Gas)
	case result.Rejection == messages.RejectionGas:
		return fmt.Sprintf("its gas limit of %d is too low", t.Gas)
	case result.Rejection == messages.RejectionNonce:
		return fmt.Sprintf("they expect another nonce; check that nothing else uses account %s", d.address)
	case result.Rejection == messages.RejectionFull:
		return "they are full; it is sent again"
	case result.Rejection == messages.RejectionForbidden:
		return "it is not allowed; configure an endpoint that accepts eth_sendRawTransaction from this account"
	case result.Rejection == messages.RejectionUnreachable:
		return "no endpoint answers eth_sendRawTransaction; it is sent again"
	}
	return "the error is not recognized; it is sent again at the market price"
}
