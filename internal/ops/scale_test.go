package ops

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trestle/trestle/actors/harness/votecost"
	"github.com/trestle/trestle/internal/api"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

func (f fixture) callQuorum(t testing.TB, key xita.RouteKey) {
	_, err := supervisor.Call(t.Context(), f.Worker.System(), messages.PathsOf("hub", key).Quorum, messages.GetTally{})
	must(t, err)
}

// blockingWriter blocks the first write of a response until resume is closed.
type blockingWriter struct {
	*httptest.ResponseRecorder
	onBlock       func()
	resume        <-chan struct{}
	maxWriteBytes int
}

func (r *blockingWriter) Write(data []byte) (int, error) {
	r.maxWriteBytes = max(r.maxWriteBytes, len(data))
	r.onBlock()
	<-r.resume
	return r.ResponseRecorder.Write(data)
}

func TestSlowClientsDoNotBlockActors(t *testing.T) {
	t.Parallel()
	const routeCount = 500
	f, resume := startFixture(t, routeCount, nil), make(chan struct{})
	var blocked, finished sync.WaitGroup
	for _, target := range [maxTreeWalks]string{"/actors", "/metrics"} {
		blocked.Add(1)
		finished.Go(func() {
			writer := &blockingWriter{
				ResponseRecorder: httptest.NewRecorder(), onBlock: sync.OnceFunc(blocked.Done), resume: resume,
			}
			f.mux.ServeHTTP(writer, httptest.NewRequest(http.MethodGet, target, nil))
			if writer.onBlock(); writer.maxWriteBytes > writeBufferSize || writer.Body.Len() < 2*writeBufferSize {
				t.Errorf("%s sent %d bytes, and %d of them at once", target, writer.Body.Len(), writer.maxWriteBytes)
			}
		})
	}
	blocked.Wait()

	// While both clients are blocked, a route can be added and every route replies.
	spawn := messages.SpawnRoutes{Keys: []xita.RouteKey{newRouteKey(routeCount)}}
	_, err := supervisor.Call(t.Context(), f.Worker.System(), messages.NetworkPath("hub"), spawn)
	must(t, err)
	for i := range routeCount + 1 {
		f.callQuorum(t, newRouteKey(i))
	}
	if body := f.get("/readyz").Body.String(); !strings.Contains(body, `"ready"`) {
		t.Errorf("/readyz returned %q", body)
	}
	timeoutCtx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	thirdResponse := httptest.NewRecorder()
	if f.mux.ServeHTTP(thirdResponse,
		httptest.NewRequestWithContext(timeoutCtx, http.MethodGet, "/actors", nil)); thirdResponse.Body.Len() > 0 {
		t.Error("a third walk of the tree did not wait")
	}
	close(resume)
	finished.Wait()
	if quorums := f.GetStatus().Kinds["quorum"]; quorums.Actors != routeCount+1 || quorums.Processed != routeCount+1 {
		t.Errorf("the quorum actors did not process exactly one request each: %+v", quorums)
	}
}

func measureLiveHeapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // Pools are emptied in two steps.
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkTenThousandRoutes counts CPU time, the client's included, since that depends little on other load.
func BenchmarkTenThousandRoutes(b *testing.B) {
	const routeCount = 10_000
	before := measureLiveHeapBytes()
	f := startFixture(b, routeCount, nil)
	bytesPerRoute := (measureLiveHeapBytes() - before) / routeCount
	apiHandler, err := api.NewHandler(b.Context(), f.Worker, api.Options{})
	must(b, err)
	f.mux.Handle("POST /", apiHandler)
	server := httptest.NewServer(f.mux)
	defer server.Close()
	sendRequest := func(method, target, body string) int64 {
		request, err := http.NewRequest(method, server.URL+"/"+target, strings.NewReader(body))
		must(b, err)
		response, err := http.DefaultClient.Do(request)
		must(b, err)
		defer response.Body.Close()
		size, err := io.Copy(io.Discard, response.Body)
		must(b, err)
		return size
	}
	runBenchmark := func(name, method, target, body string) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			sendRequest(method, target, body)
			start, size := votecost.CPU(), int64(0)
			for b.Loop() {
				size = sendRequest(method, target, body)
			}
			b.ReportMetric(float64(votecost.CPU()-start)/float64(b.N)/1e6, "cpu-ms/op")
			b.ReportMetric(float64(size), "bytes")
		})
	}
	for _, target := range []string{"readyz", "status", "actors?routes=8", "actors?path=source", "actors", "metrics"} {
		runBenchmark(target, http.MethodGet, target, "")
	}
	runBenchmark("xgr_getILNIndexerStatus", http.MethodPost, "",
		`{"jsonrpc":"2.0","id":1,"method":"xgr_getILNIndexerStatus"}`)

	for _, clientCount := range []int{0, 16} {
		b.Run("request/watchers="+strconv.Itoa(clientCount), func(b *testing.B) {
			pollCtx, stop := context.WithCancel(b.Context())
			var pollers sync.WaitGroup
			for i := range clientCount {
				pollers.Go(func() {
					for pollCtx.Err() == nil {
						sendRequest(http.MethodGet, []string{"actors", "metrics"}[i%2], "")
					}
				})
			}
			var latencies []time.Duration
			for b.Loop() {
				time.Sleep(10 * time.Millisecond)
				start := time.Now()
				f.callQuorum(b, newRouteKey(len(latencies)%routeCount))
				latencies = append(latencies, time.Since(start))
			}
			stop()
			pollers.Wait()
			slices.Sort(latencies)
			b.ReportMetric(float64(latencies[len(latencies)/2]), "ns/op")
			b.ReportMetric(float64(latencies[len(latencies)-1]), "worst-ns")
			b.ReportMetric(bytesPerRoute, "B/route")
		})
	}
}
