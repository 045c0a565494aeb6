package main

import (
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/keys"
)

type bridgeFlags struct {
	url, key           string
	gateway, recipient addressFlag
	amount             etherAmount
}

func newBridgeCommand() *cobra.Command {
	f := bridgeFlags{amount: "1"}
	command := &cobra.Command{
		Use:   "bridge",
		Short: "Send test tokens through a Gateway that deploy made",
		Long:  "Approve the Gateway, send one transfer, and print its transaction and message ID as JSON.",
		Example: "  trestle-devnet bridge --url http://127.0.0.1:8546 --key deployer.key " +
			"--gateway $GATEWAY --recipient $ADDRESS",
		Args: cobra.NoArgs,
		RunE: withRedactedURLs(f.sendTransfer),
	}
	flags := command.Flags()
	flags.StringVar(&f.url, "url", "", "the source chain's `URL`")
	flags.StringVar(&f.key, "key", "", "the `FILE` with the sender's key")
	flags.Var(&f.gateway, "gateway", "the Gateway's `ADDRESS`")
	flags.Var(&f.recipient, "recipient", "the recipient's `ADDRESS`")
	flags.Var(&f.amount, "amount", "how many `TOKENS`")
	for _, name := range []string{"url", "key", "gateway", "recipient"} {
		cobra.CheckErr(command.MarkFlagRequired(name))
	}
	return command
}

func (f *bridgeFlags) sendTransfer(cmd *cobra.Command, _ []string) error {
	key, err := keys.ReadAccount(f.key, "")
	if err != nil {
		return err
	}
	client, err := devnet.Dial(cmd.Context(), f.url)
	if err != nil {
		return err
	}
	defer client.Close()
	transfers, err := client.Send(cmd.Context(), devnet.Transfer{
		Gateway: f.gateway.Address, From: key, To: f.recipient.Address, Amount: f.amount.toWei(),
	}, 1)
	if err != nil {
		return err
	}
	return printJSON(cmd, newTransferOutput(transfers[0]))
}
