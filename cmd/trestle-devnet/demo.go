package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

// stepTimeout limits each step of the demo.
const stepTimeout = 45 * time.Second

// demo runs a sequence of steps against real workers, and verifies every statement that it prints.
type demo struct {
	*network
	out       io.Writer
	stepCount int
	// stepStartedAt is the start time of the current step.
	stepStartedAt time.Time

	mu     sync.Mutex
	events []event
}

// event is a messages.Event with the validator that reported it and the time of the report.
type event struct {
	messages.Event
	node *testbed.Node
	time time.Time
}

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Send transfers across a local bridge, and show each stage",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d := &demo{out: cmd.OutOrStdout()}
			if err := d.run(cmd.Context()); cmd.Context().Err() == nil {
				return err
			}
			return errors.New("the demo was interrupted")
		},
	}
}

func (d *demo) run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "trestle-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	startedAt := time.Now()
	d.startStep("Three chains and four validators")
	d.network, err = startNetwork(ctx, dir, devnet.Options{}, testbed.Options{Observe: d.recordEvent})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.close()) }()
	d.printStage("chains", "hub, alpha and beta on embedded geth; three RPC providers for each spoke")
	if err := d.StartAll(ctx); err != nil {
		return err
	}
	d.printStage("validators", "connected over libp2p; each found and checked %d routes", len(d.Net.Routes()))

	for _, step := range []func(context.Context) error{
		d.sendToken, d.sendNative, d.stopValidator, d.forgeTransfer, d.rotateSet, d.hideTransfer, d.revokeRelayer,
	} {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		err := step(ctx)
		cancel()
		if err != nil {
			return err
		}
	}
	fmt.Fprintf(d.out, "\n%s\n",
		cli.Green.Apply(fmt.Sprintf("Every balance is correct (%.1f s).", time.Since(startedAt).Seconds())))
	return nil
}

func (d *demo) recordEvent(node *testbed.Node, e messages.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.events = append(d.events, event{e, node, time.Now()})
}

// waitForEvents waits for n events that match, and returns the first n.
func (d *demo) waitForEvents(
	ctx context.Context, description string, n int, match func(event) bool,
) (found []event, err error) {
	err = testbed.WaitUntil(ctx, description, func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		found = slices.DeleteFunc(slices.Clone(d.events), func(e event) bool { return !match(e) })
		if len(found) < n {
			return fmt.Errorf("%d of %d validators reported it", len(found), n)
		}
		found = found[:n]
		return nil
	})
	return found, err
}

// startStep prints title and resets the step's clock.
func (d *demo) startStep(title string) {
	d.stepCount++
	if d.stepCount > 1 {
		fmt.Fprintln(d.out)
	}
	d.stepStartedAt = time.Now()
	fmt.Fprintln(d.out, cli.Bold.Apply(title))
}

// printStage prints a stage with the current time.
func (d *demo) printStage(stage, format string, args ...any) {
	d.printStageAt(time.Now(), stage, format, args...)
}

func (d *demo) printStageAt(eventTime time.Time, stage, format string, args ...any) {
	fmt.Fprintf(d.out, "  %s  %s %s\n",
		cli.Dim.Apply(fmt.Sprintf("%5.2f s", eventTime.Sub(d.stepStartedAt).Seconds())),
		cli.Green.Apply(fmt.Sprintf("%-10s", stage)), fmt.Sprintf(format, args...))
}
