package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
)

func (a *app) newPauseCommand() *cobra.Command {
	var reason string
	var isAll bool
	command := &cobra.Command{
		Use:   "pause {NETWORK | ROUTE | --all}",
		Short: "Stop scanning and signing for a source or a route",
		Long: "Stop scanning and signing on this worker until `trestle resume`. " +
			"The pause survives restarts, and no transfer is lost.\n" +
			"The other validators continue, and attestations that exist stay valid. `trestle routes` lists the routes.",
		Example: `  trestle pause --data-dir /var/lib/trestle base --reason "sequencer incident"` +
			"\n  trestle pause --data-dir /var/lib/trestle --all",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeNetwork,
		RunE: func(cmd *cobra.Command, args []string) error {
			if isAll == (len(args) == 1) {
				return cli.Usagef("expected either a network or a route, or --all")
			}
			if isAll {
				changes, err := a.callWorker(cmd, admin.PauseAll, admin.PauseRequest{Reason: reason})
				return a.printStateChanges(cmd, changes, err)
			}
			change, err := a.callWorker(cmd, admin.Pause, admin.PauseRequest{Target: args[0], Reason: reason})
			return a.printStateChange(cmd, change, err)
		},
	}
	command.Flags().StringVar(&reason, "reason", "", "a line of `TEXT` that status, explain and doctor will show")
	command.Flags().BoolVar(&isAll, "all", false, "pause every network")
	return command
}

func (a *app) newResumeCommand() *cobra.Command {
	var isAll bool
	command := &cobra.Command{
		Use:   "resume {NETWORK | ROUTE | --all}",
		Short: "Undo a pause, or clear a finality halt",
		Long: "Continue from where a source or a route was paused. For a network it also clears a finality halt:\n" +
			"the worker rescans from before the reorg, and verifies every open transfer again.",
		Example:           "  trestle resume --data-dir /var/lib/trestle base",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeNetwork,
		RunE: func(cmd *cobra.Command, args []string) error {
			if isAll == (len(args) == 1) {
				return cli.Usagef("expected either a network or a route, or --all")
			}
			if isAll {
				changes, err := a.callWorker(cmd, admin.ResumeAll, admin.None{})
				return a.printStateChanges(cmd, changes, err)
			}
			change, err := a.callWorker(cmd, admin.Resume, admin.ResumeRequest{Target: args[0]})
			return a.printStateChange(cmd, change, err)
		},
	}
	command.Flags().BoolVar(&isAll, "all", false, "resume every network; halts and the pauses of single routes stay")
	return command
}

// stateChangeOutput is the output of pause and resume for one target.
type stateChangeOutput struct {
	Target string `json:"target"`
	Before string `json:"was"`
	After  string `json:"now"`
}

func newStateChangeOutput(change admin.StateChange) stateChangeOutput {
	return stateChangeOutput{change.Target, change.Before.String(), change.After.String()}
}

func (o stateChangeOutput) print(w io.Writer) {
	fmt.Fprintf(w, "%s\n  was\t%s\n  now\t%s\n", o.Target, o.Before, o.After)
}

// printStateChange prints change, or returns callErr, the error of the call that produced it.
func (a *app) printStateChange(cmd *cobra.Command, change admin.StateChange, callErr error) error {
	if callErr != nil {
		return callErr
	}
	output := newStateChangeOutput(change)
	return a.printResult(cmd, output, output.print)
}

// printStateChanges is printStateChange for --all.
func (a *app) printStateChanges(cmd *cobra.Command, changes []admin.StateChange, callErr error) error {
	if callErr != nil {
		return callErr
	}
	var outputs []stateChangeOutput
	for _, change := range changes {
		outputs = append(outputs, newStateChangeOutput(change))
	}
	return a.printResult(cmd, outputs, func(w io.Writer) {
		for _, output := range outputs {
			output.print(w)
		}
	})
}
