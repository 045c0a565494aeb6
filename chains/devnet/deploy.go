package devnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// initialBalance is the number of coins, and of tokens, in a funded account.
const initialBalance = 1_000_000_000

// EtherToWei converts n coins or tokens to wei.
func EtherToWei(n int64) *big.Int { return new(big.Int).Mul(big.NewInt(n), big.NewInt(params.Ether)) }

func connectChains(ctx context.Context, targets []DeploymentTarget) (*Deployment, error) {
	if len(targets) < 2 {
		return nil, errors.New("a deployment needs a hub and at least one spoke")
	}
	d := &Deployment{}
	for _, target := range targets {
		if err := d.connectChain(ctx, target); err != nil {
			d.Close()
			return nil, fmt.Errorf("%s: %w", target.Name, err)
		}
	}
	return d, nil
}

func (d *Deployment) connectChain(ctx context.Context, target DeploymentTarget) error {
	if target.Key == nil {
		return errors.New("missing key: set the key of a funded account")
	}
	client, err := Dial(ctx, target.URL)
	if err != nil {
		return err
	}
	finality, id := chains.Finality{Tag: "safe"}, client.chainID.Uint64()
	if len(d.Chains) == 0 {
		finality.Tag = "latest"
	}
	existingChains := d.Chains
	c := &Chain{Client: client, URL: target.URL, Mailbox: target.Mailbox, key: target.Key,
		Name:     target.Name,
		ChainID:  id,
		Domain:   cmp.Or(target.Domain, uint32(id)),
		Finality: cmp.Or(target.Finality, finality),
		Format:   cmp.Or(target.Format, xita.FormatEIP2537)}
	d.Chains = append(d.Chains, c)

	if target.Domain == 0 && id > math.MaxUint32 {
		return fmt.Errorf("chain ID %d is too large to be a domain: set the domain explicitly", id)
	}
	for _, other := range existingChains {
		if other.Name == c.Name || other.ChainID == c.ChainID || other.Domain == c.Domain {
			return fmt.Errorf("its name, chain ID and domain must differ from those of %s", other.Name)
		}
	}
	return nil
}

func (d *Deployment) deployContracts(ctx context.Context, genesisValidators []GenesisValidator) error {
	if len(genesisValidators) == 0 {
		return errors.New("a committee needs at least one genesis validator")
	}
	return d.forEachChain(func(c *Chain) error {
		if err := d.deployCommittee(ctx, c, genesisValidators); err != nil {
			return err
		}
		if err := c.deployMailbox(ctx); err != nil {
			return err
		}
		if err := c.deployContract(ctx, &c.Token, contracts.TestToken); err != nil {
			return err
		}
		receipts, err := c.Transact(ctx,
			contracts.RouteFactory.Create(c.ValidatorRegistry, d.hub().Domain, big.NewInt(InitialFee), c.Mailbox,
				c.ISM),
			contracts.TestToken.Call(c.Token, "mint", deriveAddress(c.key), EtherToWei(initialBalance)))
		if err != nil {
			return fmt.Errorf("deploy the route factory: %w", err)
		}
		c.RouteFactory, c.Activation = receipts[0].ContractAddress, receipts[0].BlockNumber.Uint64()
		c.SourceRegistry, err = contracts.Read[common.Address](
			ctx, c.Client, contracts.RouteFactory, c.RouteFactory, "registry")
		return err
	})
}

func (d *Deployment) deployCommittee(ctx context.Context, c *Chain, genesisValidators []GenesisValidator) error {
	bootstraps, proofs, err := d.checkProofs(c, genesisValidators)
	if err != nil {
		return err
	}
	if err := c.deployContract(ctx, &c.Verifier, contracts.BLSVerifier, uint8(c.Format)); err != nil {
		return err
	}
	if err := c.deployContract(ctx, &c.ValidatorRegistry, contracts.ValidatorRegistry,
		d.hub().ChainID, c.Domain, c.Verifier, big.NewInt(Reserve), big.NewInt(MaxReimbursement)); err != nil {
		return err
	}
	var addCalls []contracts.Call
	for i, b := range bootstraps {
		addCalls = append(addCalls,
			withValue(contracts.ValidatorRegistry.Call(c.ValidatorRegistry, "addGenesisValidator",
				b.Validator, b.Key[:], b.KeyEIP2537[:], proofs[i].EncodeAs(c.Format)), big.NewInt(Reserve)))
	}
	if err := c.sendCalls(ctx, addCalls...); err != nil {
		return fmt.Errorf("add the genesis validators: %w", err)
	}
	return c.sendCalls(ctx, contracts.ValidatorRegistry.Call(c.ValidatorRegistry, "activateFirstSet"))
}

// checkProofs verifies the genesis validators' possession proofs for c, and returns their payloads and uncompressed
// signatures.
func (d *Deployment) checkProofs(
	c *Chain, genesisValidators []GenesisValidator,
) ([]xita.Bootstrap, []xita.Signature, error) {
	bootstraps, inputs := make([]xita.Bootstrap, len(genesisValidators)),
		make([]bls.VerifyInput, len(genesisValidators))
	for i, v := range genesisValidators {
		var err error
		bootstraps[i], err = d.buildBootstrap(c, v.Address, v.Key)
		if err != nil {
			return nil, nil, err
		}
		inputs[i] = bls.VerifyInput{
			Digest:     scheme.Hash(bootstraps[i].Encode()),
			Keys:       []xita.PublicKey{v.Key},
			Signatures: []xita.Signature{v.Proofs[c.Name]},
		}
	}
	proofs := scheme.Verify(inputs)
	for i, proof := range proofs {
		if proof == nil {
			return nil, nil, fmt.Errorf("%s has no valid possession proof for origin chain %d and domain %d",
				genesisValidators[i].Address, d.hub().ChainID, c.Domain)
		}
	}
	return bootstraps, proofs, nil
}

func (d *Deployment) buildBootstrap(c *Chain, validator common.Address, key xita.PublicKey) (xita.Bootstrap, error) {
	keyEIP2537, err := bls.EncodeKeyEIP2537(key)
	if err != nil {
		return xita.Bootstrap{}, fmt.Errorf("the BLS key of %s: %w", validator, err)
	}
	return xita.Bootstrap{
		OriginChainID:     d.hub().ChainID,
		DestinationDomain: c.Domain,
		Validator:         validator,
		Key:               key,
		KeyEIP2537:        keyEIP2537,
	}, nil
}

func (c *Chain) deployMailbox(ctx context.Context) error {
	if c.Mailbox == (common.Address{}) {
		if err := c.deployContract(ctx, &c.Mailbox, contracts.Mailbox, c.Domain); err != nil {
			return err
		}
	}
	domain, err := contracts.Read[uint32](ctx, c.Client, contracts.Mailbox, c.Mailbox, "localDomain")
	if err != nil {
		return err
	}
	if domain != c.Domain {
		return fmt.Errorf("the Mailbox has domain %d, not %d: use the Mailbox's domain", domain, c.Domain)
	}
	c.DispatchHook, err = contracts.Read[common.Address](ctx, c.Client, contracts.Mailbox, c.Mailbox, "defaultHook")
	if err != nil {
		return err
	}
	if err := c.deployContract(ctx, &c.ISM, contracts.ISM, c.ValidatorRegistry); err != nil {
		return err
	}
	if err := c.sendCalls(ctx, contracts.Mailbox.Call(c.Mailbox, "setDefaultIsm", c.ISM)); err != nil {
		return fmt.Errorf("set the Mailbox's default ISM, which only its owner may: %w", err)
	}
	return nil
}
