package route

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// signingBatch takes a batch of observations through the signing path. It reads the inputs of checkPreconditions, and
// holds the locks of its messages meanwhile. Its steps are, in order:
//
//	start → groupByMessage → fetchChainState → buildPayloads → checkEligibility
//	→ (confirmBlocks → checkEligibility) → recheckRoute → commit → publishVotes
type signingBatch struct {
	dependencies
	transfers       *transferTable
	readDestination destinationReader
	// onDone receives the destination's state, which is zero if the read failed. It receives nil if the batch made no
	// read or the source was stopped.
	onDone func(*messages.DestinationState)

	items        []batchItem
	isBackground bool
	startedAt    time.Duration
	// reorgCount is the destination's reorg count from before the destination was read.
	reorgCount uint64

	state messages.BatchState
	facts batchFacts
	// messageStates are the distinct messages that need work.
	messageStates []*messageState
}

// destinationReader is the type of route.fetchDestinationState.
type destinationReader func(
	status messages.RouteStatus, ids []common.Hash, isBackground bool, onResult func(messages.DestinationState),
)

// batchItem is one observation of a job.
type batchItem struct {
	messages.Observation
	job     *job
	outcome *messages.Outcome
	// message is nil if the item was answered from memory.
	message *messageState
}

// start reads the route's status, and runs the batch unless the source is stopped.
func (b *signingBatch) start() {
	b.state = messages.BatchCheckingRoute
	b.fetchRouteStatus(func(status messages.RouteStatus) {
		if status.StopReason != messages.ReasonNone {
			b.abortBatch(status.StopReason, nil)
			return
		}
		b.facts = batchFacts{self: b.env.Self, initialStatus: status}
		b.discardMovedEvidence()
		unverified := b.groupByMessage()
		if len(b.messageStates) == 0 {
			b.onDone(nil)
			return
		}
		b.fetchChainState(unverified)
	})
}

// abortBatch ends the batch with an Unknown outcome for every item, whose submitter remains responsible for it.
func (b *signingBatch) abortBatch(reason messages.Reason, destination *messages.DestinationState) {
	for _, item := range b.items {
		*item.outcome = messages.Outcome{Reason: reason}
	}
	b.transfers.lastError = reason
	b.onDone(destination)
}

// hasEnoughReporters reports whether as many providers reported item as the source's agreement threshold.
func (b *signingBatch) hasEnoughReporters(item *batchItem) bool {
	return len(item.Reporters) >= agreement.NewRule(b.env.Policy, *b.resolved.Source).Threshold()
}

// discardMovedEvidence drops the evidence of each message that enough providers now report in another block. That is
// a reorg of a final block above the cursor, which no checkpoint has detected.
func (b *signingBatch) discardMovedEvidence() {
	for i := range b.items {
		item := &b.items[i]
		t := b.transfers.open[item.Candidate.MessageID]
		if t != nil && t.Evidence != nil && t.Evidence.Block != item.Candidate.Block && b.hasEnoughReporters(item) {
			b.ctx.Log().Error("a verified transfer is now in another final block",
				"message", item.Candidate.MessageID, "was", t.Evidence.Block, "is", item.Candidate.Block)
			t.Evidence = nil
		}
	}
}

// groupByMessage answers the items whose outcome is cached, and gives the others one messageState per message. It
// returns the items that need evidence.
func (b *signingBatch) groupByMessage() (unverified []*batchItem) {
	status := b.facts.initialStatus
	byID := map[common.Hash]*messageState{}
	for i := range b.items {
		item := &b.items[i]
		id := item.Candidate.MessageID
		if outcome, isCached := b.transfers.findCachedOutcome(item.Observation, item.job, status.Epoch); isCached {
			*item.outcome = outcome
			continue
		}
		m := byID[id]
		if m == nil {
			m = &messageState{id: id}
			t := b.transfers.open[id]
			if t != nil {
				m.record = t.Transfer
			}
			if t.hasEvidence(status.Epoch) {
				m.evidenceState = evidenceStored
			}
			byID[id] = m
			b.messageStates = append(b.messageStates, m)
		}
		item.message = m
		m.isReviewed = m.isReviewed || item.job.kind == jobReview
		if len(item.Reporters) > len(m.mostReported.Reporters) {
			m.mostReported = item.Observation
		}
		if m.evidenceState == evidenceMissing {
			item.outcome.Reason = messages.ReasonRouteUnverified
			if status.IsVerified {
				unverified = append(unverified, item)
			}
		}
	}
	return unverified
}

