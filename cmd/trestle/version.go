package main

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/messages/bls/cpucheck"
)

func (a *app) newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show the commit that this program was built from",
		Example: "  trestle version --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			build := struct {
				Commit      string `json:"commit"`
				Go          string `json:"go"`
				Platform    string `json:"platform"`
				RequiresADX bool   `json:"requiresAdx"`
			}{cli.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, cpucheck.RequiresADX()}
			return a.printResult(cmd, build, func(w io.Writer) {
				fmt.Fprintf(w, "trestle %s (%s, %s)\n", build.Commit, build.Go, build.Platform)
				if build.RequiresADX {
					fmt.Fprintln(w, "needs a CPU with ADX; `make dist` builds a portable program")
				}
			})
		},
	}
}
