package main

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/textfile"
	"github.com/trestle/trestle/messages/xita"
)

const maxProofBytes = 16 << 10

var finalityTags = map[string]string{"instant": "latest", "safe": "safe", "finalized": "finalized"}

type deployFlags struct {
	key, policy string
	chains      []string
	fund        etherAmount
}

// possessionProof is the output of `trestle bootstrap-proof --json`.
type possessionProof struct {
	Validator         common.Address `json:"validator"`
	OriginChainID     uint64         `json:"originChainId"`
	DestinationDomain uint32         `json:"destinationDomain"`
	Key               xita.PublicKey `json:"blsPublicKey"`
	Proof             hexutil.Bytes  `json:"possessionProof"`
}

func newDeployCommand() *cobra.Command {
	var f deployFlags
	command := &cobra.Command{
		Use:   "deploy PROOF_FILE...",
		Short: "Put the unaudited reference contracts on chains of your own",
		Long: "Deploy the reference contracts, add the genesis validators, " +
			"and link each spoke with the hub by a test token.\n" +
			"It writes the committee's policy, and prints the routes as JSON. Each of them supplies one file from\n" +
			"`trestle bootstrap-proof --json` for each chain.\n" +
			"The contracts are for testing, and unaudited. Do not put anything of value in them.",
		Example: "  trestle-devnet deploy --key deployer.key --policy policy.toml \\\n" +
			"    --chain home,instant,http://127.0.0.1:8545 --chain away,safe,http://127.0.0.1:8546 proofs/*.json",
		Args: cobra.MinimumNArgs(1),
		RunE: withRedactedURLs(f.deploy),
	}
	flags := command.Flags()
	flags.StringArrayVar(&f.chains, "chain",
		nil, "`NAME,FINALITY,URL` of a chain, the hub first; FINALITY is instant, safe or finalized")
	flags.StringVar(&f.key, "key", "", "the `FILE` with the key that pays on every chain, and owns the contracts")
	flags.StringVar(&f.policy, "policy", "policy.toml", "the policy `FILE` to write")
	flags.Var(&f.fund, "fund", "also send each genesis validator this many `COINS` on each chain, for gas")
	cobra.CheckErr(command.MarkFlagRequired("key"))
	return command
}

// deploy validates the flags, chains, proofs and balances before it sends any transaction.
func (f *deployFlags) deploy(cmd *cobra.Command, proofFiles []string) error {
	ctx := cmd.Context()
	if len(f.chains) < 2 {
		return cli.Usagef("specify --chain for the hub, and again for each spoke")
	}
	if err := cli.CheckPaths(f.key, f.policy); err != nil {
		return err
	}
	if _, err := os.Lstat(f.policy); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s already exists, and is never overwritten: specify another --policy", f.policy)
	}
	if err := os.MkdirAll(filepath.Dir(f.policy), 0o700); err != nil {
		return err
	}
	key, err := keys.ReadAccount(f.key, "")
	if err != nil {
		return err
	}
	plan, err := planDeployment(ctx, f.chains, key)
	if err != nil {
		return err
	}
	genesisValidators, err := readGenesisValidators(proofFiles, plan.draftPolicy)
	if err != nil {
		return err
	}
	if err := f.checkFunds(plan, len(genesisValidators)); err != nil {
		return err
	}

	fmt.Fprintln(cmd.ErrOrStderr(),
		"These contracts are for testing, and unaudited. Do not put anything of value in them.")
	deployment, err := devnet.Deploy(ctx, plan.targets, genesisValidators)
	if err != nil {
		return err
	}
	defer deployment.Close()
	if err := f.fundGenesisValidators(ctx, deployment, genesisValidators); err != nil {
		return err
	}
	var routes []devnet.Route
	for _, spoke := range plan.targets[1:] {
		pair, err := deployment.AddRoute(ctx, devnet.RoutePairSpec{Spoke: spoke.Name})
		if err != nil {
			return err
		}
		routes = append(routes, pair.ToHub, pair.FromHub)
	}
	if err := config.NewPolicyFile(deployment.Policy()).Write(f.policy); err != nil {
		return err
	}
	return printJSON(cmd, newRouteEntries(routes...))
}

func (f *deployFlags) fundGenesisValidators(
	ctx context.Context, deployment *devnet.Deployment, genesisValidators []devnet.GenesisValidator,
) error {
	if f.fund == "" {
		return nil
	}
	var payments []contracts.Call
	for _, genesisValidator := range genesisValidators {
		payments = append(payments, contracts.Call{To: &genesisValidator.Address, Value: f.fund.toWei()})
	}
	for _, chain := range deployment.Chains {
		if _, err := chain.Transact(ctx, payments...); err != nil {
			return fmt.Errorf("%s: fund the genesis validators: %w", chain.Name, err)
		}
	}
	return nil
}

// withRedactedURLs removes an endpoint's URL, which may contain an API key, from run's error.
func withRedactedURLs(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if urlErr, ok := errors.AsType[*url.Error](err); ok {
			return errors.New(strings.ReplaceAll(err.Error(), urlErr.Error(), urlErr.Err.Error()))
		}
		return err
	}
}

// deployPlan holds the chains' properties before the deployment.
type deployPlan struct {
	targets     []devnet.DeploymentTarget
	balances    []*big.Int
	draftPolicy chains.Policy
}

