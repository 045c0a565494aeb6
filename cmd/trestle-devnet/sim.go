package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/actors/harness"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/textfile"
)

// simResult is a run as --json prints it.
type simResult struct {
	harness.Result
	Error string `json:"error,omitempty"`
}

func newSimCommand() *cobra.Command {
	options, runs := harness.Options{Seed: 1}, uint64(1)
	var asJSON, shouldPrintTrace bool
	var scenarioPath string
	command := &cobra.Command{
		Use:   "sim",
		Short: "Simulate a committee under faults, from a seed",
		Long: "Run the production actors in virtual time, under faults that the seed picks, " +
			"and check every invariant.\n" +
			"The same seed gives the same run. A broken invariant exits 1.",
		Example: "  trestle-devnet sim --seed 7 --story\n  trestle-devnet sim --seed 1 --runs 1000 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if runs == 0 {
				return cli.Usagef("--runs must be at least 1")
			}
			if err := options.Check(); err != nil {
				return cli.Usagef("%w", err)
			}
			if scenarioPath != "" {
				text, err := textfile.Read(scenarioPath, maxScenarioBytes)
				if err != nil {
					return fmt.Errorf("%s: %w", scenarioPath, err)
				} else if len(text) == 0 {
					return fmt.Errorf("%s is empty", scenarioPath)
				}
				options.Scenario = string(text)
			}
			if shouldPrintTrace {
				options.Trace = cmd.ErrOrStderr()
			}
			return runSimulations(cmd, options, runs, asJSON)
		},
	}
	flags := command.Flags()
	flags.Var(cli.Number(&options.Seed), "seed", "the first seed")
	flags.Var(cli.Number(&runs), "runs", "how many seeds to run, counting up")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object per run")
	flags.BoolVar(&shouldPrintTrace, "story", false, "print the event log to stderr")
	flags.StringVar(&scenarioPath, "scenario", "", "run the scenario in `FILE` instead of random faults")
	flags.Var(cli.Number(&options.Validators), "validators", "the committee's size; by default the seed picks it")
	flags.Var(cli.Number(&options.Transfers), "transfers", "how many transfers; by default the seed picks it")
	flags.DurationVar(&options.Duration, "duration",
		0, "how long faults are injected, in virtual time; by default the seed picks it")
	flags.BoolVar(&options.RealBLS, "bls", false, "sign with real BLS on every seed")
	flags.BoolVar(&options.Calm, "calm", false, "run without faults")
	return command
}

const maxScenarioBytes = 1 << 20

func runSimulations(cmd *cobra.Command, options harness.Options, runs uint64, asJSON bool) error {
	var failedSeeds []uint64
	runCount := runs
	for ; runs > 0 && cmd.Context().Err() == nil; runs, options.Seed = runs-1, options.Seed+1 {
		result := simResult{Result: harness.Run(options)}
		if result.Err != nil {
			failedSeeds, result.Error = append(failedSeeds, result.Seed), result.Err.Error()
		}
		if !asJSON {
			fmt.Fprintln(cmd.OutOrStdout(), result.Report())
		} else if err := printJSON(cmd, result); err != nil {
			return err
		} else if result.Err != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), result.Report())
		}
	}
	if len(failedSeeds) > 0 {
		return fmt.Errorf("%d of %d runs failed, the first with seed %d", len(failedSeeds), runCount, failedSeeds[0])
	}
	return cmd.Context().Err()
}
