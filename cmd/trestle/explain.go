package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/view"
)

func (a *app) newExplainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "explain TX_HASH|MESSAGE_ID",
		Short: "Say where a transfer stands, why, and what to do",
		Long: "Ask the running worker about a transfer, by the hash of its source transaction or by its message ID.\n" +
			"If the worker is stopped, it shows what the history last recorded.\n" +
			"It changes nothing, and exits 0 whenever it has an answer, whatever the stage.",
		Example: "  trestle explain --data-dir /var/lib/trestle $TX_HASH\n" +
			"  trestle explain --data-dir /var/lib/trestle --json $MESSAGE_ID | jq -r .stage",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              withHashArgument(a.explainTransfer),
	}
	a.addCSVFlag(command)
	return command
}

func (a *app) explainTransfer(cmd *cobra.Command, id common.Hash) error {
	stop := startSpinner("searching")
	explanation, err := a.callWorker(cmd, admin.ExplainTransfer, id)
	stop()
	if errors.Is(err, admin.ErrNotRunning) {
		explanation, err = a.explainFromHistory(cmd, id)
	}
	switch {
	case err != nil:
		return err
	case a.csv:
		rows := append([]explain.Explanation{explanation}, explanation.Others...)
		return a.printRows(cmd, newExplanationLayout(), rows)
	}
	return a.printResult(cmd, explanation, func(w io.Writer) { printExplanation(w, explanation) })
}

// explainFromHistory describes the transfers of id from the store of a stopped worker.
func (a *app) explainFromHistory(cmd *cobra.Command, id common.Hash) (explain.Explanation, error) {
	cfg, err := a.loadHistoryConfig(cmd)
	if err != nil {
		return explain.Explanation{}, err
	}
	transfers, err := admin.FindTransfers.Run(cmd.Context(), cfg, id)
	if len(transfers) == 0 {
		err = cmp.Or(err, errors.New("the history has no such transfer"))
		return explain.Explanation{}, fmt.Errorf("%w; without it, %w", admin.ErrNotRunning, err)
	}
	var explanations []explain.Explanation
	for _, t := range transfers {
		e := explain.Explanation{
			Stage: t.Stage, Summary: "This is the stage that the worker last recorded. It is not running.",
			Details: []string{}, Advice: "Start the worker for the transfer's current state.",
			MessageID: t.MessageID, Route: t.Route, Source: t.Source, Destination: t.Destination, Block: t.Block,
			Record: &t.Record,
		}
		if t.TxHash != nil {
			e.TxHash = *t.TxHash
		}
		explanations = append(explanations, e)
	}
	return explain.SelectPrimary(explanations), err
}

// newExplanationLayout returns the CSV columns of `trestle transfers`, followed by the summary and the advice.
func newExplanationLayout() (layout listLayout[explain.Explanation]) {
	for _, c := range transferLayout.csv {
		layout.csv = append(layout.csv, column[explain.Explanation]{c.name, func(e explain.Explanation) string {
			t := transfer{
				MessageID: e.MessageID, Route: e.Route, Source: e.Source, Destination: e.Destination, Stage: e.Stage,
				Block: e.Block, Record: *cmp.Or(e.Record, &view.Record{}),
			}
			if e.TxHash != (common.Hash{}) {
				t.TxHash = &e.TxHash
			}
			return c.format(t)
		}})
	}
	layout.csv = append(layout.csv,
		column[explain.Explanation]{"summary", func(e explain.Explanation) string { return e.Summary }},
		column[explain.Explanation]{"advice", func(e explain.Explanation) string { return e.Advice }})
	return layout
}

// withHashArgument adapts run to a command whose only argument is a transaction hash or a message ID.
func withHashArgument(run func(*cobra.Command, common.Hash) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		id, err := explain.ParseID(args[0])
		if err != nil {
			return cli.Usagef("%w", err)
		}
		return run(cmd, id)
	}
}

func printExplanation(w io.Writer, explanation explain.Explanation) {
	style := cli.Yellow
	if explanation.Stage == explain.Attested || explanation.Stage == explain.Delivered {
		style = cli.Green
	}
	fmt.Fprintf(w, "%s: %s\n", style.Apply(string(explanation.Stage)), explanation.Summary)
	for _, detail := range explanation.Details {
		fmt.Fprintf(w, "  - %s\n", detail)
	}
	fmt.Fprintf(w, "\nWhat to do: %s\n", explanation.Advice)
	if explanation.MessageID != (common.Hash{}) {
		fmt.Fprintf(w, "\nmessage\t%s\n", explanation.MessageID)
	}
	if explanation.TxHash != (common.Hash{}) {
		fmt.Fprintf(w, "transaction\t%s\n", explanation.TxHash)
	}
	if explanation.Source != "" {
		fmt.Fprintf(w, "from\t%s, block %d\nto\t%s\nroute\t%s\n",
			explanation.Source, explanation.Block, explanation.Destination, explanation.Route)
	}
	if explanation.Record != nil {
		printRecord(w, *explanation.Record)
	}
	for _, other := range explanation.Others {
		fmt.Fprintln(w)
		printExplanation(w, other)
	}
}

// printRecord prints the known values of record, one per line.
func printRecord(w io.Writer, record view.Record) {
	printValue := func(name, value string) {
		if value != "" {
			fmt.Fprintf(w, "%s\t%s\n", name, value)
		}
	}
	printEvent := func(name string, t time.Time, details string) {
		printValue(name, strings.TrimPrefix(formatTime(t, "2006-01-02 15:04:05 UTC")+details, ", "))
	}
	printValue("amount", record.FormatAmount())
	if record.Address != nil && *record.Address != (common.Address{}) {
		printValue("token", formatAddress(record.Address))
	}
	printValue("sender", formatAddress(record.Sender))
	printValue("recipient", formatOptional(record.Recipient))
	if record.Fee != nil {
		printValue("fee", record.Fee.String()+" wei")
	}
	printEvent("sent", record.Times.Sent, "")
	printEvent("verified", record.Times.Verified, formatNames(", by ", record.Providers))
	for _, s := range record.Signatures {
		printEvent("signed", s.Time, fmt.Sprintf(", set %d", s.SetID))
	}
	for _, attestation := range record.Attestations {
		printEvent("attested", attestation.Time, fmt.Sprintf(", set %d", attestation.SetID))
	}
	printValue("signers", formatNames("", record.ListSigners()))
	printEvent("delivered", record.Times.Delivered, "")
	printValue("delivery", formatOptional(record.DeliveryTxHash))
}

// formatNames returns names after prefix, or "" if there are none.
func formatNames(prefix string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return prefix + strings.Join(names, ", ")
}