func planDeployment(ctx context.Context, specs []string, key *ecdsa.PrivateKey) (plan deployPlan, err error) {
	for _, spec := range specs {
		parts := strings.SplitN(spec, ",", 3)
		if len(parts) != 3 || finalityTags[parts[1]] == "" {
			return plan, cli.Usagef("--chain takes NAME,FINALITY,URL, and FINALITY is instant, safe or finalized")
		}
		target := devnet.DeploymentTarget{
			Name: strings.ToLower(parts[0]), Finality: chains.Finality{Tag: finalityTags[parts[1]]}, URL: parts[2],
			Key: key, Format: xita.FormatEIP2537,
		}
		id, balance, err := probeChain(ctx, target)
		if err != nil {
			return plan, fmt.Errorf("%s: %w", target.Name, err)
		}
		placeholderAddress := common.MaxAddress
		plan.targets, plan.balances = append(plan.targets, target), append(plan.balances, balance)
		plan.draftPolicy.Networks = append(plan.draftPolicy.Networks, chains.Network{
			Name: target.Name, ChainID: id, Domain: uint32(id), Finality: target.Finality, Format: target.Format,
			ValidatorRegistry: placeholderAddress, SourceRegistry: placeholderAddress,
		})
	}
	plan.draftPolicy.Hub = plan.targets[0].Name
	// Validate checks the endpoints last. They are configured per validator, so the draft has none.
	if policyErr, ok := errors.AsType[*chains.PolicyError](plan.draftPolicy.Validate()); ok &&
		policyErr.Key != "endpoint" {
		return plan, policyErr
	}
	return plan, nil
}

// g1AddPrecompile is the first EIP-2537 precompile. A call to an account without code returns no data.
var g1AddPrecompile = common.BytesToAddress([]byte{0x0b})

// probeChain checks that target has the EIP-2537 precompiles, and returns its chain ID and the balance of target.Key.
func probeChain(ctx context.Context, target devnet.DeploymentTarget) (id uint64, balance *big.Int, err error) {
	client, err := devnet.Dial(ctx, target.URL)
	if err != nil {
		return 0, nil, err
	}
	defer client.Close()
	chainID, idErr := client.ChainID(ctx)
	balance, balanceErr := client.BalanceAt(ctx, crypto.PubkeyToAddress(target.Key.PublicKey), nil)
	sum, err := client.CallContract(ctx, contracts.Call{To: &g1AddPrecompile, Data: make([]byte, 256)}, nil)
	if err := cmp.Or(idErr, balanceErr, err); err != nil {
		return 0, nil, err
	}
	if len(sum) == 0 {
		return 0, nil, errors.New("the chain lacks the EIP-2537 precompiles: it must be at Prague or later")
	}
	return chainID.Uint64(), balance, nil
}

// checkFunds checks that each chain's balance covers the genesis validators' reserves and funding. Gas is not
// estimated.
func (f *deployFlags) checkFunds(plan deployPlan, validatorCount int) error {
	requiredBalance := new(big.Int).Add(f.fund.toWei(), big.NewInt(devnet.Reserve))
	requiredBalance.Mul(requiredBalance, big.NewInt(int64(validatorCount)))
	for i, target := range plan.targets {
		if plan.balances[i].Cmp(requiredBalance) <= 0 {
			return fmt.Errorf("%s: fund %s: it holds %s wei, and needs %s for the genesis validators, and gas",
				target.Name, crypto.PubkeyToAddress(target.Key.PublicKey), plan.balances[i], requiredBalance)
		}
	}
	return nil
}

// readGenesisValidators parses the proof files, and returns the genesis validators in order of first appearance.
func readGenesisValidators(
	files []string, draftPolicy chains.Policy,
) (genesisValidators []devnet.GenesisValidator, _ error) {
	hub := draftPolicy.Networks[0]
	for _, file := range files {
		data, err := textfile.Read(file, maxProofBytes)
		if err != nil {
			return nil, err
		}
		var p possessionProof
		err = json.Unmarshal(data, &p)
		proof, proofErr := xita.SignatureFromEIP2537(p.Proof)
		if err != nil || proofErr != nil {
			return nil, fmt.Errorf("%s is not what `trestle bootstrap-proof --json` prints", file)
		}
		network, isKnown := draftPolicy.Domain(p.DestinationDomain)
		if !isKnown || p.OriginChainID != hub.ChainID {
			return nil, fmt.Errorf("%s is for other chains: the origin must be %d, and the domain the ID of a --chain",
				file, hub.ChainID)
		}
		index := slices.IndexFunc(genesisValidators, func(v devnet.GenesisValidator) bool {
			return v.Address == p.Validator
		})
		if index < 0 {
			index = len(genesisValidators)
			genesisValidators = append(genesisValidators,
				devnet.GenesisValidator{Address: p.Validator, Key: p.Key, Proofs: map[string]xita.Signature{}})
		}
		genesisValidators[index].Proofs[network.Name] = proof
	}
	for _, genesisValidator := range genesisValidators {
		for _, network := range draftPolicy.Networks {
			if genesisValidator.Proofs[network.Name] == nil {
				return nil, fmt.Errorf("%s supplied no proof for %s: it needs one with --destination-domain %d",
					genesisValidator.Address, network.Name, network.Domain)
			}
		}
	}
	return genesisValidators, nil
}
