// Package devnet runs a whole bridge on one machine: three embedded chains with the reference contracts, a committee's
// keys, and RPC providers with injectable faults. Deploy installs the same contracts on external chains. It is for
// testing: the contracts are unaudited, and no state is persisted.
package devnet

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/chains/devnet/embedded"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// MaxValidators is the maximum of Options.Validators.
	MaxValidators = 128
	// SafeDepth is how many blocks a spoke's safe and finalized tags stay behind its head.
	SafeDepth = 3

	defaultValidatorCount = 4
	defaultBlockTime      = 500 * time.Millisecond
	nonMemberCount        = 3
	accountCount          = 5
	// The hub has this chain ID, and the spokes the next two. Each domain equals its chain ID.
	firstChainID = 873_785_301
	// standardCollateral is the initial balance of each router of the standard routes, in coins or tokens.
	standardCollateral = 1_000_000
)

// Options configures a Net. The zero value is the standard network.
type Options struct {
	// Validators is the size of the first set: 4 by default.
	Validators int
	// BlockTime is 500 ms by default.
	BlockTime time.Duration
	// Manual makes blocks only on Mine and Finalize, and for the Net's own transactions.
	Manual bool
	// Mainnet, if not nil, selects the mainnet profile.
	Mainnet *Mainnet
}

// Account is a funded key.
type Account struct {
	Address common.Address
	Key     *ecdsa.PrivateKey
}

// Net is a running network. Transactions sent through it, or through its chains' clients, are mined immediately; those
// sent to a URL wait for the next one.
type Net struct {
	*Deployment
	// Hub has instant finality, and uses compressed BLS points. Alpha and Beta are the spokes: their blocks are final
	// after SafeDepth more, and they use EIP-2537 points.
	Hub, Alpha, Beta *Chain
	// ERC20 links alpha with the hub, and Native links beta with it.
	ERC20, Native RoutePair

	// Validators are the genesis validators of every chain's set, in order. NonMembers are staked, but are in no set.
	Validators, NonMembers []Validator
	// Accounts hold coin and tokens on every chain. The Net never uses them.
	Accounts []Account

	// OldTransfers are the transfers in the history of the mainnet profile: alpha's and then beta's, oldest first.
	OldTransfers []SentTransfer

	mainnet     *Mainnet
	chainStates map[*Chain]*embeddedState
	close       func() error
}

// embeddedState holds the parts of a chain that exist only in a Net.
type embeddedState struct {
	engine                 *embedded.Chain
	locker, payoutRejecter common.Address
}

