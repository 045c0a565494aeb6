// Package rpc is the JSON-RPC boundary: an HTTP client for one endpoint, the classes of its failures, and its health.
// No URL, header or provider's text leaves the package.
package rpc

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// The limits of a client.
const (
	DefaultTimeout  = 10 * time.Second
	DefaultMaxReply = 32 << 20
	// MaxElements is the maximum number of array elements in one reply. A list of hashes reaches DefaultMaxReply first.
	MaxElements = DefaultMaxReply / 64
	// MaxInFlight is the maximum number of open HTTP requests per client.
	MaxInFlight = 16
	// MaxLargeReplies is how many replies over SmallReply one client reads and decodes at once.
	MaxLargeReplies = 2
	SmallReply      = 4 << 20
	// MaxReplyHeaders replaces Go's 10 MiB, which in short lines take many times that once parsed.
	MaxReplyHeaders = 64 << 10
	// maxErrorBody is how much is read of a reply whose status is not 2xx.
	maxErrorBody = 64 << 10
	// pingTimeout is the idle time after which an HTTP/2 connection is pinged, and the time allowed for the answer.
	pingTimeout = 15 * time.Second
)

// The values of Error.Detail for failures that only a change of the configuration fixes.
const (
	// DetailRedirect omits the redirect's target, which may repeat a secret of the URL.
	DetailRedirect         = "redirects are never followed; configure the URL that the endpoint redirects to"
	detailUnknownAuthority = "the certificate's authority is not trusted; for a private CA, set the endpoint's ca_file"
)

// Hook is called for each call that was sent, alone or in a batch. class is "" for a success. It must be safe for
// concurrent use.
type Hook func(method string, class Class)

// Config describes an endpoint. Only Label and URL are required.
type Config struct {
	Label   string
	URL     string
	Headers map[string]string
	// RootCAs, if set, replaces the system's certificate authorities.
	RootCAs *x509.CertPool
	// Budget is the maximum number of calls in any second, each call of a batch counted; zero means no limit.
	Budget float64
	// Timeout covers one request from dialling to the last byte of the reply.
	Timeout time.Duration
	// MaxReply is the maximum size of one reply in bytes, after decompression.
	MaxReply int64
	OnCall   Hook
	// ClassifyError, if set, receives each provider error before its text is dropped. A non-empty result, which may be
	// a class that the caller defines, replaces the default class.
	ClassifyError func(method string, providerError ProviderError) Class
}

// Client calls one endpoint. It is safe for concurrent use, and all its errors are *Error values.
type Client struct {
	// config is behind a pointer so that printing a Client shows no secret.
	config  *Config
	http    *http.Client
	limiter limiter
	// largeReplySemaphore bounds the large replies in memory. A background reply also holds
	// backgroundLargeReplySemaphore, which is smaller by one.
	largeReplySemaphore, backgroundLargeReplySemaphore chan struct{}
	batchSizeLimit                                     Limit
}

// New returns a client. It does no I/O; a URL that cannot be used fails each call.
func New(config Config) *Client {
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	config.MaxReply = cmp.Or(config.MaxReply, DefaultMaxReply)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost, transport.MaxResponseHeaderBytes = MaxInFlight, MaxReplyHeaders
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingTimeout, PingTimeout: pingTimeout}
	if config.RootCAs != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: config.RootCAs}
	}
	// SECURITY: only TLS goes through a proxy. Over plain HTTP the proxy could forge the endpoint's replies.
	proxies := httpproxy.FromEnvironment()
	proxies.HTTPProxy = ""
	selectProxy := proxies.ProxyFunc()
	transport.Proxy = func(r *http.Request) (*url.URL, error) { return selectProxy(r.URL) }
	return &Client{
		config: &config,
		http: &http.Client{
			Transport: transport,
			// SECURITY: a redirect would send the headers to, and accept results from, an unconfigured host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		limiter:                       limiter{budget: config.Budget},
		backgroundLargeReplySemaphore: make(chan struct{}, MaxLargeReplies-1),
		largeReplySemaphore:           make(chan struct{}, MaxLargeReplies),
	}
}

