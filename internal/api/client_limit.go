package api

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	// burstSeconds is the size of a client's burst, in seconds of its rate.
	burstSeconds      = 2
	smallBodyBytes    = 32 << 10
	maxLargeBodies    = 32
	maxTrackedClients = 4096
)

// LimitClients rejects requests beyond each client's rate limit, and calls onDrop for each. Large request bodies and
// large results share a fixed capacity, which bounds the memory of all connections together.
func LimitClients(next http.Handler, requestsPerSecond int, onDrop func(reason string)) http.Handler {
	clients, _ := lru.New[string, *rate.Limiter](maxTrackedClients) // Fails only for a size below 1.
	slots, capacity := make(chan struct{}, maxLargeBodies), semaphore.NewWeighted(maxBufferedResponseBytes)
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		host := getClientHost(r)
		limiter, isKnown := clients.Get(host)
		if !isKnown {
			limiter = rate.NewLimiter(rate.Limit(requestsPerSecond), burstSeconds*requestsPerSecond)
			clients.Add(host, limiter)
		}
		if !limiter.Allow() {
			onDrop("client rate")
			rw.Header().Set("Retry-After", "1")
			http.Error(rw, fmt.Sprintf("over the limit of %d requests per second", requestsPerSecond),
				http.StatusTooManyRequests)
			return
		}
		body := &limitedBody{ReadCloser: r.Body, slots: slots}
		defer body.releaseSlot()
		reservation := &responseReservation{clientLimiter: limiter, capacity: capacity}
		defer reservation.release()
		limitedRequest := r.WithContext(context.WithValue(r.Context(), reservationKey{}, reservation))
		limitedRequest.Body = body
		next.ServeHTTP(rw, limitedRequest)
	})
}

func getClientHost(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // Clients without an address share their limits.
	return host
}

// limitedBody is a request body that must hold one of slots to be read beyond smallBodyBytes. The listener's timeouts
// bound how long a slot is held.
type limitedBody struct {
	io.ReadCloser
	slots     chan struct{}
	bytesRead int
	hasSlot   bool
}

func (b *limitedBody) Read(p []byte) (int, error) {
	if b.bytesRead > smallBodyBytes && !b.hasSlot {
		b.slots <- struct{}{}
		b.hasSlot = true
	}
	n, err := b.ReadCloser.Read(p)
	b.bytesRead += n
	return n, err
}

func (b *limitedBody) releaseSlot() {
	if b.hasSlot {
		<-b.slots
	}
}
