package ops

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/history"
)

// transferPage is the response of /transfers and /transfers/{id}.
type transferPage struct {
	history.Page
	// Now is the worker's clock, against which a client computes ages.
	Now time.Time `json:"now"`
}

// serveTransfers serves one page of the history, newest first unless the parameter order is "oldest".
func (v View) serveTransfers(w http.ResponseWriter, r *http.Request) {
	page, err := listTransfers(history.NewReader(v.Worker), r.URL.Query())
	writeHistoryResult(w, transferPage{page, time.Now()}, err)
}

// serveTransfer serves the transfers that a message ID or a transaction hash names.
func (v View) serveTransfer(w http.ResponseWriter, r *http.Request) {
	id, err := explain.ParseID(r.PathValue("id"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	transfers, err := history.NewReader(v.Worker).FindTransfers(id)
	writeHistoryResult(w, transferPage{history.Page{Transfers: transfers}, time.Now()}, err)
}

// writeHistoryResult writes result as JSON, or else err as text.
func writeHistoryResult[T any](w http.ResponseWriter, result T, err error) {
	switch _, isInputError := errors.AsType[*history.InputError](err); {
	case isInputError:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, "the history cannot be read: "+err.Error(), http.StatusServiceUnavailable)
	default:
		WriteJSON(w, http.StatusOK, result)
	}
}

// listTransfers runs the query that parameters describe.
//
// SECURITY: parameters are untrusted. The reader validates the filter, and bounds the page.
func listTransfers(reader history.Reader, parameters url.Values) (history.Page, error) {
	filter, request, err := parseListParameters(parameters)
	if err != nil {
		return history.Page{}, err
	}
	search := strings.TrimSpace(parameters.Get("search"))
	if search == "" {
		return reader.ListTransfers(filter, request)
	}
	if id, err := explain.ParseID(search); err == nil {
		transfers, err := reader.FindTransfers(id)
		return history.Page{Transfers: transfers}, err
	}
	if err := applySearch(reader, search, &filter); err != nil {
		return history.Page{}, err
	}
	page, err := reader.ListTransfers(filter, request)
	if inputErr, isInputError := errors.AsType[*history.InputError](err); isInputError && inputErr.Field == "token" {
		err = &history.InputError{Field: "search", Value: search,
			Problem: "expected one hash, a recipient's address, or a known network, route or token"}
	}
	return page, err
}

func parseListParameters(parameters url.Values) (filter history.Filter, request history.PageRequest, err error) {
	for _, stage := range strings.FieldsFunc(parameters.Get("stage"), func(r rune) bool { return r == ',' }) {
		filter.Stages = append(filter.Stages, explain.Stage(stage))
	}
	order := parameters.Get("order")
	if !slices.Contains([]string{"", "newest", "oldest"}, order) {
		return filter, request, &history.InputError{Field: "order", Value: order, Problem: "expected newest or oldest"}
	}
	filter.IsNewestFirst, request.Cursor = order != "oldest", parameters.Get("cursor")
	if limit := parameters.Get("limit"); limit != "" {
		request.Limit, err = strconv.Atoi(limit)
		if err != nil {
			return filter, request, &history.InputError{Field: "limit", Value: limit, Problem: "expected a number"}
		}
	}
	return filter, request, nil
}

// applySearch sets the field of filter that search names: a network, a route, a recipient, or else a token.
func applySearch(reader history.Reader, search string, filter *history.Filter) error {
	lowerCase := strings.ToLower(search)
	switch _, isNetwork := reader.Policy.Network(lowerCase); {
	case isNetwork:
		filter.Network = search
	case strings.HasPrefix(lowerCase, "iln_") || strings.Contains(search, "→") || strings.Contains(search, "->"):
		filter.Route = search
	case common.IsHexAddress(search):
		routes, err := reader.ListRoutes()
		if err != nil {
			return err
		}
		address := common.HexToAddress(search)
		hasToken := func(route history.Route) bool { return route.Address != nil && *route.Address == address }
		if slices.ContainsFunc(routes, hasToken) {
			filter.Token = search
		} else {
			filter.Recipient = search
		}
	default:
		filter.Token = search
	}
	return nil
}
