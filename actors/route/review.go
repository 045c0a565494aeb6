package route

import (
	"cmp"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// reviewState is the state of a route's review. At most one runs at a time.
type reviewState uint8

const (
	reviewIdle reviewState = iota
	reviewRunning
	// reviewRerunRequested is reviewRunning, with another review to follow.
	reviewRerunRequested
)

// reviewRun is one review, the periodic pass over the open (not finally delivered) transfers. It submits the transfers
// that selectReads selects to the signing path, in batches. It then sends all the others to the quorum actor and
// rebroadcasts their votes, which costs no RPC call.
type reviewRun struct {
	dependencies
	transfers *transferTable
	submitJob func(*job)
	onDone    func()

	number uint64
	status messages.RouteStatus
	quotas readQuotas
	// isLogged holds the messages that a delivery log names.
	isLogged map[common.Hash]bool

	// destination and eligibility are as of the last batch.
	destination messages.DestinationState
	eligibility messages.Eligibility
}

// scheduleReview sets the review timer. All routes review at the same instants, so that they share their reads. A
// usable route with no open transfer has no timer.
func (r *route) scheduleReview() {
	period := r.env.Intervals.Retry
	if len(r.transfers.open) > 0 && r.usability != messages.Unusable && !r.ctx.HasTimer(reviewTimer) {
		r.ctx.At(reviewTimer, r.ctx.Now().Truncate(period)+period, r.startReview)
	}
	if r.usability != messages.Usable && !r.ctx.HasTimer(probeTimer) {
		r.scheduleProbe()
	}
}

// startReview starts a review, or requests one to follow the running one.
func (r *route) startReview() {
	if r.transfers.open == nil {
		return
	}
	if r.reviewState != reviewIdle {
		r.reviewState = reviewRerunRequested
		return
	}
	if len(r.transfers.open) == 0 || r.usability == messages.Unusable {
		r.probeRouter()
		return
	}
	r.reviewState = reviewRunning
	r.reviewCount++
	run := &reviewRun{
		dependencies: r.dependencies, transfers: r.transfers, onDone: r.finishReview,
		submitJob: func(j *job) { r.enqueueJob(&r.background, j) },
		number:    r.reviewCount, quotas: initialQuotas, isLogged: map[common.Hash]bool{},
	}
	r.fetchRouteStatus(run.findDeliveryLogs)
}

func (r *route) finishReview() {
	isRerunRequested := r.reviewState == reviewRerunRequested
	r.reviewState = reviewIdle
	if isRerunRequested {
		r.startReview()
	}
	r.scheduleWork()
}

func (run *reviewRun) findDeliveryLogs(status messages.RouteStatus) {
	if status.StopReason != messages.ReasonNone {
		run.transfers.lastError = status.StopReason
		run.onDone()
		return
	}
	run.status = status
	request := messages.FindDeliveryLogs{
		Router: status.Route.DestinationRouter, Messages: role.SortedHashes(run.transfers.open),
	}
	// After an error, the sample still finds the deliveries.
	run.ctx.Ask(messages.DestinationPath(run.resolved.Destination.Name), request, func(logged []common.Hash, _ error) {
		for _, id := range logged {
			run.isLogged[id] = true
		}
		run.submitBatch(true)
	})
}

// submitBatch submits the next batch to the signing path, or ends the review if no read is selected.
func (run *reviewRun) submitBatch(isFirst bool) {
	open := run.transfers.open
	canSign := run.signer.hasKey() && run.findRejectionReason() == messages.ReasonNone
	var candidates []readCandidate
	for id, t := range open {
		if t.lastReview != run.number && !run.transfers.locked[id] {
			reason := classifyTransfer(t, run.status.Epoch, run.isLogged[id], canSign)
			candidates = append(candidates, readCandidate{id: id, reason: reason, lastReview: t.lastReview})
		}
	}
	batch := selectReads(candidates, &run.quotas)
	if len(batch) == 0 {
		run.rebroadcastVotes()
		run.onDone()
		return
	}
	if isFirst {
		run.quotas[reasonPending] = backgroundBatchSize
	}
	j, before := &job{kind: jobReview}, make([]transfer, len(batch))
	for i, candidate := range batch {
		t := open[candidate.id]
		t.lastReview = run.number
		before[i] = *t
		j.observations = append(j.observations, messages.Observation{Candidate: t.Candidate})
	}
	j.onDone = func([]messages.Outcome) {
		for i, candidate := range batch {
			if hasAdvanced(&before[i], open[candidate.id]) {
				run.quotas[candidate.reason] += readsPerProgress
			}
		}
		run.handleBatchResult(j.destination)
	}
	run.submitJob(j)
}

// handleBatchResult continues the review after a batch that read destination, or ends it if destination is nil.
func (run *reviewRun) handleBatchResult(destination *messages.DestinationState) {
	if destination == nil {
		run.onDone()
		return
	}
	run.destination = *destination
	if run.destination.ISM == (common.Address{}) {
		run.eligibility = messages.Eligibility{}
		if run.destination.Set.ID == 0 {
			run.quotas = readQuotas{}
		}
		run.submitBatch(false)
		return
	}
	run.refreshPayloads()
	// An error leaves the eligibility zero, under which nothing is signed or counted.
	request := messages.GetEligibility{Members: run.destination.Set.Members}
	run.ctx.Ask(messages.HubPath, request, func(eligibility messages.Eligibility, _ error) {
		run.eligibility = eligibility
		run.submitBatch(false)
	})
}

// findRejectionReason returns why checkPreconditions would refuse any stored, undelivered transfer as of the last
// batch. It is empty if there is no such reason.
func (run *reviewRun) findRejectionReason() messages.Reason {
	batch := batchFacts{
		self: run.env.Self, initialStatus: run.status, destination: run.destination,
		wasInSync: run.eligibility.InSync, eligibility: &run.eligibility,
	}
	message := messageFacts{
		evidenceState: evidenceStored, evidenceEpoch: run.status.Epoch, delivery: messages.Undelivered,
	}
	_, reason := checkPreconditions(batch, message)
	return reason
}

// isAwaitingDelivery reports whether t is verified and not known to be delivered.
func (run *reviewRun) isAwaitingDelivery(t *transfer) bool {
	return t.hasEvidence(run.status.Epoch) && t.delivery < messages.Delivered
}

// refreshPayloads gives each transfer the payload of the set and ISM last read, which must be known.
func (run *reviewRun) refreshPayloads() {
	setID, ism := run.destination.Set.ID, run.destination.ISM
	for _, t := range run.transfers.open {
		if run.isAwaitingDelivery(t) && (t.payload.SetID != setID || t.payload.DestinationISM != ism) {
			t.payload = run.resolved.BuildPayload(*t.Evidence, setID, ism)
			t.isAttested, t.unsignedReason = false, messages.ReasonNone
			run.transfers.isSummaryStale = true
		}
	}
}

// rebroadcastVotes publishes the stored votes of the transfers that no batch of this review has read. It signs nothing.
func (run *reviewRun) rebroadcastVotes() {
	tracked := messages.TrackPayloads{Set: run.destination.Set, Eligible: run.eligibility.Eligible}
	var votes []xita.Frame
	rejectionReason := run.findRejectionReason()
	for _, id := range role.SortedHashes(run.transfers.open) {
		t := run.transfers.open[id]
		if t.lastReview == run.number || run.transfers.locked[id] || !run.isAwaitingDelivery(t) {
			continue
		}
		var ownVote *xita.Vote
		switch {
		case rejectionReason == messages.ReasonDestination:
			ownVote, t.unsignedReason = run.findLastVote(t.Transfer), rejectionReason
		case rejectionReason == messages.ReasonNoISM:
			t.unsignedReason = rejectionReason
		case t.payload.SetID == run.destination.Set.ID && t.payload.DestinationISM == run.destination.ISM:
			ownVote = findVote(t.Transfer, t.payload)
			tracked.Payloads = append(tracked.Payloads, newTrackedPayload(t.payload, t.Transfer, ownVote, nil))
			if run.signer.hasKey() && ownVote == nil {
				t.unsignedReason = cmp.Or(rejectionReason, t.unsignedReason)
			} else {
				t.unsignedReason = messages.ReasonNone
			}
		}
		run.transfers.lastError = cmp.Or(run.transfers.lastError, t.unsignedReason)
		run.transfers.queueHistory(id, t, messages.DeliveryLog{}, role.UnixMilli(run.ctx))
		if ownVote != nil {
			votes = append(votes, newVoteFrame(*ownVote, t.Transfer))
		}
	}
	run.publish(tracked, votes)
}
