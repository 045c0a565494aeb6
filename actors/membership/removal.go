package membership

import (
	"time"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/chains/calls"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// forcedExpiryStep, in seconds, divides the ValidUntil of a forced removal, so that members who detect the same
	// lost stake build the same payload.
	forcedExpiryStep = 60
	// minRemainingValidity is the time that a request must have left for its transaction to be mined before it expires.
	minRemainingValidity = 30 * time.Second
)

// proposeForcedRemovals creates a removal request for each member that is no longer eligible.
func (n *networkState) proposeForcedRemovals() {
	maxAge := 2 * n.env.Intervals.Membership
	n.service.FetchSnapshot(n.network.Name, maxAge, nil, func(snapshot governance.SetSnapshot, err error) {
		if err != nil || !snapshot.CanVote(n.env.Self) {
			return // The next membership interval repeats the check.
		}
		validUntil := n.service.ValidUntil(requestLifetime) / forcedExpiryStep * forcedExpiryStep
		for _, member := range snapshot.Set.Members {
			if snapshot.Eligible[member] {
				continue
			}
			change, err := n.rules.buildChange(xita.ActionRemove, member, snapshot.Set.ID, validUntil)
			if err == nil && n.requests[change.ID()] == nil {
				n.validateRequest(xita.MembershipRequest{Change: change, Forced: true}, func() {})
			}
		}
	})
}

// computeRemovalRank returns the number of validators that may submit the removal request before self: the subject, if
// it leaves voluntarily, and the other eligible members that precede self in the set.
func computeRemovalRank(
	request xita.MembershipRequest, snapshot governance.SetSnapshot, self messages.Member,
) (rank int) {
	for _, member := range snapshot.Set.Members {
		if member == self {
			break
		}
		if snapshot.Eligible[member] && member != getSubject(request.Change) {
			rank++
		}
	}
	if !request.Forced {
		rank++
	}
	return rank
}

// isPending reports whether request is still in the table.
func (n *networkState) isPending(request *pendingRequest) bool {
	return n.requests[request.Change.ID()] == request
}

// scheduleRemoval submits pending after delay. It skips a request that could expire before inclusion, because this
// validator would pay for the revert.
func (n *networkState) scheduleRemoval(pending *pendingRequest, delay time.Duration) {
	change := pending.Change
	n.ctx.After("removal/"+change.ID().Hex(), delay, func() {
		switch {
		case !n.isPending(pending), change.ValidUntil < n.service.ValidUntil(minRemainingValidity):
		case n.isRemovalInFlight, !pending.votes.Snapshot.CanVote(n.env.Self):
			n.scheduleRemoval(pending, n.env.Intervals.Rebroadcast)
		default:
			n.submitRemoval(pending)
		}
	})
}

// submitRemoval submits another member's removal, if that member's reserve reimburses the transaction.
func (n *networkState) submitRemoval(pending *pendingRequest) {
	change, votes := pending.Change, pending.votes
	onResult := func(inclusion messages.Inclusion, err error) {
		n.isRemovalInFlight = false
		log := n.ctx.Log().With("network", n.network.Name, "validator", change.Validator)
		if err != nil {
			log.Warn("a removal was not sent", "error", err)
			n.scheduleRemoval(pending, n.env.Intervals.Membership)
			return
		}
		log.Info("a removal was mined", "transaction", inclusion.Hash, "succeeded", inclusion.Succeeded)
	}
	n.isRemovalInFlight = true
	subject := newBootstrap(change)
	n.service.FetchRegistryParams(n.network.Name, subject, func(params messages.RegistryParams, err error) {
		if err == nil && params.Reimbursement == (xita.Wei{}) {
			err = messages.NewPermanentError("reimbursement is 0: %s is removed or has no reserve", change.Validator)
		}
		if err != nil {
			onResult(messages.Inclusion{}, err)
			return
		}
		call := calls.EncodeApplyMembership(n.network, change, votes.Signers, votes.Aggregate)
		request := messages.SubmitTransaction{ID: change.ID(), Call: call, MaxCost: params.Reimbursement}
		n.ctx.Ask(messages.SenderPath(n.network.Name, messages.AccountValidator), request, onResult)
	})
}
