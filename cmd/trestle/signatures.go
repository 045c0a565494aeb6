package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/history"
)

func (a *app) newSignaturesCommand() *cobra.Command {
	var timeRange timeRangeFlags
	command := &cobra.Command{
		Use:   "signatures",
		Short: "List all that the validator's key has signed",
		Long: "List what this worker signed with the BLS key, when, and on which providers' evidence: transfers,\n" +
			"membership changes and fees. It is oldest first, and works with the worker running or stopped.\n" +
			"The output of bootstrap-proof, which uses no store, is not listed.",
		Example: "  trestle signatures --data-dir /var/lib/trestle --since 2027-01-05 --until 2027-01-06",
		Args:    cobra.NoArgs,
		RunE:    withUsageErrors(func(cmd *cobra.Command) error { return a.listSignatures(cmd, timeRange) }),
	}
	timeRange.addTo(command)
	a.addCSVFlag(command)
	return command
}

func (a *app) listSignatures(cmd *cobra.Command, timeRange timeRangeFlags) error {
	since, until, err := timeRange.parse()
	if err != nil {
		return err
	}
	cfg, err := a.loadHistoryConfig(cmd)
	if err != nil {
		return err
	}
	return a.printList(cmd, signatureLayout, func(cursor string) ([]signature, string, error) {
		page, err := admin.ListSignatures.Run(cmd.Context(), cfg, admin.SignaturesRequest{
			Since: since, Until: until, Page: history.PageRequest{Cursor: cursor, Limit: history.MaxLimit},
		})
		return page.Signatures, page.NextCursor, err
	})
}

type signature = history.Signature

var signatureLayout = listLayout[signature]{
	jsonKey: "signatures", emptyText: "No signature matches.",
	table: []column[signature]{
		{"TIME (UTC)", func(s signature) string {
			if s.IsTimeEstimated {
				return "about " + formatSignatureTime(s, tableTimeLayout)
			}
			return formatSignatureTime(s, tableTimeLayout)
		}},
		{"KIND", func(s signature) string { return s.Kind }},
		{"SET", func(s signature) string { return formatUnlessZero(s.SetID) }},
		{"SIGNED", func(s signature) string { return s.Description }},
		{"PROVIDERS", func(s signature) string { return strings.Join(s.Providers, ", ") }},
		{"MESSAGE OR PAYLOAD", func(s signature) string { return cmp.Or(s.MessageID, s.PayloadID).Hex() }},
	},
	csv: []column[signature]{
		{"time", func(s signature) string { return formatSignatureTime(s, csvTimeLayout) }},
		{"timeEstimated", func(s signature) string { return formatUnlessZero(s.IsTimeEstimated) }},
		{"kind", func(s signature) string { return s.Kind }},
		{"payloadId", func(s signature) string { return s.PayloadID.Hex() }},
		{"setId", func(s signature) string { return formatUnlessZero(s.SetID) }},
		{"description", func(s signature) string { return s.Description }},
		{"messageId", func(s signature) string { return formatUnlessZero(s.MessageID) }},
		{"txHash", func(s signature) string { return formatUnlessZero(s.TxHash) }},
		{"route", func(s signature) string { return formatUnlessZero(s.Route) }},
		{"token", func(s signature) string { return formatAddress(s.Token) }},
		{"amount", func(s signature) string { return formatOptional(s.Amount) }},
		{"recipient", func(s signature) string { return formatOptional(s.Recipient) }},
		{"providers", func(s signature) string { return strings.Join(s.Providers, " ") }},
	},
}

func formatSignatureTime(s signature, layout string) string {
	if s.Time == nil {
		return ""
	}
	return formatTime(*s.Time, layout)
}
