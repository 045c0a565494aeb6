// Trestle-devnet runs a whole bridge on one machine: a local network, a simulator and benchmarks.
package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/cli"
)

func main() { cli.Main(newRootCommand()) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "trestle-devnet",
		Short: "A whole bridge on one machine",
		Long:  "Embedded chains, reference contracts, faulty providers and production validators, all on loopback.",
		Example: "  trestle-devnet demo\n" +
			"  trestle-devnet up --dir /tmp/net &\n  trestle-devnet send --dir /tmp/net --deliver",
	}
	root.AddCommand(
		newDemoCommand(), newUpCommand(), newSendCommand(), newFaultCommand(), newAddRouteCommand(), newRotateCommand(),
		newDispatchUnrelatedCommand(), newSimCommand(), newBenchCommand(), newDeployCommand(), newBridgeCommand(),
		&cobra.Command{
			Use:   "version",
			Short: "Show the commit that this program was built from",
			Args:  cobra.NoArgs,
			Run: func(cmd *cobra.Command, _ []string) {
				fmt.Fprintln(cmd.OutOrStdout(), "trestle-devnet", cli.Version())
			},
		},
	)
	return root
}

func printJSON[T any](cmd *cobra.Command, value T) error {
	return json.NewEncoder(cmd.OutOrStdout()).Encode(value)
}
