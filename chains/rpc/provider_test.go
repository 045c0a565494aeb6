package rpc_test

import (
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/trestle/trestle/chains/rpc"
)

// providerLatency is the mean round-trip time of a fakeProvider.
const providerLatency = 150 * time.Millisecond

// limitFunc reports whether a provider accepts callCount calls now.
type limitFunc func(callCount int) bool

func newTokenBucket(perSecond float64, burst int) limitFunc {
	bucket := rate.NewLimiter(rate.Limit(perSecond), burst)
	return func(callCount int) bool { return bucket.AllowN(time.Now(), callCount) }
}

// newFixedWindow accepts capacity calls per window. Throttled calls count against it too.
func newFixedWindow(capacity int, window time.Duration) limitFunc {
	var start time.Time
	var usedCount int
	return func(callCount int) bool {
		if current := time.Now().Truncate(window); current != start {
			start, usedCount = current, 0
		}
		usedCount += callCount
		return usedCount <= capacity
	}
}

type receivedCall struct {
	receivedAt  time.Time
	method      string
	isThrottled bool
}

// fakeProvider is an http.RoundTripper for synctest bubbles. It echoes each call's parameter. The method "hang" is
// never answered, and the method "throttled" is always throttled.
type fakeProvider struct {
	limit limitFunc
	// isPerCall throttles single calls of a batch under HTTP 200, instead of the whole request with HTTP 429.
	isPerCall  bool
	retryAfter string

	mu       sync.Mutex
	random   *rand.Rand
	received []receivedCall
}

func (p *fakeProvider) newClient(budget float64) *rpc.Client {
	p.random = rand.New(rand.NewPCG(1, 2))
	client := rpc.New(rpc.Config{Label: "main", URL: "http://127.0.0.1", Budget: budget})
	client.SetTransport(p)
	return client
}

func (p *fakeProvider) RoundTrip(request *http.Request) (*http.Response, error) {
	type call struct {
		ID     int
		Method string
		Params []int
	}
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	isBatch := body[0] == '['
	if !isBatch {
		body = []byte("[" + string(body) + "]")
	}
	var calls []call
	if err := json.Unmarshal(body, &calls); err != nil {
		return nil, err
	}
	if calls[0].Method == "hang" {
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	p.mu.Lock()
	jitter := time.Duration(p.random.Int64N(int64(40 * time.Millisecond)))
	p.mu.Unlock()
	time.Sleep(providerLatency/2 - 20*time.Millisecond + jitter)

	recorder := httptest.NewRecorder()
	var responses []object
	p.mu.Lock()
	isRejected := p.limit != nil && !p.isPerCall && !p.limit(len(calls))
	for _, c := range calls {
		isThrottled := isRejected || c.Method == "throttled" || p.isPerCall && !p.limit(1)
		p.received = append(p.received, receivedCall{time.Now(), c.Method, isThrottled})
		if isThrottled {
			responses = append(responses, newErrorResponse(c.ID, -32007, "10/second request limit reached"))
		} else {
			responses = append(responses, object{"id": c.ID, "result": c.Params[0]})
		}
	}
	p.mu.Unlock()
	switch {
	case isRejected:
		recorder.Header().Set("Retry-After", p.retryAfter)
		recorder.WriteHeader(http.StatusTooManyRequests)
	case isBatch:
		err = json.NewEncoder(recorder).Encode(responses)
	default:
		err = json.NewEncoder(recorder).Encode(responses[0])
	}
	time.Sleep(providerLatency / 2)
	return recorder.Result(), err
}

// countCalls counts the calls received since start whose method is method, or any if method is empty.
func (p *fakeProvider) countCalls(start time.Time, method string) (acceptedCount, throttledCount int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, call := range p.received {
		switch {
		case call.receivedAt.Before(start) || method != "" && call.method != method:
		case call.isThrottled:
			throttledCount++
		default:
			acceptedCount++
		}
	}
	return acceptedCount, throttledCount
}

// startLoad sends batches of batchSize calls in a loop until the test ends, and fails it on any error or wrong result.
func startLoad(t *testing.T, client *rpc.Client, priority rpc.Priority, method string, batchSize int) {
	ctx := rpc.WithPriority(t.Context(), priority)
	var group sync.WaitGroup
	t.Cleanup(group.Wait)
	group.Go(func() {
		for ctx.Err() == nil {
			requests, results := newEchoRequests(batchSize)
			for _, request := range requests {
				request.Method = method
			}
			err := client.Batch(ctx, requests)
			for i, request := range requests {
				if ctx.Err() == nil && (err != nil || request.Err != nil || results[i] != 100+i) {
					t.Errorf("call %d: result %d, error %v, batch error %v", i, results[i], request.Err, err)
					return
				}
			}
		}
	})
}

// measureCall makes one call and returns its duration.
func measureCall(ctx context.Context, client *rpc.Client, method string) (time.Duration, error) {
	start := time.Now()
	err := client.Call(ctx, new(int), method, []int{1})
	return time.Since(start), err
}
