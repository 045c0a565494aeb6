package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func (a *app) newFeeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "fee",
		Short: "Change a source's validator fee",
		Long: "One validator creates a proposal, a quorum of validators approve it, " +
			"and one executes it before it expires.",
	}
	command.AddCommand(a.newFeeCreateCommand(), a.newFeeApproveCommand(), a.newFeeExecuteCommand())
	return command
}

func (a *app) newFeeCreateCommand() *cobra.Command {
	var request admin.CreateFeeRequest
	var amount string
	command := &cobra.Command{
		Use:     "create",
		Short:   "Propose a fee, without signing it",
		Example: "  trestle fee create --data-dir /var/lib/trestle --source base --fee-wei 20000000000000",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			request.Fee, err = xita.ParseWei(strings.TrimSpace(amount))
			switch {
			case request.Network == "":
				return cli.Usagef("specify --source NETWORK")
			case err != nil || request.Fee == xita.Wei{}:
				return cli.Usagef("specify --fee-wei as a positive decimal number of wei")
			case request.TTL < time.Second || request.TTL > messages.MaxValidity:
				return cli.Usagef("--ttl must be from 1s to %s", messages.MaxValidity)
			}
			proposal, err := a.callWorker(cmd, admin.CreateFee, request)
			if err != nil {
				return err
			}
			return a.printProposal(cmd, proposal)
		},
	}
	flags := command.Flags()
	flags.StringVar(&request.Network, "source", "", "the `NETWORK` whose fee changes")
	flags.StringVar(&amount, "fee-wei", "", "the new fee, in `WEI`")
	flags.Var(cli.Number(&request.Nonce), "nonce", "the change's `NUMBER`; 0 is the next one")
	flags.DurationVar(&request.TTL, "ttl", 5*time.Minute, "how long the proposal lasts, at most 10m")
	return addTimeoutFlag(command, 2*time.Minute)
}

func (a *app) printProposal(cmd *cobra.Command, proposal admin.Proposal) error {
	result := struct {
		Proposal common.Hash `json:"proposalId"`
		Approved bool        `json:"approved"`
		Quorum   bool        `json:"quorum"`
	}{proposal.ID, proposal.IsApproved, proposal.HasQuorum}
	return a.printResult(cmd, result, func(w io.Writer) {
		validUntil := time.Unix(int64(proposal.ValidUntil), 0).UTC().Format(time.RFC3339)
		fmt.Fprintf(w, "proposal\t%s\nsource\t%s\nfee\t%s wei\n", result.Proposal, proposal.Network, proposal.Fee)
		fmt.Fprintf(w, "nonce\t%d\nvalid until\t%s\napproved here\t%t\nquorum\t%t\n",
			proposal.Nonce, validUntil, proposal.IsApproved, proposal.HasQuorum)
	})
}

// addProposalIDFlag adds --proposal-id to command, and makes it call run with the parsed ID.
func addProposalIDFlag(command *cobra.Command, run func(*cobra.Command, common.Hash) error) *cobra.Command {
	text := command.Flags().String("proposal-id", "", "the `ID` that fee create printed")
	command.Args = cobra.NoArgs
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		id, err := explain.ParseID(*text)
		if err != nil {
			return cli.Usagef("specify --proposal-id as the 64 hex digits that `trestle fee create` printed")
		}
		return run(cmd, id)
	}
	return command
}

func (a *app) newFeeApproveCommand() *cobra.Command {
	return addTimeoutFlag(addProposalIDFlag(&cobra.Command{
		Use:   "approve",
		Short: "Sign a proposal",
		Long: "Sign a proposal that the worker has received. " +
			"The worker logs each one with its fee, and a signature cannot be revoked.",
		Example: "  trestle fee approve --data-dir /var/lib/trestle --proposal-id $PROPOSAL_ID",
	}, func(cmd *cobra.Command, id common.Hash) error {
		proposal, err := a.callWorker(cmd, admin.ApproveFee, id)
		if err != nil {
			return err
		}
		return a.printProposal(cmd, proposal)
	}), 2*time.Minute)
}

func (a *app) newFeeExecuteCommand() *cobra.Command {
	return addTimeoutFlag(addProposalIDFlag(&cobra.Command{
		Use:     "execute",
		Short:   "Send a proposal's quorum to the source registry",
		Example: "  trestle fee execute --data-dir /var/lib/trestle --proposal-id $PROPOSAL_ID",
	}, func(cmd *cobra.Command, id common.Hash) error {
		command, err := a.submitAndWait(cmd, func(dir string) (admin.Command, error) {
			return admin.ExecuteFee.Call(cmd.Context(), dir, id)
		})
		if err != nil {
			return err
		}
		result := struct {
			Proposal    common.Hash `json:"proposalId"`
			Transaction common.Hash `json:"transactionHash"`
			Nonce       uint64      `json:"nonce"`
		}{id, command.TxHash, command.FeeNonce}
		return a.printResult(cmd, result, func(w io.Writer) {
			fmt.Fprintf(w, "the fee of %s was set to %s wei\nnonce\t%d\ntransaction\t%s\n",
				command.Network, command.Fee, result.Nonce, result.Transaction)
		})
	}), 6*time.Minute)
}
