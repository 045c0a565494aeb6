// Package quorum is the actor that turns one route's votes into attestations. It counts only votes for payloads that
// the route actor built from this worker's own evidence. Votes are aggregated first, and the aggregates of many
// messages are verified in one batch. A vote is verified individually only if an aggregate is invalid or a caller
// requests the list of voters.
package quorum

import (
	"context"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	aggregatesPerBatch = 64
	votesPerBatch      = 32
	// penaltyDuration is how long an origin's unverified votes are excluded from aggregates after an invalid vote.
	penaltyDuration     = 5 * time.Minute
	maxPenalizedOrigins = 1024
	// maxRelayedPerReview bounds the attestations that one TrackPayloads message relays to upstream peers.
	maxRelayedPerReview = 4
)

type quorum struct {
	ctx   *supervisor.Context
	env   *role.Env
	route role.ResolvedRoute

	tallies        map[common.Hash]*tally
	aggregateQueue *role.Batcher[*tally]
	voteCheckQueue *role.Batcher[voteCheck]
	// stalledTallies reach the threshold only with a vote from a penalized origin.
	stalledTallies []*tally
	penalizedUntil map[string]time.Duration
	// lastVoteAt holds the time of each member's last verified vote.
	lastVoteAt map[common.Address]time.Duration

	pendingVotes  pendingVotes
	importQueue   *role.Batcher[importedAttestation]
	importLimiter role.RateLimiter[string]
	summary       messages.QuorumSummary
}

// New starts the quorum actor of route. It has no durable state, and allocates nothing until its first message.
func New(ctx *supervisor.Context, env *role.Env, route *role.ResolvedRoute) supervisor.Actor {
	ctx.Describe(func() supervisor.Summary { return messages.QuorumSummary{} })
	return &lazyQuorum{create: func() *quorum { return newQuorum(ctx, env, *route) }}
}

// lazyQuorum creates the quorum on the first message, so that an idle route costs little memory.
type lazyQuorum struct {
	create func() *quorum
	quorum *quorum
}

func (l *lazyQuorum) Receive(message supervisor.Message) {
	if l.quorum == nil {
		l.quorum = l.create()
	}
	l.quorum.Receive(message)
}

func newQuorum(ctx *supervisor.Context, env *role.Env, route role.ResolvedRoute) *quorum {
	q := &quorum{
		ctx:            ctx,
		env:            env,
		route:          route,
		tallies:        map[common.Hash]*tally{},
		penalizedUntil: map[string]time.Duration{},
		lastVoteAt:     map[common.Address]time.Duration{},
	}
	q.aggregateQueue = role.NewBatcher(ctx, aggregatesPerBatch, 1, q.verifyAggregates)
	q.voteCheckQueue = role.NewBatcher(ctx, votesPerBatch, 1, q.verifyVoteBatch)
	q.importQueue = role.NewBatcher(ctx, 1, 1, func(batch []importedAttestation, done func()) {
		q.verifyImport(batch[0], done)
	})
	q.importLimiter = role.RateLimiter[string]{
		PerOrigin: maxUnarchivedImportsPerOrigin, Total: maxUnarchivedImports, Period: env.Intervals.Retry,
	}
	q.pendingVotes = newPendingVotes(q)
	ctx.Describe(func() supervisor.Summary {
		q.summary.Open, q.summary.PendingVotes = len(q.tallies)-q.summary.Attested, q.pendingVotes.count
		return q.summary
	})
	return q
}

func (q *quorum) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.TrackPayloads:
		q.trackPayloads(m)
	case messages.InboundFrames:
		q.handleFrames(m)
	case messages.UntrackMessages:
		for _, id := range m.Messages {
			q.deleteTally(id)
			q.releasePendingVotes(id, nil)
		}
	case messages.GetTally:
		reply, t := q.ctx.ReplyTo(m), q.tallies[m.MessageID]
		if t == nil {
			reply.Send(messages.Tally{})
			return
		}
		q.verifyIndividually(t, t.listUnverified(), func() { reply.Send(t.buildReport()) })
	}
}

