package chains

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// RelayerReader reads one chain's list of relayers at one block. It returns the complete list or a
// *messages.ListFailure.
type RelayerReader interface {
	FetchRelayers(ctx context.Context) (messages.RelayerList, error)
}

// Direction returns whether route goes from the hub to a spoke or the reverse.
func (p Policy) Direction(route xita.RouteKey) messages.Direction {
	if source, _ := p.Domain(route.Source); source.Name == p.Hub {
		return messages.HubToSpoke
	}
	return messages.SpokeToHub
}

// The stages of reading a relayer contract.
const (
	StageBlock     = "block"
	StageStateRoot = "state-root"
	StagePackage   = "package-resolution"
	StageCount     = "relayer-count"
	StageThreshold = "threshold"
	StageAddress   = "relayer-address"
	StageFlag      = "authorization-flag"
	StageProcessed = "processed-event"
	StageBalance   = "balance"
)

// ListLimits bounds the values that are accepted from a relayer contract.
type ListLimits struct {
	// MaxRelayers keeps a bad count from starting millions of requests.
	MaxRelayers uint64
	// MaxBlockAge keeps a stalled node from authorizing a revoked relayer.
	MaxBlockAge time.Duration
}

// CheckCount returns an error if count exceeds MaxRelayers.
func (l ListLimits) CheckCount(count uint64) error {
	if count > l.MaxRelayers {
		return fmt.Errorf("the contract counts %d relayers, above the configured maximum of %d", count, l.MaxRelayers)
	}
	return nil
}

// CheckAge returns an error if the magnitude of age exceeds MaxBlockAge. A block dated in the future would otherwise
// stay acceptable for longer than the limit.
func (l ListLimits) CheckAge(age time.Duration) error {
	switch {
	case age > l.MaxBlockAge:
		return fmt.Errorf("the newest block is %s old, past the limit of %s: the node has stalled",
			age.Round(time.Second), l.MaxBlockAge)
	case age < -l.MaxBlockAge:
		return fmt.Errorf("the newest block is %s ahead of this clock: set the clock", age.Abs().Round(time.Second))
	}
	return nil
}

// RelayerContract is a relayer contract at one block. Its methods are called concurrently.
type RelayerContract interface {
	FetchCount(ctx context.Context) (uint64, error)
	FetchThreshold(ctx context.Context) (uint64, error)
	FetchAddress(ctx context.Context, index uint64) (common.Address, error)
	IsAuthorized(ctx context.Context, relayer common.Address) (bool, error)
}

// ReadRelayers makes the 2 + 2N reads of contract, for N relayers. The first failure cancels the others.
func ReadRelayers(ctx context.Context, contract RelayerContract) (list messages.RelayerList, err error) {
	var count uint64
	group, countCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { count, err = contract.FetchCount(countCtx); return err })
	group.Go(func() (err error) { list.Threshold, err = contract.FetchThreshold(countCtx); return err })
	if err := group.Wait(); err != nil {
		return messages.RelayerList{}, err
	}

	addresses, isAuthorized := make([]common.Address, count), make([]bool, count)
	group, ctx = errgroup.WithContext(ctx)
	for i := range count {
		group.Go(func() (err error) {
			addresses[i], err = contract.FetchAddress(ctx, i)
			if err == nil {
				isAuthorized[i], err = contract.IsAuthorized(ctx, addresses[i])
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return messages.RelayerList{}, err
	}
	list.Relayers = []common.Address{}
	for i, address := range addresses {
		if isAuthorized[i] && !slices.Contains(list.Relayers, address) {
			list.Relayers = append(list.Relayers, address)
		}
	}
	slices.SortFunc(list.Relayers, common.Address.Cmp)
	return list, nil
}

// ListClient calls the endpoint of a relayer contract, and labels each failure with its stage.
type ListClient struct {
	chain  string
	client *rpc.Client
	// successCount counts the calls that the endpoint has answered.
	successCount *atomic.Uint64
}

// NewListClient returns a ListClient whose failures name chain.
func NewListClient(chain string, client *rpc.Client) ListClient {
	return ListClient{chain, client, new(atomic.Uint64)}
}

// Close drops the idle connections.
func (c ListClient) Close() { c.client.Close() }

// Call decodes the result of method into result, and then runs validate. Every error is a *messages.ListFailure.
//
// SECURITY: the error of validate is shown to the node operator, so it must not quote the reply.
func (c ListClient) Call(ctx context.Context, stage, method string, params, result any, validate func() error) error {
	start := time.Now()
	failure, isFailure := errors.AsType[*rpc.Error](c.callWhileThrottled(ctx, result, method, params))
	if !isFailure {
		err := validate()
		if err == nil {
			return nil
		}
		failure = &rpc.Error{
			Kind: rpc.KindUnusableResult, Class: "unusable", Detail: err.Error(), Elapsed: time.Since(start),
		}
	}
	listFailure := &messages.ListFailure{
		Chain: c.chain, Stage: stage, Method: method, EndpointLabel: c.client.Label(),
		Kind: string(failure.Kind), Class: string(failure.Class),
		HTTPStatus: failure.HTTPStatus, RPCCode: failure.RPCCode,
		ElapsedMs: failure.Elapsed.Milliseconds(), TimeoutMs: c.client.Timeout().Milliseconds(),
		Detail: failure.Detail,
	}
	if method == "eth_call" {
		listFailure.Detail = cmp.Or(failure.Detail, failure.RevertReason)
	}
	for _, cause := range failure.Causes {
		listFailure.Causes = append(listFailure.Causes, cause.String())
	}
	return listFailure
}

// callWhileThrottled makes a call, and repeats it after the endpoint's retry-after for as long as it is throttled while
// other calls succeed. A list's calls share one rate limit, so the last of them needs more than rpc.MaxAttempts.
// params do not change, so it reads the same block or state root.
func (c ListClient) callWhileThrottled(ctx context.Context, result any, method string, params any) error {
	// A round may be a single attempt, so other calls' successes during the previous round count too.
	previousSuccessCount := c.successCount.Load()
	for {
		successCount := c.successCount.Load()
		err := c.client.Call(ctx, result, method, params)
		failure, isFailure := errors.AsType[*rpc.Error](err)
		if !isFailure {
			c.successCount.Add(1)
			return err
		}
		isThrottled := failure.Class == rpc.RateLimited && !failure.Quota && failure.Wait <= rpc.MaxRetryWait
		if !isThrottled || c.successCount.Load() == previousSuccessCount {
			return err
		}
		previousSuccessCount = successCount
		select {
		case <-time.After(failure.Wait):
		case <-ctx.Done():
			return err
		}
	}
}
