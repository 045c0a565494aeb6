package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestOversizedBodyErrorNamesLimit(t *testing.T) {
	handler, err := NewHandler(t.Context(), nil, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for limit, body := range map[string]string{
		"256 KiB":             strings.Repeat(" ", MaxRequestBytes+1),
		"4096 array elements": "[" + strings.Repeat("0,", maxArrayElements) + "0]",
	} {
		reply := httptest.NewRecorder()
		chunkedBody := io.MultiReader(strings.NewReader(body))
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", chunkedBody))
		if reply.Code != http.StatusRequestEntityTooLarge || !strings.Contains(reply.Body.String(), limit) {
			t.Errorf("beyond %s: got %d %s", limit, reply.Code, reply.Body)
		}
	}
}

func TestOnlyLargeBodiesAreConcurrencyLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var readCount atomic.Int64
		release := make(chan struct{})
		handler := LimitClients(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err != nil {
				t.Error(err)
			}
			readCount.Add(1)
			<-release
		}), testRequestsPerSecond, func(string) {})
		const requestsPerSize = 2 * maxLargeBodies
		for range requestsPerSize {
			for _, size := range []int{MaxRequestBytes, smallBodyBytes} {
				body := strings.NewReader(strings.Repeat(" ", size))
				go handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", body))
			}
		}
		if synctest.Wait(); readCount.Load() != requestsPerSize+maxLargeBodies {
			t.Errorf("%d bodies are buffered", readCount.Load())
		}
		close(release)
		if synctest.Wait(); readCount.Load() != 2*requestsPerSize {
			t.Errorf("only %d bodies were read in the end", readCount.Load())
		}
	})
}
