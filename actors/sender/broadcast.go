package sender

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// broadcastResult combines the answers of all providers' mempools to one version of a transaction. The zero value is
// that of a transaction that was accepted, or not sent yet.
type broadcastResult struct {
	messages.PoolAnswer
	// endpoint is the label of an endpoint that gave the answer.
	endpoint string
	// isAgreed is set if the providers that gave this rejection satisfy the agreement rule.
	isAgreed bool
	// isAcceptedElsewhere is set if some mempool accepted the transaction despite an agreed rejection.
	isAcceptedElsewhere bool
}

// isInNoPool reports whether every mempool that answered has rejected the transaction.
func (b broadcastResult) isInNoPool() bool {
	return b.Rejection != messages.RejectionNone && !b.isAcceptedElsewhere
}

// isTransientRejection reports whether the rejection is one that normally stops with the next block.
func (b broadcastResult) isTransientRejection() bool {
	return b.Rejection == messages.RejectionNonce || b.Rejection == messages.RejectionFull
}

var (
	// transactionRejections concern the transaction, so that honest mempools agree on them.
	transactionRejections = []messages.Rejection{
		messages.RejectionFunds, messages.RejectionGas, messages.RejectionPrice, messages.RejectionFull,
		messages.RejectionNonce,
	}
	// endpointRejections may concern only the endpoint that gives them.
	endpointRejections = []messages.Rejection{
		messages.RejectionUnknown, messages.RejectionForbidden, messages.RejectionUnreachable,
	}
)

// combineAnswers returns a rejection of the transaction on which a group satisfying rule agrees; or else acceptance, if
// any mempool accepted it; or else the most specific rejection.
//
// SECURITY: a single provider's rejection counts only if no pool accepts the transaction, and its stated minimum only
// if no other mempool states a lower one.
func combineAnswers(responses []agreement.Response[messages.PoolAnswer], rule agreement.Rule) broadcastResult {
	byRejection := map[messages.Rejection][]agreement.Response[messages.PoolAnswer]{}
	for _, response := range responses {
		byRejection[response.Value.Rejection] = append(byRejection[response.Value.Rejection], response)
	}
	isAccepted := len(byRejection[messages.RejectionNone]) > 0
	if isAccepted {
		delete(byRejection, messages.RejectionNonce) // A sequencer mines it before the other providers relay it.
	}
	for _, rejection := range transactionRejections {
		if group := byRejection[rejection]; rule.IsSatisfiedBy(rule.ListProviders(group)) {
			result := selectLowestMinimum(group)
			result.isAgreed, result.isAcceptedElsewhere = true, isAccepted
			return result
		}
	}
	if isAccepted {
		return broadcastResult{}
	}
	for _, rejection := range slices.Concat(transactionRejections, endpointRejections) {
		if group := byRejection[rejection]; len(group) > 0 {
			return selectLowestMinimum(group)
		}
	}
	return broadcastResult{Rejection: messages.RejectionUnreachable}
}

// selectLowestMinimum returns the answer in group that states the lowest minimum. An answer that states none is lowest.
func selectLowestMinimum(group []agreement.Response[messages.PoolAnswer]) broadcastResult {
	lowest := slices.MinFunc(group, func(a, b agreement.Response[messages.PoolAnswer]) int {
		x, y := a.Value, b.Value
		return cmp.Compare(max(x.MinPrice, x.MinTip, x.MinGas), max(y.MinPrice, y.MinTip, y.MinGas))
	})
	return broadcastResult{PoolAnswer: lowest.Value, endpoint: lowest.Endpoint}
}

// broadcastState is the progress of sending a transaction's newest version.
type broadcastState uint8

const (
	broadcastNotSent broadcastState = iota
	broadcastInFlight
	broadcastAnswered
)

// selectBroadcasts returns the transactions with updatedNonces, and the first of those that the mempools may lack.
func (r *round) selectBroadcasts(updatedNonces []uint64, now time.Duration) (selected []*transaction) {
	isStuck, limit := r.pool.isStuck(now), maxPerRound
	if isStuck {
		limit = guaranteedSlots
	}
	for _, t := range r.pool.transactions {
		if t.isMined() || t.Nonce < r.accountState.Nonce {
			continue
		}
		mayBeMissing := isStuck || t.Nonce >= r.accountState.PendingNonce || t.result.isInNoPool()
		isDue := t.broadcast == broadcastNotSent || now-t.broadcastAt >= r.env.Intervals.Rebroadcast ||
			t.broadcast == broadcastAnswered && t.result.isInNoPool() && t.result.isTransientRejection()
		if slices.Contains(updatedNonces, t.Nonce) || mayBeMissing && isDue && limit > 0 {
			selected = append(selected, t)
		}
		if mayBeMissing {
			limit--
		}
	}
	return selected
}

// broadcastTransactions sends the result of selectBroadcasts to every provider, and ends the round without waiting for
// the answers.
func (r *round) broadcastTransactions(updatedNonces []uint64) {
	defer r.onDone(nil)
	selected := r.selectBroadcasts(updatedNonces, r.ctx.Now())
	if len(selected) == 0 {
		return
	}
	var encoded [][]byte
	for _, t := range selected {
		t.broadcast, t.broadcastAt, encoded = broadcastInFlight, r.ctx.Now(), append(encoded, t.Raw)
	}
	query := providers.Query[[]messages.PoolAnswer]{
		Name:     "broadcast",
		Priority: rpc.PriorityDelivery,
		Read: func(ctx context.Context, reader chains.Reader, _ string) ([]messages.PoolAnswer, error) {
			return reader.Broadcast(ctx, encoded)
		},
		AskAll: true,
	}
	r.client.Query(query, func(result providers.Result[[]messages.PoolAnswer]) {
		for i, t := range selected {
			if !bytes.Equal(t.Raw, encoded[i]) {
				continue // A newer version has been sent since.
			}
			var answers []agreement.Response[messages.PoolAnswer]
			for _, response := range result.Responses {
				answers = append(answers, agreement.Response[messages.PoolAnswer]{
					Endpoint: response.Endpoint, Provider: response.Provider, Value: response.Value[i],
				})
			}
			t.broadcast, t.result = broadcastAnswered, combineAnswers(answers, r.client.Rule)
		}
		r.onBroadcastResults()
	})
}
