package main

import (
	"fmt"
	"io"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/ops"
)

func (a *app) newStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the whole worker on one screen",
		Example: "  trestle status --data-dir /var/lib/trestle",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := a.callWorker(cmd, admin.GetStatus, admin.None{})
			if err != nil {
				return err
			}
			return a.printResult(cmd, status, func(w io.Writer) { printStatus(w, status) })
		},
	}
}

func printStatus(w io.Writer, status ops.Status) {
	identity, state := "validator "+status.Validator.Hex(), "ready"
	if status.Validator == (common.Address{}) {
		identity = "observer"
	}
	if !status.IsReady {
		state = "NOT READY"
	}
	fmt.Fprintf(w, "%s: %s, up %s\n", identity, state, status.Now.Sub(status.Started).Round(time.Second))
	fmt.Fprintf(w, "trestle %s, policy %s\n", status.Version, status.PolicyDigest)
	fmt.Fprintf(w, "peers %d, store %s, disk free %s\n",
		len(status.Peers), common.StorageSize(status.Store.Bytes), common.StorageSize(status.Store.FreeBytes))
	for _, problem := range status.Problems {
		fmt.Fprintf(w, "  problem: %s\n", problem)
	}
	for _, warning := range status.Warnings {
		fmt.Fprintf(w, "  warning: %s\n", warning)
	}

	fmt.Fprintln(w, "\nNETWORK\tFINAL\tLAG\tROUTES\tUNDELIVERED\tOLDEST\tUNATTESTED\tJOURNAL\tSET\tQUORUM")
	for _, network := range status.Networks {
		final, lag, set, quorum := "unknown", "unknown", "unknown", "unknown"
		if network.Source.Final.Hash != (common.Hash{}) {
			final = fmt.Sprint(network.Source.Final.Number)
			if network.LastError == "" {
				lag = fmt.Sprint(network.Lag)
			}
		}
		oldest := "none"
		if since := network.TransferCounts.OldestUndelivered; !since.IsZero() {
			oldest = status.Now.Sub(since).Round(time.Second).String()
		}
		if network.SetID != 0 {
			set, quorum = fmt.Sprint(network.SetID), fmt.Sprintf("%d of %d", network.Threshold, len(network.Members))
		}
		if network.AbsentCount > 0 {
			quorum += fmt.Sprintf(", %d absent", network.AbsentCount)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%d\t%s\t%d\t%d\t%s\t%s\n",
			network.Name, final, lag, network.RouteCount, network.TransferCounts.Undelivered, oldest,
			network.TransferCounts.Unattested, network.TransferCounts.Journal, set, quorum)
	}
	for _, network := range status.Networks {
		if network.TransferCounts.UnusableRoutes > 0 {
			fmt.Fprintf(w, "%s: %d unusable routes, with %d transfers; `trestle doctor` names them\n",
				network.Name, network.TransferCounts.UnusableRoutes, network.TransferCounts.UnusableTransfers)
		}
		printHalt(w, network)
	}

	fmt.Fprintln(w, "\nNETWORK\tCOULD FORGE\tCOULD STALL\tPROVIDERS THAT MUST AGREE")
	for _, network := range status.Networks {
		fmt.Fprintf(w, "%s\t%d\t%d\t%s\n", network.Name, network.Agreement.MinProvidersToForge,
			network.Agreement.MinProvidersToStall, network.Agreement.DescribeCondition())
	}

	fmt.Fprintln(w, "\nNETWORK\tENDPOINT\tOPERATOR\tLAG\tCONDITION")
	for _, network := range status.Networks {
		for _, endpoint := range network.Endpoints {
			fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\n",
				network.Name, endpoint.Endpoint, endpoint.Provider, endpoint.Lag, endpoint.DescribeHealth())
		}
	}
	printMembers(w, status)
}

func printHalt(w io.Writer, network ops.Network) {
	halt := network.Source.Halt
	if halt == nil {
		return
	}
	fmt.Fprintf(w, "\n%s is halted: its final block %d was %s\n",
		network.Name, halt.ReorgedBlock.Number, halt.ReorgedBlock.Hash)
	for _, reported := range halt.ProviderHashes {
		fmt.Fprintf(w, "  %s now says %s\n", reported.Provider, reported.Hash)
	}
	fmt.Fprintf(w, "  %d undelivered messages may be affected; --json lists them\n", len(halt.AffectedMessages))
}

// maxShownMembers keeps a large committee on one screen. Silent members are listed first.
const maxShownMembers = 10

func printMembers(w io.Writer, status ops.Status) {
	members := status.Committee
	fmt.Fprintln(w, "\nMEMBER\tLAST VOTE")
	for _, member := range members[:min(len(members), maxShownMembers)] {
		vote := "none since the start"
		if !member.LastVote.IsZero() {
			vote = status.Now.Sub(member.LastVote).Round(time.Second).String() + " ago"
		}
		if member.IsSilent {
			vote += ", SILENT"
		}
		if member.Address == status.Validator {
			vote += " (this validator)"
		}
		fmt.Fprintf(w, "%s\t%s\n", member.Address, vote)
	}
	if omittedCount := len(members) - maxShownMembers; omittedCount > 0 {
		fmt.Fprintf(w, "and %d more; --json lists them\n", omittedCount)
	}
}
