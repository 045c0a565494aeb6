package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
)

func (a *app) newDeliverCommand() *cobra.Command {
	return addTimeoutFlag(&cobra.Command{
		Use:   "deliver TX_HASH|MESSAGE_ID",
		Short: "Deliver an attested transfer to its destination",
		Long: "Have the running worker simulate the delivery, send it and wait for its block. " +
			"It pays with the key under\n" +
			"[delivery], or else with the validator's. A transfer that is delivered already is no error.",
		Example:           "  trestle deliver --data-dir /var/lib/trestle $MESSAGE_ID",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withHashArgument(func(cmd *cobra.Command, id common.Hash) error {
			stop := startSpinner("delivering")
			results, err := a.callWorker(cmd, admin.DeliverTransfer, id)
			stop()
			if err != nil {
				return err
			}
			if slices.ContainsFunc(results, func(result admin.DeliveryResult) bool { return result.Error != "" }) {
				err = errors.New("not every transfer of the transaction is delivered")
			}
			return cmp.Or(a.printResult(cmd, results, func(w io.Writer) { printDeliveries(w, results) }), err)
		}),
	}, 6*time.Minute)
}

func printDeliveries(w io.Writer, results []admin.DeliveryResult) {
	for _, result := range results {
		switch {
		case result.Error != "":
			fmt.Fprintf(w, "%s is not delivered: %s\n", result.MessageID, result.Error)
		case result.TxHash == common.Hash{}:
			fmt.Fprintf(w, "%s was already delivered on %s\n", result.MessageID, result.Destination)
		default:
			fmt.Fprintf(w, "%s is delivered on %s\ntransaction\t%s\n",
				result.MessageID, result.Destination, result.TxHash)
		}
	}
}
