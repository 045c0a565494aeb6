package sender

import (
	"cmp"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

type inclusionReply = supervisor.Reply[messages.Inclusion]

// pool holds an account's stored transactions and unsigned requests, and the callers that wait for them.
type pool struct {
	// stuckTimeout is how long a transaction may stay unmined before it counts as stuck.
	stuckTimeout time.Duration
	// transactions mirrors the store, sorted by nonce.
	transactions []*transaction
	// pendingRequests are not signed yet.
	pendingRequests []messages.SubmitTransaction
	waiters         map[common.Hash][]inclusionReply
	// limits holds those of each unmined request that was submitted to this incarnation. They bound replacements too.
	limits map[common.Hash]requestLimits
	// head is the highest block that the providers have agreed on, and headSeenAt when they first did.
	head       uint64
	headSeenAt time.Duration
	// unknownPendingSince is when the mempool first showed a transaction of this account that is not in the store.
	unknownPendingSince *time.Duration
}

func newPool(stuckTimeout time.Duration) *pool {
	return &pool{
		stuckTimeout: stuckTimeout, waiters: map[common.Hash][]inclusionReply{},
		limits: map[common.Hash]requestLimits{},
	}
}

// requestLimits holds the fields of a messages.SubmitTransaction that are not stored.
type requestLimits struct {
	maxGas          uint64
	maxCost         xita.Wei
	failOnRejection bool
}

func newRequestLimits(request messages.SubmitTransaction) requestLimits {
	return requestLimits{min(cmp.Or(request.MaxGas, maxGas), maxGas), request.MaxCost, request.FailOnRejection}
}

// findLimits returns the limits of t's request. If a restart has lost them, t's gas limit may not grow.
func (p *pool) findLimits(t *transaction) requestLimits {
	return cmp.Or(p.limits[t.ID], requestLimits{maxGas: t.Gas})
}

type transaction struct {
	store.OutgoingTransaction
	// l1Fee is the last estimate of its L1 data fee in wei.
	l1Fee uint64
	// unminedSince is when this incarnation first saw it unmined, and reviewedAt when it last planned a version.
	unminedSince, reviewedAt time.Duration
	broadcast                broadcastState
	broadcastAt              time.Duration
	// result is that of the last broadcast that was answered, which may be an earlier version's.
	result broadcastResult
	// admissionPrice is the price to which a rejection for its price last raised it, or zero.
	admissionPrice uint64
	// hasNoAdjustment is set if the last review found nothing to change.
	hasNoAdjustment bool
	// cancellationCause is the rejection because of which an empty transaction was tried instead.
	cancellationCause messages.Rejection
	// receiptMissCount counts the consecutive rounds in which its nonce was used but no version had a receipt.
	receiptMissCount int
}

func (t *transaction) isMined() bool { return t.Mined.Block != 0 }

// isFinalized reports whether the transaction is final, and is kept only so that its result can be queried.
func (t *transaction) isFinalized() bool { return t.FinalizedUnixMilli != 0 }

// isCancellation reports whether the newest version is an empty transaction that only consumes the nonce.
func (t *transaction) isCancellation() bool {
	return !slices.Contains(t.Hashes, crypto.Keccak256Hash(t.Raw))
}

// needsReceipt reports whether, in the account state state, a receipt could change the record.
func (t *transaction) needsReceipt(state chains.Account) bool {
	return !t.isFinalized() && t.Nonce < state.Nonce && t.Mined.Block <= state.FinalHeight
}

// findTransaction returns the stored transaction of the request id, or nil.
func (p *pool) findTransaction(id common.Hash) *transaction {
	for _, t := range p.transactions {
		if t.ID == id {
			return t
		}
	}
	return nil
}

// notifyWaiters ends the request id, and sends its result to its waiters.
func (p *pool) notifyWaiters(id common.Hash, inclusion messages.Inclusion, err error) {
	p.replyToWaiters(id, inclusion, err)
	delete(p.limits, id)
}

// replyToWaiters answers and removes the waiters of the request id.
func (p *pool) replyToWaiters(id common.Hash, inclusion messages.Inclusion, err error) {
	for _, reply := range p.waiters[id] {
		reply.SendResult(inclusion, err)
	}
	delete(p.waiters, id)
}

func (p *pool) countUnmined() (count int) {
	for _, t := range p.transactions {
		if !t.isMined() {
			count++
		}
	}
	return count
}

// isStuck reports whether any transaction has been unmined for stuckTimeout at the time now.
func (p *pool) isStuck(now time.Duration) bool {
	return slices.ContainsFunc(p.transactions, func(t *transaction) bool {
		return !t.isMined() && now-t.unminedSince >= p.stuckTimeout
	})
}

// recordHead records that the providers agree on the head height at the time now, and reports whether it is a new
// block.
func (p *pool) recordHead(height uint64, now time.Duration) (isNew bool) {
	if height <= p.head {
		return false
	}
	p.head, p.headSeenAt = height, now
	return true
}

// countFreeSlots returns how many more requests may be signed at the time now: none while the mempools reject a
// transaction, since the later nonces would only wait for it.
func (p *pool) countFreeSlots(now time.Duration) int {
	isInNoPool := func(t *transaction) bool {
		return !t.isMined() && t.result.isInNoPool() && t.result.Rejection != messages.RejectionNonce
	}
	switch {
	case slices.ContainsFunc(p.transactions, isInNoPool):
		return 0
	case p.isStuck(now):
		return max(0, guaranteedSlots-p.countUnmined())
	}
	return max(0, maxUnmined-p.countUnmined())
}

// takeRequests removes and returns the count oldest pending requests.
func (p *pool) takeRequests(count int) []messages.SubmitTransaction {
	taken := slices.Clone(p.pendingRequests[:count])
	p.pendingRequests = slices.Delete(p.pendingRequests, 0, count)
	return taken
}

// findFreeNonce returns the first nonce at or after from that no stored transaction uses.
func (p *pool) findFreeNonce(from uint64) uint64 {
	for _, t := range p.transactions {
		if t.Nonce == from {
			from++
		}
	}
	return from
}

// findNonceGap returns the first free nonce at or after accountNonce, and whether it is blocking a stored transaction.
// A reorg leaves such a gap if it drops a transaction that is not in the store.
func (p *pool) findNonceGap(accountNonce uint64, now time.Duration) (nonce uint64, isGap bool) {
	nonce = p.findFreeNonce(accountNonce)
	isBlocked := func(t *transaction) bool { return !t.isMined() && t.Nonce > nonce }
	return nonce, p.isStuck(now) && slices.ContainsFunc(p.transactions, isBlocked)
}
