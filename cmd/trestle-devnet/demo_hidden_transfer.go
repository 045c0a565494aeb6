package main

import (
	"context"
	"fmt"

	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

// hideTransfer has two providers omit a transfer's logs while the third is down, so that all responses agree.
func (d *demo) hideTransfer(ctx context.Context) error {
	d.startStep("Two providers hide a transfer")
	route, node := d.Net.Native.ToHub, d.Validators[0]
	colluders, honest := route.Source.Providers[:2], route.Source.Providers[2]
	for _, colluder := range colluders {
		colluder.Set(provider.Faults{OmitLogs: true})
		defer colluder.ResetFaults()
	}
	honest.Set(provider.Faults{Dead: true})
	defer honest.ResetFaults()
	d.printStage("hidden", "%s and %s answer every log query with [], and %s is down",
		colluders[0].Name, colluders[1].Name, honest.Name)
	transfer, err := d.sendTransfer(ctx, route, 4)
	if err != nil {
		return err
	}
	source, err := waitForSource(ctx, node, route.Source.Name, "report a missing dispatch",
		func(source messages.SourceSummary) bool { return source.MissingDispatches > 0 && len(source.Gaps) > 0 })
	if err != nil {
		return err
	}
	d.printStage("exposed",
		"the Mailbox's counter shows %d dispatch more than the logs; %s opens a gap, blocks %d to %d",
		source.MissingDispatches, node.Name, source.Gaps[0].From, source.Gaps[len(source.Gaps)-1].To)

	honest.ResetFaults()
	_, err = waitForSource(ctx, node, route.Source.Name, "close the gap",
		func(source messages.SourceSummary) bool { return source.MissingDispatches == 0 })
	if err != nil {
		return err
	}
	d.printStage("found", "%s is back, and the search of the gap finds the dispatch there", honest.Name)
	attestation, err := node.WaitForAttestation(ctx, transfer.SentTransfer, 0)
	if err != nil {
		return err
	}
	d.printStage("attested", "while the two still omit its logs")
	return d.deliverTransfer(ctx, transfer, attestation)
}

// waitForSource returns the first summary of node's source for network that satisfies isExpected.
func waitForSource(
	ctx context.Context, node *testbed.Node, network, description string, isExpected func(messages.SourceSummary) bool,
) (source messages.SourceSummary, err error) {
	err = testbed.WaitUntil(ctx, node.Name+" to "+description, func() error {
		status, err := node.FetchNetworkStatus(ctx, network)
		source = status.Source
		if err == nil && !isExpected(source) {
			return fmt.Errorf("cursor=%d missingDispatches=%d gaps=%v",
				source.Cursor, source.MissingDispatches, source.Gaps)
		}
		return err
	})
	return source, err
}
