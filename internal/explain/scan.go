package explain

import (
	"context"
	"fmt"

	"github.com/trestle/trestle/messages"
)

const doNotDeliverAdvice = "Do not deliver it before the committee has checked that it is on the canonical chain."

func (r *transferReport) describeUnsupportedDestination() {
	r.Stage = Unknown
	r.setText(
		fmt.Sprintf("The transfer's destination is domain %d, which is not in this worker's policy.",
			r.Route.Destination),
		"Ask a validator that bridges that network, or add it to the configuration.")
}

func (r *transferReport) describeUnknownRoute() {
	r.setText("The transaction has a transfer's event, but the worker knows no such route in the source registry of "+
		r.Source+".",
		"Check that the contract which was called is a Gateway of this bridge: any contract can emit the event. "+
			"`trestle doctor` names routes whose contracts are not bound to each other.")
}

func (r *transferReport) describeNotFinal() {
	r.addScanStatus()
	r.setText(fmt.Sprintf("The transfer is in block %d of %s, which is not final yet.", r.Block, r.Source),
		"Wait. No validator signs before the source chain reports the block as final.")
}

func (r *transferReport) describePending() {
	switch {
	case r.facts.isDeliveryUndone():
		r.setText("The transfer was delivered on "+r.Destination+", but a reorg has undone that delivery.",
			"The worker reopens it at its next check of the delivery. To reopen it now, give its transaction to "+
				"`trestle reobserve`. Do not send the transfer again.")
	case r.facts.IsRouteUnknown:
		r.addScanStatus()
		r.setText("The worker has not found this transfer's route yet, and has blocks left to scan.",
			"Wait for the scan, which `trestle status` shows.")
	default:
		r.addScanStatus()
		r.setText("The transfer is final and the providers confirm it, but this worker's scan has not found it yet.",
			"Wait for the next scan. If the scan has passed its block, run `trestle reobserve` on its transaction.")
	}
}

func (r *transferReport) describePaused(ctx context.Context) {
	target, subject, reason := r.Source, r.Source, r.facts.Source.PauseReason
	if reason == "" {
		target, subject, reason = r.Route.String(), "this route", r.facts.Source.LaggingRoutes[r.Route].PauseReason
	}
	r.addDetail("The reason given: %s", reason)
	r.setText("The node operator paused "+subject+" on this worker, so it does not sign the transfer.",
		"When the reason no longer holds, run `trestle resume "+target+"`.")
	r.addQuorumWithoutSelf(ctx)
}

func (r *transferReport) addScanStatus() {
	source := r.facts.Source
	cursor := source.Cursor
	if route, isLagging := source.LaggingRoutes[r.Route]; isLagging {
		cursor = route.Cursor
	}
	r.addDetail("At the last poll %s was final up to block %d, and scanned up to block %d.",
		r.Source, source.Final.Number, cursor)
	if gaps := source.DescribeGaps(); gaps != "" && !r.facts.isInStalledGap() {
		r.addDetail("The scan has gaps: %s.", gaps)
	}
	if source.LastError != "" {
		r.addDetail("The last scan failed: %s.", source.LastError)
	}
}

// describeStalledGap names the stalled gap that keeps the scan from finding the transfer, and gives the remedy.
// The remedy replaces the advice of stage Pending, because waiting does not close such a gap.
func (r *transferReport) describeStalledGap() {
	isAwaitingScan := r.facts.IsRouteUnknown || r.facts.Verification != nil && r.Stage != Refuted
	if !isAwaitingScan || !r.facts.isInStalledGap() {
		return
	}
	r.addStalledGap(r.Source, r.facts.Source)
	remedy := formatGapRemedy(r.Source, r.facts.Source.Gaps)
	switch {
	case r.Stage != Pending:
		r.Advice += " " + remedy
	case r.facts.IsRouteUnknown:
		r.setText("The worker has not found this transfer's route, which may have been added in a stalled scan gap.",
			remedy)
	default:
		r.setText(
			fmt.Sprintf("The transfer is final and the providers confirm it, but block %d is in a stalled scan gap.",
				r.Block),
			"Run `trestle reobserve` on its transaction to have it signed now. "+remedy)
	}
}

// addStalledGap adds the gaps of source, the summary of network, to the details.
func (e *Explanation) addStalledGap(network string, source messages.SourceSummary) {
	e.addDetail("The scan of %s has a stalled gap: %s.", network, source.DescribeGaps())
}

func formatGapRemedy(network string, gaps messages.RangeSet) string {
	return fmt.Sprintf("To close the gap, add an endpoint of %s that serves the logs and receipts of blocks %s, "+
		"and run `trestle reload`.", network, gaps)
}

// describeHalts names a halt of the transfer's source or destination at any stage, and gives the remedy.
func (r *transferReport) describeHalts() {
	if r.facts.isHalted() {
		r.addHalt(r.Source, r.facts.Source.Halt)
		remedy := formatHaltRemedy(r.Source)
		switch r.Stage {
		case Attested, DeliveryReverts:
			r.Advice = doNotDeliverAdvice + " " + remedy
		case PayoutDeferred, Unusable:
			r.Advice += " " + remedy
		default:
			r.Advice = remedy
		}
	}
	if halt := getSourceSummary(r.worker, r.Destination).Halt; halt != nil {
		r.addHalt(r.Destination, halt)
		r.addDetail("The reorg on %s may have changed the transfer's delivery state.", r.Destination)
		r.appendAdvice(formatHaltRemedy(r.Destination))
	}
}

// addHalt adds the reorged block of network to the details. halt is nil if the source has not published it yet.
func (e *Explanation) addHalt(network string, halt *messages.Halt) {
	if halt == nil {
		return
	}
	e.addDetail("%s is halted: block %d was final with the hash %s.", network, halt.ReorgedBlock.Number,
		halt.ReorgedBlock.Hash)
	for _, reported := range halt.ProviderHashes {
		e.addDetail("%s now says %s.", reported.Provider, reported.Hash)
	}
}

func formatHaltRemedy(network string) string {
	return fmt.Sprintf("Determine with the committee which chain of %s is canonical. "+
		"Only then run `trestle resume %[1]s`.", network)
}
