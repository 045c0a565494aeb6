package membership

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// The limits per network.
const (
	maxRequests           = 64
	maxRequestsPerSubject = 8
	maxUnmatchedVotes     = 256
)

// networkState holds the pending membership requests of one network.
type networkState struct {
	ctx     *supervisor.Context
	env     *role.Env
	service *governance.Service
	// validationLimiter is shared by all networks.
	validationLimiter *role.RateLimiter[string]
	network           chains.Network
	rules             rules

	// requests is keyed by the ID of the change.
	requests map[common.Hash]*pendingRequest
	// unmatchedVotes holds the newest votes without a pending request. Most arrive while it is being validated.
	unmatchedVotes []unmatchedVote
	// command is the node operator's open command, or nil.
	command *command

	isRevalidating, isRemovalInFlight bool
}

type unmatchedVote struct {
	xita.MembershipVote
	origin string
}

// pendingRequest is a validated request with its votes.
type pendingRequest struct {
	xita.MembershipRequest
	votes *governance.VoteSet
	// isRemovalScheduled is set once this validator has scheduled its own submission of the removal.
	isRemovalScheduled bool
}

// handleRequest validates a request from the peer origin.
//
// SECURITY: request is untrusted. The rate limit, the format and the subject's signature are checked before any RPC.
func (n *networkState) handleRequest(request xita.MembershipRequest, origin string) {
	change := request.Change
	if n.requests[change.ID()] != nil {
		return
	}
	if !n.validationLimiter.TryAcquire(n.ctx.Now(), origin) || !n.rules.isWellFormed(request, n.service.UnixSeconds()) {
		n.env.CountShed("membership request")
		return
	}
	validate := func() { n.validateRequest(request, func() { n.validationLimiter.Refund(origin) }) }
	if request.Forced {
		validate()
		return
	}
	payload := n.service.NewPayload(change.Encode())
	payload.Verify(change.Key, request.CandidateSignature, origin, func(xita.Signature) { validate() })
}

// validateRequest adds request, and calls onValid, if the chain state supports it. The set may be one rebroadcast
// interval old, which bounds the RPC cost of invalid requests. That is safe: a vote under a superseded set has no
// effect, and a request for a newer set is rebroadcast.
func (n *networkState) validateRequest(request xita.MembershipRequest, onValid func()) {
	subjects, maxAge := []messages.Member{getSubject(request.Change)}, n.env.Intervals.Rebroadcast
	n.service.FetchSnapshot(n.network.Name, maxAge, subjects, func(snapshot governance.SetSnapshot, err error) {
		if err == nil {
			err = n.rules.checkRequest(request, snapshot, n.service.UnixSeconds())
		}
		switch {
		case err != nil:
			n.ctx.Log().Info("a membership request gets no vote",
				"network", n.network.Name, "validator", request.Change.Validator, "error", err)
		case n.requests[request.Change.ID()] != nil:
			onValid()
		case hasCapacity(n.requests, request):
			onValid()
			n.addRequest(request, snapshot)
		}
	})
}

// hasCapacity reports whether request fits into requests. The forced removals that workers create always fit, so
// their subject cannot block them by filling the table.
func hasCapacity(requests map[common.Hash]*pendingRequest, request xita.MembershipRequest) bool {
	if request.Forced && request.Change.ValidUntil%forcedExpiryStep == 0 {
		return true
	}
	subjectCount := 0
	for _, pending := range requests {
		if getSubject(pending.Change) == getSubject(request.Change) {
			subjectCount++
		}
	}
	return len(requests) < maxRequests && subjectCount < maxRequestsPerSubject
}

