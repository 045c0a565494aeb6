package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
)

func callDevnet[Request, Response any](
	cmd *cobra.Command, dir string, method admin.Method[Request, Response], request Request,
) (response Response, err error) {
	// A worker's directory has a socket too, but no manifest.
	if _, err := readManifest(dir); err != nil {
		return response, err
	}
	response, err = method.Call(cmd.Context(), dir, request)
	if errors.Is(err, admin.ErrNotRunning) {
		err = newNotRunningError(dir)
	}
	return response, err
}

func newFaultCommand() *cobra.Command {
	var dir, alter, pruneMode string
	var request faultRequest
	command := &cobra.Command{
		Use:   "fault CHAIN PROVIDER",
		Short: "Inject faults into a provider; with no fault, clear them",
		Example: "  trestle-devnet fault alpha amber --dir /tmp/net --max-range 10 --no-batches\n" +
			"  trestle-devnet fault alpha amber --dir /tmp/net",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Chain, request.Provider = args[0], args[1]
			if err := request.Faults.Alter.UnmarshalText([]byte(alter)); err != nil {
				return cli.Usagef("%w", err)
			}
			if err := request.Faults.PruneMode.UnmarshalText([]byte(pruneMode)); err != nil {
				return cli.Usagef("%w", err)
			}
			if _, err := callDevnet(cmd, dir, faultMethod, request); err != nil {
				return err
			}
			state := "misbehaves"
			if request.Faults == (provider.Faults{}) && !request.Forge {
				state = "is honest"
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s of %s now %s\n", request.Provider, request.Chain, state)
			return nil
		},
	}
	addDirFlag(command, &dir)
	flags, f := command.Flags(), &request.Faults
	flags.BoolVar(&request.Forge, "forge", false, "show a transfer that never happened")
	flags.StringVar(&alter, "alter", "", "falsify a `PART` of real transfers: fee, amount or status")
	flags.BoolVar(&f.OmitLogs, "omit-logs", false, "answer log queries with nothing")
	flags.Var(cli.Number(&f.Lag), "lag", "hide the newest `BLOCKS`")
	flags.Var(cli.Number(&f.PruneBelow), "prune-below", "forget everything below this `HEIGHT`")
	flags.Var(cli.Number(&f.KeepBlocks), "keep-blocks", "prune all but the newest `BLOCKS`")
	flags.StringVar(&pruneMode, "prune-mode", "", "answer for pruned blocks in this `MODE`: silent, refuse or headers")
	flags.StringVar(&f.PruneMessage, "prune-message", "", "the `TEXT` of errors about pruned blocks")
	flags.Var(cli.Number(&f.MaxLogs), "max-logs", "truncate log results to this `COUNT`, without an error")
	flags.BoolVar(&f.RemovedCopies, "removed-copies", false, "list a removed copy beside each log")
	flags.BoolVar(&f.NullLogs, "null-logs", false, "answer a log query that matches nothing with null")
	flags.BoolVar(&f.LeadingZeros, "leading-zeros", false, "write quantities with leading zeros")
	flags.BoolVar(&f.CloseIdle, "close-idle", false, "close a connection when it is reused")
	flags.BoolVar(&f.Proxyd, "proxyd", false, "send HTTP 429 with code -32016 and no Retry-After")
	flags.Var(cli.Number(&f.ClaimedRange), "claimed-range", "name these `BLOCKS` in the error of --max-range")
	flags.Var(cli.Number(&f.MaxRange), "max-range", "refuse log queries over more `BLOCKS`")
	flags.StringVar(&f.SendError, "send-error", "", "reject every transaction with this `TEXT`")
	flags.Var(cli.Number(&f.MinTip), "min-tip", "reject transactions whose tip is below this many `WEI`")
	flags.Var(cli.Number(&f.MinGas), "min-gas", "reject transactions whose gas limit is below this `GAS`")
	flags.BoolVar(&f.DropTransactions, "drop-transactions", false, "accept transactions, and do not pass them on")
	flags.Var(cli.Number(&f.StallAt), "stall-at", "hide the blocks above this `HEIGHT`")
	flags.Var(cli.Number(&f.L1Fee), "l1-fee", "quote this many `WEI` as the OP stack's L1 data fee")
	flags.BoolVar(&f.NoOptionalReads, "no-optional-reads", false, "refuse eth_gasPrice and the pending nonce")
	flags.BoolVar(&f.FalseRevert, "false-revert", false, "answer every gas estimate with a revert")
	flags.BoolVar(&f.NoBatches, "no-batches", false, "refuse batches")
	flags.BoolVar(&f.NoBlockReceipts, "no-block-receipts", false, "lack eth_getBlockReceipts")
	flags.BoolVar(&f.NoDeployless, "no-deployless", false, "refuse deployless calls")
	flags.BoolVar(&f.Throttle, "throttle", false, "answer everything with HTTP 429")
	flags.Var(cli.Number(&f.RateLimit), "rate-limit", "answer with HTTP 429 beyond these `CALLS` per second and client")
	flags.BoolVar(&f.Hang, "hang", false, "never answer")
	flags.BoolVar(&f.Dead, "dead", false, "drop every connection")
	flags.Var(cli.Number(&f.LatencyMillis), "latency", "delay every request by `MILLISECONDS`")
	return command
}

