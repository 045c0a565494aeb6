package api

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	statusCall = `{"jsonrpc":"2.0","id":1,"method":"xgr_getILNIndexerStatus"}`
	statusSize = 4 << 20
)

// largeStatusServer serves an indexer status of the size that 13,000 routes produce.
type largeStatusServer struct {
	http.Handler
	encodeCount atomic.Int64
}

func newLargeStatusServer(t *testing.T) *largeStatusServer {
	server, status := &largeStatusServer{}, append(bytes.Repeat([]byte(" "), statusSize-2), "{}"...)
	methods, err := newMethodHandler(&xgrService{indexerStatus: resultCache{encode: func() ([]byte, error) {
		server.encodeCount.Add(1)
		return status, nil
	}}}, &trestleService{})
	if err != nil {
		t.Fatal(err)
	}
	server.Handler = LimitClients(methods, testRequestsPerSecond, func(string) {})
	return server
}

// callbackWriter passes the number of results and rejections in each write to onWrite, which may block to simulate a
// slow client.
type callbackWriter struct {
	http.ResponseWriter
	onWrite func(results, rejections int)
}

func (r callbackWriter) Write(reply []byte) (int, error) {
	r.onWrite(len(reply)/statusSize, bytes.Count(reply, []byte(errResponseLimit)))
	return len(reply), nil
}

func (server *largeStatusServer) call(client int, body string, onWrite func(results, rejections int)) {
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	request.RemoteAddr = fmt.Sprintf("127.0.0.%d:1", client)
	server.ServeHTTP(callbackWriter{httptest.NewRecorder(), onWrite}, request)
}

func TestSlowReadersHoldBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clientCount = 40
		server, release := newLargeStatusServer(t), make(chan struct{})
		var buffered atomic.Int64
		for client := range clientCount {
			go server.call(client, statusCall, func(results, _ int) { buffered.Add(int64(results)); <-release })
		}
		if synctest.Wait(); buffered.Load() != maxBufferedResponseBytes/statusSize {
			t.Errorf("%d results are buffered", buffered.Load())
		}
		isServed := false
		server.call(0, `{"jsonrpc":"2.0","id":1,"method":"rpc_modules"}`, func(_, rejections int) {
			isServed = rejections == 0
		})
		if !isServed {
			t.Error("a small result was rejected")
		}
		close(release)
		if synctest.Wait(); buffered.Load() != clientCount || server.encodeCount.Load() != 1 {
			t.Errorf("%d clients were served, from %d snapshots", buffered.Load(), server.encodeCount.Load())
		}
	})
}

func TestBatchWithReservationDoesNotBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, release := newLargeStatusServer(t), make(chan struct{})
		defer close(release)
		for client := range maxBufferedResponseBytes/statusSize - 1 {
			go server.call(client, statusCall, func(int, int) { <-release })
		}
		synctest.Wait()
		var results, rejections int
		start := time.Now()
		server.call(0, "["+statusCall+","+statusCall+"]", func(resultCount, rejectionCount int) {
			results, rejections = resultCount, rejectionCount
		})
		if results != 1 || rejections != 1 || time.Since(start) > 0 {
			t.Errorf("%d results and %d rejections after %s", results, rejections, time.Since(start))
		}
	})
}

func TestLargeResultsCountAgainstRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const allowedCount = burstSeconds * testRequestsPerSecond / (1 + statusSize/bytesPerRequest)
		server := newLargeStatusServer(t)
		var results, rejections int
		addCounts := func(a, b int) { results, rejections = results+a, rejections+b }
		for range allowedCount + 1 {
			server.call(1, statusCall, addCounts)
		}
		if results != allowedCount || rejections != 1 {
			t.Errorf("a burst gets %d results and %d rejections", results, rejections)
		}
		server.call(2, statusCall, addCounts)
		time.Sleep(maxCacheTTL)
		if server.call(1, statusCall, addCounts); results != allowedCount+2 || server.encodeCount.Load() != 2 {
			t.Errorf("with another client and a second later: %d results from %d snapshots", results,
				server.encodeCount.Load())
		}
	})
}

func TestSmallResultsAreReservedCumulatively(t *testing.T) {
	const size = 64 * validatorJSONBytes
	exhausted := &responseReservation{
		clientLimiter: rate.NewLimiter(testRequestsPerSecond, burstSeconds*testRequestsPerSecond),
		capacity:      semaphore.NewWeighted(0),
	}
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), reservationKey{}, exhausted))
	cancel()
	for i := 1; i <= MaxBatchCalls; i++ {
		if isReserved := reserveResponseBytes(ctx, size); isReserved != (i*size <= smallResponseBytes) {
			t.Fatalf("result %d: %t", i, isReserved)
		}
	}
}

func TestQueryTimeIsChargedToTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := rate.NewLimiter(testRequestsPerSecond, burstSeconds*testRequestsPerSecond)
		ctx := context.WithValue(t.Context(), reservationKey{}, &responseReservation{clientLimiter: client})
		const queryTime, totalTime = 50 * time.Millisecond, 100 * time.Second
		var spent time.Duration
		for startedAt := time.Now(); time.Since(startedAt) < totalTime; {
			if runCharged(ctx, func() { time.Sleep(queryTime) }) {
				spent += queryTime
			} else {
				time.Sleep(time.Millisecond)
			}
		}
		if share := spent.Seconds() / totalTime.Seconds(); share < 0.49 || share > 0.52 {
			t.Errorf("queries ran for a share of %.2f, expected %.2f", share, maxQueryTimeShare)
		}
	})
}
