package ops

import (
	"net/http"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/internal/explain"
)

// An explanation costs RPC calls, so all clients of the ops listener share one rate limit.
const (
	explainInterval = 2 * time.Second
	explainBurst    = 10
)

// NewExplainHandler returns the handler of GET /explain?id=HASH.
func NewExplainHandler(runningWorker *worker.Worker) http.HandlerFunc {
	limiter := rate.NewLimiter(rate.Every(explainInterval), explainBurst)
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := explain.ParseID(r.URL.Query().Get("id"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if !limiter.Allow() {
			w.Header().Set("Retry-After", strconv.Itoa(int(explainInterval.Seconds())))
			http.Error(w, "too many requests: retry in "+explainInterval.String(), http.StatusTooManyRequests)
			return
		}
		explanation, err := explain.Explain(r.Context(), runningWorker, id)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		WriteJSON(w, http.StatusOK, explanation)
	}
}
