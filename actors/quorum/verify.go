package quorum

import (
	"context"
	"slices"
	"time"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// stallTimeout is how long a tally waits for another vote before it verifies those from penalized origins.
const stallTimeout = 250 * time.Millisecond

// isUsable reports whether v may be part of an aggregate.
func (q *quorum) isUsable(v *vote) bool { return v.isVerified || !q.isPenalized(v.origin) }

// isCollectingVotes reports whether t is current, has its digest and is not yet attested.
func (q *quorum) isCollectingVotes(t *tally) bool {
	return q.tallies[t.message.MessageID] == t && t.attestation == nil && t.digest != nil
}

// checkThreshold queues t for aggregation if it has enough usable votes. Call it after any change to t.
func (q *quorum) checkThreshold(t *tally) {
	switch {
	case t.isAggregating || !q.isCollectingVotes(t):
	case t.selectQuorum(q.isUsable) != nil:
		t.isAggregating = true
		q.aggregateQueue.Add(t)
	case !t.isStalled && len(q.penalizedUntil) > 0 && t.selectQuorum(func(*vote) bool { return true }) != nil:
		t.isStalled = true
		q.stalledTallies = append(q.stalledTallies, t)
		if len(q.stalledTallies) == 1 {
			q.ctx.After("stalled", stallTimeout, q.verifyStalledTallies)
		}
	}
}

func (q *quorum) verifyStalledTallies() {
	stalledTallies := q.stalledTallies
	q.stalledTallies = nil
	for _, t := range stalledTallies {
		t.isStalled = false
		if q.isCollectingVotes(t) && !t.isAggregating {
			q.verifyIndividually(t, t.listUnverified(), func() {})
		}
	}
}

// verifyInputs verifies inputs in an effect. onDone receives each input's aggregate, or nil where it is invalid.
func (q *quorum) verifyInputs(inputs []bls.VerifyInput, onDone func([]xita.Signature)) {
	if len(inputs) == 0 {
		onDone(nil)
		return
	}
	scheme := q.env.Scheme
	work := func(context.Context) ([]xita.Signature, error) { return scheme.Verify(inputs), nil }
	q.ctx.Do(supervisor.Effect{Name: "verify"}, work, func(aggregates []xita.Signature, _ error) {
		onDone(aggregates) // work cannot fail
	})
}

// aggregation is one attempt to build an attestation.
type aggregation struct {
	tally   *tally
	votes   []*vote
	indexes []int
}

// verifyAggregates aggregates a quorum for each of tallies, verifies them in one batch, and archives the valid ones.
func (q *quorum) verifyAggregates(tallies []*tally, done func()) {
	var attempts []aggregation
	var inputs []bls.VerifyInput
	for _, t := range tallies {
		if votes := t.selectQuorum(q.isUsable); votes != nil && q.isCollectingVotes(t) {
			input, indexes := t.buildVerifyInput(votes...)
			attempts, inputs = append(attempts, aggregation{t, votes, indexes}), append(inputs, input)
		} else {
			q.resetAggregation(t)
		}
	}
	q.verifyInputs(inputs, func(signatures []xita.Signature) {
		var verified []verifiedAttestation
		var failed []aggregation
		for i, attempt := range attempts {
			t := attempt.tally
			switch {
			case !q.isCollectingVotes(t):
			case signatures[i] == nil:
				failed = append(failed, attempt)
			default:
				attestation := xita.Attestation{
					Message: t.message, Signers: xita.NewBitmap(attempt.indexes), Signature: signatures[i],
				}
				verified = append(verified, verifiedAttestation{attestation, t.committee.set})
			}
		}
		q.archiveAttestations(verified, func() {
			// If the write failed, the next review tries again.
			for _, p := range verified {
				if t := q.tallies[p.attestation.Message.MessageID]; t != nil && t.message == p.attestation.Message {
					t.isAggregating = false
				}
			}
		})
		q.findInvalidVote(failed)
		done()
	})
}

// findInvalidVote verifies the votes of only the first failed aggregation. The same origin has probably invalidated the
// others, which are then aggregated again without it.
func (q *quorum) findInvalidVote(failed []aggregation) {
	if len(failed) == 0 {
		return
	}
	first := failed[0]
	unverified := slices.DeleteFunc(first.votes, func(v *vote) bool { return v.isVerified })
	q.verifyIndividually(first.tally, unverified, func() {
		// Verified votes fail as an aggregate only if their keys cancel out. A retry would loop forever.
		first.tally.isAggregating = false
		if len(unverified) > 0 {
			q.checkThreshold(first.tally)
		}
		for _, other := range failed[1:] {
			q.resetAggregation(other.tally)
		}
	})
}

func (q *quorum) resetAggregation(t *tally) {
	t.isAggregating = false
	q.checkThreshold(t)
}

// voteCheck is one vote that is queued for individual verification.
type voteCheck struct {
	tally *tally
	vote  *vote
	done  func()
}

// verifyIndividually verifies each of votes, removes the invalid ones from t, and then calls onDone.
func (q *quorum) verifyIndividually(t *tally, votes []*vote, onDone func()) {
	done := role.NewJoin(len(votes)+1, onDone)
	for _, v := range votes {
		q.voteCheckQueue.Add(voteCheck{t, v, done})
	}
	done()
}

func (q *quorum) verifyVoteBatch(checks []voteCheck, done func()) {
	var pendingChecks []voteCheck
	var inputs []bls.VerifyInput
	for _, check := range checks {
		t := check.tally
		isPending := slices.Contains(t.votes[t.committee.indexes[check.vote.signer]], check.vote) &&
			!check.vote.isVerified
		if isPending && t.digest != nil {
			input, _ := t.buildVerifyInput(check.vote)
			pendingChecks, inputs = append(pendingChecks, check), append(inputs, input)
		}
	}
	q.verifyInputs(inputs, func(signatures []xita.Signature) {
		for i, check := range pendingChecks {
			check.tally.removeVote(check.vote)
			if signatures[i] == nil {
				q.penalizeOrigin(check.vote)
				continue
			}
			check.vote.isVerified, check.vote.signature = true, signatures[i]
			check.tally.addVote(check.vote)
			q.recordLiveness(check.vote.signer)
		}
		for _, check := range pendingChecks {
			q.checkThreshold(check.tally)
		}
		for _, check := range checks {
			check.done()
		}
		done()
	})
}

// verifiedAttestation is an attestation with the set that it was verified under.
type verifiedAttestation struct {
	attestation xita.Attestation
	set         messages.ValidatorSet
}

// archiveAttestations stores verified, publishes it only if the write succeeds, and then calls onDone.
func (q *quorum) archiveAttestations(verified []verifiedAttestation, onDone func()) {
	if len(verified) == 0 {
		onDone()
		return
	}
	db, now := q.env.Store, role.UnixMilli(q.ctx)
	signed := make([]store.SignedAttestation, len(verified))
	for i, p := range verified {
		signed[i] = store.SignedAttestation{Attestation: p.attestation, Signers: listSigners(p.attestation, p.set)}
	}
	work := func(context.Context) error { return db.CommitAttestations(signed, now) }
	q.ctx.Run(supervisor.Effect{Name: "archive", QueueKey: q.ctx.Path()}, work, func(err error) {
		if err == nil {
			q.summary.LastError = ""
			q.publishAttestations(verified)
		} else {
			q.summary.LastError = messages.ReasonStorage.String()
			q.ctx.Log().Error("cannot store attestations", "error", err)
		}
		onDone()
	})
}

func (q *quorum) publishAttestations(verified []verifiedAttestation) {
	var attested messages.Attested
	var frames []xita.Frame
	for _, p := range verified {
		message, members := p.attestation.Message, listSigners(p.attestation, p.set)
		attested.Attestations = append(attested.Attestations, p.attestation)
		if t := q.tallies[message.MessageID]; t != nil && t.committee.set.Equal(p.set) &&
			q.markAttested(p.attestation) != nil {
			frames = append(frames, q.buildRelayFrame(t))
		}
		for _, member := range members {
			q.recordLiveness(member)
		}
		q.ctx.Log().Info("a transfer was attested", "message", message.MessageID, "set", message.SetID,
			"signers", members)
		q.env.Observe(messages.Progress{
			Stage: messages.StageAttested, Route: q.route.Key, MessageID: message.MessageID, SetID: message.SetID,
			Signers: members,
		})
	}
	q.ctx.Send(q.route.Paths.Route, attested)
	for _, subscriber := range q.env.AttestationSubscribers {
		q.ctx.Send(subscriber, attested)
	}
	q.publishUpstream(frames)
}
