// Package evm reads an EVM chain through one JSON-RPC endpoint, in as few calls and round trips as the endpoint allows.
// It caches the endpoint's limits and contract addresses to query, never a contract's return value.
package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
)

// ChainCheckInterval is how long a verified chain ID stays valid. A URL can be repointed at any time.
const ChainCheckInterval = 10 * time.Minute

// Reader implements chains.Reader.
//
// SECURITY: no method returns a result before the endpoint's chain ID has been verified.
type Reader struct {
	client  *rpc.Client
	network chains.Network
	staking common.Address

	chainCheckLock chan struct{} // a mutex whose acquisition a context can cancel
	chainCheckedAt atomic.Pointer[time.Time]
	// taggedHeight is the height that the endpoint last returned for the finality tag.
	taggedHeight atomic.Uint64

	logAddressLimit       rpc.Limit
	addresslessLogs       feature
	activationProbe       atomic.Pointer[activationProbe]
	multicallSizeLimit    rpc.Limit
	deploylessCalls       feature
	blockReceipts         feature
	hasServedBulkReceipts atomic.Bool
	finalBlockState       feature
	optionalReads         optionalReads
	bindings              bindingCache
	observations          observationCache
}

var _ chains.Reader = (*Reader)(nil)

// New returns the reader of a network's endpoint, which it calls through client. It does no I/O.
func New(policy chains.Policy, network chains.Network, client *rpc.Client) *Reader {
	return &Reader{
		client:         client,
		network:        network,
		staking:        policy.Staking,
		chainCheckLock: make(chan struct{}, 1),
		bindings:       bindingCache{byRouter: newLRU[common.Address, routerBinding](maxCachedBindings)},
		observations:   observationCache{byMessage: newLRU[deliveryKey, *deliveryObservation](MaxDeliveryObservations)},
	}
}

// Client returns the endpoint's client, for methods that Reader lacks. Call CheckChainID before relying on it.
func (r *Reader) Client() *rpc.Client { return r.client }

// LearnedRate implements chains.RateReporter.
func (r *Reader) LearnedRate() float64 { return r.client.LearnedRate() }

// Close drops the idle connections.
func (r *Reader) Close() { r.client.Close() }

// Capabilities lists the learned limits of an endpoint. A feature counts as available until the endpoint rejects it.
type Capabilities struct {
	LogAddresses  int  `json:"logAddresses"`
	Batch         int  `json:"batch"`
	BlockReceipts bool `json:"blockReceipts"`
	Multicall     bool `json:"multicall"`
	FinalState    bool `json:"finalState"`
}

// Capabilities returns the endpoint's learned limits. It does no I/O.
func (r *Reader) Capabilities() Capabilities {
	return Capabilities{
		LogAddresses:  r.logAddressLimit.Get(MaxLogAddresses),
		Batch:         r.client.BatchSize(),
		BlockReceipts: r.blockReceipts.isAvailable(),
		Multicall:     r.deploylessCalls.isAvailable(),
		FinalState:    r.finalBlockState.isAvailable(),
	}
}

// feature is an optional endpoint capability. It is available except for rpc.LimitLifetime after a rejection.
type feature struct{ limit rpc.Limit }

func (f *feature) isAvailable() bool { return f.limit.Get(1) == 1 }

func (f *feature) markUnavailable() { f.limit.Lower(0) }

// CheckChainID returns an error unless the endpoint has reported the network's chain ID within ChainCheckInterval.
func (r *Reader) CheckChainID(ctx context.Context) error {
	const method = "eth_chainId"
	select {
	case r.chainCheckLock <- struct{}{}:
		defer func() { <-r.chainCheckLock }()
	case <-ctx.Done():
		// Fall through to a call, which fails at once with the usual error.
	}
	if r.isChainIDCurrent() {
		return nil
	}
	// Signing reads wait for r.chainCheckLock, so the call has their priority whoever makes it.
	var id *Quantity
	if err := r.client.Call(rpc.WithPriority(ctx, rpc.PrioritySigning), &id, method, nil); err != nil {
		return err
	}
	if id == nil || *id == 0 {
		return r.client.NewResultError(method, rpc.Transient, "the chain ID is null or zero")
	}
	if uint64(*id) != r.network.ChainID {
		detail := fmt.Sprintf("chain ID mismatch: the endpoint serves chain %d, expected %d; check endpoint.url",
			*id, r.network.ChainID)
		return r.client.NewResultError(method, rpc.WrongChain, detail)
	}
	r.chainCheckedAt.Store(new(time.Now()))
	return nil
}

func (r *Reader) isChainIDCurrent() bool {
	checkedAt := r.chainCheckedAt.Load()
	return checkedAt != nil && time.Since(*checkedAt) < ChainCheckInterval
}

// runWithChainCheck runs read, and in parallel CheckChainID if that is due. The error of CheckChainID takes precedence.
func (r *Reader) runWithChainCheck(ctx context.Context, read func() error) error {
	if r.isChainIDCurrent() {
		return read()
	}
	var readError error
	err := runParallel(
		func() error { return r.CheckChainID(ctx) },
		func() error { readError = read(); return nil },
	)
	return cmp.Or(err, readError)
}

func (r *Reader) call(ctx context.Context, request *rpc.Request) error {
	return r.runWithChainCheck(ctx, func() error {
		return r.client.Call(ctx, request.Result, request.Method, request.Params)
	})
}

// sendBatch sends requests and sets each one's Result or Err. It returns an error only if the endpoint as a whole
// failed; no result may then be used.
func (r *Reader) sendBatch(ctx context.Context, requests []*rpc.Request) error {
	if len(requests) == 0 {
		return nil
	}
	return r.runWithChainCheck(ctx, func() error { return r.client.Batch(ctx, requests) })
}

// runParallel runs reads concurrently, waits for all of them, and returns the first error.
func runParallel(reads ...func() error) error {
	var group errgroup.Group
	for _, read := range reads {
		group.Go(read)
	}
	return group.Wait()
}

// filterEndpointDownError returns err if rpc.IsEndpointDown(err), and nil otherwise.
func filterEndpointDownError(err error) error {
	if rpc.IsEndpointDown(err) {
		return err
	}
	return nil
}

// isPossibleRejection reports whether err may mean that the endpoint does not serve this kind of request, so that a
// fallback method is worth trying. RPC gateways reject with arbitrary statuses and messages.
func isPossibleRejection(err error) bool {
	failure, ok := errors.AsType[*rpc.Error](err)
	if !ok || failure.Method == "eth_chainId" || failure.Kind == rpc.KindTimeout ||
		failure.Kind == rpc.KindTransport || failure.Kind == rpc.KindCanceled {
		return false
	}
	return failure.Class != rpc.RateLimited && failure.Class != rpc.Pruned && failure.Class != rpc.Behind
}

func newLRU[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, err := lru.New[K, V](size)
	if err != nil {
		panic(err) // only for a size below one
	}
	return cache
}
