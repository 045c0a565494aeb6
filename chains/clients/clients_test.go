package clients_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/chains/rpc"
)

func newPolicy(endpoint chains.Endpoint) (chains.Policy, chains.Network) {
	network := chains.Network{Name: "alpha", ChainID: 1, Endpoints: []chains.Endpoint{endpoint}}
	return chains.Policy{Networks: []chains.Network{network}}, network
}

// startServer returns an endpoint of chain 1, and a channel that receives a value per closed connection.
func startServer(t *testing.T) (chains.Endpoint, <-chan struct{}) {
	closed := make(chan struct{}, 16)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"id":1,"result":"0x1"}`)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed <- struct{}{}
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return chains.Endpoint{Label: "main", URL: chains.Secret(server.URL)}, closed
}

func TestRetainKeepsTheReaderAndAppliesTheBudget(t *testing.T) {
	endpoint, _ := startServer(t)
	policy, network := newPolicy(endpoint)
	pool := clients.NewPool(policy, nil)
	defer pool.Close()
	reader := pool.GetReader(network, endpoint)
	if err := reader.CheckChainID(t.Context()); err != nil {
		t.Fatal(err)
	}

	endpoint.Budget = 0.001
	policy, network = newPolicy(endpoint)
	pool.Retain(policy)
	if pool.GetReader(network, endpoint) != reader {
		t.Fatal("a changed budget replaced the reader")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	requests := []*rpc.Request{{Method: "a", Result: new(string)}, {Method: "b", Result: new(string)}}
	if err := reader.Client().Batch(ctx, requests); !rpc.IsQueueTimeout(err) {
		t.Errorf("got %v, expected the new budget to delay a call past its deadline", err)
	}
}

func TestRetainClosesTheClientOfAChangedEndpoint(t *testing.T) {
	for name, change := range map[string]func(*chains.Endpoint){
		"URL":    func(e *chains.Endpoint) { e.URL += "/new" },
		"header": func(e *chains.Endpoint) { e.Headers = map[string]chains.Secret{"X-Key": "new"} },
		"label":  func(e *chains.Endpoint) { e.Label = "new" },
	} {
		t.Run(name, func(t *testing.T) {
			endpoint, closed := startServer(t)
			policy, network := newPolicy(endpoint)
			pool := clients.NewPool(policy, nil)
			defer pool.Close()
			reader := pool.GetReader(network, endpoint)
			if err := reader.CheckChainID(t.Context()); err != nil {
				t.Fatal(err)
			}
			change(&endpoint)
			policy, network = newPolicy(endpoint)
			if pool.GetReader(network, endpoint) == reader {
				t.Error("the changed endpoint got the old reader")
			}
			pool.Retain(policy)
			select {
			case <-closed:
			case <-time.After(30 * time.Second):
				t.Error("the old connection is still open")
			}
		})
	}
}
