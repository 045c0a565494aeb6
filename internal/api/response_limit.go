package api

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// Limits on large results. The JSON-RPC library copies each result, and buffers the copy until the client has read it.
const (
	maxBufferedResponseBytes = 64 << 20
	smallResponseBytes       = 32 << 10
	// bytesPerRequest is the result size that counts as one more request against the client's rate limit.
	bytesPerRequest = 64 << 10
	cacheTTLPerByte = time.Microsecond
	maxCacheTTL     = time.Second

	// maxQueryTimeShare is the share of the time for which one client's history queries may run.
	maxQueryTimeShare = 0.5

	errResponseLimit rpcError = "too many long results; retry later"
	errQueryLimit    rpcError = "too many history queries; retry later"
)

// GetILNIndexerStatus returns the health snapshot, which grows with the routes.
func (x *xgrService) GetILNIndexerStatus(ctx context.Context) (json.RawMessage, error) {
	status, err := x.indexerStatus.get()
	if err != nil {
		return nil, err
	}
	if !reserveResponseBytes(ctx, len(status)) {
		return nil, errResponseLimit
	}
	return status, nil
}

// resultCache caches the result of encode, with a TTL proportional to its length. A small result is therefore always
// fresh, and the CPU time spent encoding is bounded at any request rate.
type resultCache struct {
	encode func() ([]byte, error)

	mu        sync.Mutex
	result    json.RawMessage
	expiresAt time.Time
}

func (c *resultCache) get() (json.RawMessage, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); !now.Before(c.expiresAt) {
		result, err := c.encode()
		if err != nil {
			return nil, err
		}
		c.result, c.expiresAt = result, now.Add(min(time.Duration(len(result))*cacheTTLPerByte, maxCacheTTL))
	}
	return c.result, nil
}

// responseReservation is one request's share of its client's rate limit and of the response buffer capacity that all
// clients share.
type responseReservation struct {
	clientLimiter *rate.Limiter
	capacity      *semaphore.Weighted
	reservedBytes int64
	// totalBytes is the size of all of the request's results so far.
	totalBytes int
}

type reservationKey struct{}

// reserveNextRequest waits until the client of the WebSocket connection of ctx may make another request. It returns the
// context of that request, and a function that releases its results.
func reserveNextRequest(ctx context.Context) (_ context.Context, release func(), _ error) {
	connection, isLimited := ctx.Value(reservationKey{}).(*responseReservation)
	if !isLimited {
		return ctx, func() {}, nil
	}
	next := &responseReservation{clientLimiter: connection.clientLimiter, capacity: connection.capacity}
	return context.WithValue(ctx, reservationKey{}, next), next.release, next.clientLimiter.Wait(ctx)
}

// runCharged runs query, and charges its duration to the rate limit of the client of ctx. It returns false, and does
// not run query, while that client is in debt.
func runCharged(ctx context.Context, query func()) bool {
	r, isLimited := ctx.Value(reservationKey{}).(*responseReservation)
	if isLimited && r.clientLimiter.Tokens() <= -1 {
		return false
	}
	startedAt := time.Now()
	query()
	if isLimited {
		requests := time.Since(startedAt).Seconds() * float64(r.clientLimiter.Limit()) / maxQueryTimeShare
		r.clientLimiter.ReserveN(time.Now(), min(int(requests), r.clientLimiter.Burst()))
	}
	return true
}

// reserveResponseBytes reports whether the request of ctx may return another result of size bytes. A response within
// smallResponseBytes never waits for large ones.
func reserveResponseBytes(ctx context.Context, size int) bool {
	r, isLimited := ctx.Value(reservationKey{}).(*responseReservation)
	if !isLimited {
		return true
	}
	r.totalBytes += size
	return r.totalBytes <= smallResponseBytes || r.reserve(ctx, int64(size))
}

// reserve acquires size bytes of capacity. It blocks only while the request holds none, so that batches cannot
// deadlock.
func (r *responseReservation) reserve(ctx context.Context, size int64) bool {
	size = min(size, maxBufferedResponseBytes)
	requests := (r.reservedBytes+size)/bytesPerRequest - r.reservedBytes/bytesPerRequest
	// Under a low configured rate a large result would exceed the burst, and so never be served.
	requests = min(requests, int64(r.clientLimiter.Burst()/burstSeconds))
	switch {
	case !r.clientLimiter.AllowN(time.Now(), int(requests)),
		r.reservedBytes == 0 && r.capacity.Acquire(ctx, size) != nil,
		r.reservedBytes > 0 && !r.capacity.TryAcquire(size):
		return false
	}
	r.reservedBytes += size
	return true
}

func (r *responseReservation) release() { r.capacity.Release(r.reservedBytes) }
