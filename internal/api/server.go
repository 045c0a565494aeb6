// Package api serves JSON-RPC on the public listener: XITA's methods, and Trestle's own for relayers and wallets.
//
// SECURITY: every request is untrusted. No method changes state beyond recording a hint, and every input has a limit.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	gethrpc "github.com/ethereum/go-ethereum/rpc"
	"github.com/rs/cors"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/internal/history"
)

// Limits of the listener.
const (
	MaxRequestBytes  = 256 << 10
	MaxBatchCalls    = 100
	maxArrayElements = 4096
	maxResponseBytes = 16 << 20
	requestTimeout   = 20 * time.Second
)

// Options configure the listener.
type Options struct {
	// CORSOrigins are the web origins whose pages may call the API. "*" matches every origin.
	CORSOrigins   []string
	MaxWebSockets int
}

// NewHandler serves the JSON-RPC methods over HTTP POST and WebSocket. It closes its WebSockets when lifetime ends.
func NewHandler(lifetime context.Context, w *worker.Worker, options Options) (http.Handler, error) {
	encode := func() ([]byte, error) { return json.Marshal(w.IndexerStatus(time.Now())) }
	newReader := func() history.Reader { return history.NewReader(w) }
	xgr := &xgrService{worker: w, indexerStatus: resultCache{encode: encode}}
	return newServiceHandler(lifetime, xgr, newTrestleService(newReader, w.GetCachedDestination), options)
}

func newServiceHandler(
	lifetime context.Context, xgr *xgrService, trestle *trestleService, options Options,
) (http.Handler, error) {
	methods, err := newMethodHandler(xgr, trestle)
	if err != nil {
		return nil, err
	}
	policy := newCORSPolicy(options.CORSOrigins)
	sockets := &socketServer{
		lifetime: lifetime, methods: methods, feed: newAttestationFeed(trestle.newReader),
		maxConnections: options.MaxWebSockets, countByClient: map[string]int{},
	}
	sockets.upgrader.CheckOrigin = func(r *http.Request) bool {
		origin := r.Header.Get("Origin") // Some libraries send the server's own origin.
		return origin == "" || origin == "http://"+r.Host || origin == "https://"+r.Host || policy.OriginAllowed(r)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /", methods)
	mux.Handle("GET /", sockets)
	return policy.Handler(mux), nil
}

func newCORSPolicy(origins []string) *cors.Cors {
	options := cors.Options{
		AllowedOrigins: origins, AllowedMethods: []string{http.MethodPost}, AllowedHeaders: []string{"*"},
		MaxAge: int(time.Hour.Seconds()),
	}
	if len(origins) == 0 { // The library would allow every origin.
		options.AllowOriginFunc = func(string) bool { return false }
	}
	return cors.New(options)
}

// newMethodHandler returns a handler for the JSON-RPC call or batch in a request's body.
func newMethodHandler(xgr *xgrService, trestle *trestleService) (http.Handler, error) {
	server := gethrpc.NewServer()
	server.SetHTTPBodyLimit(MaxRequestBytes)
	server.SetBatchLimits(MaxBatchCalls, maxResponseBytes)
	err := errors.Join(server.RegisterName("xgr", xgr), server.RegisterName("eth", ethService{xgr.worker}),
		server.RegisterName("trestle", trestle), server.RegisterName("rpc", discoveryService{}))
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if status, err := readBody(rw, r); err != nil {
			http.Error(rw, err.Error(), status)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		// XGR's nodes accept any content type, and scripts rely on that.
		r.Header.Set("Content-Type", "application/json")
		server.ServeHTTP(rw, r.WithContext(ctx))
	}), nil
}

// readBody checks the size and element count of r.Body, and replaces it with a buffered copy. go-ethereum would decode
// a whole batch before counting its calls, and silently truncate an oversized body.
func readBody(rw http.ResponseWriter, r *http.Request) (status int, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(rw, r.Body, MaxRequestBytes))
	switch _, isTooLarge := errors.AsType[*http.MaxBytesError](err); {
	case isTooLarge:
		return http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over the limit of %d KiB", MaxRequestBytes>>10)
	case err != nil:
		return http.StatusBadRequest, errors.New("the request body is incomplete")
	case rpc.CountElements(body) > maxArrayElements:
		return http.StatusRequestEntityTooLarge,
			fmt.Errorf("the body is over the limit of %d array elements", maxArrayElements)
	}
	body = discoverMethodPattern.ReplaceAllLiteral(body, []byte(`"method":"rpc_discover"`))
	r.Body = io.NopCloser(bytes.NewReader(body))
	return http.StatusOK, nil
}

type ethService struct{ worker *worker.Worker }

// ChainId returns the hub's chain ID, which XITA clients check at the URL that serves attestations.
func (e ethService) ChainId() hexutil.Uint64 {
	policy := e.worker.Policy()
	hub, _ := policy.Network(policy.Hub) // A valid policy contains its hub.
	return hexutil.Uint64(hub.ChainID)
}
