package fees

import (
	"cmp"
	"time"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// maxClockSkew is how far a proposer's clock may be ahead of the local one.
const maxClockSkew = time.Minute

// handleFrame processes a proposal or a vote from the peer origin.
//
// SECURITY: every field of frame is untrusted. No frame causes this validator to sign.
func (f *fees) handleFrame(frame xita.Frame, origin string) {
	switch frame := frame.(type) {
	case xita.FeeProposal:
		f.handleProposal(frame.Fee, origin)
	case xita.FeeVote:
		p := f.proposals[frame.Fee.ID()]
		if p != nil && p.votes != nil && p.Quorum == nil && !f.service.IsExpired(p.Fee.ValidUntil) {
			p.votes.AddUnverified(frame.Signer, frame.Signature, origin, func() { f.storeQuorum(p, func() {}) })
		}
	}
}

// handleProposal stores a new proposal if it names a known source and its current set, and has a valid expiry.
func (f *fees) handleProposal(fee xita.SourceFee, origin string) {
	if f.proposals[fee.ID()] != nil {
		return
	}
	network, isKnown := findSource(f.env.Policy, fee)
	hasValidExpiry := !f.service.IsExpired(fee.ValidUntil) &&
		fee.ValidUntil <= f.service.ValidUntil(messages.MaxValidity+maxClockSkew)
	if !isKnown || !hasValidExpiry || !f.proposalLimiter.TryAcquire(f.ctx.Now(), origin) {
		f.env.CountShed("fee proposal")
		return
	}
	maxAge := f.env.Intervals.Rebroadcast
	f.service.FetchSnapshot(network.Name, maxAge, nil, func(snapshot governance.SetSnapshot, err error) {
		if err != nil || snapshot.Set.ID != fee.SetID || f.proposals[fee.ID()] != nil {
			return
		}
		f.updateProposal(fee, func(*store.Proposal) {}, func(p *proposal, err error) {
			if err == nil && p.votes == nil {
				f.ctx.Log().Info("a fee is proposed", "proposal", fee.ID(), "network", network.Name, "feeWei", fee.Fee)
				f.countVotes(p, snapshot, func() {})
			}
		})
	})
}

// countVotes checks p's votes, including this validator's, against the threshold of snapshot, and then calls onDone.
func (f *fees) countVotes(p *proposal, snapshot governance.SetSnapshot, onDone func()) {
	if p.votes == nil {
		p.votes = f.service.NewPayload(p.Fee.Encode()).NewVoteSet(snapshot)
	}
	p.votes.Snapshot = snapshot
	onCounted := func() { f.storeQuorum(p, onDone) }
	if p.isApproved() {
		p.votes.AddVerified(f.env.Self, p.Approval, onCounted)
	} else {
		p.votes.CheckThreshold(onCounted)
	}
}

// storeQuorum stores p's quorum if it has a new one, and then calls onDone. The next rebroadcast retries a failed
// write.
func (f *fees) storeQuorum(p *proposal, onDone func()) {
	if p.Quorum != nil || !p.votes.HasQuorum() {
		onDone()
		return
	}
	quorum := xita.FeeQuorum{Fee: p.Fee, Signers: p.votes.Signers, Signature: p.votes.Aggregate}
	setQuorum := func(record *store.Proposal) { record.Quorum = cmp.Or(record.Quorum, &quorum) }
	f.updateProposal(p.Fee, setQuorum, func(*proposal, error) { onDone() })
}

func (f *fees) publishProposal(p *proposal) {
	frames := []xita.Frame{xita.FeeProposal{Fee: p.Fee}}
	if p.isApproved() {
		frames = append(frames, xita.FeeVote{Fee: p.Fee, Signer: f.env.Self.Address, Signature: p.Approval})
	}
	f.service.Publish(frames...)
}

func (f *fees) scheduleRebroadcast() {
	if !f.ctx.HasTimer("review") {
		f.ctx.After("review", f.env.Intervals.Rebroadcast, f.rebroadcastProposals)
	}
}

// rebroadcastProposals recounts the unexpired proposals, and republishes those that have a supporter with this
// validator's votes. Republishing a proposal without one would consume this node's rate limit at its peers.
func (f *fees) rebroadcastProposals() {
	for _, network := range f.env.Policy.Networks {
		unexpired := filterProposals(f.proposals, func(p *proposal) bool {
			return p.network.Name == network.Name && !f.service.IsExpired(p.Fee.ValidUntil)
		})
		if len(unexpired) == 0 {
			continue
		}
		f.scheduleRebroadcast()
		maxAge := f.env.Intervals.Membership
		f.service.FetchSnapshot(network.Name, maxAge, nil, func(snapshot governance.SetSnapshot, err error) {
			for _, p := range unexpired {
				if err != nil || p.Fee.SetID != snapshot.Set.ID {
					continue
				}
				f.countVotes(p, snapshot, func() {})
				if p.hasSupporter() {
					f.publishProposal(p)
				}
			}
		})
	}
}