// fetchChainState reads the hub's sync state, the destination's state and the evidence of unverified, concurrently.
func (b *signingBatch) fetchChainState(unverified []*batchItem) {
	b.state = messages.BatchFetchingChainState
	join := role.NewJoin(3, b.buildPayloads)

	// An error leaves InSync false.
	b.ctx.Ask(messages.HubPath, messages.GetEligibility{}, func(eligibility messages.Eligibility, _ error) {
		b.facts.wasInSync = eligibility.InSync
		join()
	})

	ids := make([]common.Hash, len(b.messageStates))
	for i, m := range b.messageStates {
		ids[i] = m.id
	}
	b.readDestination(b.facts.initialStatus, ids, b.isBackground, func(destination messages.DestinationState) {
		b.facts.destination = destination
		for i, delivery := range destination.Deliveries {
			b.messageStates[i].delivery, b.messageStates[i].deliveryLog = delivery, destination.Logs[i]
		}
		join()
	})

	if len(unverified) == 0 {
		join()
		return
	}
	b.fetchEvidence(unverified, join)
}

// evidenceKey identifies the items that share one evidence request.
type evidenceKey struct {
	candidate  messages.Candidate
	txHashHint common.Hash
}

// fetchEvidence requests evidence once per distinct candidate and transaction hash hint of items, so that a wrong hash
// never displaces the right one. A hint shares the result of a candidate in the same block that has enough reporters.
func (b *signingBatch) fetchEvidence(items []*batchItem, onDone func()) {
	request := messages.VerifyTransfers{Route: b.facts.initialStatus.Route, IsBackground: b.isBackground}
	indexByKey, isReported := map[evidenceKey]int{}, map[messages.Candidate]bool{}
	resultIndexes := make([]int, len(items))
	slices.SortStableFunc(items, func(x, y *batchItem) int { return len(y.Reporters) - len(x.Reporters) })
	for i, item := range items {
		key := evidenceKey{candidate: item.Candidate.Identity()}
		if !isReported[key.candidate] {
			key.txHashHint = item.TxHashHint
		}
		index, isRequested := indexByKey[key]
		if !isRequested {
			index = len(request.Observations)
			request.Observations = append(request.Observations, item.Observation)
			indexByKey[key] = index
			if b.hasEnoughReporters(item) {
				key.candidate.TxHash = common.Hash{}
				indexByKey[key], isReported[key.candidate] = index, true
			}
		}
		resultIndexes[i] = index
	}
	path := messages.EvidencePath(b.resolved.Source.Name)
	b.ctx.Ask(path, request, func(results []messages.VerificationResult, err error) {
		for i, item := range items {
			if err != nil {
				item.outcome.Reason = messages.ReasonTooFewProviders
				continue
			}
			b.applyEvidence(item, results[resultIndexes[i]])
		}
		onDone()
	})
}

