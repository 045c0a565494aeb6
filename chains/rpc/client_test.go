package rpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trestle/trestle/chains/rpc"
)

const secret = "s3cr3t"

// startClient returns a client of a loopback server that runs handler. Its URL and headers hold a secret.
func startClient(t *testing.T, config rpc.Config, handler http.HandlerFunc) *rpc.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	config.Label = "main"
	config.URL = strings.Replace(server.URL, "//", "//"+secret+":"+secret+"@", 1) + "/" + secret + "?key=" + secret
	config.Headers = map[string]string{"X-Key": secret}
	client := rpc.New(config)
	client.DisableRetries()
	t.Cleanup(client.Close)
	return client
}

func newFixedHandler(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// requireCallError makes a call that must fail, and checks that no rendering of the error shows a secret or an address.
func requireCallError(t *testing.T, client *rpc.Client) *rpc.Error {
	t.Helper()
	var result int
	err := client.Call(t.Context(), &result, "test_method", nil)
	got, ok := errors.AsType[*rpc.Error](err)
	if !ok {
		t.Fatalf("got %v, expected an *rpc.Error", err)
	}
	encoded, _ := json.Marshal(got)
	rendered := fmt.Sprintf("%v %#v %s %+v", err, err, encoded, client)
	if strings.Contains(rendered, secret) || strings.Contains(rendered, "127.0.0.1") || errors.Unwrap(err) != nil {
		t.Errorf("the error leaks: %s", rendered)
	}
	return got
}

func TestCallSendsParamsAndCredentials(t *testing.T) {
	client := startClient(t, rpc.Config{}, func(w http.ResponseWriter, r *http.Request) {
		var request struct{ ID, Params json.RawMessage }
		_ = json.NewDecoder(r.Body).Decode(&request)
		if _, password, _ := r.BasicAuth(); password != secret || r.Header.Get("X-Key") != secret ||
			r.ContentLength <= 0 {
			t.Errorf("headers %v, length %d", r.Header, r.ContentLength)
		}
		fmt.Fprintf(w, `{"id":%s,"error":null,"result":%s}`, request.ID, request.Params)
	})
	for expected, params := range map[string]any{`[]`: nil, `[1,"a"]`: []any{1, "a"},
		`{"k":2}`: map[string]int{"k": 2}} {
		var got json.RawMessage
		if err := client.Call(t.Context(), &got, "echo", params); err != nil || string(got) != expected {
			t.Errorf("got %s, %v; expected %s", got, err, expected)
		}
	}
}

func TestErrorsAreClassifiedAndRedacted(t *testing.T) {
	writePartialBody := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, `{"id":1,"result":"`+secret)
		w.(http.Flusher).Flush()
	}
	for name, tc := range map[string]struct {
		handler http.HandlerFunc
		kind    rpc.Kind
		class   rpc.Class
	}{
		"echoed key": {newFixedHandler(200,
			`{"id":1,"error":{"code":1,"message":"bad key s3cr3t","data":"s3cr3t"}}`), rpc.KindRPC, rpc.Auth},
		"bare text":   {newFixedHandler(200, `{"error":"rate limited, s3cr3t"}`), rpc.KindRPC, rpc.RateLimited},
		"no envelope": {newFixedHandler(200, `{"message":"Too many requests"}`), rpc.KindMalformed, rpc.RateLimited},
		"HTML page": {newFixedHandler(502, `<html><style>a{max-width:1}</style>range s3cr3t`), rpc.KindHTTP,
			rpc.Transient},
		"long error body": {newFixedHandler(429, strings.Repeat(secret, 1000)), rpc.KindHTTP, rpc.RateLimited},
		"not JSON":        {newFixedHandler(200, secret), rpc.KindMalformed, rpc.Transient},
		"wrong type":      {newFixedHandler(200, `{"id":1,"result":"s3cr3t"}`), rpc.KindMalformed, rpc.Transient},
		"no result":       {newFixedHandler(200, `{"id":1}`), rpc.KindMalformed, rpc.Transient},
		"another id":      {newFixedHandler(200, `{"id":2,"result":1}`), rpc.KindMalformed, rpc.Transient},
		"bad status":      {newFixedHandler(500, `{"id":1,"result":1}`), rpc.KindHTTP, rpc.Transient},
		"large reply": {newFixedHandler(200, `{"id":1,"result":1}`+strings.Repeat(" ", 1000)), rpc.KindTooLarge,
			rpc.TooManyResults},
		"truncated body": {writePartialBody, rpc.KindTransport, rpc.Transient},
		"endless body": {func(w http.ResponseWriter, r *http.Request) {
			writePartialBody(w, r)
			<-r.Context().Done()
		}, rpc.KindTimeout, rpc.Transient},
		"redirect": {func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				t.Error("the redirect was followed")
			}
			http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
		}, rpc.KindHTTP, rpc.Redirect},
	} {
		t.Run(name, func(t *testing.T) {
			config := rpc.Config{MaxReply: 1000, Timeout: rpc.DefaultTimeout}
			if tc.kind == rpc.KindTimeout {
				config.Timeout = 200 * time.Millisecond
			}
			got := requireCallError(t, startClient(t, config, tc.handler))
			if got.Kind != tc.kind || got.Class != tc.class {
				t.Errorf("got %v, expected %s kind=%s", got, tc.class, tc.kind)
			}
			if got.Method != "test_method" || got.Endpoint != "main" || got.Elapsed <= 0 ||
				got.Timeout != config.Timeout {
				t.Errorf("the error lacks the method, endpoint, elapsed time or timeout: %#v", got)
			}
		})
	}
}

