// Package clients constructs the RPC clients. A process keeps one Pool, so that all callers of an endpoint share its
// budget, its learned limits and its connections.
package clients

import (
	"crypto/x509"
	"maps"
	"slices"
	"sync"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/chains/rpc"
)

// NewClient returns an unshared client of endpoint, which overrides the label, URL, headers, budget and root
// CAs of config. It does no I/O.
func NewClient(endpoint chains.Endpoint, config rpc.Config) *rpc.Client {
	config.Label, config.URL, config.Budget = endpoint.Label, endpoint.URL.Reveal(), endpoint.Budget
	config.Headers = make(map[string]string, len(endpoint.Headers))
	for name, value := range endpoint.Headers {
		config.Headers[name] = value.Reveal()
	}
	config.RootCAs = nil
	if endpoint.CACertificates != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(endpoint.CACertificates)) // if none parses, no server is trusted
	}
	return rpc.New(config)
}

// NewReader returns a reader with an unshared client, for a command that opens each endpoint once. onCall may be nil.
func NewReader(policy chains.Policy, network chains.Network, endpoint chains.Endpoint, onCall rpc.Hook) *evm.Reader {
	return evm.New(policy, network, NewClient(endpoint, rpc.Config{OnCall: onCall}))
}

// HookFactory returns the hook that counts an endpoint's calls.
type HookFactory func(chains.Network, chains.Endpoint) rpc.Hook

// Pool holds one reader, and so one client, per endpoint. It is safe for concurrent use.
type Pool struct {
	policy  chains.Policy
	newHook HookFactory

	mu      sync.Mutex
	entries []poolEntry
}

type poolEntry struct {
	network  string
	endpoint chains.Endpoint
	reader   *evm.Reader
}

// matches reports whether e is the entry of endpoint. The budget is not part of an endpoint's identity.
func (e poolEntry) matches(network string, endpoint chains.Endpoint) bool {
	return e.network == network && e.endpoint.Label == endpoint.Label && e.endpoint.Provider == endpoint.Provider &&
		e.endpoint.URL == endpoint.URL && maps.Equal(e.endpoint.Headers, endpoint.Headers) &&
		e.endpoint.CACertificates == endpoint.CACertificates
}

// NewPool returns an empty pool for policy, of which only the endpoints may change later. newHook may be nil.
func NewPool(policy chains.Policy, newHook HookFactory) *Pool {
	return &Pool{policy: policy, newHook: newHook}
}

// GetReader returns the reader of endpoint, and creates it on first use. It does no I/O.
func (p *Pool) GetReader(network chains.Network, endpoint chains.Endpoint) *evm.Reader {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.entries {
		if e.matches(network.Name, endpoint) {
			return e.reader
		}
	}
	var hook rpc.Hook
	if p.newHook != nil {
		hook = p.newHook(network, endpoint)
	}
	reader := NewReader(p.policy, network, endpoint, hook)
	p.entries = append(p.entries, poolEntry{network.Name, endpoint, reader})
	return reader
}

// Retain closes and removes the readers of endpoints that policy does not list. The others keep their connections and
// learned limits, and get the budgets of policy.
func (p *Pool) Retain(policy chains.Policy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var retained []poolEntry
	for _, e := range p.entries {
		network, _ := policy.Network(e.network) // an unknown network has no endpoints
		index := slices.IndexFunc(network.Endpoints, func(other chains.Endpoint) bool {
			return e.matches(e.network, other)
		})
		if index < 0 {
			e.reader.Close()
			continue
		}
		e.reader.Client().SetBudget(network.Endpoints[index].Budget)
		retained = append(retained, e)
	}
	p.entries = retained
}

// Close closes and removes every reader.
func (p *Pool) Close() { p.Retain(chains.Policy{}) }