// Start runs the chains and deploys everything. When it returns, the routes are final.
func Start(options Options) (*Net, error) {
	validatorCount := cmp.Or(options.Validators, defaultValidatorCount)
	blockTime := cmp.Or(options.BlockTime, defaultBlockTime)
	if validatorCount < 1 || validatorCount > MaxValidators {
		return nil, fmt.Errorf("validator count is %d, expected 1 to %d", validatorCount, MaxValidators)
	}
	if blockTime < 0 {
		return nil, fmt.Errorf("the block time is %s: it must be positive", blockTime)
	}
	if options.Mainnet != nil {
		if err := options.Mainnet.Validate(); err != nil {
			return nil, err
		}
	}
	n := &Net{
		mainnet:     options.Mainnet,
		Validators:  makeSlice(validatorCount, newValidator),
		NonMembers:  makeSlice(nonMemberCount, newValidator),
		Accounts:    makeSlice(accountCount, newAccount),
		chainStates: map[*Chain]*embeddedState{},
	}
	engines, err := n.startChains(blockTime)
	n.close = sync.OnceValue(func() error { return n.stop(engines) })
	if err == nil {
		err = n.setUp(context.Background())
	}
	if err == nil && n.mainnet != nil {
		err = n.buildHistories(context.Background(), blockTime)
	}
	if err == nil {
		err = n.Finalize()
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	for _, c := range n.Chains {
		c.BlockTime = blockTime
		if !options.Manual {
			n.chainStates[c].engine.MineEvery(blockTime)
		}
	}
	return n, nil
}

// Close stops the providers and the chains. It is idempotent.
func (n *Net) Close() error { return n.close() }

// Routes lists the four standard routes.
func (n *Net) Routes() []Route {
	return []Route{n.ERC20.ToHub, n.ERC20.FromHub, n.Native.FromHub, n.Native.ToHub}
}

// Mine adds blocks to a chain now.
func (n *Net) Mine(c *Chain, blocks int) error { return n.chainStates[c].engine.Mine(blocks) }

// Finalize mines every chain until its current head is final.
func (n *Net) Finalize() error {
	blockCount := SafeDepth
	if n.mainnet != nil {
		blockCount += MainnetSafeStride - 1
	}
	return n.forEachChain(func(c *Chain) error { return n.Mine(c, blockCount) })
}

// PayoutRejecter returns the address of a contract on c that rejects coin, so that a native payout to it is deferred.
func (n *Net) PayoutRejecter(c *Chain) common.Address { return n.chainStates[c].payoutRejecter }

// startChains returns the chains that it started, on failure too.
func (n *Net) startChains(blockTime time.Duration) (engines []*embedded.Chain, err error) {
	deployer := newAccount()
	balances := map[common.Address]*big.Int{deployer.Address: EtherToWei(initialBalance)}
	for _, v := range n.listAllValidators() {
		balances[v.Address] = EtherToWei(initialBalance)
	}
	for _, a := range n.Accounts {
		balances[a.Address] = EtherToWei(initialBalance)
	}

	targets := []DeploymentTarget{{Name: "hub", Format: xita.FormatCompressed}, {Name: "alpha"}, {Name: "beta"}}
	for i, depth := range []uint64{0, SafeDepth, SafeDepth} {
		config := embedded.Config{ChainID: firstChainID + uint64(i), Depth: depth, Balances: balances}
		if isSpoke := i > 0; isSpoke && n.mainnet != nil {
			config.SafeStride, config.FinalizedLag = MainnetSafeStride, MainnetFinalizedLag
			config.Age = time.Duration(n.mainnet.HistoryBlocks) * blockTime
		}
		engine, err := embedded.Start(config)
		if err != nil {
			return engines, err
		}
		engines = append(engines, engine)
		targets[i].URL, targets[i].Key = engine.URL(), deployer.Key
	}
	n.Deployment, err = connectChains(context.Background(), targets)
	if err != nil {
		return engines, err
	}
	for i, c := range n.Chains {
		n.chainStates[c] = &embeddedState{engine: engines[i]}
		c.Client.awaitBlock = func() error { return engines[i].Mine(1) }
	}
	n.Hub, n.Alpha, n.Beta = n.Chains[0], n.Chains[1], n.Chains[2]
	n.Hub.LegacyGas = true
	return engines, nil
}

func (n *Net) setUp(ctx context.Context) error {
	genesisValidators := make([]GenesisValidator, len(n.Validators))
	for i, v := range n.Validators {
		genesisValidators[i] = GenesisValidator{
			Address: v.Address, Key: v.BLS.PublicKey(), Proofs: map[string]xita.Signature{},
		}
		for _, c := range n.Chains {
			bootstrap, err := n.buildBootstrap(c, v.Address, genesisValidators[i].Key)
			if err != nil {
				return err
			}
			genesisValidators[i].Proofs[c.Name] = v.Sign(bootstrap.Encode())
		}
	}
	err := n.deployContracts(ctx, genesisValidators)
	if err != nil {
		return err
	}
	if err := n.forEachChain(func(c *Chain) error { return n.setUpChain(ctx, c) }); err != nil {
		return err
	}
	if err := n.deployStaking(ctx); err != nil {
		return err
	}
	n.ERC20, err = n.AddRoute(ctx, RoutePairSpec{Spoke: n.Alpha.Name, Collateral: EtherToWei(standardCollateral)})
	if err != nil {
		return err
	}
	n.Native, err = n.AddRoute(ctx, RoutePairSpec{
		Spoke: n.Beta.Name, Native: true, Collateral: EtherToWei(standardCollateral),
	})
	return err
}

// setUpChain starts c's providers, deploys its locker and its PayoutRejecter, and mints the accounts' tokens.
func (n *Net) setUpChain(ctx context.Context, c *Chain) error {
	specs := []providerSpec{{name: "amber"}, {name: "birch"}, {name: "cedar"}}
	if c == n.Hub {
		specs = []providerSpec{{name: "local"}}
	} else if n.mainnet != nil {
		specs = listMainnetProviders()
	}
	for _, spec := range specs {
		p, err := provider.Start(spec.name, c.URL)
		if err != nil {
			return err
		}
		p.SetBaseline(spec.baseline)
		c.Providers = append(c.Providers, p)
	}

	calls := []contracts.Call{contracts.Locker.Create(), contracts.PayoutRejecter.Create()}
	for _, a := range n.Accounts {
		calls = append(calls, contracts.TestToken.Call(c.Token, "mint", a.Address, EtherToWei(initialBalance)))
	}
	receipts, err := c.Transact(ctx, calls...)
	if err != nil {
		return err
	}
	n.chainStates[c].locker, n.chainStates[c].payoutRejecter = receipts[0].ContractAddress, receipts[1].ContractAddress
	return nil
}

func (n *Net) stop(engines []*embedded.Chain) (err error) {
	if n.Deployment != nil {
		for _, c := range n.Chains {
			for _, p := range c.Providers {
				p.Close()
			}
		}
		n.Deployment.Close()
	}
	for _, engine := range engines {
		err = errors.Join(err, engine.Close())
	}
	return err
}

func (n *Net) listAllValidators() []Validator { return slices.Concat(n.Validators, n.NonMembers) }

func newAccount() Account {
	key, err := crypto.GenerateKey()
	if err != nil {
		panic(err) // the system's randomness does not fail
	}
	return Account{Address: deriveAddress(key), Key: key}
}

func makeSlice[T any](count int, newItem func() T) []T {
	items := make([]T, count)
	for i := range items {
		items[i] = newItem()
	}
	return items
}
