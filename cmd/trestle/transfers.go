package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/history"
)

// loadHistoryConfig returns the configuration, or one with only its data directory if the file is missing or invalid.
func (a *app) loadHistoryConfig(cmd *cobra.Command) (cfg config.Config, err error) {
	dataDir, err := a.findDataDir(cmd, func() (_ config.Config, loadErr error) {
		cfg, loadErr = a.loadConfigIfPresent()
		return cfg, loadErr
	})
	cfg.DataDir = dataDir
	return cfg, err
}

// withUsageErrors returns run, with each history.InputError turned into a usage error.
func withUsageErrors(run func(*cobra.Command) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		err := run(cmd)
		if inputErr, isInputErr := errors.AsType[*history.InputError](err); isInputErr {
			return cli.Usagef("%w", &history.InputError{
				Field: "--" + inputErr.Field, Value: inputErr.Value, Problem: inputErr.Problem,
			})
		}
		return err
	}
}

// timeRangeFlags holds --since and --until.
type timeRangeFlags struct{ since, until string }

func (f *timeRangeFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.since, "since", "",
		"only from this `TIME` on: 2027-01-05 (UTC), 2027-01-05T14:30:00+01:00, or an age such as 7d")
	command.Flags().StringVar(&f.until, "until", "", "only before this `TIME`")
}

func (f *timeRangeFlags) parse() (since, until time.Time, err error) {
	if f.since != "" {
		since, err = history.ParseTime("since", f.since, time.Now())
	}
	if f.until != "" && err == nil {
		until, err = history.ParseTime("until", f.until, time.Now())
	}
	return since, until, err
}

// transfersFlags holds the flags of `trestle transfers`.
type transfersFlags struct {
	filter    history.Filter
	stages    []string
	timeRange timeRangeFlags
	olderThan string
	limit     uint64
	isSummary bool
}

func (f *transfersFlags) parseFilter() (filter history.Filter, err error) {
	filter = f.filter
	for _, stage := range f.stages {
		filter.Stages = append(filter.Stages, explain.Stage(stage))
	}
	filter.Since, filter.Until, err = f.timeRange.parse()
	if f.olderThan != "" && err == nil {
		filter.OlderThan, err = history.ParseDuration("older-than", f.olderThan)
	}
	return filter, err
}

func (a *app) newTransfersCommand() *cobra.Command {
	var f transfersFlags
	command := &cobra.Command{
		Use:   "transfers",
		Short: "List transfers, with their amounts and stages",
		Long: "List the transfers in this worker's history, oldest first, with the worker running or stopped.\n" +
			"A transfer must match every filter. Times are those at which this worker first saw it.",
		Example: "  trestle transfers --data-dir /var/lib/trestle --stage undelivered --older-than 10m\n" +
			"  trestle transfers --data-dir /var/lib/trestle --network base --since 7d --summary\n" +
			"  trestle transfers --data-dir /var/lib/trestle --recipient $ADDRESS --csv > transfers.csv",
		Args: cobra.NoArgs,
		RunE: withUsageErrors(func(cmd *cobra.Command) error { return a.listTransfers(cmd, f) }),
	}
	flags := command.Flags()
	flags.StringSliceVar(&f.stages, "stage", nil, "only these `STAGES`, as explain names them, or undelivered")
	flags.StringVar(&f.filter.Route, "route", "",
		"only this `ROUTE`: its name, its token's address, or a unique prefix")
	flags.StringVar(&f.filter.Network, "network", "", "only from or to the network `NAME`")
	flags.StringVar(&f.filter.Token, "token", "", "only this `TOKEN`: its address on the source, its symbol, or native")
	flags.StringVar(&f.filter.Recipient, "recipient", "", "only to this `ADDRESS`")
	flags.StringVar(&f.olderThan, "older-than", "", "only older than this `AGE`, such as 10m or 2d")
	f.timeRange.addTo(command)
	flags.BoolVar(&f.filter.IsNewestFirst, "newest-first", false, "reverse the order")
	flags.Var(cli.Number(&f.limit), "limit", "stop after this `COUNT` of transfers")
	flags.BoolVar(&f.isSummary, "summary", false, "print totals per route instead")
	a.addCSVFlag(command)
	command.MarkFlagsMutuallyExclusive("summary", "limit")
	stageNames := []string{string(history.Undelivered)}
	for _, stage := range explain.Stages {
		stageNames = append(stageNames, string(stage))
	}
	cobra.CheckErr(command.RegisterFlagCompletionFunc("network", a.completeNetwork))
	cobra.CheckErr(command.RegisterFlagCompletionFunc("stage",
		cobra.FixedCompletions(stageNames, cobra.ShellCompDirectiveNoFileComp)))
	return command
}

func (a *app) listTransfers(cmd *cobra.Command, f transfersFlags) error {
	filter, err := f.parseFilter()
	if err != nil {
		return err
	}
	cfg, err := a.loadHistoryConfig(cmd)
	if err != nil {
		return err
	}
	if f.isSummary {
		totals, err := admin.SummarizeTransfers.Run(cmd.Context(), cfg, filter)
		if err != nil {
			return err
		}
		return a.printRows(cmd, routeTotalLayout, totals)
	}
	var count uint64
	return a.printList(cmd, transferLayout, func(cursor string) ([]history.Transfer, string, error) {
		request := admin.TransfersRequest{
			Filter: filter, Page: history.PageRequest{Cursor: cursor, Limit: history.MaxLimit},
		}
		if f.limit > 0 {
			request.Page.Limit = int(min(f.limit-count, history.MaxLimit))
		}
		page, err := admin.ListTransfers.Run(cmd.Context(), cfg, request)
		count += uint64(len(page.Transfers))
		if count == f.limit {
			page.NextCursor = ""
		}
		return page.Transfers, page.NextCursor, err
	})
}