func newAddRouteCommand() *cobra.Command {
	var dir string
	var remoteRouter addressFlag
	request := routeRequest{Count: 1}
	command := &cobra.Command{
		Use:     "add-route SPOKE",
		Short:   "Register routes both ways between a spoke and the hub",
		Example: "  trestle-devnet add-route beta --dir /tmp/net",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Spoke = args[0]
			if request.Count < 1 || request.Count > maxNewRoutePairs {
				return cli.Usagef("--count must be from 1 to %d", maxNewRoutePairs)
			}
			request.RemoteRouter = remoteRouter.Address
			added, err := callDevnet(cmd, dir, addRouteMethod, request)
			for _, route := range added {
				fmt.Fprintf(cmd.OutOrStdout(), "%s  %s → %s\n", route.Name, route.Source, route.Destination)
			}
			return err
		},
	}
	addDirFlag(command, &dir)
	command.Flags().BoolVar(&request.Native, "native", false, "move the chains' coins rather than their tokens")
	command.Flags().Var(cli.Number(&request.Count), "count", "how many pairs of routes")
	command.Flags().Var(&remoteRouter, "far-router",
		"register only one route, for the coin, to this `ADDRESS` on the hub")
	command.MarkFlagsMutuallyExclusive("far-router", "count")
	return command
}

func newDispatchUnrelatedCommand() *cobra.Command {
	var dir string
	request := dispatchUnrelatedRequest{Count: 1}
	command := &cobra.Command{
		Use:     "junk CHAIN",
		Short:   "Dispatch messages that belong to no route through a chain's Mailbox",
		Example: "  trestle-devnet junk alpha --dir /tmp/net --count 500",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if request.Count < 1 || request.Count > maxSendCount {
				return cli.Usagef("--count must be from 1 to %d", maxSendCount)
			}
			request.Chain = args[0]
			if _, err := callDevnet(cmd, dir, dispatchUnrelatedMethod, request); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s dispatched %d junk messages\n", request.Chain, request.Count)
			return nil
		},
	}
	addDirFlag(command, &dir)
	command.Flags().Var(cli.Number(&request.Count), "count", "how many messages")
	return command
}

func newRotateCommand() *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use:     "rotate CHAIN",
		Short:   "Replace a chain's validator set with a new one of the same members",
		Example: "  trestle-devnet rotate hub --dir /tmp/net",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			setID, err := callDevnet(cmd, dir, rotateMethod, args[0])
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s now has set %d\n", args[0], setID)
			}
			return err
		},
	}
	addDirFlag(command, &dir)
	return command
}
