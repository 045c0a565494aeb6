package main

import (
	"context"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/messages/xita"
)

// The methods that control a running devnet, over a socket in its directory.
const (
	pingMethod              admin.Method[admin.None, admin.None]                 = "ping"
	sendMethod              admin.Method[transferRequest, []devnet.SentTransfer] = "send"
	faultMethod             admin.Method[faultRequest, admin.None]               = "fault"
	addRouteMethod          admin.Method[routeRequest, []routeEntry]             = "add-route"
	rotateMethod            admin.Method[string, uint64]                         = "rotate"
	deliverMethod           admin.Method[deliveryRequest, common.Hash]           = "deliver"
	dispatchUnrelatedMethod admin.Method[dispatchUnrelatedRequest, admin.None]   = "junk"
)

const maxNewRoutePairs = 10_000

type transferRequest struct {
	Route     routeEntry
	Recipient common.Address
	Amount    *big.Int
	Count     int
}

type faultRequest struct {
	Chain, Provider string
	Faults          provider.Faults
	Forge           bool
}

type routeRequest struct {
	Spoke  string
	Native bool
	Count  int
	// RemoteRouter, if not zero, requests one route from Spoke to this address on the hub, instead of route pairs.
	RemoteRouter common.Address
}

type dispatchUnrelatedRequest struct {
	Chain string
	Count int
}

type deliveryRequest struct {
	Attestation xita.AttestationDocument
	Message     []byte
}

// controller serves the control methods in a running devnet.
type controller struct {
	*network
	dir string

	mu       sync.Mutex
	manifest manifest
}

func (c *controller) serve() (stop func(), err error) {
	listener, err := admin.Listen(c.dir)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	pingMethod.Handle(mux, func(context.Context, admin.None) (admin.None, error) { return admin.None{}, nil })
	sendMethod.Handle(mux, c.sendTransfers)
	faultMethod.Handle(mux, c.setFault)
	addRouteMethod.Handle(mux, c.addRoute)
	rotateMethod.Handle(mux, c.rotateSet)
	deliverMethod.Handle(mux, c.deliverTransfer)
	dispatchUnrelatedMethod.Handle(mux, c.dispatchUnrelated)
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }()                              // It returns when it is closed.
	return func() { _, _ = server.Close(), admin.RemoveSocket(c.dir) }, nil // The process is exiting.
}

func (c *controller) publishManifest(routes ...routeEntry) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.manifest.Routes = append(c.manifest.Routes, routes...)
	return c.manifest.write(c.dir)
}

func (c *controller) findChain(name string) (*devnet.Chain, error) {
	if chain := c.Net.Chain(strings.ToLower(name)); chain != nil {
		return chain, nil
	}
	return nil, fmt.Errorf("there is no chain %q: choose hub, alpha or beta", name)
}

// sendTransfers pays from the deployer's account, so it uses no nonce of the published accounts. Concurrent calls are
// serialized.
func (c *controller) sendTransfers(ctx context.Context, request transferRequest) ([]devnet.SentTransfer, error) {
	source, err := c.findChain(request.Route.Source)
	if err != nil {
		return nil, err
	}
	route := devnet.Route{Source: source,
		Gateway: request.Route.Gateway}
	return route.SendMany(ctx, request.Recipient, request.Amount, request.Count)
}

func (c *controller) setFault(ctx context.Context, request faultRequest) (none admin.None, err error) {
	chain, err := c.findChain(request.Chain)
	if err != nil {
		return none, err
	}
	i := slices.IndexFunc(chain.Providers, func(p *provider.Provider) bool {
		return strings.EqualFold(p.Name, request.Provider)
	})
	if i < 0 {
		return none, fmt.Errorf("%s has no provider %q: %s lists them", chain.Name, request.Provider, manifestFileName)
	}
	chain.Providers[i].ResetFaults()
	chain.Providers[i].Set(request.Faults)
	if request.Forge {
		routes := c.Net.Routes()
		route := routes[slices.IndexFunc(routes, func(r devnet.Route) bool { return r.Source == chain })]
		_, err = chain.Providers[i].Forge(ctx, newForgeRequest(route))
	}
	return none, err
}

func (c *controller) addRoute(ctx context.Context, request routeRequest) (added []routeEntry, err error) {
	if request.RemoteRouter != (common.Address{}) {
		return c.addOneWayRoute(ctx, request)
	}
	spec := devnet.RoutePairSpec{Spoke: strings.ToLower(request.Spoke), Native: request.Native}
	pairs, err := c.Net.AddRoutes(ctx, spec, request.Count)
	if err != nil {
		return nil, err
	}
	for _, pair := range pairs {
		added = append(added, newRouteEntries(pair.ToHub, pair.FromHub)...)
	}
	return added, c.publishManifest(added...)
}

func (c *controller) addOneWayRoute(ctx context.Context, request routeRequest) ([]routeEntry, error) {
	source, err := c.findChain(request.Spoke)
	if err != nil {
		return nil, err
	}
	if source == c.Net.Hub {
		return nil, fmt.Errorf("there is no spoke named %q", request.Spoke)
	}
	route, err := c.Net.RegisterRoute(ctx, nil, source, c.Net.Hub, request.RemoteRouter)
	if err != nil {
		return nil, err
	}
	added := newRouteEntries(route)
	return added, c.publishManifest(added...)
}

func (c *controller) dispatchUnrelated(ctx context.Context, request dispatchUnrelatedRequest) (admin.None, error) {
	chain, err := c.findChain(request.Chain)
	if err != nil {
		return admin.None{}, err
	}
	return admin.None{}, chain.DispatchUnrelated(ctx, nil, request.Count)
}

func (c *controller) rotateSet(ctx context.Context, name string) (uint64, error) {
	chain, err := c.findChain(name)
	if err != nil {
		return 0, err
	}
	if err := c.Net.RotateSet(ctx, chain); err != nil {
		return 0, err
	}
	set, err := chain.ValidatorSet(ctx)
	return set.ID, err
}

func (c *controller) deliverTransfer(ctx context.Context, request deliveryRequest) (common.Hash, error) {
	attestation, err := request.Attestation.Attestation()
	if err != nil {
		return common.Hash{}, err
	}
	receipt, err := c.Net.Deliver(ctx, attestation, request.Message)
	if err != nil {
		return common.Hash{}, err
	}
	return receipt.TxHash, nil
}
