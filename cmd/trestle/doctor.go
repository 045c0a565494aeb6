package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/doctor"
)

func (a *app) newDoctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that every route could be signed",
		Long: "Check each endpoint, the contracts, this validator's membership and stake, peers, gas, " +
			"disk and clock.\n" +
			"It works with or without a running worker, and exits 1 if any route could not be signed.",
		Example: "  trestle doctor --data-dir /var/lib/trestle",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			ctx, stop := cmd.Context(), startSpinner("checking")
			progress, err := admin.FetchProgress(ctx, cfg)
			if err != nil {
				progress.StoreError = err.Error()
			}
			report := doctor.RunChecks(ctx, cfg, progress)
			stop()
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := a.printResult(cmd, report, func(w io.Writer) { printReport(w, report) }); err != nil ||
				report.OK {
				return err
			}
			return errors.New("some routes could not be signed: see the checks that failed")
		},
	}
}

var statusStyles = map[doctor.Status]cli.Style{doctor.OK: cli.Green, doctor.Warn: cli.Yellow, doctor.Fail: cli.Red}

func printReport(w io.Writer, report doctor.Report) {
	subject := ""
	for _, check := range report.Checks {
		if check.Subject != subject {
			subject = check.Subject
			fmt.Fprintln(w, subject)
		}
		fmt.Fprintf(w, "  %s  %-14s %s\n", statusStyles[check.Status].Apply(fmt.Sprintf("%-4s", check.Status)),
			check.Name, check.Detail)
		if check.Advice != "" {
			fmt.Fprintf(w, "%23s%s\n", "", check.Advice)
		}
	}
	fmt.Fprintf(w, "\n%d ok, %d warnings, %d failed\n",
		report.Count(doctor.OK), report.Count(doctor.Warn), report.Count(doctor.Fail))
}
