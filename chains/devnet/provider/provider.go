// Package provider is a JSON-RPC proxy that simulates a commercial RPC provider. It counts calls, and has injectable
// faults.
package provider

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/rpc"
	"golang.org/x/time/rate"
)

const (
	// MaxRequest is the size of the largest request body.
	MaxRequest = 5 << 20
	// maxIdleConnections is the number of connections to the chain that are kept for reuse.
	maxIdleConnections = 64
)

// Provider serves one chain on a free loopback port. It is safe for concurrent use.
type Provider struct {
	// Name is the provider's name: the `operator` key of its endpoints.
	Name string

	chainURL string
	client   *http.Client
	chain    *rpc.Client
	control  *rpc.Server
	server   *httptest.Server

	mu    sync.Mutex
	state *faultState
	// baseline is the behaviour without faults.
	baseline Faults
	calls    map[string]Calls // by client
	// throttled counts the calls that were answered with HTTP 429, by client.
	throttled map[string]int
	// limiters enforces RateLimit, by client.
	limiters map[string]*rate.Limiter
}

// faultState is an immutable snapshot of the provider's faults and forgeries.
type faultState struct {
	Faults
	forgeries []*forgery
	// replaced is closed at the next change, which wakes the requests that hang.
	replaced chan struct{}
}

// connectionUsedKey is the context key of an *atomic.Bool that is set once a connection has carried a request.
type connectionUsedKey struct{}

// Calls counts calls by method. Each call of a batch counts, and so does a rejected call.
type Calls map[string]int

// Total sums all methods.
func (c Calls) Total() (total int) {
	for _, n := range c {
		total += n
	}
	return total
}

// Start serves an honest proxy of the chain at an HTTP URL.
func Start(name, chainURL string) (*Provider, error) {
	p := &Provider{
		Name:      name,
		chainURL:  chainURL,
		client:    &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxIdleConnections}},
		control:   rpc.NewServer(),
		state:     &faultState{replaced: make(chan struct{})},
		calls:     map[string]Calls{},
		throttled: map[string]int{},
		limiters:  map[string]*rate.Limiter{},
	}
	var err error
	p.chain, err = rpc.DialOptions(context.Background(), chainURL, rpc.WithHTTPClient(p.client))
	if err != nil {
		return nil, err
	}
	if err := p.control.RegisterName(controlNamespace, controlAPI{p}); err != nil {
		return nil, err
	}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, connectionUsedKey{}, new(atomic.Bool))
	}
	p.server.Start()
	return p, nil
}

// URL is the provider's endpoint. Calls to URL/NAME are counted under the client NAME.
func (p *Provider) URL() string { return p.server.URL }

// Close stops the provider, and aborts the hung requests.
func (p *Provider) Close() {
	p.Set(Faults{Dead: true})
	p.server.CloseClientConnections()
	p.server.Close()
	p.control.Stop()
	p.chain.Close()
	p.client.CloseIdleConnections()
}

// SetBaseline sets the behaviour that Set adds to and ResetFaults restores, and clears all faults.
func (p *Provider) SetBaseline(baseline Faults) {
	p.updateState(func(s *faultState) { p.baseline, *s = baseline, faultState{Faults: baseline} })
}

// Set replaces the faults, which apply on top of the baseline. Forged transfers stay.
func (p *Provider) Set(faults Faults) {
	p.updateState(func(s *faultState) { s.Faults = p.baseline.override(faults) })
}

// ResetFaults restores the baseline and removes every forged transfer.
func (p *Provider) ResetFaults() {
	p.updateState(func(s *faultState) { *s = faultState{Faults: p.baseline} })
}

// Calls returns the counts of the named clients, or of all if none is named.
func (p *Provider) Calls(clients ...string) Calls {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(clients) == 0 {
		clients = slices.Collect(maps.Keys(p.calls))
	}
	sum := Calls{}
	for _, client := range clients {
		for method, n := range p.calls[client] {
			sum[method] += n
		}
	}
	return sum
}

// ResetCalls sets every count to zero.
func (p *Provider) ResetCalls() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.calls)
	clear(p.throttled)
}

func (p *Provider) updateState(edit func(*faultState)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := *p.state
	edit(&next)
	next.replaced = make(chan struct{})
	close(p.state.replaced)
	p.state = &next
}

func (p *Provider) loadState() *faultState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

func (p *Provider) countCalls(client string, calls []call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.calls[client] == nil {
		p.calls[client] = Calls{}
	}
	for _, c := range calls {
		p.calls[client][c.Method]++
	}
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxRequest))
	if err != nil {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		return
	}
	calls, isBatch, err := parseRequest(body)
	if err != nil {
		writeReply(w, http.StatusBadRequest, newErrorReply(nil, &rpcError{Code: -32700, Message: "parse error"}))
		return
	}
	if !isBatch && strings.HasPrefix(calls[0].Method, controlNamespace+"_") {
		r.Body = io.NopCloser(bytes.NewReader(body))
		p.control.ServeHTTP(w, r)
		return
	}
	client := strings.Trim(r.URL.Path, "/")
	p.countCalls(client, calls)
	isConnectionReused := r.Context().Value(connectionUsedKey{}).(*atomic.Bool).Swap(true)

	state := p.waitForFaults(r.Context())
	switch {
	case state.Dead || state.CloseIdle && isConnectionReused || r.Context().Err() != nil:
		panic(http.ErrAbortHandler) // drops the connection without a reply
	case !p.tryAcquireTokens(state.Faults, client, len(calls)):
		writeRateLimitError(w, state.Faults)
	case isBatch && state.NoBatches:
		writeReply(w, http.StatusOK,
			newErrorReply(nil, &rpcError{Code: -32600, Message: "batch requests are not supported"}))
	case state.ResponseFaults == (ResponseFaults{}) && len(state.forgeries) == 0:
		p.proxyRequest(r.Context(), w, body)
	default:
		replies := (&chainView{faultState: state, chain: p.chain}).serveCalls(r.Context(), calls)
		if isBatch {
			writeReply(w, http.StatusOK, replies)
		} else {
			writeReply(w, http.StatusOK, replies[0])
		}
	}
}

// waitForFaults blocks while Hang is set and for the added latency, and returns the state under which to reply.
func (p *Provider) waitForFaults(ctx context.Context) *faultState {
	state := p.loadState()
	for ; state.Hang && ctx.Err() == nil; state = p.loadState() {
		select {
		case <-state.replaced:
		case <-ctx.Done():
		}
	}
	if state.LatencyMillis > 0 {
		select {
		case <-time.After(time.Duration(state.LatencyMillis) * time.Millisecond):
		case <-ctx.Done():
		}
	}
	return state
}

// proxyRequest forwards a request and its reply unmodified.
func (p *Provider) proxyRequest(ctx context.Context, w http.ResponseWriter, body []byte) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.chainURL, bytes.NewReader(body))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := p.client.Do(request)
	if err != nil {
		http.Error(w, "the chain did not answer", http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body) // fails only if one side has disconnected
}

func writeReply[T reply | []reply](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has disconnected
}
