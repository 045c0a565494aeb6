package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// bootstrapProof is the output of bootstrap-proof.
type bootstrapProof struct {
	Validator         xita.ChecksumAddress `json:"validator"`
	OriginChainID     uint64               `json:"originChainId"`
	DestinationDomain uint32               `json:"destinationDomain"`
	Key               xita.PublicKey       `json:"blsPublicKey"`
	KeyEIP2537        hexutil.Bytes        `json:"blsPublicKeyEIP2537"`
	Payload           hexutil.Bytes        `json:"payload"`
	Proof             hexutil.Bytes        `json:"possessionProof"`
	// CompressedProof is Proof in compressed encoding, for a registry of that format, such as the hub's.
	CompressedProof hexutil.Bytes `json:"possessionProofCompressed"`
	SignatureScheme string        `json:"signatureScheme"`
}

func (a *app) newBootstrapProofCommand() *cobra.Command {
	var bootstrap xita.Bootstrap
	command := &cobra.Command{
		Use:   "bootstrap-proof",
		Short: "Prove possession of the BLS key, for a new registry",
		Long: "Sign the payload with which a genesis validator is registered in one chain's validator registry. " +
			"It needs only the keys,\n" +
			"reads no chain, and prints nothing secret.",
		Example: "  trestle bootstrap-proof --data-dir /var/lib/trestle --origin-chain-id 1643 " +
			"--destination-domain 8453 --json",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if bootstrap.OriginChainID == 0 || bootstrap.DestinationDomain == 0 {
				return cli.Usagef("specify --origin-chain-id and --destination-domain, neither of them zero")
			}
			proof, err := a.createBootstrapProof(bootstrap)
			if err != nil {
				return err
			}
			return a.printResult(cmd, proof, func(w io.Writer) {
				fmt.Fprintf(w, "validator\t%s\norigin chain\t%d\ndestination domain\t%d\n",
					proof.Validator, proof.OriginChainID, proof.DestinationDomain)
				fmt.Fprintf(w, "BLS key\t%s\nBLS key (EIP-2537)\t%s\npayload\t%s\nproof\t%s\n",
					proof.Key, proof.KeyEIP2537, proof.Payload, proof.Proof)
				fmt.Fprintf(w, "proof (compressed)\t%s\nsignature scheme\t%s\n",
					proof.CompressedProof, proof.SignatureScheme)
			})
		},
	}
	command.Flags().Var(cli.Number(&bootstrap.OriginChainID), "origin-chain-id", "the hub's chain `ID`")
	command.Flags().Var(cli.Number(&bootstrap.DestinationDomain), "destination-domain",
		"the `DOMAIN` of the registry's chain")
	return command
}

func (a *app) createBootstrapProof(bootstrap xita.Bootstrap) (bootstrapProof, error) {
	// A genesis validator has no policy yet, and an XGR node's directory has no configuration.
	paths, err := a.loadOrDefault(config.LoadKeyPaths, keys.DefaultPaths)
	if err != nil {
		return bootstrapProof{}, err
	}
	account, err := keys.ReadAccount(paths.Validator, paths.Passphrase)
	if err != nil {
		return bootstrapProof{}, err
	}
	secret, err := keys.ReadBLS(paths.BLS, paths.Passphrase)
	if err != nil {
		return bootstrapProof{}, err
	}
	scheme := bls.New()
	bootstrap.Validator, bootstrap.Key = crypto.PubkeyToAddress(account.PublicKey), secret.PublicKey()
	bootstrap.KeyEIP2537, err = scheme.EncodeKeyEIP2537(bootstrap.Key)
	proof := secret.Sign(scheme.Hash(bootstrap.Encode()))
	return bootstrapProof{
		Validator:     xita.ChecksumAddress(bootstrap.Validator),
		OriginChainID: bootstrap.OriginChainID, DestinationDomain: bootstrap.DestinationDomain,
		Key: bootstrap.Key, KeyEIP2537: bootstrap.KeyEIP2537[:], Payload: bootstrap.Encode(),
		Proof: proof.EIP2537(), CompressedProof: hexutil.Bytes(proof.Compressed()),
		SignatureScheme: xita.SignatureScheme,
	}, err
}

// setActiveResult is the output of set-active.
type setActiveResult struct {
	Validator         xita.ChecksumAddress `json:"validator"`
	Chain             string               `json:"chain"`
	IsActiveRequested bool                 `json:"requestedActive"`
	IsActive          bool                 `json:"finalActive"`
	HasChanged        bool                 `json:"changed"`
	SetID             uint64               `json:"setId"`
	TxHash            common.Hash          `json:"transactionHash,omitzero"`
	IsCommitted       bool                 `json:"destinationCommitted"`
}

func (a *app) newSetActiveCommand() *cobra.Command {
	var chain, active string
	command := &cobra.Command{
		Use:   "set-active",
		Short: "Join or leave a network's validator set",
		Long: "Ask the members for their votes, send the change and wait for the new set. " +
			"Joining deposits the registry's reserve.\n" +
			"The command survives a timeout and a restart of the worker, and sends its transaction once.",
		Example: "  trestle set-active --data-dir /var/lib/trestle --chain base --active true",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			isActive, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(active)))
			if chain == "" || err != nil {
				return cli.Usagef("specify --chain NETWORK, and --active true or --active false")
			}
			var response admin.SetActiveResponse
			result, err := a.submitAndWait(cmd, func(dir string) (_ admin.Command, err error) {
				response, err = admin.SetActive.Call(cmd.Context(), dir,
					admin.SetActiveRequest{Network: chain, IsActive: isActive})
				return response.Command, err
			})
			if err != nil {
				return err
			}
			output := setActiveResult{
				Validator: xita.ChecksumAddress(response.Validator), Chain: result.Network,
				IsActiveRequested: isActive, IsActive: isActive, HasChanged: result.HasChanged,
				SetID: result.SetID, TxHash: result.TxHash, IsCommitted: true,
			}
			return a.printResult(cmd, output, output.printText)
		},
	}
	command.Flags().StringVar(&chain, "chain", "", "the `NETWORK` whose set changes")
	command.Flags().StringVar(&active, "active", "", "`true` to join, false to leave")
	return addTimeoutFlag(command, 2*time.Minute)
}

func (r setActiveResult) printText(w io.Writer) {
	var state string
	switch {
	case r.HasChanged && r.IsActive:
		state = "has joined"
	case r.HasChanged:
		state = "has left"
	case r.IsActive:
		state = "is already in"
	default:
		state = "is not in"
	}
	fmt.Fprintf(w, "%s %s the set of %s\nset\t%d\n", r.Validator, state, r.Chain, r.SetID)
	if r.TxHash != (common.Hash{}) {
		fmt.Fprintf(w, "transaction\t%s\n", r.TxHash)
	}
}
