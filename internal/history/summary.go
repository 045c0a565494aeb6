package history

import (
	"errors"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/view"
	"github.com/trestle/trestle/messages/xita"
)

// RouteTotal sums the matching transfers of one route. Amounts are decimal numbers of base units, and omit the
// transfers whose amount is not known.
type RouteTotal struct {
	RouteName
	Count              uint64                   `json:"count"`
	Amount             string                   `json:"amount"`
	UnknownAmountCount uint64                   `json:"unknownAmountCount"`
	Undelivered        uint64                   `json:"undelivered"`
	UndeliveredAmount  string                   `json:"undeliveredAmount"`
	OldestUndelivered  time.Time                `json:"oldestUndelivered,omitzero"`
	Stages             map[explain.Stage]uint64 `json:"stages"`

	amount, undeliveredAmount *big.Int
}

// SummarizeTransfers returns the totals of each route with a transfer that matches filter, in the order of their keys.
// Unlike a page, it takes time in proportion to the number of matches.
func (r Reader) SummarizeTransfers(filter Filter) ([]RouteTotal, error) {
	q := r.newQuery()
	selection, err := q.compileFilter(filter)
	if err != nil {
		return nil, err
	}
	byRoute := map[xita.RouteKey]*RouteTotal{}
	addToRoute := func(route xita.RouteKey, stage explain.Stage, subtotal store.HistoryTotal) {
		if byRoute[route] == nil {
			byRoute[route] = &RouteTotal{
				RouteName: q.loadRouteName(route), Stages: map[explain.Stage]uint64{},
				amount: new(big.Int), undeliveredAmount: new(big.Int),
			}
		}
		byRoute[route].add(stage, subtotal)
	}
	q.visitUnverified(func(retry store.Retry) {
		if q.matchesRetry(selection, retry) {
			subtotal := store.HistoryTotal{
				Count: 1, UnknownAmountCount: 1, Amount: new(big.Int), Oldest: retry.Position(),
			}
			addToRoute(retry.Observation.Candidate.Route, q.decideRetryStage(retry), subtotal)
		}
	})
	subtotals, err := r.Store.SumHistory(selection.HistoryQuery)
	for _, subtotal := range subtotals {
		addToRoute(subtotal.Group.Route, q.decideStage(subtotal.Group), subtotal)
	}
	totals := []RouteTotal{}
	for _, route := range slices.SortedFunc(maps.Keys(byRoute), xita.RouteKey.Compare) {
		total := *byRoute[route]
		total.Amount, total.UndeliveredAmount = total.amount.String(), total.undeliveredAmount.String()
		totals = append(totals, total)
	}
	return totals, errors.Join(err, q.err)
}

func (t *RouteTotal) add(stage explain.Stage, subtotal store.HistoryTotal) {
	t.Count += subtotal.Count
	t.UnknownAmountCount += subtotal.UnknownAmountCount
	t.Stages[stage] += subtotal.Count
	t.amount.Add(t.amount, subtotal.Amount)
	if !isAwaitingDelivery(stage) {
		return
	}
	t.Undelivered += subtotal.Count
	t.undeliveredAmount.Add(t.undeliveredAmount, subtotal.Amount)
	seenAt := view.NewTime(subtotal.Oldest.UnixMilli())
	if t.OldestUndelivered.IsZero() || seenAt.Before(t.OldestUndelivered) {
		t.OldestUndelivered = seenAt
	}
}