func TestTransportErrorsKeepOnlyNamesAndCodes(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer untrusted.Close()
	for url, expected := range map[string]rpc.Cause{
		closed.URL + "/" + secret:    {Name: "SystemError", Code: "ECONNREFUSED"},
		untrusted.URL + "/" + secret: {Name: "CertificateError", Code: "UNKNOWN_AUTHORITY"},
		"::" + secret:                {Name: "Error"},
	} {
		if got := requireCallError(t, rpc.New(rpc.Config{URL: url})); got.Kind != rpc.KindTransport ||
			!slices.Contains(got.Causes, expected) {
			t.Errorf("got %v, expected the cause %v", got, expected)
		}
	}
	err := errors.New(secret)
	for range 50 {
		err = fmt.Errorf("%w", err)
	}
	if got := rpc.ExtractCauses(err); len(got) != rpc.MaxCauses {
		t.Errorf("a long chain keeps %d causes", len(got))
	}
}

func TestOversizedHeadersAreRejected(t *testing.T) {
	got := requireCallError(t, startClient(t, rpc.Config{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Pad", strings.Repeat("x", rpc.MaxReplyHeaders))
		newFixedHandler(200, `{"id":1,"result":1}`)(w, r)
	}))
	if !strings.Contains(got.Error(), "HeadersTooLarge") {
		t.Errorf("got %v", got)
	}
}

func TestRetryAfterHeader(t *testing.T) {
	for _, value := range []string{"3600", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		got := requireCallError(t, startClient(t, rpc.Config{}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", value)
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		if got.Wait < 55*time.Minute || got.Wait > time.Hour {
			t.Errorf("%s: wait %s", value, got.Wait)
		}
	}
}

func TestClassifyErrorOverridesClass(t *testing.T) {
	var hookCalls string
	got := requireCallError(t, startClient(t, rpc.Config{
		OnCall: func(method string, class rpc.Class) { hookCalls = method + " " + string(class) },
		ClassifyError: func(method string, e rpc.ProviderError) rpc.Class {
			if method == "test_method" && e.Code == -32003 && e.Message == "Query failed" &&
				string(e.Data) == `"gone"` {
				return "absent"
			}
			return ""
		},
	}, newFixedHandler(200, `{"id":1,"error":{"code":-32003,"message":"Query failed","data":"gone"}}`)))
	if got.Class != "absent" || got.RPCCode != -32003 || hookCalls != "test_method absent" {
		t.Errorf("got %v; the hook received %q", got, hookCalls)
	}
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	arrived := make(chan struct{}, rpc.MaxInFlight+1)
	client := startClient(t, rpc.Config{}, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-r.Context().Done()
	})
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	for range rpc.MaxInFlight {
		calls.Go(func() {
			if err := client.Call(ctx, new(int), "hold", nil); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, expected a cancellation", err)
			}
		})
		<-arrived
	}
	shortCtx, cancelShort := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancelShort()
	if err := client.Call(shortCtx, new(int), "extra", nil); !rpc.IsQueueTimeout(err) || len(arrived) > 0 {
		t.Errorf("got %v; %d more requests arrived", err, len(arrived))
	}
	cancel()
	calls.Wait()
}

// slowResult signals started when its decoding begins, and blocks until end is closed.
type slowResult struct{ started, end chan struct{} }

func (s *slowResult) UnmarshalJSON([]byte) error {
	s.started <- struct{}{}
	<-s.end
	return nil
}

func TestLargeReplyConcurrencyIsBounded(t *testing.T) {
	client := startClient(t, rpc.Config{Timeout: time.Minute}, func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		reply := `{"id":1,"result":1}`
		if request[0] == '[' {
			reply = `[{"id":1,"result":1},{"id":2,"result":2}]`
		}
		_, _ = io.WriteString(w, reply+strings.Repeat(" ", rpc.SmallReply*strings.Count(string(request), "large")))
	})
	for range rpc.MaxLargeReplies { // Batches release their semaphores.
		if err := client.Batch(t.Context(),
			[]*rpc.Request{{Method: "large", Result: new(int)}, {Method: "small", Result: new(int)}}); err != nil {
			t.Fatal(err)
		}
	}
	slow := &slowResult{make(chan struct{}), make(chan struct{})}
	for range rpc.MaxLargeReplies {
		go func() { _ = client.Call(t.Context(), slow, "large", nil) }()
		<-slow.started
	}
	shortCtx, cancelShort := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancelShort()
	if err := client.Call(shortCtx, new(int), "large", nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("one more large reply got %v", err)
	}
	smallError := client.Call(t.Context(), new(int), "small", nil)
	close(slow.end)
	if err := errors.Join(smallError, client.Call(t.Context(), new(int), "large", nil)); err != nil {
		t.Error(err)
	}
}
