package ops

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"
)

const (
	// maxTreeWalks bounds the concurrent requests that walk the actor tree, and so the CPU that monitoring can take.
	maxTreeWalks = 2
	// maxHistoryQueries bounds the concurrent requests that read the transfer history.
	maxHistoryQueries = 4
	// writeBufferSize is how much of a streamed response is buffered.
	writeBufferSize = 64 << 10
)

// newLimitedRegistrar returns a function that adds handlers to mux, of which at most maxConcurrent run at once.
func newLimitedRegistrar(mux *http.ServeMux, maxConcurrent int) func(pattern string, handle http.HandlerFunc) {
	semaphore := make(chan struct{}, maxConcurrent)
	return func(pattern string, handle http.HandlerFunc) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			select {
			case semaphore <- struct{}{}:
				defer func() { <-semaphore }()
				handle(w, r)
			case <-r.Context().Done():
			}
		})
	}
}

// Register adds the read-only endpoints to a mux.
func (v View) Register(mux *http.ServeMux, metrics prometheus.Gatherer) {
	handleTreeWalk, handleQuery := newLimitedRegistrar(mux, maxTreeWalks), newLimitedRegistrar(mux, maxHistoryQueries)
	// The health probes bypass maxTreeWalks, so that a slow client cannot make them fail. Concurrent probes share one
	// tree walk.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n") // Fails only if the client has disconnected.
	})
	var probeGroup singleflight.Group
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		// The function never fails.
		result, _, _ := probeGroup.Do("", func() (any, error) { return v.getActorStatus().Readiness, nil })
		if readiness := result.(Readiness); readiness.IsReady {
			WriteJSON(w, http.StatusOK, readiness)
		} else {
			WriteJSON(w, http.StatusServiceUnavailable, readiness)
		}
	})
	handleTreeWalk("GET /metrics", func(w http.ResponseWriter, _ *http.Request) { v.serveMetrics(w, metrics) })
	handleTreeWalk("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		WriteJSON(w, http.StatusOK, v.GetStatus())
	})
	handleTreeWalk("GET /actors", func(w http.ResponseWriter, r *http.Request) {
		maxRoutes, err := strconv.Atoi(cmp.Or(r.FormValue("routes"), "0"))
		if err != nil || maxRoutes < 0 {
			http.Error(w, "routes must be a count, or 0 for all", http.StatusBadRequest)
			return
		}
		writeJSONHeader(w, http.StatusOK)
		// Fails only if the client has disconnected.
		_ = v.WriteActors(w, ActorQuery{Path: r.FormValue("path"), MaxRoutes: maxRoutes})
	})
	handleQuery("GET /transfers", v.serveTransfers)
	handleQuery("GET /transfers/{id}", v.serveTransfer)
	handleQuery("GET /activity", v.newActivityHandler())
	mux.HandleFunc("GET /{$}", servePage)
	mux.HandleFunc("GET /page/{file}", servePage)
}

// WriteJSON writes value as a JSON response with the HTTP status code status.
func WriteJSON[T any](w http.ResponseWriter, status int, value T) {
	writeJSONHeader(w, status)
	_ = json.NewEncoder(w).Encode(value) // Fails only if the client has disconnected.
}

func writeJSONHeader(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
}
