package provider

import (
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// Counters holds totals of calls. Every call of a batch counts.
type Counters struct {
	// Calls includes the throttled ones.
	Calls int `json:"calls"`
	// Throttled is the number of calls that were answered with HTTP 429.
	Throttled int `json:"throttled"`
}

// Add returns the sum of c and other.
func (c Counters) Add(other Counters) Counters {
	return Counters{Calls: c.Calls + other.Calls, Throttled: c.Throttled + other.Throttled}
}

// Counters returns the totals of the named clients, or of all if none is named.
func (p *Provider) Counters(clients ...string) Counters {
	p.mu.Lock()
	defer p.mu.Unlock()
	var sum Counters
	for client, calls := range p.calls {
		if len(clients) == 0 || slices.Contains(clients, client) {
			sum = sum.Add(Counters{Calls: calls.Total(), Throttled: p.throttled[client]})
		}
	}
	return sum
}

// tryAcquireTokens reports whether faults allow client a request of callCount calls, and counts them as throttled if
// not.
func (p *Provider) tryAcquireTokens(faults Faults, client string, callCount int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	isAllowed := !faults.Throttle
	if isAllowed && faults.RateLimit > 0 {
		if limiter := p.limiters[client]; limiter == nil || limiter.Burst() != faults.RateLimit {
			p.limiters[client] = rate.NewLimiter(rate.Limit(faults.RateLimit), faults.RateLimit)
		}
		isAllowed = p.limiters[client].AllowN(time.Now(), callCount)
	}
	if !isAllowed {
		p.throttled[client] += callCount
	}
	return isAllowed
}

func writeRateLimitError(w http.ResponseWriter, faults Faults) {
	if faults.Proxyd {
		writeReply(w, http.StatusTooManyRequests,
			newErrorReply(nil, &rpcError{Code: -32016, Message: "over rate limit"}))
		return
	}
	w.Header().Set("Retry-After", "1")
	writeReply(w, http.StatusTooManyRequests,
		newErrorReply(nil, &rpcError{Code: -32005, Message: "rate limit exceeded"}))
}
