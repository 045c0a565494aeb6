package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/messages"
)

const commandPollInterval = 250 * time.Millisecond

// addTimeoutFlag adds --timeout to command. The timeout ends only the wait: the worker continues the operation.
func addTimeoutFlag(command *cobra.Command, defaultTimeout time.Duration) *cobra.Command {
	timeout, run := command.Flags().Duration("timeout", defaultTimeout, "how long to wait for the result"), command.RunE
	command.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return cli.Usagef("--timeout must be positive")
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		cmd.SetContext(ctx)
		err := run(cmd, args)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("no result yet: %w\nThe worker may continue, and a transaction may have been sent. "+
				"It is safe to repeat the command", err)
		}
		return err
	}
	return command
}

// submitAndWait calls submit to persist a command in the worker, then polls until it is done, across worker restarts.
func (a *app) submitAndWait(
	cmd *cobra.Command, submit func(dataDir string) (admin.Command, error),
) (command admin.Command, _ error) {
	dir, err := a.findDataDir(cmd, a.loadConfig)
	if err == nil {
		command, err = submit(dir)
	}
	if err != nil {
		return command, err
	}
	defer startSpinner("waiting for " + command.Network)()
	for timeoutErr := errors.New("the command is admitted"); command.Stage != messages.CommandDone; {
		select {
		case <-cmd.Context().Done():
			return command, timeoutErr
		case <-time.After(commandPollInterval):
		}
		switch latest, err := admin.GetCommand.Call(cmd.Context(), dir, command.ID); {
		case errors.Is(err, admin.ErrNotRunning):
			timeoutErr = errors.New("the worker has stopped, and resumes the command at its next start")
		case err == nil && latest.ID == command.ID:
			command = latest
			if command.LastError != "" {
				timeoutErr = fmt.Errorf("the command is %s: %s", command.Stage, command.LastError)
			}
		}
	}
	if command.LastError != "" {
		return command, errors.New(command.LastError)
	}
	return command, nil
}