// handleFrames processes votes and attestations from a peer.
//
// SECURITY: every field is untrusted. A vote's Signer is authenticated only if it equals inbound.Sender, whose
// secp256k1 signature covers the frame. No BLS signature has been verified yet.
func (q *quorum) handleFrames(inbound messages.InboundFrames) {
	peer, sender := inbound.Origin(), string(inbound.Sender[:])
	for _, frame := range inbound.Frames {
		switch f := frame.(type) {
		case xita.Vote:
			v := &vote{signer: f.Signer, signature: f.Signature, origin: peer}
			if inbound.Sender != (common.Address{}) && inbound.Sender == f.Signer {
				v.origin, v.isAuthenticated = sender, true
			}
			if !q.addToTally(f.Message, v) {
				q.handlePendingVote(&pendingVote{vote: v, message: f.Message, txHashHint: f.SourceTx})
			}
		case xita.CompletedQuorum:
			q.queueImport(f, peer)
		}
	}
}

// addToTally adds v to the tally of the payload message. It returns false if that tally does not exist but may later.
func (q *quorum) addToTally(message xita.DirectMessage, v *vote) bool {
	t := q.tallies[message.MessageID]
	if t == nil || t.message != message {
		return t != nil && message.SetID < t.message.SetID
	}
	switch {
	case t.attestation == nil:
		if t.addVote(v) {
			q.checkThreshold(t)
		}
	case !v.isAuthenticated && !q.isPenalized(v.origin) && q.needsLivenessCheck(v.signer) && t.addVote(v):
		// Otherwise a member whose votes always arrive after the quorum would appear to be offline.
		q.verifyIndividually(t, []*vote{v}, func() {})
	}
	return true
}

// trackPayloads creates a tally for each payload that has none. A new set or ISM starts a new tally without the old
// votes.
func (q *quorum) trackPayloads(m messages.TrackPayloads) {
	committee := newCommittee(m.Set, m.Eligible)
	var unprepared []*tally
	var attested []xita.Attestation
	var frames []xita.Frame
	relayCount := 0
	for _, payload := range m.Payloads {
		id := payload.Message.MessageID
		t := q.tallies[id]
		wasTracked := t != nil && t.message == payload.Message && t.committee.set.Equal(m.Set)
		if !wasTracked {
			q.deleteTally(id)
			t = &tally{message: payload.Message, votes: make([][]*vote, len(m.Set.Members)), createdAt: q.ctx.Now()}
			q.tallies[id] = t
		}
		t.committee = committee
		if t.attestation != nil {
			attested = append(attested, *t.attestation)
			if relayCount < maxRelayedPerReview && q.ctx.Now() >= t.nextRelayAt {
				relayCount++
				frames = append(frames, q.buildRelayFrame(t))
			}
			continue
		}
		// An upstream node does not sign because of a vote, and may not scan for minutes. Given a hash, it assumes
		// that the block is final, which the evidence has shown.
		frames = append(frames, xita.QuorumRequest{
			Route: q.route.Key, MessageID: id, SourceBlock: t.message.SourceBlock, SourceTx: payload.SourceTx,
		})
		if payload.Digest != nil {
			t.digest = (*bls.Digest)(payload.Digest)
		} else if t.digest == nil {
			unprepared = append(unprepared, t)
		}
		if payload.OwnSignature != nil {
			t.addVote(&vote{signer: q.env.Self.Address, signature: payload.OwnSignature, isVerified: true})
		}
		q.releasePendingVotes(id, t)
		if wasTracked {
			// Still below the threshold after a full interval: remove invalid votes, and record who has voted.
			q.verifyIndividually(t, t.listUnverified(), func() { q.reportPendingQuorum(t) })
		}
		q.checkThreshold(t)
	}
	q.prepareTallies(unprepared)
	if len(attested) > 0 {
		q.ctx.Send(q.route.Paths.Route, messages.Attested{Attestations: attested})
	}
	q.publishUpstream(frames)
}

// prepareTallies hashes the payloads of tallies, which have no digest yet, and looks them up in the archive. An
// archived attestation is verified again: after a destination reorg, the same set ID may have other members.
func (q *quorum) prepareTallies(tallies []*tally) {
	if len(tallies) == 0 {
		return
	}
	payloads := make([]xita.DirectMessage, len(tallies))
	for i, t := range tallies {
		payloads[i] = t.message
	}
	env, set := q.env, tallies[0].committee.set
	work := func(context.Context) ([]preparedPayload, error) { return preparePayloads(env, payloads, set) }
	effect := supervisor.Effect{Name: "prepare", QueueKey: q.ctx.Path()}
	q.ctx.Do(effect, work, func(prepared []preparedPayload, err error) {
		if err != nil {
			q.summary.LastError = err.Error()
			return
		}
		var attested []xita.Attestation
		for i, t := range tallies {
			if archived := prepared[i].archived; archived != nil && q.tallies[t.message.MessageID] == t {
				q.markAttested(*archived)
				attested = append(attested, *archived)
			} else {
				t.digest = &prepared[i].digest
				q.checkThreshold(t)
			}
		}
		if len(attested) > 0 {
			q.ctx.Send(q.route.Paths.Route, messages.Attested{Attestations: attested})
		}
	})
}