// applyEvidence updates the outcome of item and the evidence of its message from result.
func (b *signingBatch) applyEvidence(item *batchItem, result messages.VerificationResult) {
	m, evidence, status := item.message, result.Value, b.facts.initialStatus
	switch {
	case result.Verdict != messages.Verified:
		*item.outcome = messages.Outcome{Verdict: result.Verdict, Reason: result.Reason}
		// Only a review submits the stored candidate. Another candidate's refutation says nothing about the transfer.
		if result.Verdict == messages.Refuted && item.job.kind == jobReview && m.evidenceState == evidenceMissing {
			m.evidenceState = evidenceRefuted
		}
	case !isEvidenceFor(evidence, status.Route, m.id):
		item.outcome.Reason = messages.ReasonBadBinding
	case !m.evidenceState.hasEvidence():
		m.evidenceState = evidenceVerified
		m.record.Candidate, m.record.Evidence, m.record.Epoch = item.Candidate, &evidence, status.Epoch
		m.record.Candidate.TxHash = evidence.TxHash
		m.record.VerifiedUnixMilli = cmp.Or(m.record.VerifiedUnixMilli, role.UnixMilli(b.ctx))
		m.metadata = result.Metadata
		for _, providerResult := range result.ProviderResults {
			if providerResult.Verdict == messages.Verified && !providerResult.IsContradicted {
				m.verifiers = append(m.verifiers, providerResult.Provider)
			}
			if slices.Contains(m.verifiers, providerResult.Provider) || providerResult.IsCorroborating {
				m.evidenceProviders = append(m.evidenceProviders, providerResult.Provider)
			}
		}
	}
}

// buildPayloads builds the payload of each message that passes preconditions 1 and 2.
//
// SECURITY: a payload is built from verified evidence and the agreed destination state, never from a request's fields.
func (b *signingBatch) buildPayloads() {
	var hasPayload, hasPendingVote bool
	for _, m := range b.messageStates {
		if action, reason := checkPreconditions(b.facts, m.collectFacts()); action == actionRefuse {
			m.unsignedReason = reason
			continue
		}
		m.payload = b.resolved.BuildPayload(*m.record.Evidence, b.facts.destination.Set.ID, b.facts.destination.ISM)
		m.voteState, hasPayload = voteNotNeeded, true
		if b.signer.hasKey() && findVote(m.record, m.payload) == nil {
			m.voteState, hasPendingVote = votePending, true
		}
	}
	if !hasPayload {
		b.commit()
		return
	}
	b.checkEligibility(hasPendingVote, b.advance)
}

// checkEligibility reads the hub's sync state and the members' eligibility, which the quorum actor needs even if
// nothing is signed. If isSigning and this validator is a member, no cached read is accepted.
func (b *signingBatch) checkEligibility(isSigning bool, onDone func()) {
	b.state = messages.BatchCheckingEligibility
	members := b.facts.destination.Set.Members
	request := messages.GetEligibility{Members: members, BypassCache: isSigning && slices.Contains(members, b.env.Self)}
	// An error leaves the eligibility zero, under which nothing is signed or counted.
	b.ctx.Ask(messages.HubPath, request, func(eligibility messages.Eligibility, _ error) {
		b.facts.eligibility = &eligibility
		onDone()
	})
}

// advance applies checkPreconditions to each pending vote, and runs the earliest step that one of them needs. The
// transfer of a refused vote is still stored, and a later review signs it.
func (b *signingBatch) advance() {
	next := actionSign
	for _, m := range b.messageStates {
		if m.voteState != votePending {
			continue
		}
		action, reason := checkPreconditions(b.facts, m.collectFacts())
		if action == actionRefuse {
			m.voteState, m.unsignedReason = voteRefused, reason
			continue
		}
		next = min(next, action)
	}
	switch next {
	case actionConfirmBlock:
		b.confirmBlocks()
	case actionReadRouteStatus:
		b.recheckRoute()
	default:
		b.commit()
	}
}

// confirmBlocks requests confirmation that the stored evidence of each pending vote is still in a final block. An
// equal block hash implies an equal receipt, so the evidence is not verified again.
func (b *signingBatch) confirmBlocks() {
	b.state = messages.BatchConfirmingBlocks
	request := messages.ConfirmEvidence{Epoch: b.facts.initialStatus.Epoch}
	var stored []*messageState
	for _, m := range b.messageStates {
		if m.voteState == votePending && m.evidenceState == evidenceStored {
			stored, request.Evidence = append(stored, m), append(request.Evidence, *m.record.Evidence)
		}
	}
	b.ctx.Ask(messages.SourcePath(b.resolved.Source.Name), request, func(isConfirmed []bool, err error) {
		for i, m := range stored {
			m.evidenceState = evidenceUnconfirmed
			if err == nil && isConfirmed[i] {
				m.evidenceState = evidenceConfirmed
			}
		}
		// The confirmation took time, and may have halted the source.
		b.checkEligibility(true, b.recheckRoute)
	})
}

