package explain

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/trestle/trestle/messages"
)

// setDelivered describes a transfer that e.Destination has processed; delivery says whether that is final.
func (e *Explanation) setDelivered(delivery messages.Delivery) {
	summary := "The transfer is delivered on " + e.Destination + "."
	if delivery != messages.FinallyDelivered {
		summary = "The transfer is delivered on " + e.Destination + ", in a block that is not known to be final yet."
	}
	e.setText(summary, noActionAdvice)
}

func (r *transferReport) describeDelivered() {
	r.setDelivered(r.facts.Delivery)
	if r.Record != nil && r.DeliveryTxHash != nil {
		r.addDetail("A provider's log shows the delivery in block %d, transaction %s.", r.DeliveryBlock,
			r.DeliveryTxHash)
	}
	if r.Stage != PayoutDeferred {
		return
	}
	r.addDetail("The router holds %s wei for %s, which is the sum of all payouts that it rejected.",
		r.payout.amount, r.payout.recipient)
	r.setText(
		"The transfer is delivered on "+r.Destination+", but its recipient rejected the coin, which the router holds.",
		fmt.Sprintf("Have %s call withdrawPendingNativeXGR(address payoutRecipient) on the router %s. "+
			"Do not deliver or send it again.", r.payout.recipient, r.contracts.DestinationRouter))
}

// describeAttested describes an undelivered transfer with a current attestation.
func (r *transferReport) describeAttested() {
	payload := r.attestation.Message
	r.addDetail("A quorum of set %d has signed it.", payload.SetID)
	r.setText("The transfer is attested, and awaits delivery on "+r.Destination+".",
		"Wait for a relayer, or deliver it yourself with `trestle deliver`.")
	switch {
	case r.evidenceErr != nil: // The worker discards an undelivered transfer's evidence after a reorg.
		r.addDetail("This worker holds no evidence of it, and the providers of %s do not confirm it now: %v.",
			r.Source, r.evidenceErr)
		r.Advice = doNotDeliverAdvice
	case errors.Is(r.simulationErr, errAlreadyDelivered):
		r.setText("The transfer is attested, and one provider of "+r.Destination+" shows it as delivered.",
			"Ask again in a moment, when a second provider may confirm that.")
	case r.simulationErr != nil:
		r.addDetail("Its delivery could not be simulated: %v.", r.simulationErr)
	case r.inboundRoute.isRejected:
		r.describeOneWayRoute()
	case r.Stage == DeliveryReverts:
		r.setText(
			fmt.Sprintf("The transfer is attested, but its delivery on %s would revert: %s.", r.Destination,
				r.facts.Revert),
			fmt.Sprintf("Tell the owners of the router %s; a lack of collateral is the usual cause. "+
				"The attestation stays valid, so deliver it once the cause is fixed. Do not send the transfer again.",
				payload.DestinationRouter))
	default:
		r.addDetail("A simulated delivery would succeed now.")
	}
}

func (r *transferReport) describeStale() {
	payload := r.attestation.Message
	r.addDetail("It was attested under set %d, for the ISM %s.", payload.SetID, payload.DestinationISM)
	if current := r.destinationState; current.Set.ID != 0 {
		r.addDetail("%s now has set %d, and the ISM %s.", r.Destination, current.Set.ID, current.ISM)
	}
	r.addTally()
	if reason := cmp.Or(r.facts.StopReason, r.facts.Transfer.UnsignedReason); reason != messages.ReasonNone {
		r.addDetail("This validator cannot sign it again: %s.", reason)
	}
	r.setText("The transfer's attestation is stale: the validator set or the ISM of "+r.Destination+
		" changed before it was delivered.",
		"The committee signs it again automatically. If that takes long, ask those who have not voted. "+
			"Then fetch the new attestation.")
}
