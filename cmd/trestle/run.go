package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/daemon"
	"github.com/trestle/trestle/internal/logging"
	"github.com/trestle/trestle/internal/systemd"
)

func (a *app) newRunCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the worker",
		Long: "Run the worker until SIGINT or SIGTERM. SIGHUP has the effect of `trestle reload`.\n" +
			"Logs go to stderr: coloured text on a terminal, JSON elsewhere.",
		Example: "  trestle run --data-dir /var/lib/trestle",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.runWorker(cmd) },
	}
}

func (a *app) runWorker(cmd *cobra.Command) error {
	reloadSignals := make(chan os.Signal, 1)
	signal.Notify(reloadSignals, syscall.SIGHUP)
	defer signal.Stop(reloadSignals)

	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	logOptions := cfg.Log
	if a.json {
		logOptions.Format = logging.JSON
	}
	log, closeLog, err := logging.New(cmd.ErrOrStderr(), logOptions)
	if err != nil {
		return err
	}
	defer func() { _ = closeLog() }() // there is no log left to report the error to

	ctx := cmd.Context()
	d, err := daemon.Start(ctx, cfg, daemon.Options{Log: log})
	if err != nil {
		return cli.IgnoreIfCanceled(ctx, err)
	}
	notifyCtx, stopNotifying := context.WithCancel(ctx)
	var notifier sync.WaitGroup
	notifier.Go(func() { systemd.Notify(notifyCtx, log, d.CheckLiveness) })
	err = waitForStop(ctx, d, reloadSignals)
	stopNotifying()
	notifier.Wait()
	if err == nil {
		log.Info("stopping")
	}
	return errors.Join(err, d.Close())
}

// waitForStop reloads d at each of reloadSignals, until ctx ends or d fails. It returns the error of a failure.
func waitForStop(ctx context.Context, d *daemon.Daemon, reloadSignals <-chan os.Signal) error {
	for {
		select {
		case <-reloadSignals:
			go func() { _ = d.Reload(ctx) }() // Reload logs its result
		case err := <-d.Failed():
			return cli.IgnoreIfCanceled(ctx, err)
		case <-ctx.Done():
			return nil
		}
	}
}
