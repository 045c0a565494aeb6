package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/xita"
)

const maxSendCount = 100_000

type sendFlags struct {
	dir, route, from, to              string
	recipient                         addressFlag
	amount                            etherAmount
	count                             int
	shouldWait, shouldDeliver, isJSON bool
}

// transferOutput is the JSON output for one sent transfer.
type transferOutput struct {
	Route       xita.RouteKey `json:"route"`
	TxHash      common.Hash   `json:"txHash"`
	MessageID   common.Hash   `json:"messageId"`
	SourceBlock uint64        `json:"sourceBlockNumber"`
	Message     hexutil.Bytes `json:"message"`
	SetID       uint64        `json:"setId,omitempty"`
	Delivery    common.Hash   `json:"deliveryTxHash,omitzero"`
}

func newTransferOutput(sent devnet.SentTransfer) transferOutput {
	return transferOutput{
		Route:       sent.Route,
		TxHash:      sent.TxHash,
		MessageID:   sent.MessageID,
		SourceBlock: sent.Block,
		Message:     sent.Message,
	}
}

func newSendCommand() *cobra.Command {
	f := sendFlags{amount: "1", count: 1, recipient: addressFlag{common.HexToAddress("0xbeef")}}
	command := &cobra.Command{
		Use:   "send",
		Short: "Send a transfer on a running devnet",
		Example: "  trestle-devnet send --dir /tmp/net\n" +
			"  trestle-devnet send --dir /tmp/net --from hub --to beta --amount 2.5 --deliver",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runSend(cmd, f) },
	}
	addDirFlag(command, &f.dir)
	flags := command.Flags()
	flags.StringVar(&f.route, "route", "", "the route's `NAME`; by default the first that fits --from and --to")
	flags.StringVar(&f.from, "from", "", "the source `CHAIN`")
	flags.StringVar(&f.to, "to", "", "the destination `CHAIN`")
	flags.Var(&f.recipient, "recipient", "the recipient's `ADDRESS`")
	flags.Var(&f.amount, "amount", "the amount, in `COINS` or tokens")
	flags.Var(cli.Number(&f.count), "count", "how many such transfers")
	flags.BoolVar(&f.shouldWait, "wait", false, "wait until a validator serves the attestation")
	flags.BoolVar(&f.shouldDeliver, "deliver", false, "wait, and then deliver")
	flags.BoolVar(&f.isJSON, "json", false, "print one JSON object per transfer")
	return command
}

func (f sendFlags) buildRequest(m manifest) (t transferRequest, err error) {
	i := slices.IndexFunc(m.Routes, func(r routeEntry) bool {
		isMatch := func(flag, value string) bool { return flag == "" || strings.EqualFold(flag, value) }
		return isMatch(f.route, r.Name.String()) && isMatch(f.from, r.Source) && isMatch(f.to, r.Destination)
	})
	switch {
	case i < 0:
		return t, cli.Usagef("no route fits: %s lists them", filepath.Join(f.dir, manifestFileName))
	case f.count < 1 || f.count > maxSendCount:
		return t, cli.Usagef("--count must be from 1 to %d", maxSendCount)
	}
	return transferRequest{m.Routes[i], f.recipient.Address, f.amount.toWei(), f.count}, nil
}

func runSend(cmd *cobra.Command, f sendFlags) error {
	m, err := readManifest(f.dir)
	if err != nil {
		return err
	}
	transfer, err := f.buildRequest(m)
	if err != nil {
		return err
	}
	transfers, err := callDevnet(cmd, f.dir, sendMethod, transfer)
	for _, sent := range transfers {
		result := newTransferOutput(sent)
		if err == nil && (f.shouldWait || f.shouldDeliver) {
			err = f.waitAndDeliver(cmd, m, sent, &result)
		}
		if printErr := f.printTransfer(cmd, result); printErr != nil {
			return printErr
		}
	}
	return err
}

func (f sendFlags) waitAndDeliver(
	cmd *cobra.Command, m manifest, sent devnet.SentTransfer, result *transferOutput,
) error {
	ctx := cmd.Context()
	var attestation xita.Attestation
	err := testbed.WaitUntil(ctx, "the attestation of "+sent.MessageID.Hex(), func() (err error) {
		for _, validator := range m.Validators {
			attestation, err = (testbed.Client{URL: validator.RPC}).FetchAttestation(ctx, sent, 0)
			if err == nil {
				break
			}
		}
		return err
	})
	result.SetID = attestation.Message.SetID
	if err == nil && f.shouldDeliver {
		result.Delivery, err = callDevnet(cmd, f.dir, deliverMethod,
			deliveryRequest{attestation.Document("destination"), sent.Message})
	}
	return err
}

func (f sendFlags) printTransfer(cmd *cobra.Command, t transferOutput) error {
	if f.isJSON {
		return printJSON(cmd, t)
	}
	text := fmt.Sprintf("route        %s\ntransaction  %s in block %d\nmessage      %s\n",
		t.Route, t.TxHash, t.SourceBlock, t.MessageID)
	if t.SetID != 0 {
		text += fmt.Sprintf("attested     under set %d\n", t.SetID)
	}
	if t.Delivery != (common.Hash{}) {
		text += fmt.Sprintf("delivered    in %s\n", t.Delivery)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), text)
	return err
}
