package quorum

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// The limits, per route, on votes that arrive before this worker has verified the transfer.
const (
	maxPendingPerMember    = 4096
	maxUnverifiedPerOrigin = 512
	maxUnverified          = 2048
	// maxFailedHintsPerMember and maxFailedHints bound the hints per retry interval that find no transfer.
	maxFailedHintsPerMember = 64
	maxFailedHints          = 512
	// pendingLifetimeIntervals is the number of retry intervals for which a vote is kept after its last receipt.
	pendingLifetimeIntervals = 4
)

// pendingVotes holds the votes whose payload has no tally. Each one triggers a hint, a request that the route actor
// examine its message.
//
// SECURITY: a vote is stored or acted on only after it is authenticated as a member's.
type pendingVotes struct {
	verifyQueue        *role.Batcher[*pendingVote]
	unverifiedByOrigin map[string]int

	// byMessage holds at most one vote per message ID and member.
	byMessage     map[common.Hash][]*pendingVote
	countByMember map[common.Address]int
	count         int
	hintLimiter   role.RateLimiter[common.Address]
}

type pendingVote struct {
	*vote
	message    xita.DirectMessage
	txHashHint common.Hash
	receivedAt time.Duration

	// hasHintPermit is set while the vote's hint counts against hintLimiter.
	isHintInFlight, hasHintPermit bool
	nextHintAt                    time.Duration
}

func newPendingVotes(q *quorum) pendingVotes {
	return pendingVotes{
		verifyQueue:        role.NewBatcher(q.ctx, votesPerBatch, 1, q.verifyPendingVotes),
		unverifiedByOrigin: map[string]int{},
		byMessage:          map[common.Hash][]*pendingVote{},
		countByMember:      map[common.Address]int{},
		hintLimiter: role.RateLimiter[common.Address]{
			PerOrigin: maxFailedHintsPerMember, Total: maxFailedHints, Period: q.env.Intervals.Retry,
		},
	}
}

// handlePendingVote stores pending if it is authenticated, and otherwise queues it for verification.
func (q *quorum) handlePendingVote(pending *pendingVote) {
	p, v := &q.pendingVotes, pending.vote
	switch {
	case v.isAuthenticated || p.contains(pending):
		q.storePendingVote(pending)
	case q.isPenalized(v.origin) || p.unverifiedByOrigin[v.origin] >= maxUnverifiedPerOrigin ||
		p.verifyQueue.QueuedCount() >= maxUnverified:
		q.env.CountShed("unproven vote")
	default:
		p.unverifiedByOrigin[v.origin]++
		p.verifyQueue.Add(pending)
	}
}

// contains reports whether the same member's vote for the same payload is already stored.
func (p *pendingVotes) contains(pending *pendingVote) bool {
	return slices.ContainsFunc(p.byMessage[pending.message.MessageID], func(other *pendingVote) bool {
		return other.signer == pending.signer && other.message == pending.message
	})
}

// verifyPendingVotes verifies votes against the destination's cached set, which costs no RPC request.
func (q *quorum) verifyPendingVotes(votes []*pendingVote, done func()) {
	for _, pending := range votes {
		q.pendingVotes.unverifiedByOrigin[pending.origin]--
		if q.pendingVotes.unverifiedByOrigin[pending.origin] == 0 {
			delete(q.pendingVotes.unverifiedByOrigin, pending.origin)
		}
	}
	q.getCachedState(common.Address{}, func(cached messages.DestinationState) {
		var payloads []xita.DirectMessage
		var inputs []bls.VerifyInput
		votes = slices.DeleteFunc(votes, func(pending *pendingVote) bool {
			index := cached.Set.Index(pending.signer)
			if index < 0 || q.addToTally(pending.message, pending.vote) || q.pendingVotes.contains(pending) ||
				q.isPenalized(pending.origin) {
				return true
			}
			payloads = append(payloads, pending.message)
			inputs = append(inputs, bls.VerifyInput{
				Keys: []xita.PublicKey{cached.Set.Members[index].Key}, Signatures: []xita.Signature{pending.signature},
			})
			return false
		})
		q.hashAndVerify(payloads, inputs, func(signatures []xita.Signature) {
			for i, pending := range votes {
				if signatures[i] == nil {
					q.penalizeOrigin(pending.vote)
					continue
				}
				// isVerified stays false: the tally's set may map this address to another key.
				pending.origin, pending.isAuthenticated = string(pending.signer[:]), true
				pending.signature = signatures[i]
				q.recordLiveness(pending.signer)
				if !q.addToTally(pending.message, pending.vote) {
					q.storePendingVote(pending)
				}
			}
			done()
		})
	})
}

// getCachedState calls onDone with the destination's cached state for router. After an error the state is zero, and its
// empty set matches no vote.
func (q *quorum) getCachedState(router common.Address, onDone func(messages.DestinationState)) {
	destination := messages.DestinationPath(q.route.Destination.Name)
	request := messages.GetCachedDestinationState{Router: router}
	q.ctx.Ask(destination, request, func(cached messages.DestinationState, _ error) { onDone(cached) })
}

