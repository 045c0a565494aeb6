// Trestle is a validator worker for cross-chain bridges, and its operator's command line.
package main

import (
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/cli"
)

func main() { cli.Main(newRootCommand()) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "trestle",
		Short: "A validator worker for cross-chain bridges",
		Long: "Trestle watches source chains, checks each transfer against independent RPC providers, signs it,\n" +
			"exchanges votes with its committee and serves the quorum's attestation.",
		Example: "  trestle init --data-dir /var/lib/trestle\n  trestle doctor --data-dir /var/lib/trestle\n" +
			"  trestle run --data-dir /var/lib/trestle\n  trestle explain --data-dir /var/lib/trestle $TX_HASH",
	}
	app := &app{}
	flags := root.PersistentFlags()
	flags.StringVar(&app.configFile, "config", "", "the configuration `FILE`")
	flags.StringVar(&app.dataDir, "data-dir", "",
		"the data `DIR`, which holds trestle.toml (default $TRESTLE_DATA_DIR)")
	flags.BoolVar(&app.json, "json", false, "print the result as JSON")
	root.AddCommand(
		app.newInitCommand(), app.newDoctorCommand(), app.newRunCommand(), app.newVersionCommand(),
		app.newConfigCommand(), app.newReloadCommand(),
		app.newStatusCommand(), app.newActorsCommand(), app.newExplainCommand(),
		app.newTransfersCommand(), app.newSignaturesCommand(), app.newRoutesCommand(),
		app.newPauseCommand(), app.newResumeCommand(), app.newReobserveCommand(), app.newDeliverCommand(),
		app.newBootstrapProofCommand(), app.newSetActiveCommand(), app.newFeeCommand(), app.newRelayersCommand(),
	)
	root.AddCommand(app.newDataCommands()...)
	return root
}
