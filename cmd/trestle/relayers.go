package main

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/logging"
	"github.com/trestle/trestle/internal/relayers"
	"github.com/trestle/trestle/messages"
)

func (a *app) newRelayersCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "relayers",
		Short:   "Inspect relayer admission",
		Example: "  trestle relayers list --data-dir /var/lib/trestle",
	}
	command.AddCommand(a.newRelayersListCommand(), a.newRelayersProcessedCommand(), a.newRelayersInvalidateCommand())
	return command
}

func (a *app) newRelayersListCommand() *cobra.Command {
	var isForced bool
	command := &cobra.Command{
		Use:   "list",
		Short: "Show whom each chain lists, and who is admitted",
		Long: "Show the running worker's snapshot, or read both chains if no worker runs.\n" +
			"It fails if no snapshot serves, or if the refresh that it asked for failed.",
		Example: "  trestle relayers list --force --data-dir /var/lib/trestle",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.listRelayers(cmd, isForced) },
	}
	command.Flags().BoolVar(&isForced, "force", false, "make the worker refresh first")
	return command
}

func (a *app) listRelayers(cmd *cobra.Command, isForced bool) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	// The close function is not needed: this logger has no file.
	log, _, err := logging.New(cmd.ErrOrStderr(), logging.Options{Level: cfg.Log.Level, Format: cfg.Log.Format})
	if err != nil {
		return err
	}
	listing, err := admin.ListRelayers(cmd.Context(), cfg, isForced, log)
	if err != nil {
		return err
	}
	errs := []error{a.printResult(cmd, listing, func(w io.Writer) {
		for _, registry := range listing.Registries {
			printRegistry(w, listing.Source, registry)
		}
	})}
	for _, registry := range listing.Registries {
		if !registry.IsServing() {
			errs = append(errs, fmt.Errorf("the registry %s admits nobody", registry.Name))
		}
		for _, failure := range registry.Failures {
			if isForced || !registry.IsServing() {
				errs = append(errs, failure)
			}
		}
	}
	return errors.Join(errs...)
}

func printRegistry(w io.Writer, source relayers.Source, report relayers.Report) {
	defer fmt.Fprintln(w)
	fmt.Fprintf(w, "Registry\t%s for %s, from the %s\n", report.Name, report.Directions, source)
	for _, failure := range report.Failures {
		fmt.Fprintf(w, "Last refresh\t%v\n", failure)
	}
	snapshot := report.Snapshot
	if snapshot == nil {
		fmt.Fprintln(w, "Snapshot\tnone")
		return
	}
	fmt.Fprintf(w, "Snapshot\t%s old%s\n", report.Age(), selectText(report.IsExpired, ", and expired", ""))
	fmt.Fprintf(w, "EVM\t%s at block %d\n", snapshot.EVM.Contract, snapshot.EVM.Block)
	fmt.Fprintf(w, "Casper\t%s at block %d\n", snapshot.Casper.Contract, snapshot.Casper.Block)
	fmt.Fprintf(w, "State root\t%s\n", snapshot.Casper.StateRoot)
	fmt.Fprintf(w, "Threshold\t%d (EVM %d, Casper %d)\n",
		snapshot.Threshold, snapshot.EVM.Threshold, snapshot.Casper.Threshold)
	for _, warning := range snapshot.Warnings {
		fmt.Fprintf(w, "Warning\t%s\n", warning)
	}
	fmt.Fprintln(w, "\nRELAYER\tEVM\tCASPER\tADMITTED\tBALANCE (WEI)")
	addresses := slices.Concat(snapshot.EVM.Relayers, snapshot.Casper.Relayers)
	slices.SortFunc(addresses, common.Address.Cmp)
	for _, relayer := range slices.Compact(addresses) {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", relayer,
			selectText(slices.Contains(snapshot.EVM.Relayers, relayer), "listed", "-"),
			selectText(slices.Contains(snapshot.Casper.Relayers, relayer), "listed", "-"),
			selectText(report.IsAuthorized(relayer), "yes", "no"), cmp.Or(report.Balances[relayer], "-"))
	}
}

func selectText(condition bool, ifTrue, ifFalse string) string {
	if condition {
		return ifTrue
	}
	return ifFalse
}

func (a *app) newRelayersProcessedCommand() *cobra.Command {
	var direction string
	command := &cobra.Command{
		Use:     "processed ID",
		Short:   "Ask Casper whether it has processed an event",
		Long:    "Read an event's entry from the current Casper contract. A read that fails is an error, never a no.",
		Example: "  trestle relayers processed 0x5f1c…9e --data-dir /var/lib/trestle",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			raw, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(args[0])), "0x"))
			if err != nil || len(raw) != common.HashLength {
				return cli.Usagef("the event's ID must be 64 hex digits")
			}
			if direction != "" && !slices.Contains(messages.Directions(), messages.Direction(direction)) {
				return cli.Usagef("--direction must be one of %s", messages.Directions())
			}
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			result := struct {
				ID        common.Hash `json:"id"`
				Processed bool        `json:"processed"`
			}{ID: common.Hash(raw)}
			result.Processed, err = relayers.IsEventProcessed(cmd.Context(), cfg.Relayers,
				messages.Direction(direction), result.ID)
			if err != nil {
				return err
			}
			return a.printResult(cmd, result, func(w io.Writer) {
				if !result.Processed {
					fmt.Fprint(w, "not ")
				}
				fmt.Fprintln(w, "processed")
			})
		},
	}
	command.Flags().StringVar(&direction, "direction", "", "spoke-to-hub or hub-to-spoke, if each has its own contract")
	return command
}

func (a *app) newRelayersInvalidateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "invalidate",
		Short: "Admit nobody until the next refresh succeeds",
		Long: "Make the running worker discard its snapshot: " +
			"for a relayer that was revoked while a chain cannot be read.",
		Example: "  trestle relayers invalidate --data-dir /var/lib/trestle",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := a.callWorker(cmd, admin.InvalidateRelayers, admin.None{}); err != nil {
				return err
			}
			return a.printResult(cmd, map[string]bool{"invalidated": true}, func(w io.Writer) {
				fmt.Fprintln(w, "Nobody is admitted until the next refresh succeeds.")
			})
		},
	}
}
