package explain

import (
	"context"
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

func (r *transferReport) describePartialQuorum() {
	r.addTally()
	tally := r.facts.Tally
	r.setText(
		fmt.Sprintf("The transfer is verified, and has %d of the %d votes that it needs.", len(tally.Voters),
			tally.Threshold),
		"Check this worker's peers in `trestle status`, then ask those who have not voted to run `trestle explain` "+
			"on this ID. Votes are sent again until the transfer is delivered.")
}

func (r *transferReport) describeCannotSign(ctx context.Context) {
	r.addTally()
	reason := r.facts.Transfer.UnsignedReason
	if r.facts.Verification != nil {
		reason = messages.ReasonDestination
	}
	if reason == messages.ReasonIneligible {
		r.addQuorumWithoutSelf(ctx)
	}
	r.setText(fmt.Sprintf("The transfer is verified, but this validator cannot sign it: %s.", reason),
		getSigningRemedy(reason))
}

func (r *transferReport) describeUnusable() {
	r.addDetail("The destination router is %s.", r.contracts.DestinationRouter)
	r.setText("The transfer is verified, but its route is unusable: the destination router on "+r.Destination+
		" has no code, or no Mailbox and ISM of this committee.",
		"Anybody can register a route: ask whoever registered this one. "+
			"The worker keeps the transfer, and signs it automatically if the router becomes usable.")
}

func (r *transferReport) addTally() {
	if tally := r.facts.Tally; tally.Threshold > 0 && !tally.IsAttested {
		r.addDetail("Voted under set %d: %s.", tally.Message.SetID, formatAddresses(tally.Voters))
		r.addDetail("Not voted, or not eligible: %s.", formatAddresses(tally.MissingVoters))
	}
}

func formatAddresses(addresses []common.Address) string {
	if len(addresses) == 0 {
		return "none"
	}
	names := make([]string, len(addresses))
	for i, address := range addresses {
		names[i] = address.Hex()
	}
	return strings.Join(names, ", ")
}

// getSigningRemedy returns the advice for a verified transfer that is unsigned for reason.
func getSigningRemedy(reason messages.Reason) string {
	const automaticSigningNote = " The worker then signs automatically."
	switch reason {
	case messages.ReasonIneligible:
		return "`trestle doctor` reports whether the membership or the stake is missing."
	case messages.ReasonOutOfSync:
		return "Bring the hub's node into sync, and check this machine's clock." + automaticSigningNote
	case messages.ReasonDestination:
		return "Fix the destination's endpoints, which `trestle doctor` checks." + automaticSigningNote
	case messages.ReasonNoISM:
		return "Tell the bridge's owners: the destination router's ISM must use the validator registry of the policy." +
			automaticSigningNote
	case messages.ReasonUnconfirmed:
		return "Fix the source's endpoints, which `trestle doctor` checks. " +
			"If they have pruned the block, add archive endpoints." + automaticSigningNote
	case messages.ReasonConflict:
		return "Keep the data directory and the logs, and tell the committee: " +
			"the source showed two versions of this message. Never delete the store to get a signature."
	}
	return "Fix what `trestle status` and `trestle doctor` report." + automaticSigningNote
}