// Close drops the idle connections. The client stays usable.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Label returns the endpoint's label.
func (c *Client) Label() string { return c.config.Label }

// Timeout returns the timeout of one HTTP request.
func (c *Client) Timeout() time.Duration { return c.config.Timeout }

// SetBudget replaces Config.Budget.
func (c *Client) SetBudget(budget float64) { c.limiter.setBudget(budget) }

// LearnedRate returns the rate limit learned from throttled calls, in calls per second; zero if there is none.
func (c *Client) LearnedRate() float64 { return c.limiter.getLearnedRate() }

// Call sends one call and decodes its result into result. Params is a slice for positional parameters, a struct or a
// map for named ones, or nil. A null result is not an error: pass a pointer to a pointer to see it.
// The call is queued at the Priority of ctx, and is retried if the endpoint throttles it.
func (c *Client) Call(ctx context.Context, result any, method string, params any) error {
	request := &Request{Method: method, Params: params, Result: result}
	if failure := c.call(ctx, request, callState{priority: PriorityOf(ctx)}); failure != nil {
		return failure
	}
	return nil
}

// NewResultError returns the error for a well-formed result that the caller cannot use. detail must not quote the
// provider's text.
func (c *Client) NewResultError(method string, class Class, detail string) *Error {
	return &Error{Class: class, Kind: KindUnusableResult, Method: method, Endpoint: c.config.Label, Detail: detail}
}

// call sends request until the endpoint accepts it or the limiter allows no further attempt.
func (c *Client) call(ctx context.Context, request *Request, state callState) *Error {
	for {
		granted, failure := c.limiter.acquire(ctx, &state, 1)
		if failure != nil {
			return c.finishCall(request.Method, reply{}, failure)
		}
		var result permitOutcome
		failure = c.sendCall(ctx, request)
		result.add(failure)
		if !c.limiter.release(&state, granted, result) {
			return failure
		}
	}
}

// sendCall makes one attempt. The caller holds a permit.
func (c *Client) sendCall(ctx context.Context, request *Request) *Error {
	const id = 1
	reply := c.post(ctx, request.newEnvelope(id), request.isIdempotent())
	defer c.releaseSemaphores(reply)
	failure := reply.failure
	if failure == nil {
		var response response
		err := json.Unmarshal(reply.body, &response)
		if err != nil || !reply.isSuccess() || !response.hasError() && response.parseID() != id {
			failure = c.classifyInvalidReply(request.Method, reply, response, err)
		} else {
			failure = c.decode(request, reply, response)
		}
	}
	return c.finishCall(request.Method, reply, failure)
}

// finishCall adds the method, endpoint and timing to failure, which may be nil, and calls the hook.
func (c *Client) finishCall(method string, reply reply, failure *Error) *Error {
	var class Class
	if failure != nil {
		annotated := *failure
		annotated.Method, annotated.Endpoint, annotated.Timeout = method, c.config.Label, c.config.Timeout
		annotated.HTTPStatus, annotated.Elapsed = reply.status, reply.elapsed
		annotated.Wait = max(annotated.Wait, reply.wait)
		failure, class = &annotated, annotated.Class
	}
	if reply.isSent && c.config.OnCall != nil {
		c.config.OnCall(method, class)
	}
	return failure
}

// reply is the outcome of one HTTP exchange.
type reply struct {
	isSent  bool
	status  int
	body    []byte
	wait    time.Duration
	elapsed time.Duration
	// semaphores are those that a large reply holds until it is released.
	semaphores []chan struct{}
	// failure is set if no complete body was received.
	failure *Error
}

func (r reply) isSuccess() bool { return r.status/100 == 2 }

