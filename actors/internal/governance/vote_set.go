package governance

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// VoteSet collects the verified votes for one payload.
type VoteSet struct {
	*Payload
	// Snapshot is the newest snapshot of the payload's validator set. The owner updates it.
	Snapshot SetSnapshot
	// Signers and Aggregate are the quorum. Aggregate is nil until the threshold is reached.
	Signers   xita.Bitmap
	Aggregate xita.Signature

	votes map[messages.Member]xita.Signature
}

// NewVoteSet returns an empty vote set for the payload under snapshot.
func (p *Payload) NewVoteSet(snapshot SetSnapshot) *VoteSet {
	return &VoteSet{Payload: p, Snapshot: snapshot, votes: map[messages.Member]xita.Signature{}}
}

// AddUnverified verifies and counts a peer's vote. It calls onAdded only if the vote is new and valid.
//
// SECURITY: signer and signature are untrusted. Set membership is checked before any BLS work.
func (v *VoteSet) AddUnverified(signer common.Address, signature xita.Signature, origin string, onAdded func()) {
	index := v.Snapshot.Set.Index(signer)
	if index < 0 || v.HasQuorum() {
		return
	}
	if member := v.Snapshot.Set.Members[index]; v.votes[member] == nil {
		v.Verify(member.Key, signature, origin, func(verified xita.Signature) {
			v.AddVerified(member, verified, onAdded)
		})
	}
}

// AddVerified counts member's valid signature. If that completes the quorum, Aggregate is set before onDone runs.
func (v *VoteSet) AddVerified(member messages.Member, signature xita.Signature, onDone func()) {
	v.votes[member] = signature
	v.CheckThreshold(onDone)
}

// CheckThreshold aggregates the votes of eligible members if they reach the threshold. It always calls onDone.
func (v *VoteSet) CheckThreshold(onDone func()) {
	var indexes []int
	var input bls.VerifyInput
	for index, member := range v.Snapshot.Set.Members {
		if v.hasEligibleVote(member) {
			indexes = append(indexes, index)
			input.Keys, input.Signatures = append(input.Keys, member.Key), append(input.Signatures, v.votes[member])
		}
	}
	if v.HasQuorum() || len(indexes) < v.Threshold() {
		onDone()
		return
	}
	v.verifyAggregate(input, func(aggregate xita.Signature) {
		if !v.HasQuorum() {
			v.Signers, v.Aggregate = xita.NewBitmap(indexes), aggregate
		}
		onDone()
	})
}

func (v *VoteSet) hasEligibleVote(member messages.Member) bool {
	return v.votes[member] != nil && v.Snapshot.Eligible[member]
}

// HasQuorum reports whether Signers and Aggregate are set.
func (v *VoteSet) HasQuorum() bool { return v.Aggregate != nil }

// VoteOf returns member's signature, or nil.
func (v *VoteSet) VoteOf(member messages.Member) xita.Signature { return v.votes[member] }

// VoteCount returns the number of eligible members that have voted.
func (v *VoteSet) VoteCount() (count int) {
	for member := range v.votes {
		if v.hasEligibleVote(member) {
			count++
		}
	}
	return count
}

// Threshold returns the number of votes that a quorum requires.
func (v *VoteSet) Threshold() int { return xita.Threshold(len(v.Snapshot.Set.Members)) }