// recheckRoute reads the route's status again, and aborts the batch if the source has stopped since its start.
func (b *signingBatch) recheckRoute() {
	b.state = messages.BatchRecheckingRoute
	b.fetchRouteStatus(func(status messages.RouteStatus) {
		if status.StopReason != messages.ReasonNone {
			b.abortBatch(status.StopReason, nil)
			return
		}
		b.facts.latestStatus = &status
		b.advance()
	})
}

// commit signs the pending votes and stores all changes of the batch, in one effect.
func (b *signingBatch) commit() {
	writes, written := b.planWrites()
	if len(writes.transfers)+len(writes.deleted)+len(writes.watches) == 0 {
		b.publishVotes()
		return
	}
	b.state = messages.BatchCommitting
	signer, key, facts := b.signer, b.resolved.Key, b.facts
	work := func(context.Context) ([]signResult, error) { return signer.signAndCommit(key, facts, writes) }
	b.ctx.Do(supervisor.Effect{Name: "sign", QueueKey: b.ctx.Path()}, work, func(results []signResult, err error) {
		if err != nil {
			b.ctx.Log().Error("cannot store votes, so none is published", "transfers", len(written), "error", err)
			b.trackIndeterminateWrites(written, writes.watches)
			b.abortBatch(messages.ReasonStorage, &b.facts.destination)
			return
		}
		for i, result := range results {
			m := written[i]
			m.record = result.transfer
			switch {
			case result.digest != nil:
				m.voteState, m.digest = voteSigned, result.digest
			case m.voteState == votePending:
				m.voteState, m.unsignedReason = voteRefused, result.reason
				b.ctx.Log().Error("refusing to sign a second payload", "message", m.id, "set", m.payload.SetID)
			}
		}
		b.publishVotes()
	})
}

// planWrites returns the changes to store, and the message of each entry of writes.transfers.
func (b *signingBatch) planWrites() (writes writeSet, written []*messageState) {
	writes.unixMilli, writes.history = role.UnixMilli(b.ctx), map[common.Hash]messageHistory{}
	for _, m := range b.messageStates {
		t := b.transfers.open[m.id]
		writes.history[m.id] = m.collectHistory(writes.unixMilli)
		switch {
		case m.delivery == messages.FinallyDelivered:
			m.watch = b.buildWatch(m)
			if m.watch != nil {
				writes.watches = append(writes.watches, *m.watch)
			}
		case m.evidenceState == evidenceRefuted:
			if t != nil {
				writes.deleted = append(writes.deleted, m.id)
			}
		case m.voteState == votePending:
			writes.transfers = append(writes.transfers, signRequest{transfer: m.record, facts: new(m.collectFacts())})
			written = append(written, m)
		case m.evidenceState == evidenceVerified || m.evidenceState.hasEvidence() && t.needsWrite:
			writes.transfers = append(writes.transfers, signRequest{transfer: m.record})
			written = append(written, m)
		}
	}
	return writes, written
}

// trackIndeterminateWrites handles a failed commit, which may still be durable. It opens each new message of written
// without evidence, because only open transfers are ever deleted from the store. It marks the open transfers of
// watches for a rewrite, because the store may have closed them.
func (b *signingBatch) trackIndeterminateWrites(written []*messageState, watches []store.Watch) {
	for _, m := range written {
		if b.transfers.open[m.id] == nil {
			record := store.Transfer{Candidate: m.record.Candidate, VerifiedUnixMilli: m.record.VerifiedUnixMilli}
			b.transfers.trackTransfer(m.id, &transfer{Transfer: record})
		}
	}
	for _, w := range watches {
		if t := b.transfers.open[w.Transfer.Candidate.MessageID]; t != nil {
			t.needsWrite = true
		}
	}
}