// addRequest starts collecting votes for request, which must be valid under snapshot.
func (n *networkState) addRequest(request xita.MembershipRequest, snapshot governance.SetSnapshot) *pendingRequest {
	change := request.Change
	request.Chain = n.network.Name
	pending := &pendingRequest{
		MembershipRequest: request, votes: n.service.NewPayload(change.Encode()).NewVoteSet(snapshot),
	}
	n.requests[change.ID()] = pending
	n.ctx.Log().Info("a membership request is open", "network", n.network.Name, "validator", change.Validator,
		"joins", change.Action == xita.ActionAdd, "forced", request.Forced)
	for _, vote := range n.unmatchedVotes {
		if vote.Change == change {
			n.handleVote(vote.MembershipVote, vote.origin)
		}
	}
	n.voteAndPublish(pending)
	n.scheduleRevalidation()
	return pending
}

// voteAndPublish publishes pending and, if this validator can vote, its vote. The request is published first, because
// peers drop votes for unknown requests.
func (n *networkState) voteAndPublish(pending *pendingRequest) {
	self, votes := n.env.Self, pending.votes
	switch ownVote := votes.VoteOf(self); {
	case !votes.Snapshot.CanVote(self):
		n.service.Publish(pending.MembershipRequest)
	case ownVote == nil:
		votes.Sign(func(signature xita.Signature) {
			votes.AddVerified(self, signature, func() { n.voteAndPublish(pending) })
		})
		return
	default:
		n.service.Publish(pending.MembershipRequest, xita.MembershipVote{
			Chain: n.network.Name, Change: pending.Change, Signer: self.Address, Signature: ownVote,
		})
	}
	votes.CheckThreshold(func() { n.submitIfQuorum(pending) })
}

// handleVote verifies and counts a vote from the peer origin, or buffers it if its request is not pending.
func (n *networkState) handleVote(vote xita.MembershipVote, origin string) {
	if pending := n.requests[vote.Change.ID()]; pending != nil {
		pending.votes.AddUnverified(vote.Signer, vote.Signature, origin, func() { n.submitIfQuorum(pending) })
		return
	}
	evictCount := max(len(n.unmatchedVotes)+1-maxUnmatchedVotes, 0)
	n.unmatchedVotes = append(n.unmatchedVotes[evictCount:], unmatchedVote{vote, origin})
}

// submitIfQuorum starts the submission of a request that has a quorum: through the open command if this validator is
// the subject, and otherwise as a scheduled removal.
func (n *networkState) submitIfQuorum(pending *pendingRequest) {
	switch change := pending.Change; {
	case !pending.votes.HasQuorum():
	case change.Validator == n.env.Self.Address:
		if n.command != nil {
			n.command.runner.CancelWait(messages.CommandAwaitingVotes)
		}
	case change.Action == xita.ActionRemove && !pending.isRemovalScheduled:
		pending.isRemovalScheduled = true
		rank := computeRemovalRank(pending.MembershipRequest, pending.votes.Snapshot, n.env.Self)
		n.scheduleRemoval(pending, time.Duration(rank)*n.env.Intervals.Rebroadcast)
	}
}

func (n *networkState) scheduleRevalidation() {
	if key := "review/" + n.network.Name; len(n.requests) > 0 && !n.isRevalidating && !n.ctx.HasTimer(key) {
		n.ctx.After(key, n.env.Intervals.Rebroadcast, n.revalidateRequests)
	}
}

// revalidateRequests deletes the requests that have expired or become invalid, and rebroadcasts the others.
func (n *networkState) revalidateRequests() {
	ids := role.SortedHashes(n.requests)
	var subjects []messages.Member
	for _, id := range ids {
		if subject := getSubject(n.requests[id].Change); !slices.Contains(subjects, subject) {
			subjects = append(subjects, subject)
		}
	}
	n.isRevalidating = true
	n.service.FetchSnapshot(n.network.Name, 0, subjects, func(snapshot governance.SetSnapshot, err error) {
		for _, id := range ids {
			switch pending := n.requests[id]; {
			case n.service.IsExpired(pending.Change.ValidUntil),
				err == nil && n.rules.checkRequest(pending.MembershipRequest, snapshot, n.service.UnixSeconds()) != nil:
				delete(n.requests, id)
			case err == nil:
				pending.votes.Snapshot = snapshot
				n.voteAndPublish(pending)
			}
		}
		n.isRevalidating = false
		n.scheduleRevalidation()
	})
}