type transfer = history.Transfer

var transferLayout = listLayout[transfer]{
	jsonKey: "transfers", emptyText: "No transfer matches.",
	table: []column[transfer]{
		{"SEEN (UTC)", func(t transfer) string { return formatTime(t.Times.Seen, tableTimeLayout) }},
		{"STAGE", func(t transfer) string { return string(t.Stage) }},
		{"ROUTE", func(t transfer) string { return t.RouteLabel }},
		{"AMOUNT", func(t transfer) string { return t.FormatAmount() }},
		{"RECIPIENT", func(t transfer) string { return formatOptional(t.Recipient) }},
		{"MESSAGE", func(t transfer) string { return t.MessageID.Hex() }},
	},
	csv: []column[transfer]{
		{"messageId", func(t transfer) string { return t.MessageID.Hex() }},
		{"txHash", func(t transfer) string { return formatOptional(t.TxHash) }},
		{"route", func(t transfer) string { return formatUnlessZero(t.Route) }},
		{"source", func(t transfer) string { return t.Source }},
		{"destination", func(t transfer) string { return t.Destination }},
		{"block", func(t transfer) string { return formatUnlessZero(t.Block) }},
		{"stage", func(t transfer) string { return string(t.Stage) }},
		{"token", func(t transfer) string { return formatAddress(t.Address) }},
		{"symbol", func(t transfer) string { return t.Symbol }},
		{"decimals", func(t transfer) string { return formatOptional(t.Decimals) }},
		{"amount", func(t transfer) string { return formatOptional(t.Amount) }},
		{"sender", func(t transfer) string { return formatAddress(t.Sender) }},
		{"recipient", func(t transfer) string { return formatOptional(t.Recipient) }},
		{"fee", func(t transfer) string { return formatOptional(t.Fee) }},
		{"sent", func(t transfer) string { return formatTime(t.Times.Sent, csvTimeLayout) }},
		{"seen", func(t transfer) string { return formatTime(t.Times.Seen, csvTimeLayout) }},
		{"signed", func(t transfer) string { return formatTime(t.Times.Signed, csvTimeLayout) }},
		{"attested", func(t transfer) string { return formatTime(t.Times.Attested, csvTimeLayout) }},
		{"delivered", func(t transfer) string { return formatTime(t.Times.Delivered, csvTimeLayout) }},
		{"providers", func(t transfer) string { return strings.Join(t.Providers, " ") }},
		{"signers", func(t transfer) string { return strings.Join(t.ListSigners(), " ") }},
		{"deliveryTxHash", func(t transfer) string { return formatOptional(t.DeliveryTxHash) }},
	},
}

type routeTotal = history.RouteTotal

var routeTotalLayout = listLayout[routeTotal]{
	jsonKey: "routes", emptyText: "No transfer matches.",
	table: []column[routeTotal]{
		{"ROUTE", func(t routeTotal) string { return t.Label }},
		{"ID", func(t routeTotal) string { return formatShortID(t.Key) }},
		{"TRANSFERS", func(t routeTotal) string { return fmt.Sprint(t.Count) }},
		{"AMOUNT", formatTotalAmount},
		{"UNDELIVERED", func(t routeTotal) string { return t.FormatAmount(t.UndeliveredAmount) }},
		{"OLDEST UNDELIVERED (UTC)", func(t routeTotal) string {
			return formatTime(t.OldestUndelivered, tableTimeLayout)
		}},
		{"STAGES", formatStageCounts},
	},
	csv: []column[routeTotal]{
		{"route", func(t routeTotal) string { return t.Key.String() }},
		{"source", func(t routeTotal) string { return t.Source }},
		{"destination", func(t routeTotal) string { return t.Destination }},
		{"token", func(t routeTotal) string { return formatAddress(t.Address) }},
		{"symbol", func(t routeTotal) string { return t.Symbol }},
		{"decimals", func(t routeTotal) string { return formatOptional(t.Decimals) }},
		{"count", func(t routeTotal) string { return fmt.Sprint(t.Count) }},
		{"amount", func(t routeTotal) string { return t.Amount }},
		{"unknownAmountCount", func(t routeTotal) string { return fmt.Sprint(t.UnknownAmountCount) }},
		{"undelivered", func(t routeTotal) string { return fmt.Sprint(t.Undelivered) }},
		{"undeliveredAmount", func(t routeTotal) string { return t.UndeliveredAmount }},
		{"oldestUndelivered", func(t routeTotal) string { return formatTime(t.OldestUndelivered, csvTimeLayout) }},
		{"stages", formatStageCounts},
	},
}

func formatTotalAmount(t routeTotal) string {
	if t.UnknownAmountCount > 0 {
		return fmt.Sprintf("%s + %d unknown", t.FormatAmount(t.Amount), t.UnknownAmountCount)
	}
	return t.FormatAmount(t.Amount)
}

func formatStageCounts(t routeTotal) string {
	var parts []string
	for _, stage := range slices.Sorted(maps.Keys(t.Stages)) {
		parts = append(parts, fmt.Sprintf("%d %s", t.Stages[stage], stage))
	}
	return strings.Join(parts, ", ")
}
