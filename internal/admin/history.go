package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/history"
)

// HistoryQuery is a method that needs only the store, and so works with the worker running or stopped.
type HistoryQuery[Request, Result any] struct {
	method Method[Request, historyResponse[Result]]
	run    func(history.Reader, Request) (Result, error)
}

// historyResponse carries a rejected input as a value, so that a command can distinguish it from a failure.
type historyResponse[Result any] struct {
	Result       Result              `json:"result"`
	InvalidInput *history.InputError `json:"invalidInput,omitempty"`
}

// TransfersRequest is the request of ListTransfers.
type TransfersRequest struct {
	Filter history.Filter      `json:"filter"`
	Page   history.PageRequest `json:"page"`
}

// SignaturesRequest is the request of ListSignatures.
type SignaturesRequest struct {
	Since time.Time           `json:"since,omitzero"`
	Until time.Time           `json:"until,omitzero"`
	Page  history.PageRequest `json:"page"`
}

// The queries of the transfer history.
var (
	ListTransfers = HistoryQuery[TransfersRequest, history.Page]{"transfers/list",
		func(r history.Reader, request TransfersRequest) (history.Page, error) {
			return r.ListTransfers(request.Filter, request.Page)
		}}
	ListSignatures = HistoryQuery[SignaturesRequest, history.SignaturePage]{"signatures/list",
		func(r history.Reader, request SignaturesRequest) (history.SignaturePage, error) {
			return r.ListSignatures(request.Since, request.Until, request.Page)
		}}
	ListRoutes = HistoryQuery[None, []history.Route]{"routes/list",
		func(r history.Reader, _ None) ([]history.Route, error) { return r.ListRoutes() }}
	SummarizeTransfers = HistoryQuery[history.Filter, []history.RouteTotal]{
		"transfers/summary", history.Reader.SummarizeTransfers,
	}
	FindTransfers = HistoryQuery[common.Hash, []history.Transfer]{"transfers/find", history.Reader.FindTransfers}
)

func (s *Server) registerHistoryQueries(mux *http.ServeMux) {
	ListTransfers.register(mux, s)
	ListSignatures.register(mux, s)
	ListRoutes.register(mux, s)
	SummarizeTransfers.register(mux, s)
	FindTransfers.register(mux, s)
}

func (q HistoryQuery[Request, Result]) register(mux *http.ServeMux, s *Server) {
	q.method.Handle(mux, func(_ context.Context, request Request) (response historyResponse[Result], err error) {
		response.Result, err = q.run(history.NewReader(s.Worker), request)
		if errors.As(err, &response.InvalidInput) {
			return response, nil
		}
		return response, err
	})
}

// Run queries the worker of cfg.DataDir, or else reads its store. cfg.Policy may be zero. The store is closed again
// before Run returns, so a command that waits for its output to be read does not keep a worker from starting.
func (q HistoryQuery[Request, Result]) Run(ctx context.Context, cfg config.Config, request Request) (Result, error) {
	response, err := q.method.Call(ctx, cfg.DataDir, request)
	if response.InvalidInput != nil {
		return response.Result, response.InvalidInput
	}
	if !errors.Is(err, ErrNotRunning) {
		return response.Result, err
	}
	db, err := datadir.OpenReadOnly(cfg.DataDir)
	if err != nil {
		return response.Result, err
	}
	defer db.Close()
	reader, err := newOfflineReader(store.New(db), cfg.Policy)
	if err != nil {
		return response.Result, err
	}
	return q.run(reader, request)
}

// newOfflineReader returns a reader of db. If policy has no networks, it uses those that are registered in db.
func newOfflineReader(db *store.Store, policy chains.Policy) (history.Reader, error) {
	if err := db.CheckHistory(); err != nil || len(policy.Networks) > 0 {
		return history.Reader{Store: db, Policy: policy}, err
	}
	identities, err := db.LoadNetworkIdentities()
	for _, identity := range identities {
		policy.Networks = append(policy.Networks, chains.Network{Name: identity.Name, Domain: identity.Domain})
	}
	return history.Reader{Store: db, Policy: policy}, err
}