// hashAndVerify is verifyInputs for inputs without digests. inputs[i] is a signature of payloads[i].
func (q *quorum) hashAndVerify(payloads []xita.DirectMessage, inputs []bls.VerifyInput, onDone func([]xita.Signature)) {
	if len(inputs) == 0 {
		onDone(nil)
		return
	}
	scheme := q.env.Scheme
	work := func(context.Context) ([]xita.Signature, error) {
		digests := map[xita.DirectMessage]bls.Digest{}
		for i, payload := range payloads {
			if _, isHashed := digests[payload]; !isHashed {
				digests[payload] = scheme.Hash(payload.Encode())
			}
			inputs[i].Digest = digests[payload]
		}
		return scheme.Verify(inputs), nil
	}
	q.ctx.Do(supervisor.Effect{Name: "hash and verify"}, work, func(aggregates []xita.Signature, _ error) {
		onDone(aggregates) // work cannot fail
	})
}

// storePendingVote stores or refreshes an authenticated vote, replacing the member's vote for another payload of the
// same message.
func (q *quorum) storePendingVote(pending *pendingVote) {
	p, id := &q.pendingVotes, pending.message.MessageID
	isSameSigner := func(other *pendingVote) bool { return other.signer == pending.signer }
	switch i := slices.IndexFunc(p.byMessage[id], isSameSigner); {
	case i >= 0 && p.byMessage[id][i].message == pending.message:
		// SECURITY: anyone can repeat a member's vote with another hash, so the first one is not kept permanently.
		stored := p.byMessage[id][i]
		stored.txHashHint = cmp.Or(pending.txHashHint, stored.txHashHint)
		pending = stored
	case i >= 0:
		p.byMessage[id][i] = pending
	case p.countByMember[pending.signer] >= maxPendingPerMember:
		q.env.CountShed("held votes of one member")
		return
	default:
		p.byMessage[id] = append(p.byMessage[id], pending)
		p.countByMember[pending.signer]++
		p.count++
	}
	pending.receivedAt = q.ctx.Now()
	if !q.ctx.HasTimer("expire") {
		q.ctx.After("expire", pendingLifetimeIntervals*q.env.Intervals.Retry, q.expirePendingVotes)
	}
	q.sendRouteHint(pending)
}

// sendRouteHint asks the route actor to examine pending's message now, ahead of the next scan.
func (q *quorum) sendRouteHint(pending *pendingVote) {
	now, message := q.ctx.Now(), pending.message
	isInFlight := slices.ContainsFunc(q.pendingVotes.byMessage[message.MessageID], func(other *pendingVote) bool {
		return other.isHintInFlight && other.message == message
	})
	if isInFlight || now < pending.nextHintAt || !q.pendingVotes.hintLimiter.TryAcquire(now, pending.signer) {
		return
	}
	pending.isHintInFlight, pending.hasHintPermit, pending.nextHintAt = true, true, now+q.env.Intervals.Retry/2
	q.requestExamine(message, pending.txHashHint, func(isRefundable bool) {
		pending.isHintInFlight = false
		if isRefundable {
			q.pendingVotes.refundHint(pending)
		}
	})
}

func (p *pendingVotes) refundHint(pending *pendingVote) {
	if pending.hasHintPermit {
		pending.hasHintPermit = false
		p.hintLimiter.Refund(pending.signer)
	}
}

func (q *quorum) requestExamine(message xita.DirectMessage, txHashHint common.Hash, onDone func(isRefundable bool)) {
	candidate := messages.Candidate{Route: q.route.Key, MessageID: message.MessageID, Block: message.SourceBlock}
	request := messages.Examine{
		Observations: []messages.Observation{{Candidate: candidate, TxHashHint: txHashHint}},
		SetID:        message.SetID, ISM: message.DestinationISM,
	}
	q.ctx.Ask(q.route.Paths.Route, request, func(outcomes []messages.Outcome, err error) {
		onDone(err == nil && outcomes[0].IsRefundable())
	})
}

// releasePendingVotes moves the votes for the payload of t, the new tally of the message id, into t. If t is nil, it
// deletes all pending votes for id.
func (q *quorum) releasePendingVotes(id common.Hash, t *tally) {
	q.pendingVotes.removeMatching(id, func(pending *pendingVote) bool {
		if t != nil && pending.message != t.message {
			return false
		}
		if t != nil {
			t.addVote(pending.vote)
			q.pendingVotes.refundHint(pending)
		}
		return true
	})
}

// expirePendingVotes deletes the votes that are no longer rebroadcast. No transfer is lost: transfers are never stored
// here.
func (q *quorum) expirePendingVotes() {
	lifetime := pendingLifetimeIntervals * q.env.Intervals.Retry
	for id := range q.pendingVotes.byMessage {
		q.pendingVotes.removeMatching(id, func(pending *pendingVote) bool {
			return q.ctx.Now()-pending.receivedAt >= lifetime
		})
	}
	if q.pendingVotes.count > 0 {
		q.ctx.After("expire", lifetime, q.expirePendingVotes)
	}
}

func (p *pendingVotes) removeMatching(id common.Hash, shouldRemove func(*pendingVote) bool) {
	kept := slices.DeleteFunc(p.byMessage[id], func(pending *pendingVote) bool {
		if !shouldRemove(pending) {
			return false
		}
		p.countByMember[pending.signer]--
		p.count--
		return true
	})
	if len(kept) == 0 {
		delete(p.byMessage, id)
	} else {
		p.byMessage[id] = kept
	}
}
