package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/bench"
	"github.com/trestle/trestle/internal/testbed"
)

func newBenchCommand() *cobra.Command {
	var asJSON bool
	var names []string
	for _, suite := range bench.Suites {
		names = append(names, suite.Name)
	}
	command := &cobra.Command{
		Use:   "bench [SUITE]...",
		Short: "Measure RPC calls, CPU, latency and memory against their baselines",
		Long: "Measure real `trestle run` processes on the devnet. The suites are:\n  " + strings.Join(names, ", ") +
			"\n" +
			"Without a name, all but the last five, which are long.",
		Example:   "  trestle-devnet bench\n  trestle-devnet bench votes backlog --json",
		ValidArgs: names,
		Args:      cobra.OnlyValidArgs,
		RunE:      func(cmd *cobra.Command, args []string) error { return runBench(cmd, args, asJSON) },
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object per figure")
	return command
}

func runBench(cmd *cobra.Command, names []string, asJSON bool) error {
	binary, err := testbed.FindBinary()
	if err != nil {
		return err
	}
	const rowFormat = "%-72s %10s %-12s %9s %8s  %s\n"
	out := cmd.OutOrStdout()
	printMeasurement := func(m bench.Measurement) { _ = printJSON(cmd, m) } // A closed stdout ends the program.
	if !asJSON {
		fmt.Fprintf(out, "One unit, a plain BLS verification, takes %s here.\n\n",
			bench.MeasureUnit().Round(time.Microsecond))
		fmt.Fprintf(out, rowFormat, "", "MEASURED", "", "BASELINE", "RATIO", "TARGET")
		printMeasurement = func(m bench.Measurement) {
			var baseline, ratio string
			if m.Baseline != 0 {
				baseline, ratio = fmt.Sprint(m.Baseline), fmt.Sprintf("%.1f×", m.Ratio())
			}
			fmt.Fprintf(out, rowFormat,
				m.Description, fmt.Sprintf("%.2f", m.Value), m.Unit, baseline, ratio, formatTarget(m))
		}
	}
	for _, suite := range bench.Suites {
		if slices.Contains(names, suite.Name) || len(names) == 0 && !suite.IsLong {
			if err := suite.Run(cmd.Context(), binary, printMeasurement); err != nil {
				return err
			}
		}
	}
	return nil
}

func formatTarget(m bench.Measurement) string {
	switch {
	case m.Target == 0:
		return ""
	case m.IsMissed():
		return fmt.Sprintf("%v: MISSED", m.Target)
	}
	return fmt.Sprintf("%v: met", m.Target)
}
