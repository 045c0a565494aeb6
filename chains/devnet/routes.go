package devnet

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"golang.org/x/sync/errgroup"

	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// defaultCollateral is each router's initial balance, in coins or tokens.
const defaultCollateral = 1_000

// RoutePairSpec describes a pair of routes, one per direction, between the hub and a spoke.
type RoutePairSpec struct {
	Spoke string
	// Native moves the chains' coins. Otherwise the routes move their test tokens.
	Native bool
	// Collateral is each router's initial balance, in wei. It defaults to 1,000 coins or tokens.
	Collateral *big.Int
}

// Route is one direction of a RoutePair.
type Route struct {
	messages.Route
	Source, Destination *Chain
	// Token is what the sender pays with, and DestinationToken what the recipient gets. Zero is the chain's coin.
	Token, DestinationToken common.Address
}

// RoutePair holds the two routes between the hub and a spoke.
type RoutePair struct {
	ToHub, FromHub Route
}

// AddRoute deploys a new pair of routers with their Gateways, and registers both routes.
func (d *Deployment) AddRoute(ctx context.Context, spec RoutePairSpec) (RoutePair, error) {
	pairs, err := d.AddRoutes(ctx, spec, 1)
	if err != nil {
		return RoutePair{}, err
	}
	return pairs[0], nil
}

// AddRoutes adds count pairs as AddRoute does, with batched transactions.
func (d *Deployment) AddRoutes(ctx context.Context, spec RoutePairSpec, count int) ([]RoutePair, error) {
	hub, spoke := d.hub(), d.Chain(spec.Spoke)
	if spoke == nil || spoke == hub {
		return nil, fmt.Errorf("there is no spoke named %q", spec.Spoke)
	}
	if count < 1 {
		return nil, fmt.Errorf("cannot add %d routes", count)
	}
	if spec.Collateral == nil {
		spec.Collateral = EtherToWei(defaultCollateral)
	}
	// The coin's origin chain is the hub, and a token's is its spoke.
	asset, hubToken, spokeToken := xita.AssetID(hub.ChainID, common.Address{}), common.Address{}, common.Address{}
	if !spec.Native {
		asset, hubToken, spokeToken = xita.AssetID(spoke.ChainID, spoke.Token), hub.Token, spoke.Token
	}

	toHub := &routeBuilder{key: spoke.key, asset: asset}
	toHub.template = Route{Source: spoke, Destination: hub, Token: spokeToken, DestinationToken: hubToken}
	fromHub := &routeBuilder{key: hub.key, asset: asset}
	fromHub.template = Route{Source: hub, Destination: spoke, Token: hubToken, DestinationToken: spokeToken}
	err := runOnBothEnds(toHub, fromHub, func(local, _ *routeBuilder) error { return local.createRouters(ctx, count) })
	if err != nil {
		return nil, err
	}
	err = runOnBothEnds(toHub, fromHub, func(local, remote *routeBuilder) error {
		if err := local.fundRouters(ctx, spec.Collateral); err != nil {
			return err
		}
		return local.createRoutes(ctx, remote.routers)
	})
	if err != nil {
		return nil, err
	}
	pairs := make([]RoutePair, count)
	for i := range pairs {
		pairs[i] = RoutePair{ToHub: toHub.routes[i], FromHub: fromHub.routes[i]}
	}
	return pairs, nil
}

// RegisterRoute registers a route for the coin from source to remoteRouter on destination. Nothing checks remoteRouter,
// so it may have no code. key pays, and may be any funded account's; nil selects the deployer's.
func (d *Deployment) RegisterRoute(
	ctx context.Context, key *ecdsa.PrivateKey, source, destination *Chain, remoteRouter common.Address,
) (Route, error) {
	builder := &routeBuilder{
		key:      cmp.Or(key, source.key),
		asset:    xita.AssetID(d.hub().ChainID, common.Address{}),
		template: Route{Source: source, Destination: destination},
	}
	if err := builder.createRouters(ctx, 1); err != nil {
		return Route{}, err
	}
	if err := builder.createRoutes(ctx, []common.Address{remoteRouter}); err != nil {
		return Route{}, err
	}
	return builder.routes[0], nil
}

// routeBuilder creates routers and their routes through the RouteFactory of one chain.
type routeBuilder struct {
	// template holds the fields that the routes share.
	template Route
	key      *ecdsa.PrivateKey
	asset    common.Hash
	routers  []common.Address
	routes   []Route
}

func runOnBothEnds(a, b *routeBuilder, work func(local, remote *routeBuilder) error) error {
	var group errgroup.Group
	group.Go(func() error { return work(a, b) })
	group.Go(func() error { return work(b, a) })
	return group.Wait()
}

func (b *routeBuilder) createRouters(ctx context.Context, count int) error {
	source := b.template.Source
	create := contracts.RouteFactory.Call(source.RouteFactory, "createRouter", b.asset, b.template.Token)
	receipts, err := source.Client.Transact(ctx, b.key, slices.Repeat([]contracts.Call{create}, count)...)
	if err != nil {
		return fmt.Errorf("%s: create routers: %w", source.Name, err)
	}
	for _, receipt := range receipts {
		// The only log is RouterCreated(router).
		b.routers = append(b.routers, common.BytesToAddress(receipt.Logs[0].Topics[1][:]))
	}
	return nil
}

// fundRouters gives each router collateral wei from the deployer's funds.
func (b *routeBuilder) fundRouters(ctx context.Context, collateral *big.Int) error {
	var calls []contracts.Call
	for _, router := range b.routers {
		fund := contracts.Call{To: &router, Value: collateral}
		if b.template.Token != (common.Address{}) {
			fund = contracts.TestToken.Call(b.template.Token, "mint", router, collateral)
		}
		calls = append(calls, fund)
	}
	if err := b.template.Source.sendCalls(ctx, calls...); err != nil {
		return fmt.Errorf("%s: fund routers: %w", b.template.Source.Name, err)
	}
	return nil
}

// createRoutes registers a route from each router to the remote router of the same index.
func (b *routeBuilder) createRoutes(ctx context.Context, remoteRouters []common.Address) error {
	from, to := b.template.Source, b.template.Destination
	var calls []contracts.Call
	for i, router := range b.routers {
		calls = append(calls, contracts.RouteFactory.Call(from.RouteFactory, "createRoute",
			router, to.ChainID, to.Domain, remoteRouters[i], b.template.DestinationToken))
	}
	receipts, err := from.Client.Transact(ctx, b.key, calls...)
	if err != nil {
		return fmt.Errorf("%s: register routes: %w", from.Name, err)
	}
	for i, receipt := range receipts {
		// The only log is RouteAdded(destinationDomain, routeId, gateway, ...).
		topics, route := receipt.Logs[0].Topics, b.template
		route.Key = xita.RouteKey{Source: from.Domain, Destination: to.Domain, ID: topics[2]}
		route.Router, route.DestinationRouter = b.routers[i], remoteRouters[i]
		route.Mailbox, route.DispatchHook = from.Mailbox, from.DispatchHook
		route.Gateway = common.BytesToAddress(topics[3][:])
		// The vault is the first contract that its Gateway creates.
		route.FeeVault = crypto.CreateAddress(route.Gateway, 1)
		b.routes = append(b.routes, route)
	}
	return nil
}
