package devnet

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"net/url"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
	"golang.org/x/sync/errgroup"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/messages/xita"
)

// The amounts that the contracts are deployed with, in wei.
const (
	// InitialFee is the validator fee of every chain.
	InitialFee = params.Ether / 10_000
	// Reserve is a member's required deposit in the validator registry.
	Reserve = params.Ether / 10
	// MaxReimbursement is the maximum part of a reserve that is paid to the sender of a removal.
	MaxReimbursement = params.Ether / 100
)

// DeploymentTarget is an EVM chain to deploy on. It needs the EIP-2537 precompiles.
type DeploymentTarget struct {
	Name string
	URL  string
	// Key pays for the deployment, and owns it.
	Key *ecdsa.PrivateKey
	// Domain defaults to the chain ID, and Format to EIP-2537.
	Domain uint32
	Format xita.Format
	// Finality defaults to the latest block on the hub, and to the safe one on a spoke.
	Finality chains.Finality
	// Mailbox names a Hyperlane v3 Mailbox to use in place of the reference one. Key must own it, because the new ISM
	// becomes its default.
	Mailbox common.Address
}

// GenesisValidator is the public data of a member of the first set.
type GenesisValidator struct {
	Address common.Address
	Key     xita.PublicKey
	// Proofs holds its signature of each chain's bootstrap payload, by chain name, compressed or not.
	Proofs map[string]xita.Signature
}

// Deployment is the bridge's contracts on a hub and its spokes. It is safe for concurrent use.
type Deployment struct {
	// Chains starts with the hub.
	Chains []*Chain
	// Staking is the hub's staking contract, if it has one.
	Staking common.Address
}

// Chain is one chain of a deployment.
type Chain struct {
	chains.Network
	// Client and URL connect directly to the chain, bypassing the providers and their faults.
	Client *Client
	URL    string
	// Providers are the chain's endpoints in the policy. Start fills them in; after Deploy the caller does.
	Providers []*provider.Provider

	Mailbox, DispatchHook, ISM, Verifier common.Address
	// RouteFactory registers routes for any account.
	RouteFactory common.Address
	// Token is the chain's test token. The deployer holds initialBalance of it.
	Token common.Address

	key *ecdsa.PrivateKey
}

// Deploy deploys the reference contracts on chains that are already running, the hub first. It adds no routes.
func Deploy(
	ctx context.Context, targets []DeploymentTarget, genesisValidators []GenesisValidator,
) (*Deployment, error) {
	d, err := connectChains(ctx, targets)
	if err != nil {
		return nil, err
	}
	if err := d.deployContracts(ctx, genesisValidators); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close releases the connections to the chains.
func (d *Deployment) Close() {
	for _, c := range d.Chains {
		c.Client.Close()
	}
}

// Chain finds a chain by name. It is nil if there is none.
func (d *Deployment) Chain(name string) *Chain {
	for _, c := range d.Chains {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// Policy describes the deployment to a worker, with the providers as endpoints.
func (d *Deployment) Policy() chains.Policy { return d.PolicyFor("") }

// PolicyFor is Policy with URLs under which the providers count the calls of client separately.
func (d *Deployment) PolicyFor(client string) chains.Policy {
	policy := chains.Policy{Hub: d.hub().Name, Staking: d.Staking}
	for _, c := range d.Chains {
		network := c.Network
		for _, p := range c.Providers {
			network.Endpoints = append(network.Endpoints, chains.Endpoint{
				Label: p.Name, Provider: p.Name, URL: chains.Secret(p.URL() + "/" + url.PathEscape(client)),
			})
		}
		policy.Networks = append(policy.Networks, network)
	}
	return policy
}

// Calls sums the counts of all providers, for the named clients or for all.
func (d *Deployment) Calls(clients ...string) provider.Calls {
	sum := provider.Calls{}
	for _, c := range d.Chains {
		for _, p := range c.Providers {
			for method, n := range p.Calls(clients...) {
				sum[method] += n
			}
		}
	}
	return sum
}

// Counters sums the counters of the chain's providers over all clients.
func (c *Chain) Counters() provider.Counters {
	var sum provider.Counters
	for _, p := range c.Providers {
		sum = sum.Add(p.Counters())
	}
	return sum
}

// ResetCalls sets the counts of all providers to zero.
func (d *Deployment) ResetCalls() {
	for _, c := range d.Chains {
		for _, p := range c.Providers {
			p.ResetCalls()
		}
	}
}

// Transact sends calls as the deployer, who owns every contract.
func (c *Chain) Transact(ctx context.Context, calls ...contracts.Call) ([]*types.Receipt, error) {
	return c.Client.Transact(ctx, c.key, calls...)
}

func (c *Chain) sendCalls(ctx context.Context, calls ...contracts.Call) error {
	_, err := c.Transact(ctx, calls...)
	return err
}

// deployContract deploys contract with the constructor arguments args, and writes its address to *address.
func (c *Chain) deployContract(
	ctx context.Context, address *common.Address, contract *contracts.Contract, args ...any,
) error {
	receipts, err := c.Transact(ctx, contract.Create(args...))
	if err != nil {
		return fmt.Errorf("deploy the %s: %w", contract.Name, err)
	}
	*address = receipts[0].ContractAddress
	return nil
}

func (d *Deployment) hub() *Chain { return d.Chains[0] }

// forEachChain calls work for all chains concurrently, and returns the first error.
func (d *Deployment) forEachChain(work func(*Chain) error) error {
	var group errgroup.Group
	for _, c := range d.Chains {
		group.Go(func() error {
			if err := work(c); err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}
