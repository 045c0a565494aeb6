package rpc_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trestle/trestle/chains/rpc"
)

func TestLearnedRateConverges(t *testing.T) {
	type load struct {
		priority  rpc.Priority
		batchSize int
	}
	loads := map[string][]load{
		"signing batches":  {{rpc.PrioritySigning, 300}},
		"backfill batches": {{rpc.PriorityBackfill, 300}},
		"single calls":     {{rpc.PriorityBackfill, 1}, {rpc.PriorityBackfill, 1}, {rpc.PriorityBackfill, 1}},
		"mixed":            {{rpc.PrioritySigning, 2}, {rpc.PriorityBackfill, 8}, {rpc.PriorityReview, 600}},
	}
	for _, limit := range []int{2, 10, 25} {
		for providerName, newProvider := range map[string]func() *fakeProvider{
			"token bucket": func() *fakeProvider { return &fakeProvider{limit: newTokenBucket(float64(limit), limit)} },
			"large burst": func() *fakeProvider {
				return &fakeProvider{limit: newTokenBucket(float64(limit), 5*limit)}
			},
			"fixed window": func() *fakeProvider { return &fakeProvider{limit: newFixedWindow(limit, time.Second)} },
			"per call": func() *fakeProvider {
				return &fakeProvider{limit: newFixedWindow(limit, time.Second), isPerCall: true}
			},
		} {
			for loadName, loads := range loads {
				if loadName == "single calls" && limit > 10 {
					continue // three sequential callers cannot reach the limit
				}
				t.Run(fmt.Sprintf("%d/%s/%s", limit, providerName, loadName), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						const seconds = 300
						provider := newProvider()
						client := provider.newClient(0)
						for _, l := range loads {
							startLoad(t, client, l.priority, "echo", l.batchSize)
						}
						time.Sleep(time.Minute)
						start := time.Now()
						time.Sleep(seconds * time.Second)
						accepted, throttled := provider.countCalls(start, "")
						throttledShare := float64(throttled) / float64(accepted+throttled)
						utilization := float64(accepted) / float64(limit*seconds)
						t.Logf("throttled %.2f%%, utilization %.0f%%", 100*throttledShare, 100*utilization)
						if throttledShare >= 0.02 || utilization < 0.7 {
							t.Error("expected under 2% throttled and at least 70% utilization")
						}
					})
				})
			}
		}
	}
}

func TestBudgetIsNotExceededInAnySecond(t *testing.T) {
	for _, budget := range []float64{0.5, 1, 2.5, 10, 25} {
		synctest.Test(t, func(t *testing.T) {
			provider := &fakeProvider{}
			client := provider.newClient(budget)
			start := time.Now()
			startLoad(t, client, rpc.PrioritySigning, "echo", 50)
			startLoad(t, client, rpc.PriorityReview, "echo", 50)
			time.Sleep(time.Minute)
			accepted, _ := provider.countCalls(start, "")
			if float64(accepted) > 60*budget || float64(accepted) < 42*budget {
				t.Errorf("budget %v: %d calls in a minute", budget, accepted)
			}
			provider.mu.Lock()
			defer provider.mu.Unlock()
			capacity := max(1, int(budget))
			for i, call := range provider.received[capacity:] {
				if interval := call.receivedAt.Sub(provider.received[i].receivedAt); interval < time.Second {
					t.Fatalf("budget %v: %d calls within %s", budget, capacity+1, interval)
				}
			}
		})
	}
}

func TestSigningCallPrecedesQueuedBackgroundCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := (&fakeProvider{}).newClient(10)
		for priority := rpc.PriorityBackfill; priority < rpc.PriorityCount; priority++ {
			startLoad(t, client, priority, "echo", 2000)
		}
		for range 50 {
			time.Sleep(1234 * time.Millisecond)
			if elapsed, err := measureCall(t.Context(), client, "echo"); err != nil || elapsed > providerLatency*5/4 {
				t.Fatalf("signing call took %s: %v", elapsed, err)
			}
		}
	})
}

func TestBackgroundCallsCannotHoldEverySlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := (&fakeProvider{}).newClient(0)
		for range 3 * rpc.MaxInFlight {
			go func() { _, _ = measureCall(rpc.WithPriority(t.Context(), rpc.PriorityBackfill), client, "hang") }()
		}
		synctest.Wait()
		if elapsed, err := measureCall(t.Context(), client, "echo"); err != nil || elapsed > providerLatency*5/4 {
			t.Errorf("signing call took %s: %v", elapsed, err)
		}
	})
}

func TestNoPriorityStarves(t *testing.T) {
	for _, highest := range []rpc.Priority{rpc.PrioritySigning, rpc.PriorityBackfill} {
		synctest.Test(t, func(t *testing.T) {
			provider := &fakeProvider{}
			client := provider.newClient(10)
			start := time.Now()
			for priority := highest; priority < rpc.PriorityCount; priority++ {
				startLoad(t, client, priority, fmt.Sprint(priority), 2000)
			}
			time.Sleep(2 * time.Minute)
			highestCount, _ := provider.countCalls(start, fmt.Sprint(highest))
			for priority := highest + 1; priority < rpc.PriorityCount; priority++ {
				if count, _ := provider.countCalls(start, fmt.Sprint(priority)); count < 20 || count > highestCount {
					t.Errorf("priority %d made %d calls, priority %d made %d", priority, count, highest, highestCount)
				}
			}
		})
	}
}

func TestThrottledCallIsRetriedAfterRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := (&fakeProvider{limit: newTokenBucket(0.2, 1), retryAfter: "5"}).newClient(0)
		for _, expected := range []time.Duration{0, 5 * time.Second} {
			elapsed, err := measureCall(t.Context(), client, "echo")
			if err != nil || elapsed.Truncate(time.Second) != expected {
				t.Errorf("call took %s, expected %s: %v", elapsed, expected, err)
			}
		}
	})
}

func TestPersistentThrottlingFailsAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var isHealthy atomic.Bool
		client := (&fakeProvider{limit: func(int) bool { return isHealthy.Load() }}).newClient(0)
		start := time.Now()
		requests, _ := newEchoRequests(5000)
		err := client.Batch(t.Context(), requests)
		if rpc.ClassOf(err) != rpc.RateLimited || requests[4999].Err == nil || time.Since(start) > 20*time.Second {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
		time.Sleep(time.Minute)
		if elapsed, err := measureCall(t.Context(), client, "echo"); err == nil || elapsed > time.Second {
			t.Errorf("got %v after %s, expected a failure without retries", err, elapsed)
		}
		isHealthy.Store(true)
		start = time.Now()
		if err := client.Batch(t.Context(), requests); err != nil || time.Since(start) > 30*time.Second {
			t.Errorf("after recovery: %v in %s", err, time.Since(start))
		}
	})
}

func TestAlwaysThrottledCallKeepsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := &fakeProvider{}
		client := provider.newClient(0)
		start := time.Now()
		startLoad(t, client, rpc.PrioritySigning, "echo", 1)
		_, err := measureCall(rpc.WithPriority(t.Context(), rpc.PriorityBackfill), client, "throttled")
		_, attemptCount := provider.countCalls(start, "throttled")
		if rpc.ClassOf(err) != rpc.RateLimited || attemptCount != rpc.MaxAttempts || client.LearnedRate() != 0 {
			t.Errorf("got %v after %d attempts, learned rate %v", err, attemptCount, client.LearnedRate())
		}
	})
}

func TestBareLogLimitErrorIsNotRetried(t *testing.T) {
	for _, message := range []string{"limit exceeded", "computer says no"} {
		var callCount atomic.Int32
		body := fmt.Sprintf(`{"id":1,"error":{"code":-32005,"message":%q}}`, message)
		client := startClient(t, rpc.Config{OnCall: func(string, rpc.Class) {
			callCount.Add(1)
		}}, newFixedHandler(200, body))
		client.EnableRetries()
		_, err := measureCall(t.Context(), client, "eth_getLogs")
		if rpc.ClassOf(err) != rpc.RateLimited || callCount.Load() != 1 || client.LearnedRate() != 0 {
			t.Errorf("%q: got %v after %d calls, learned rate %v", message, err, callCount.Load(), client.LearnedRate())
		}
	}
}

func TestQueueTimeoutCausesNoCoolDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := (&fakeProvider{}).newClient(1)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		requests, _ := newEchoRequests(50)
		err := client.Batch(ctx, requests)
		var health rpc.Health
		health.Record(0, err, 0)
		if !rpc.IsQueueTimeout(err) || health.RemainingCoolDown(0) != 0 {
			t.Errorf("got %v and a cool-down of %s", err, health.RemainingCoolDown(0))
		}
	})
}

func TestStaleConnectionIsRetriedOnceForReads(t *testing.T) {
	for name, tc := range map[string]struct {
		method                       string
		dropCount, expectedCallCount int32
		isSuccess                    bool
	}{
		"read":        {"eth_call", 1, 2, true},
		"outage":      {"eth_call", 9, 2, false},
		"transaction": {"eth_sendRawTransaction", 1, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			var dropCount, callCount atomic.Int32
			client := startClient(t, rpc.Config{}, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				callCount.Add(1)
				if dropCount.Add(-1) >= 0 {
					panic(http.ErrAbortHandler)
				}
				newFixedHandler(200, `{"id":1,"result":1}`)(w, r)
			})
			if _, err := measureCall(t.Context(), client, "open"); err != nil {
				t.Fatal(err)
			}
			dropCount.Store(tc.dropCount)
			callCount.Store(0)
			_, err := measureCall(t.Context(), client, tc.method)
			if (err == nil) != tc.isSuccess || callCount.Load() != tc.expectedCallCount {
				t.Errorf("got %v after %d calls", err, callCount.Load())
			}
		})
	}
}

func TestErrorClassDependsOnTheMethod(t *testing.T) {
	for _, tc := range []struct {
		method, message string
		expected        rpc.Class
	}{
		{"eth_estimateGas", "insufficient balance for transfer", rpc.InsufficientFunds},
		{"eth_estimateGas", "insufficient funds for gas * price + value: have 0 want 1", rpc.InsufficientFunds},
		{"eth_estimateGas", "Upfront cost exceeds account balance", rpc.InsufficientFunds},
		{"eth_estimateGas", "execution reverted: insufficient balance", rpc.Reverted},
		{"eth_estimateGas", "over rate limit", rpc.RateLimited},
		{"eth_sendRawTransaction", "account limit exceeded", rpc.Transient},
		{"eth_getLogs", "insufficient balance", rpc.RateLimited},
		{"eth_call", "state recreation l2 gas depth limit exceeded", rpc.Pruned},
		{"eth_call", "Unknown state. First available state is 1", rpc.Pruned},
	} {
		body := fmt.Sprintf(`{"id":1,"error":{"code":-32000,"message":%q}}`, tc.message)
		_, err := measureCall(t.Context(), startClient(t, rpc.Config{}, newFixedHandler(200, body)), tc.method)
		if rpc.ClassOf(err) != tc.expected {
			t.Errorf("%s, %q: got %v, expected %s", tc.method, tc.message, err, tc.expected)
		}
	}
}
