// Package history answers queries about past and pending transfers, from the store alone: it makes no RPC call, waits
// for no actor, and works on the store of a stopped worker too. The commands, the API and the status page all use it.
package history

import (
	"errors"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/view"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The default and the maximum number of items in a page.
const (
	DefaultLimit = 100
	MaxLimit     = 500
)

// Reader runs queries. It holds no state, and is safe for concurrent use. An error is an *InputError, or else comes
// from the store and may name a file.
type Reader struct {
	Store  *store.Store
	Policy chains.Policy
	// CurrentSetID returns the last observed validator set ID of network, or 0. If it is nil, only the stored
	// set of each route is used.
	CurrentSetID func(network string) uint64
}

// NewReader returns a reader of the running worker w. It is cheap: make one per request, since a reload changes the
// policy.
func NewReader(w *worker.Worker) Reader {
	return Reader{Store: w.Store(), Policy: w.Policy(), CurrentSetID: func(network string) uint64 {
		// The summary of an actor that has not started is zero.
		summary, _ := worker.Summary[messages.DestinationSummary](w, messages.DestinationPath(network))
		return summary.SetID
	}}
}

// Transfer is the JSON view of one transfer.
type Transfer struct {
	MessageID common.Hash `json:"messageId"`
	// TxHash is the source transaction. It is null if the transfer is known only from an imported attestation.
	TxHash *common.Hash  `json:"txHash"`
	Route  xita.RouteKey `json:"route"`
	// RouteLabel is a display name: "alpha → hub USDC". It contains the token's symbol.
	RouteLabel  string        `json:"routeLabel"`
	Source      string        `json:"source"`
	Destination string        `json:"destination"`
	Stage       explain.Stage `json:"stage"`
	// Reason says why an unattested transfer is not verified or not signed, if that is known.
	Reason string `json:"reason,omitempty"`
	Block  uint64 `json:"block"`
	view.Record

	position store.Position
}

// PageRequest selects one page of a list.
type PageRequest struct {
	// Cursor is the NextCursor of the previous page, or empty for the first.
	Cursor string `json:"cursor,omitempty"`
	// Limit is at most MaxLimit; 0 means DefaultLimit.
	Limit int `json:"limit,omitempty"`
}

// Page is one page of transfers.
type Page struct {
	Transfers []Transfer `json:"transfers"`
	// NextCursor is empty on the last page.
	NextCursor string `json:"nextCursor,omitempty"`
}

// ListTransfers returns one page of the transfers that match filter, in the order in which they were first seen. It
// includes those in a retry journal, which are not verified and have no amount.
func (r Reader) ListTransfers(filter Filter, request PageRequest) (Page, error) {
	q := r.newQuery()
	selection, err := q.compileFilter(filter)
	if err != nil {
		return Page{}, err
	}
	limit, err := resolveLimit(request.Limit)
	if err != nil {
		return Page{}, err
	}
	kind := cursorOldestFirst
	if filter.IsNewestFirst {
		kind = cursorNewestFirst
	}
	if request.Cursor != "" {
		var last store.Position
		if err := decodeCursor(request.Cursor, kind, last[:]); err != nil {
			return Page{}, err
		}
		selection.skipThrough(last)
	}

	// The journal is read first: a transfer that leaves it meanwhile is in the history by then.
	transfers := q.listUnverified(selection, limit+1)
	entries, err := r.Store.ListHistory(selection.HistoryQuery, limit+1)
	for i := range entries {
		transfers = append(transfers, q.describeEntry(&entries[i]))
	}
	if err := errors.Join(err, q.err); err != nil {
		return Page{}, err
	}
	slices.SortFunc(transfers, func(a, b Transfer) int { return selection.Compare(a.position, b.position) })
	page := Page{Transfers: view.EmptyIfNil(transfers[:min(limit, len(transfers))])}
	if len(transfers) > limit {
		page.NextCursor = encodeCursor(kind, transfers[limit-1].position[:])
	}
	return page, nil
}

// FindTransfers returns the transfer whose message ID is id, or up to MaxLimit transfers of the source transaction id.
// The result is empty if the worker knows of none.
func (r Reader) FindTransfers(id common.Hash) ([]Transfer, error) {
	q, transfers := r.newQuery(), []Transfer{}
	entries, err := r.Store.FindHistoryEntries(id, MaxLimit)
	for i := range entries {
		transfers = append(transfers, q.describeEntry(&entries[i]))
	}
	if len(entries) == 0 || entries[0].MessageID != id {
		q.visitUnverified(func(retry store.Retry) {
			c := retry.Observation.Candidate
			if (c.MessageID == id || c.TxHash == id) && len(transfers) < MaxLimit && !q.hasEntry(c) {
				transfers = append(transfers, q.describeRetry(retry))
			}
		})
	}
	return transfers, errors.Join(err, q.err)
}

// listUnverified returns the first limit journal records of selection whose messages are not in the history.
func (q *query) listUnverified(selection selection, limit int) (transfers []Transfer) {
	var retries []store.Retry
	compare := func(a, b store.Retry) int { return selection.Compare(a.Position(), b.Position()) }
	q.visitUnverified(func(retry store.Retry) {
		index, _ := slices.BinarySearchFunc(retries, retry, compare)
		if index < limit && q.matchesRetry(selection, retry) {
			retries = slices.Insert(retries[:min(len(retries), limit-1)], index, retry)
		}
	})
	for _, retry := range retries {
		transfers = append(transfers, q.describeRetry(retry))
	}
	return transfers
}

func (q *query) visitUnverified(visit func(store.Retry)) {
	q.recordError(q.Store.VisitRetries(func(retry store.Retry) bool {
		visit(retry)
		return true
	}))
}

func (q *query) matchesRetry(selection selection, retry store.Retry) bool {
	candidate := retry.Observation.Candidate
	return selection.Recipient == nil && selection.Contains(retry.Position()) &&
		(selection.Routes == nil || selection.Routes[candidate.Route]) &&
		selection.matchesStage(q.decideRetryStage(retry)) && !q.hasEntry(candidate)
}

func (q *query) hasEntry(candidate messages.Candidate) bool {
	_, found, err := q.Store.LoadHistoryEntry(candidate.Route, candidate.MessageID)
	q.recordError(err)
	return found
}

func (q *query) describeEntry(entry *store.HistoryEntry) Transfer {
	t := q.newTransfer(entry)
	t.Stage = q.decideStage(entry.Group())
	if t.Stage == explain.CannotSign {
		t.Reason = entry.UnsignedReason.String()
	}
	return t
}

func (q *query) describeRetry(retry store.Retry) Transfer {
	c := retry.Observation.Candidate
	t := q.newTransfer(&store.HistoryEntry{
		Position: retry.Position(), Route: c.Route, MessageID: c.MessageID, TxHash: c.TxHash, Block: c.Block,
	})
	t.Stage, t.Reason = q.decideRetryStage(retry), retry.Reason.String()
	return t
}

// newTransfer returns the view of entry, without its stage.
func (q *query) newTransfer(entry *store.HistoryEntry) Transfer {
	name := q.loadRouteName(entry.Route)
	t := Transfer{
		MessageID: entry.MessageID, Route: entry.Route, RouteLabel: name.Label, Source: name.Source,
		Destination: name.Destination, Block: entry.Block, Record: view.NewRecord(entry, name.Token),
		position: entry.Position,
	}
	if entry.TxHash != (common.Hash{}) {
		t.TxHash = new(entry.TxHash)
	}
	return t
}
