package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	gethrpc "github.com/ethereum/go-ethereum/rpc"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

const (
	emptyBlockCount   = 1_000_000
	maxBlocksPerQuery = 1000
)

// measureCatchUp times a worker's first start over emptyBlockCount empty blocks, which an emptyChain serves for one
// spoke. The cursor moves to the head at once, so the measurement ends when the gaps below it are closed and, since the
// spoke has no known route, a majority of its providers has served every block.
func measureCatchUp(r *suiteRun) {
	const spoke = "alpha"
	chain := &emptyChain{servedBlocks: map[string]messages.RangeSet{}}
	server := gethrpc.NewServer()
	abortOnError(server.RegisterName("eth", chain))
	slowServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		time.Sleep(roundTripTime)
		server.ServeHTTP(w, request.WithContext(context.WithValue(request.Context(), providerKey{}, request.URL.Path)))
	}))
	r.cleanups = append(r.cleanups, slowServer.Close)
	f := r.newFixture(devnet.Options{Validators: 1},
		testbed.Options{Configure: func(_ *testbed.Node, file *config.File) {
			for i, endpoint := range file.Endpoints {
				if endpoint.Network == spoke {
					file.Endpoints[i].URL = slowServer.URL + "/" + endpoint.Provider
				}
			}
		}})
	chain.id, chain.head = f.Net.Alpha.ChainID, f.Net.Alpha.Activation+emptyBlockCount
	chain.stateClient = f.Net.Alpha.Client.Client.Client()
	expectedBlocks := messages.BlockRange{From: f.Net.Alpha.Activation, To: chain.head}
	majority := len(f.Net.Alpha.Providers)/2 + 1
	startedAt := time.Now()
	f.spawnWorkers()
	abortOnError(testbed.WaitUntil(f.ctx, "the catch-up", func() error {
		source, err := f.fetchSourceSummary(f.Net.Alpha)
		if err != nil {
			return err
		}
		if source.Cursor < chain.head || len(source.Gaps) > 0 {
			return fmt.Errorf("cursor=%d head=%d gaps=%v", source.Cursor, chain.head, source.Gaps)
		}
		if count := chain.countServedBlocks(expectedBlocks, majority); count < expectedBlocks.Size() {
			return fmt.Errorf("%d providers have served %d blocks, expected %d", majority, count, expectedBlocks.Size())
		}
		return nil
	}))
	r.report(Measurement{
		Description:    "catch-up over 1,000,000 empty blocks",
		Value:          emptyBlockCount / time.Since(startedAt).Seconds(),
		Unit:           "blocks/s",
		Baseline:       60,
		Target:         10_000,
		IsHigherBetter: true,
	})
}

// providerKey is the context key of a request's URL path, which identifies the provider.
type providerKey struct{}

// emptyChain is the eth namespace of a chain that has headers and state, but no logs.
type emptyChain struct {
	id, head    uint64
	stateClient *gethrpc.Client

	mu sync.Mutex
	// servedBlocks holds the blocks whose logs each provider has served.
	servedBlocks map[string]messages.RangeSet
}

// countServedBlocks returns how many of blocks at least minProviders providers have served.
func (c *emptyChain) countServedBlocks(blocks messages.BlockRange, minProviders int) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	// servedBy[n] holds the blocks that at least n providers have served.
	servedBy := make([]messages.RangeSet, minProviders+1)
	servedBy[0] = messages.NewRangeSet(blocks)
	for _, served := range c.servedBlocks {
		for n := minProviders; n > 0; n-- {
			overlap := servedBy[n-1].Subtract(servedBy[n-1].Subtract(served))
			servedBy[n] = messages.NewRangeSet(slices.Concat(servedBy[n], overlap)...)
		}
	}
	return servedBy[minProviders].Size()
}

type emptyBlock struct {
	Number       hexutil.Uint64 `json:"number"`
	Hash         common.Hash    `json:"hash"`
	Timestamp    hexutil.Uint64 `json:"timestamp"`
	Transactions []common.Hash  `json:"transactions"`
}

type logQuery struct{ FromBlock, ToBlock hexutil.Uint64 }

func (c *emptyChain) ChainId() hexutil.Uint64 { return hexutil.Uint64(c.id) }

func (c *emptyChain) GetBlockByNumber(requested gethrpc.BlockNumber, _ bool) emptyBlock {
	number := c.head
	if requested >= 0 {
		number = uint64(requested)
	}
	hash := common.BytesToHash(fmt.Append(nil, "block ", number))
	return emptyBlock{hexutil.Uint64(number), hash, hexutil.Uint64(time.Now().Unix()), []common.Hash{}}
}

func (c *emptyChain) GetLogs(ctx context.Context, query logQuery) ([]struct{}, error) {
	if query.ToBlock-query.FromBlock >= maxBlocksPerQuery {
		return nil, fmt.Errorf("block range is too large: the limit is %d blocks", maxBlocksPerQuery)
	}
	provider := ctx.Value(providerKey{}).(string)
	blocks := messages.BlockRange{From: uint64(query.FromBlock), To: uint64(query.ToBlock)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.servedBlocks[provider] = c.servedBlocks[provider].Union(blocks)
	return []struct{}{}, nil
}

// Call answers from the latest state of the devnet's chain. Without a validator set the worker would put every endpoint
// on cool-down.
func (c *emptyChain) Call(ctx context.Context, call, _ json.RawMessage) (result hexutil.Bytes, err error) {
	err = c.stateClient.CallContext(ctx, &result, "eth_call", call, "latest")
	return result, err
}