// post makes one HTTP exchange. The caller holds a permit; the time spent waiting for it is not part of the timeout.
func (c *Client) post(ctx context.Context, payload any, isIdempotent bool) (r reply) {
	start := time.Now()
	defer func() { r.elapsed = time.Since(start) }()
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	request, err := c.newRequest(ctx, payload)
	if err != nil {
		return reply{failure: newTransportError(ctx, err)}
	}
	response, err := c.roundTrip(request, isIdempotent)
	if err != nil {
		return reply{isSent: true, failure: newTransportError(ctx, err)}
	}
	defer response.Body.Close()

	r = reply{isSent: true, status: response.StatusCode, wait: parseRetryAfter(response.Header)}
	if r.status/100 == 3 {
		r.failure = &Error{Class: Redirect, Kind: KindHTTP, Detail: DetailRedirect}
		return r
	}
	limit := c.config.MaxReply
	if !r.isSuccess() {
		limit = min(limit, maxErrorBody)
	}
	if err := c.readBody(ctx, &r, io.LimitReader(response.Body, limit+1)); err != nil {
		r.failure = newTransportError(ctx, err)
	} else if r.isSuccess() && int64(len(r.body)) > limit ||
		len(r.body) > MaxElements && CountElements(r.body) > MaxElements {
		r.failure = &Error{Class: TooManyResults, Kind: KindTooLarge}
	}
	return r
}

// roundTrip sends request. If isIdempotent is set and a reused connection fails before the first byte of the response,
// as one does that a proxy closed while it was idle, the request is sent once more on a new connection.
func (c *Client) roundTrip(request *http.Request, isIdempotent bool) (*http.Response, error) {
	ctx := request.Context()
	var isStale atomic.Bool
	response, err := c.http.Do(request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:              func(info httptrace.GotConnInfo) { isStale.Store(info.Reused) },
		GotFirstResponseByte: func() { isStale.Store(false) },
	})))
	if err == nil || !isIdempotent || !isStale.Load() || ctx.Err() != nil {
		return response, err
	}
	c.http.CloseIdleConnections() // the other idle connections are probably stale too
	retry := request.Clone(ctx)
	retry.Body, err = request.GetBody()
	if err != nil {
		return nil, err
	}
	return c.http.Do(retry)
}

func (c *Client) readBody(ctx context.Context, r *reply, body io.Reader) (err error) {
	r.body, err = io.ReadAll(io.LimitReader(body, SmallReply+1))
	if err != nil || len(r.body) <= SmallReply {
		return err
	}
	semaphores := []chan struct{}{c.largeReplySemaphore}
	if PriorityOf(ctx) != PrioritySigning {
		semaphores = []chan struct{}{c.backgroundLargeReplySemaphore, c.largeReplySemaphore}
	}
	for _, semaphore := range semaphores {
		select {
		case semaphore <- struct{}{}:
			r.semaphores = append(r.semaphores, semaphore)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	r.body, err = io.ReadAll(io.MultiReader(bytes.NewReader(r.body), body))
	return err
}

// releaseSemaphores releases the semaphores of r. It is called once r is decoded.
func (c *Client) releaseSemaphores(r reply) {
	for _, semaphore := range r.semaphores {
		<-semaphore
	}
}

func (c *Client) newRequest(ctx context.Context, payload any) (*http.Request, error) {
	body, err := json.Marshal(payload)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.config.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "trestle")
	for name, value := range c.config.Headers {
		request.Header.Set(name, value)
	}
	return request, nil
}

// newTransportError converts err, from an HTTP exchange that did not finish, to an Error without its text.
func newTransportError(ctx context.Context, err error) *Error {
	kind := KindTransport
	if errors.Is(ctx.Err(), context.Canceled) {
		kind = KindCanceled
	} else if netError, ok := errors.AsType[net.Error](err); ctx.Err() != nil || ok && netError.Timeout() {
		kind = KindTimeout
	}
	failure := &Error{Class: Transient, Kind: kind, Causes: ExtractCauses(err)}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		failure.Detail = detailUnknownAuthority
	}
	return failure
}
