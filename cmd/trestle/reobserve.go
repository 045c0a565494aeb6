package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/messages"
)

// completeNetwork completes a network name from the configuration that the flags typed so far select.
func (a *app) completeNetwork(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if cfg, err := a.loadConfig(); err == nil && len(args) == 0 {
		for _, network := range cfg.Policy.Networks {
			names = append(names, network.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) newReobserveCommand() *cobra.Command {
	var blocks admin.BlockRange
	command := &cobra.Command{
		Use:   "reobserve {TX_HASH | --network NAME --from BLOCK --to BLOCK}",
		Short: "Rescan a transaction or a range of blocks",
		Long: "Put a transaction's transfers on the signing path now, " +
			"or have a range of blocks scanned again in the background.\n" +
			"They need the same evidence as any other. " +
			"For a transaction it exits 1 unless all its transfers are verified.",
		Example: "  trestle reobserve --data-dir /var/lib/trestle $TX_HASH\n" +
			"  trestle reobserve --data-dir /var/lib/trestle --network base --from 31000000 --to 31000500",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch isRange := cmd.Flags().Changed("network"); {
			case isRange == (len(args) == 1):
				return cli.Usagef("specify either a transaction hash, or --network with --from and --to")
			case !isRange:
				return withHashArgument(a.reobserveTransaction)(cmd, args)
			case blocks.From > blocks.To:
				return cli.Usagef("--from is after --to")
			}
			queued, err := a.callWorker(cmd, admin.RescanBlocks, blocks)
			if err != nil {
				return err
			}
			return a.printResult(cmd, queued, func(w io.Writer) {
				fmt.Fprintf(w, "Blocks %d to %d of %s will be scanned again. `trestle status` shows what is left.\n",
					queued.From, queued.To, queued.Network)
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&blocks.Network, "network", "", "the `NAME` of the source")
	flags.Var(cli.Number(&blocks.From), "from", "the first `BLOCK`")
	flags.Var(cli.Number(&blocks.To), "to", "the last `BLOCK`")
	command.MarkFlagsRequiredTogether("network", "from", "to")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("network", a.completeNetwork))
	return command
}

func (a *app) reobserveTransaction(cmd *cobra.Command, hash common.Hash) error {
	results, err := a.callWorker(cmd, admin.ReobserveTransaction, hash)
	if err != nil {
		return err
	}
	err = a.printResult(cmd, results, func(w io.Writer) {
		for _, result := range results {
			fmt.Fprintln(w, strings.TrimSuffix(fmt.Sprintf("%s\t%s: %s",
				result.MessageID, result.Verdict, result.Reason), ": "))
		}
	})
	if err == nil && slices.ContainsFunc(results,
		func(result admin.ReobserveResult) bool { return result.Verdict != messages.Verified }) {
		return errors.New("not every transfer was verified: run `trestle explain` for the reason")
	}
	return err
}