type preparedPayload struct {
	digest   bls.Digest
	archived *xita.Attestation
}

// preparePayloads returns the digest of each of payloads, and its archived attestation if that is valid under set. It
// blocks.
func preparePayloads(
	env *role.Env, payloads []xita.DirectMessage, set messages.ValidatorSet,
) ([]preparedPayload, error) {
	prepared := make([]preparedPayload, len(payloads))
	var found []*preparedPayload
	var inputs []bls.VerifyInput
	for i, payload := range payloads {
		p := &prepared[i]
		p.digest = env.Scheme.Hash(payload.Encode())
		record, _, err := env.Store.LoadAttestation(store.NewArchiveKey(payload))
		if err != nil {
			return nil, err
		}
		if input, isWellFormed := buildAttestationInput(record.Attestation, set); isWellFormed &&
			record.Attestation.Message == payload {
			p.archived, input.Digest = &record.Attestation, p.digest
			found, inputs = append(found, p), append(inputs, input)
		}
	}
	for i, aggregate := range env.Scheme.Verify(inputs) {
		if aggregate == nil {
			found[i].archived = nil
		}
	}
	return prepared, nil
}

// markAttested completes and returns the unattested tally of an archived attestation. It returns nil if there is none.
func (q *quorum) markAttested(attestation xita.Attestation) *tally {
	t := q.tallies[attestation.Message.MessageID]
	if t == nil || t.message != attestation.Message || t.attestation != nil {
		return nil
	}
	t.attestation = &attestation
	clear(t.votes)
	q.summary.Attested++
	return t
}

func (q *quorum) deleteTally(id common.Hash) {
	if t := q.tallies[id]; t != nil && t.attestation != nil {
		q.summary.Attested--
	}
	delete(q.tallies, id)
}

// buildRelayFrame returns t's attestation as a frame, and sets the earliest time of the next relay.
func (q *quorum) buildRelayFrame(t *tally) xita.Frame {
	t.nextRelayAt = q.ctx.Now() + 4*q.env.Intervals.Retry
	return xita.CompletedQuorum{Attestation: *t.attestation, Destination: q.route.Destination.Name}
}

// publishUpstream publishes frames that only upstream nodes need.
func (q *quorum) publishUpstream(frames []xita.Frame) {
	if q.env.Policy.UpstreamPeers && len(frames) > 0 {
		q.ctx.Send(messages.GossipPath, messages.Publish{Frames: frames})
	}
}

func (q *quorum) isPenalized(origin string) bool { return q.ctx.Now() < q.penalizedUntil[origin] }

// penalizeOrigin excludes the origin of the invalid vote v from aggregates for penaltyDuration.
//
// SECURITY: the origin is the member only if the member's frame signature covered v, so a peer cannot get a member
// penalized.
func (q *quorum) penalizeOrigin(v *vote) {
	if v.isAuthenticated && !q.isPenalized(v.origin) {
		q.ctx.Log().Warn("a member sent a vote that does not verify", "member", v.signer)
	}
	if len(q.penalizedUntil) >= maxPenalizedOrigins {
		clear(q.penalizedUntil)
	}
	q.penalizedUntil[v.origin] = q.ctx.Now() + penaltyDuration
	q.env.CountShed("bad vote")
}

// needsLivenessCheck reports whether no vote of member was verified in the last retry interval.
func (q *quorum) needsLivenessCheck(member common.Address) bool {
	last, isKnown := q.lastVoteAt[member]
	return !isKnown || q.ctx.Now()-last > q.env.Intervals.Retry
}

// reportPendingQuorum reports t if it still lacks a quorum, and every running member has had time to rebroadcast its
// vote.
func (q *quorum) reportPendingQuorum(t *tally) {
	age := q.ctx.Now() - t.createdAt
	if age >= q.env.Intervals.Retry && q.isCollectingVotes(t) && t.selectQuorum(q.isUsable) == nil {
		q.env.Observe(messages.QuorumPending{Destination: q.route.Key.Destination, Age: age})
	}
}

func (q *quorum) recordLiveness(member common.Address) {
	q.lastVoteAt[member] = q.ctx.Now()
	q.env.Observe(messages.MemberVoted{Member: member})
}
