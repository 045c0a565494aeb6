package main

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/xgrdata"
)

// maxShownProblems keeps an import's report on one screen.
const maxShownProblems = 20

func (a *app) newImportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import NODE_DATA_DIR",
		Short: "Import an XGR node's routes, votes, retries and attestations",
		Long: "Verify the records in an XGR node's data directory and add them to the store. " +
			"The node's files are only read.\n" +
			"Damaged records are reported and skipped. It is safe to repeat, and exits 1 while a repeat is needed.\n" +
			"The worker must be stopped, and the node must never sign with the same key again while Trestle does.",
		Example: "  trestle import --data-dir /var/lib/trestle /var/lib/xgr",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			progress, clearBar := newRecordProgress(cmd)
			report, err := datadir.Import(cmd.Context(), cfg, args[0], progress)
			clearBar()
			if err != nil {
				return err
			}
			if err := a.printResult(cmd, report, func(w io.Writer) { printImport(w, report) }); err != nil {
				return err
			}
			if deferred := report.Total().Deferred; deferred > 0 {
				return fmt.Errorf("%d files could not be read or verified now: fix the cause and import again",
					deferred)
			}
			return nil
		},
	}
}

func printImport(w io.Writer, report xgrdata.Report) {
	fmt.Fprintln(w, "RECORDS\tIMPORTED\tPRESENT\tSKIPPED\tDEFERRED")
	printRow := func(name string, counts xgrdata.FileCounts) {
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\n", name, counts.Imported, counts.Present, counts.Skipped, counts.Deferred)
	}
	printRow("routes", report.Routes)
	printRow("votes", report.Votes)
	printRow("retries", report.Retries)
	printRow("attestations", report.Attestations)
	fmt.Fprintln(w)
	shown := report.Problems[:min(len(report.Problems), maxShownProblems)]
	for _, problem := range shown {
		outcome := "skipped"
		if problem.IsDeferred {
			outcome = "deferred"
		}
		fmt.Fprintf(w, "%s %q: %q\n", outcome, problem.File, problem.Reason)
	}
	if omittedCount := report.Total().Skipped + report.Total().Deferred - len(shown); omittedCount > 0 {
		fmt.Fprintf(w, "and %d more; --json lists up to %d\n", omittedCount, xgrdata.MaxProblems)
	}
	for _, network := range slices.Sorted(maps.Keys(report.ScanFrom)) {
		fmt.Fprintf(w, "%s will be scanned from block %d\n", network, report.ScanFrom[network])
	}
	if report.IsNodeRunning {
		fmt.Fprintln(w, "warning: the node's worker is running. It must stop signing with this key; then import again.")
	}
}

func (a *app) newExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export NEW_DATA_DIR",
		Short: "Write the store as the files that an XGR node reads",
		Long: "Write routes, cursors, votes, retries and attestations to NEW_DATA_DIR/interchain, " +
			"which must not exist.\n" +
			"The worker must be stopped. No key is written.",
		Example: "  trestle export --data-dir /var/lib/trestle /var/lib/xgr-next",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := a.loadConfigIfPresent()
			if err != nil {
				return err
			}
			progress, clearBar := newRecordProgress(cmd)
			exported, err := datadir.Export(cmd.Context(), cfg.DataDir, args[0], progress)
			clearBar()
			if err != nil {
				return err
			}
			return a.printResult(cmd, exported, func(w io.Writer) {
				fmt.Fprintf(w, "wrote %d routes, %d votes, %d retries and %d attestations to %s\n",
					exported.Routes, exported.Votes, exported.Retries, exported.Attestations, exported.Dir)
			})
		},
	}
}
