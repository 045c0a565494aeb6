package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/logging"
	"github.com/trestle/trestle/internal/testbed"
)

type upFlags struct {
	dir                      string
	validators               int
	noWorkers, upstreamPeers bool
	profile                  string
	mainnet                  devnet.Mainnet
}

// The values of --profile.
const (
	profileStandard = "standard"
	profileMainnet  = "mainnet"
)

// buildChainOptions validates the flags that describe the chains.
func (f upFlags) buildChainOptions(cmd *cobra.Command) (devnet.Options, error) {
	options := devnet.Options{Validators: f.validators}
	switch {
	case f.validators < 1 || f.validators > devnet.MaxValidators:
		return options, cli.Usagef("--validators must be from 1 to %d", devnet.MaxValidators)
	case f.profile == profileMainnet:
		options.Mainnet = &f.mainnet
		if err := f.mainnet.Validate(); err != nil {
			return options, cli.Usagef("%w; check --history-blocks and --old-transfers", err)
		}
	case f.profile != profileStandard:
		return options, cli.Usagef("unknown --profile %q: use %s or %s", f.profile, profileStandard, profileMainnet)
	case cmd.Flags().Changed("history-blocks") || cmd.Flags().Changed("old-transfers"):
		return options, cli.Usagef("--history-blocks and --old-transfers require --profile %s", profileMainnet)
	}
	return options, nil
}

func newUpCommand() *cobra.Command {
	f := upFlags{
		validators: 4,
		mainnet: devnet.Mainnet{
			HistoryBlocks: devnet.DefaultHistoryBlocks, OldTransfers: devnet.DefaultOldTransfers,
		},
	}
	command := &cobra.Command{
		Use:   "up",
		Short: "Run chains, providers and validators until signalled",
		Long: "Run three chains, their providers and a committee on free loopback ports.\n" +
			"When all is ready, DIR/devnet.json says where everything is.",
		Example: "  trestle-devnet up --dir /tmp/net\n" +
			"  trestle-devnet up --dir /tmp/net --validators 7 --no-workers\n" +
			"  trestle-devnet up --dir /tmp/net --profile mainnet",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runUp(cmd, f) },
	}
	addDirFlag(command, &f.dir)
	command.Flags().Var(cli.Number(&f.validators), "validators", "the size of the committee")
	command.Flags().BoolVar(&f.noWorkers, "no-workers",
		false, "only write the validators' configurations; then start them yourself with trestle run")
	command.Flags().BoolVar(&f.upstreamPeers, "upstream-peers",
		false, "have the validators send XITA frames as well as compact ones")
	command.Flags().StringVar(&f.profile, "profile", profileStandard,
		"the `NAME` standard, or mainnet for a long history, limited providers and the default intervals")
	command.Flags().Var(cli.Number(&f.mainnet.HistoryBlocks), "history-blocks",
		"with --profile mainnet, the `BLOCKS` of history on each spoke")
	command.Flags().Var(cli.Number(&f.mainnet.OldTransfers), "old-transfers",
		"with --profile mainnet, the `COUNT` of transfers in each spoke's history")
	return command
}

func runUp(cmd *cobra.Command, f upFlags) (err error) {
	chainOptions, err := f.buildChainOptions(cmd)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	lock, err := acquireDirectory(ctx, f.dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	log, _, err := logging.New(cmd.ErrOrStderr(), logging.Options{})
	if err != nil {
		return err
	}
	n, err := startNetwork(ctx, f.dir, chainOptions, testbed.Options{UpstreamPeers: f.upstreamPeers, Log: log})
	if err != nil {
		return cli.IgnoreIfCanceled(ctx, err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(filepath.Join(f.dir, manifestFileName)), n.close()) }()
	if !f.noWorkers {
		if err := n.StartAll(ctx); err != nil {
			return cli.IgnoreIfCanceled(ctx, err)
		}
	}
	c := &controller{network: n, dir: f.dir, manifest: n.buildManifest()}
	stop, err := c.serve()
	if err != nil {
		return err
	}
	defer stop()
	if err := c.publishManifest(); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "The devnet is up: see %s\n", filepath.Join(f.dir, manifestFileName))
	if f.noWorkers {
		fmt.Fprintln(cmd.OutOrStdout(), "Start the validators with:")
		for _, node := range n.Validators {
			fmt.Fprintf(cmd.OutOrStdout(), "  trestle run --config %q\n", node.ConfigPath)
		}
	} else {
		fmt.Fprintf(cmd.OutOrStdout(), "The first validator's page is at %s\n", n.Validators[0].OpsURL)
	}
	<-ctx.Done()
	return nil
}
