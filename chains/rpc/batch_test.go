package rpc_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trestle/trestle/chains/rpc"
)

type object = map[string]any

func newErrorResponse(id any, code int, message string) object {
	return object{"id": id, "error": object{"code": code, "message": message}}
}

// newEchoHandler answers each call with its parameter, and passes the responses to a batch through mutate.
func newEchoHandler(received *atomic.Int32, mutate func(responses []object) (int, any)) http.HandlerFunc {
	type call struct {
		ID     int
		Params []int
	}
	buildResponse := func(c call) object {
		received.Add(1)
		return object{"id": c.ID, "result": c.Params[0]}
	}
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var singleCall call
		var batch []call
		if json.Unmarshal(body, &singleCall) == nil {
			_ = json.NewEncoder(w).Encode(buildResponse(singleCall))
			return
		}
		_ = json.Unmarshal(body, &batch)
		var responses []object
		for _, c := range batch {
			responses = append(responses, buildResponse(c))
		}
		status, reply := mutate(responses)
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(reply)
	}
}

func newEchoRequests(n int) ([]*rpc.Request, []int) {
	requests, results := make([]*rpc.Request, n), make([]int, n)
	for i := range requests {
		requests[i] = &rpc.Request{Method: "echo", Params: []int{100 + i}, Result: &results[i]}
	}
	return requests, results
}

func TestBatchMatchesResultsToCalls(t *testing.T) {
	replyAboveLimit := func(maxCalls int, reply func([]object) any) func([]object) (int, any) {
		return func(batch []object) (int, any) {
			if len(batch) > maxCalls {
				return 200, reply(batch)
			}
			return 200, batch
		}
	}
	for name, tc := range map[string]struct {
		mutate                               func([]object) (int, any)
		expectedCallCount, expectedBatchSize int
	}{
		"reordered":  {func(batch []object) (int, any) { slices.Reverse(batch); return 200, batch }, 12, rpc.MaxBatch},
		"missing id": {func(batch []object) (int, any) { return 200, batch[1:] }, 13, rpc.MaxBatch},
		"last calls fail": {func(batch []object) (int, any) {
			batch[10], batch[11] = newErrorResponse(11, -32003, "response too large"), newErrorResponse(12, -32002,
				"request timed out")
			return 200, batch
		}, 14, rpc.MaxBatch},
		"repeated id": {func(batch []object) (int, any) { batch[3]["id"] = 1; return 200, batch }, 24, 1},
		"unknown id":  {func(batch []object) (int, any) { batch[3]["id"] = 99; return 200, batch }, 24, 1},
		"single error object": {replyAboveLimit(10, func([]object) any {
			return newErrorResponse(nil, -32014, "maximum 10 calls in 1 batch")
		}), 24, 10},
		"error for the first id only": {replyAboveLimit(6, func([]object) any {
			return []object{newErrorResponse(1, -32600, "batch too large")}
		}), 24, 6},
		"every call rejected": {replyAboveLimit(3, func(batch []object) any {
			for i := range batch {
				batch[i] = newErrorResponse(batch[i]["id"], 31,
					"Batch of more than 3 requests are not allowed on free tier")
			}
			return batch
		}), 24, 3},
		"reply too large": {replyAboveLimit(6, func([]object) any {
			return newErrorResponse(nil, -32020, "response too large")
		}), 24, rpc.MaxBatch},
		"parse error": {replyAboveLimit(0, func([]object) any {
			return newErrorResponse(nil, -32700, "Parse error")
		}), 24, 1},
		"forbidden": {func([]object) (int, any) { return 403, "no" }, 24, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var received, hookCalls atomic.Int32
			client := startClient(t, rpc.Config{OnCall: func(string, rpc.Class) {
				hookCalls.Add(1)
			}}, newEchoHandler(&received, tc.mutate))
			requests, results := newEchoRequests(12)
			if err := client.Batch(t.Context(), requests); err != nil {
				t.Fatal(err)
			}
			for i, request := range requests {
				if request.Err != nil || results[i] != 100+i {
					t.Errorf("call %d: %d, %v", i, results[i], request.Err)
				}
			}
			if int(received.Load()) != tc.expectedCallCount || hookCalls.Load() != received.Load() ||
				client.BatchSize() != tc.expectedBatchSize {
				t.Errorf("%d calls, %d hook calls, size %d; expected %d calls, size %d",
					received.Load(), hookCalls.Load(), client.BatchSize(), tc.expectedCallCount, tc.expectedBatchSize)
			}
		})
	}
}

func TestRevertInBatchIsNotRetried(t *testing.T) {
	var received atomic.Int32
	client := startClient(t, rpc.Config{}, newEchoHandler(&received, func(batch []object) (int, any) {
		batch[1] = newErrorResponse(2, 3, "execution reverted")
		return 200, batch
	}))
	requests, _ := newEchoRequests(3)
	if err := client.Batch(t.Context(), requests); err != nil || requests[0].Err != nil ||
		rpc.ClassOf(requests[1].Err) != rpc.Reverted || received.Load() != 3 {
		t.Errorf("%v; %v, %v after %d calls", err, requests[0].Err, requests[1].Err, received.Load())
	}
}

func TestBatchStopsWhenEndpointIsDown(t *testing.T) {
	for status, class := range map[int]rpc.Class{402: rpc.RateLimited, 503: rpc.Transient, 401: rpc.Auth} {
		var received atomic.Int32
		client := startClient(t, rpc.Config{}, func(w http.ResponseWriter, _ *http.Request) {
			received.Add(1)
			w.WriteHeader(status)
		})
		requests, _ := newEchoRequests(5000)
		err := client.Batch(t.Context(), requests)
		if rpc.ClassOf(err) != class || rpc.ClassOf(requests[4999].Err) != class ||
			received.Load() > 2*rpc.MaxInFlight {
			t.Errorf("status %d: %v after %d requests", status, err, received.Load())
		}
		if client.BatchSize() != rpc.MaxBatch {
			t.Errorf("status %d: an outage changed the batch size to %d", status, client.BatchSize())
		}
	}
}

func TestLimitOnlyDecreasesUntilExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit rpc.Limit
		limit.Lower(10)
		time.Sleep(rpc.LimitLifetime - time.Second)
		limit.Lower(50)
		if got := limit.Get(100); got != 10 {
			t.Errorf("got %d, expected 10", got)
		}
		time.Sleep(time.Second)
		if got := limit.Get(100); got != 100 {
			t.Errorf("got %d, expected 100 after the limit expired", got)
		}
	})
}
