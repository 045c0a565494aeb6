package route

import (
	"cmp"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// publishVotes ends a batch whose writes are durable. It updates the transfer table, sends the payloads to the quorum
// actor and the votes to the peers, and sets the items' outcomes.
func (b *signingBatch) publishVotes() {
	tracked := messages.TrackPayloads{Set: b.facts.destination.Set}
	if b.facts.eligibility != nil {
		tracked.Eligible = b.facts.eligibility.Eligible
	}
	var votes []xita.Frame
	var finished []common.Hash
	b.transfers.lastError, b.transfers.isSummaryStale = messages.ReasonNone, true
	for _, m := range b.messageStates {
		b.reportProgress(m)
		b.logProgress(m)
		if m.delivery == messages.FinallyDelivered {
			b.recordDelivery(m)
		}
		if m.isFinished() {
			delete(b.transfers.open, m.id)
			finished = append(finished, m.id)
			continue
		}
		if !m.evidenceState.hasEvidence() {
			if t := b.transfers.open[m.id]; t != nil && m.delivery != messages.DeliveryUnknown {
				t.delivery = m.delivery
				b.transfers.queueHistory(m.id, t, m.deliveryLog, role.UnixMilli(b.ctx))
			}
			continue
		}
		b.updateTransfer(m)
		var ownVote *xita.Vote
		if m.voteState != voteNoPayload {
			ownVote = findVote(m.record, m.payload)
			tracked.Payloads = append(tracked.Payloads, newTrackedPayload(m.payload, m.record, ownVote, m.digest))
		} else if m.unsignedReason == messages.ReasonDestination {
			ownVote = b.findLastVote(m.record)
		}
		if ownVote != nil && (m.voteState == voteSigned || m.isReviewed) {
			votes = append(votes, newVoteFrame(*ownVote, m.record))
		}
	}
	b.publish(tracked, votes)
	if len(finished) > 0 {
		b.ctx.Send(b.resolved.Paths.Quorum, messages.UntrackMessages{Messages: finished})
	}
	b.setOutcomes()
	b.onDone(&b.facts.destination)
}

// setOutcomes marks each item whose message is verified or finally delivered as Verified.
func (b *signingBatch) setOutcomes() {
	for _, item := range b.items {
		m := item.message
		if m == nil || m.delivery != messages.FinallyDelivered && !m.evidenceState.hasEvidence() {
			continue
		}
		hasAdvanced := m.evidenceState == evidenceVerified || m.voteState == voteSigned
		*item.outcome = messages.Outcome{Verdict: messages.Verified, IsRedundant: m.isFinished() || !hasAdvanced}
		if m.evidenceState.hasEvidence() {
			item.outcome.EvidenceBlock, item.outcome.ProvenTxHash = m.record.Evidence.Block, m.record.Evidence.TxHash
		}
	}
}

// recordDelivery adds the watch and the deliveredRecord of m, which is finally delivered, to the transfer table.
func (b *signingBatch) recordDelivery(m *messageState) {
	if m.watch != nil {
		b.transfers.watches[m.id] = newWatch(*m.watch, b.ctx.Now())
	}
	record, _ := b.transfers.delivered.Peek(m.id)
	record.setID, record.ism = b.facts.destination.Set.ID, b.facts.destination.ISM
	if m.evidenceState.hasEvidence() {
		record.block = m.record.Evidence.Block
	}
	if voteCount := len(m.record.Votes); voteCount > 0 {
		last := m.record.Votes[voteCount-1].Message
		record.setID, record.ism = last.SetID, last.DestinationISM
	}
	b.transfers.delivered.Add(m.id, record)
}

// updateTransfer copies m, which is verified and stored, to its open transfer. It creates the transfer if necessary.
func (b *signingBatch) updateTransfer(m *messageState) {
	t := b.transfers.open[m.id]
	if t == nil {
		t = &transfer{recorded: new(m.collectHistory(0).historyState)} // This batch has written its history.
		b.transfers.trackTransfer(m.id, t)
	}
	t.Transfer, t.unsignedReason, t.needsWrite = m.record, m.unsignedReason, false
	if m.delivery != messages.DeliveryUnknown {
		t.delivery = m.delivery
	}
	if m.voteState != voteNoPayload && m.payload != t.payload {
		t.payload, t.isAttested = m.payload, false
	}
	b.transfers.lastError = cmp.Or(b.transfers.lastError, m.unsignedReason)
	b.transfers.queueHistory(m.id, t, m.deliveryLog, role.UnixMilli(b.ctx))
}

// reportProgress emits an event for each stage that m reached in this batch. It must precede the table's update.
func (b *signingBatch) reportProgress(m *messageState) {
	emitStage := func(stage messages.Stage, progress messages.Progress) {
		progress.Stage, progress.Route, progress.MessageID = stage, b.resolved.Key, m.id
		b.env.Observe(progress)
	}
	t := b.transfers.open[m.id]
	if m.evidenceState == evidenceVerified && t == nil && m.delivery != messages.FinallyDelivered {
		emitStage(messages.StageFinal, messages.Progress{Age: b.ctx.Now() - b.startedAt})
		emitStage(messages.StageVerified, messages.Progress{Providers: m.verifiers})
	}
	if m.voteState == voteSigned {
		emitStage(messages.StageSigned, messages.Progress{SetID: m.payload.SetID})
	}
	if m.delivery >= messages.Delivered && t != nil && t.delivery < messages.Delivered {
		emitStage(messages.StageDelivered, messages.Progress{})
	}
}

// newVoteFrame returns vote with the transaction hash of record's evidence, by which peers look the transfer up.
func newVoteFrame(vote xita.Vote, record store.Transfer) xita.Vote {
	vote.SourceTx = record.Evidence.TxHash
	return vote
}

// newTrackedPayload returns the quorum actor's entry for message, which is built from the evidence of record. ownVote
// and digest may be nil.
func newTrackedPayload(
	message xita.DirectMessage, record store.Transfer, ownVote *xita.Vote, digest *[192]byte,
) messages.Payload {
	payload := messages.Payload{Message: message, SourceTx: record.Evidence.TxHash, Digest: digest}
	if ownVote != nil {
		payload.OwnSignature = ownVote.Signature
	}
	return payload
}

// findLastVote returns this validator's newest vote if the evidence of record supports it, or nil. While this worker
// cannot read the destination, peers that can may still need that vote.
func (d dependencies) findLastVote(record store.Transfer) *xita.Vote {
	if len(record.Votes) == 0 {
		return nil
	}
	last := record.Votes[len(record.Votes)-1].Message
	return findVote(record, d.resolved.BuildPayload(*record.Evidence, last.SetID, last.DestinationISM))
}

// publish sends tracked to the quorum actor, and votes, which must be durable, to the peers.
func (d dependencies) publish(tracked messages.TrackPayloads, votes []xita.Frame) {
	if len(tracked.Payloads) > 0 && tracked.Eligible != nil {
		d.ctx.Send(d.resolved.Paths.Quorum, tracked)
	}
	if len(votes) > 0 {
		d.ctx.Send(messages.GossipPath, messages.Publish{Frames: votes})
	}
}
