// Package embedded runs a private go-ethereum chain in memory, and serves its JSON-RPC on loopback.
package embedded

import (
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/eth"
	"github.com/ethereum/go-ethereum/eth/ethconfig"
	"github.com/ethereum/go-ethereum/eth/filters"
	"github.com/ethereum/go-ethereum/node"
	"github.com/ethereum/go-ethereum/p2p"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rpc"
)

const (
	// gasLimit is enough for over 400 transfers per block.
	gasLimit = 60_000_000
	// poolSize is the capacity of the transaction pool, both per account and in total.
	poolSize = 50_000
)

// Config describes a chain.
type Config struct {
	ChainID uint64
	// Depth is the minimum number of blocks between the safe tag and the head.
	Depth uint64
	// SafeStride, if not zero, keeps the safe tag on multiples of it, so that the tag advances in steps.
	SafeStride uint64
	// FinalizedLag is the number of blocks between the finalized tag and the safe one.
	FinalizedLag uint64
	// Age is how far the chain's clock starts behind the wall clock. FastForward reduces the difference.
	Age time.Duration
	// Balances holds the accounts that own coin at genesis.
	Balances map[common.Address]*big.Int
}

// Chain is a running chain. It keeps every block, receipt and state, and has no peers.
type Chain struct {
	config Config
	stack  *node.Node
	eth    *eth.Ethereum
	rpc    *rpc.Server
	http   *httptest.Server

	stop  chan struct{}
	miner sync.WaitGroup

	sealLock sync.Mutex
	// fatalErr, once set, stops block production.
	fatalErr error
	// clockLag is how far the chain's clock is behind the wall clock.
	clockLag time.Duration

	rangesLock  sync.RWMutex
	emptyRanges []*emptyRange
}

// Start runs a chain that produces blocks only through Mine and MineEvery.
func Start(config Config) (*Chain, error) {
	stack, err := node.New(&node.Config{P2P: p2p.Config{NoDiscovery: true, NoDial: true}})
	if err != nil {
		return nil, err
	}
	backend, err := eth.New(stack, newEthConfig(config))
	if err == nil {
		err = stack.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start chain %d: %w", config.ChainID, err), stack.Close())
	}
	c := &Chain{
		config:   config,
		stack:    stack,
		eth:      backend,
		rpc:      rpc.NewServer(),
		stop:     make(chan struct{}),
		clockLag: config.Age,
	}
	c.http = httptest.NewServer(http.HandlerFunc(c.serveHTTP))
	// The first block also finishes geth's transaction index, before which it says that it is syncing.
	if err := errors.Join(c.registerAPIs(), c.Mine(1)); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// URL is the chain's JSON-RPC endpoint.
func (c *Chain) URL() string { return c.http.URL }

// MineEvery makes a block at each interval until the chain is closed.
func (c *Chain) MineEvery(interval time.Duration) {
	c.miner.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-c.stop:
				return
			case <-ticker.C:
				if c.Mine(1) != nil {
					return // Close reports it
				}
			}
		}
	})
}

// Close stops the chain and discards its state. Call it once.
func (c *Chain) Close() error {
	close(c.stop)
	c.miner.Wait()
	c.http.CloseClientConnections()
	c.http.Close()
	c.rpc.Stop()

	c.sealLock.Lock()
	defer c.sealLock.Unlock()
	err := c.fatalErr
	c.fatalErr = errors.New("the chain is closed")
	return errors.Join(err, c.stack.Close())
}

// registerAPIs leaves out geth's admin, debug and miner methods.
func (c *Chain) registerAPIs() error {
	logs := filters.NewFilterAPI(filters.NewFilterSystem(c.eth.APIBackend, filters.Config{}))
	for _, api := range append(c.eth.APIs(), rpc.API{Namespace: "eth", Service: logs}) {
		if api.Namespace != "eth" && api.Namespace != "net" {
			continue
		}
		if err := c.rpc.RegisterName(api.Namespace, api.Service); err != nil {
			return err
		}
	}
	return c.rpc.RegisterName("eth", logsAPI{chain: c, geth: logs})
}

func newEthConfig(config Config) *ethconfig.Config {
	rules := *params.AllDevChainProtocolChanges
	rules.ChainID = new(big.Int).SetUint64(config.ChainID)
	rules.BogotaTime = nil
	alloc := core.SystemContractAllocs()
	for account, balance := range config.Balances {
		alloc[account] = types.Account{Balance: balance}
	}

	c := ethconfig.Defaults
	genesisTime := uint64(time.Now().Add(-config.Age).Unix())
	c.Genesis = &core.Genesis{Config: &rules, GasLimit: gasLimit, Alloc: alloc, Timestamp: genesisTime}
	c.SyncMode = ethconfig.FullSync
	c.StateScheme, c.NoPruning = rawdb.HashScheme, true
	c.TransactionHistory, c.LogNoHistory = 0, true
	// The database is in memory already.
	c.DatabaseCache, c.TrieCleanCache, c.TrieDirtyCache, c.SnapshotCache = 0, 0, 0, 0
	c.RPCTxFeeCap = 0
	c.TxPool.NoLocals = true
	c.TxPool.AccountSlots, c.TxPool.GlobalSlots = poolSize, poolSize
	c.TxPool.AccountQueue, c.TxPool.GlobalQueue = poolSize, poolSize
	c.BlobPool.Datadir = ""
	return &c
}
