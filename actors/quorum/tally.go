package quorum

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// committee is a validator set with each member's eligibility.
type committee struct {
	set      messages.ValidatorSet
	eligible []bool
	indexes  map[common.Address]int
}

func newCommittee(set messages.ValidatorSet, eligible []bool) *committee {
	c := &committee{set: set, eligible: eligible, indexes: make(map[common.Address]int, len(set.Members))}
	for index, member := range set.Members {
		c.indexes[member.Address] = index
	}
	return c
}

func (c *committee) threshold() int { return xita.Threshold(len(c.set.Members)) }

// vote is a signature of a tally's payload that is attributed to signer.
type vote struct {
	signer    common.Address
	signature xita.Signature
	// origin is penalized if the signature is invalid: the member if isAuthenticated, otherwise the sending peer.
	origin          string
	isAuthenticated bool
	isVerified      bool
}

// tally collects the votes for one payload.
type tally struct {
	message   xita.DirectMessage
	committee *committee
	// digest is nil until the payload has been hashed to the curve.
	digest *bls.Digest
	// votes holds, per validator index, either one verified vote or at most one unverified vote per origin.
	//
	// SECURITY: a forged vote therefore never displaces the member's own.
	votes       [][]*vote
	attestation *xita.Attestation

	isAggregating, isStalled bool
	createdAt, nextRelayAt   time.Duration
}

// addVote adds v, and reports whether it names a member and is new.
func (t *tally) addVote(v *vote) bool {
	index, isMember := t.committee.indexes[v.signer]
	if !isMember {
		return false
	}
	candidates := t.votes[index]
	switch {
	case len(candidates) > 0 && candidates[0].isVerified:
		return false
	case v.isVerified:
		t.votes[index] = []*vote{v}
	case slices.ContainsFunc(candidates, func(other *vote) bool { return other.origin == v.origin }):
		return false
	case v.isAuthenticated:
		t.votes[index] = slices.Insert(candidates, 0, v)
	default:
		t.votes[index] = append(candidates, v)
	}
	return true
}

func (t *tally) removeVote(v *vote) {
	index := t.committee.indexes[v.signer]
	t.votes[index] = slices.DeleteFunc(t.votes[index], func(other *vote) bool { return other == v })
}

// selectQuorum returns a threshold of votes of eligible members that satisfy isUsable, or nil. It prefers the lowest
// indexes, so that messages tend to share a signer set, which makes batch verification cheaper.
func (t *tally) selectQuorum(isUsable func(*vote) bool) []*vote {
	threshold := t.committee.threshold()
	selected := make([]*vote, 0, threshold)
	for index, candidates := range t.votes {
		if i := slices.IndexFunc(candidates, isUsable); i >= 0 && t.committee.eligible[index] {
			selected = append(selected, candidates[i])
			if len(selected) == threshold {
				return selected
			}
		}
	}
	return nil
}

func (t *tally) listUnverified() (votes []*vote) {
	for _, candidates := range t.votes {
		if len(candidates) > 0 && !candidates[0].isVerified {
			votes = append(votes, candidates...)
		}
	}
	return votes
}

// buildVerifyInput returns the input that verifies the aggregate of votes, and their validator indexes. The tally must
// have its digest.
func (t *tally) buildVerifyInput(votes ...*vote) (input bls.VerifyInput, indexes []int) {
	input.Digest = *t.digest
	for _, v := range votes {
		index := t.committee.indexes[v.signer]
		indexes = append(indexes, index)
		input.Keys = append(input.Keys, t.committee.set.Members[index].Key)
		input.Signatures = append(input.Signatures, v.signature)
	}
	return input, indexes
}

func (t *tally) buildReport() messages.Tally {
	report := messages.Tally{Message: t.message, IsAttested: t.attestation != nil, Threshold: t.committee.threshold()}
	if t.attestation != nil {
		report.Voters = listSigners(*t.attestation, t.committee.set)
		return report
	}
	for index, member := range t.committee.set.Members {
		if candidates := t.votes[index]; len(candidates) > 0 && candidates[0].isVerified &&
			t.committee.eligible[index] {
			report.Voters = append(report.Voters, member.Address)
		} else {
			report.MissingVoters = append(report.MissingVoters, member.Address)
		}
	}
	return report
}

// buildAttestationInput returns the input, without its digest, that verifies attestation under set. isWellFormed is
// false if the set ID differs, or the bitmap is invalid or below the threshold.
func buildAttestationInput(
	attestation xita.Attestation, set messages.ValidatorSet,
) (input bls.VerifyInput, isWellFormed bool) {
	indexes, err := attestation.Signers.Indexes(len(set.Members))
	input.Signatures = []xita.Signature{attestation.Signature}
	for _, index := range indexes {
		input.Keys = append(input.Keys, set.Members[index].Key)
	}
	return input, err == nil && set.ID == attestation.Message.SetID && len(indexes) >= xita.Threshold(len(set.Members))
}

// listSigners returns the addresses of the signers of attestation, which must be verified under set.
func listSigners(attestation xita.Attestation, set messages.ValidatorSet) (addresses []common.Address) {
	indexes, _ := attestation.Signers.Indexes(len(set.Members)) // valid, because attestation is verified
	for _, index := range indexes {
		addresses = append(addresses, set.Members[index].Address)
	}
	return addresses
}
