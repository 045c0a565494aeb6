// Package sender is the actor that sends one account's transactions on one network, for membership, fees and delivery.
// A transaction is stored before it is broadcast, replaced at the same nonce while it is stuck or the mempools
// reject it, and tracked until it is final.
package sender

import (
	"crypto/ecdsa"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	// maxUnmined bounds the transactions that wait for a block, if the mempools accept that many.
	maxUnmined = 256
	// guaranteedSlots is the number of transactions per account that a node's mempool guarantees to keep. It replaces
	// maxUnmined while a transaction is stuck.
	guaranteedSlots = 16
	// maxPerRound bounds the requests that one round signs, and the transactions that it reviews or sends again.
	maxPerRound = 32
	// maxWaiting bounds the requests that are queued, or are waiting for one transaction.
	maxWaiting = 1024
)

// Account is a paying key and its limits.
type Account struct {
	Role messages.AccountRole
	Key  *ecdsa.PrivateKey
	// MaxPrice is the highest gas price to offer, in wei.
	MaxPrice uint64
	// LowBalance is the balance below which the sender warns. Zero disables balance monitoring.
	LowBalance xita.Wei
}

// dependencies is what a sender and its rounds share and never change.
type dependencies struct {
	ctx     *supervisor.Context
	env     *role.Env
	client  *providers.Client
	network chains.Network
	account Account
	address common.Address
}

type sender struct {
	dependencies
	pool    *pool
	summary messages.SenderSummary

	isRestored bool
	// deferredRequests holds the requests that arrived before the stored transactions were restored.
	deferredRequests []func()
	// round is the round in progress, or nil.
	round *round
	// roundErr is the error of the last round.
	roundErr error
}

// New starts the sender of account on network. It first restores its stored transactions.
func New(ctx *supervisor.Context, env *role.Env, network chains.Network, account Account) supervisor.Actor {
	address := crypto.PubkeyToAddress(account.Key.PublicKey)
	s := &sender{
		ctx: ctx, env: env, client: providers.NewClient(ctx, env.Policy, network),
		network: network, account: account, address: address,
		pool:    newPool(env.Intervals.Retry),
		summary: messages.SenderSummary{Network: network.Name, AccountRole: account.Role, Account: address},
	}
	ctx.Describe(func() supervisor.Summary {
		s.summary.State = s.getState()
		return s.summary
	})
	load := func() ([]store.OutgoingTransaction, error) { return env.Store.LoadOutgoing(network.Domain, address) }
	role.Restore(ctx, load, s.restoreTransactions)
	return s
}

func (s *sender) getState() messages.SenderState {
	switch {
	case !s.isRestored:
		return messages.SenderRestoring
	case s.round == nil:
		return messages.SenderIdle
	}
	return s.round.state
}

func (s *sender) restoreTransactions(records []store.OutgoingTransaction) {
	now := s.ctx.Now()
	for _, record := range records {
		s.pool.transactions = append(s.pool.transactions, &transaction{
			OutgoingTransaction: record, unminedSince: now, reviewedAt: now,
		})
	}
	s.isRestored = true
	for _, handle := range s.deferredRequests {
		handle()
	}
	s.deferredRequests = nil
	s.startRound()
}

func (s *sender) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.SubmitTransaction:
		s.awaitInclusion(m.ID, &m, s.ctx.ReplyTo(m))
	case messages.WatchTransaction:
		s.awaitInclusion(m.ID, nil, s.ctx.ReplyTo(m))
	case messages.SimulateCall:
		reply := s.ctx.ReplyTo(m)
		s.estimateCall(m.Call, func(_ costEstimate, err error) { role.SendResult(reply, err) })
	}
}

// awaitInclusion answers reply when the transaction id is mined. If id is unknown, it queues request or, if request is
// nil, fails with messages.ErrNotSubmitted.
func (s *sender) awaitInclusion(id common.Hash, request *messages.SubmitTransaction, reply inclusionReply) {
	p := s.pool
	switch existing := p.findTransaction(id); {
	case len(p.pendingRequests)+len(s.deferredRequests)+len(p.waiters[id]) >= maxWaiting:
		reply.Fail(supervisor.ErrBusy)
	case s.getState() == messages.SenderRestoring:
		s.deferredRequests = append(s.deferredRequests, func() { s.awaitInclusion(id, request, reply) })
	case existing != nil && existing.isMined():
		reply.Send(existing.Mined)
	case existing != nil || p.waiters[id] != nil:
		p.waiters[id] = append(p.waiters[id], reply)
	case request == nil:
		reply.Fail(messages.ErrNotSubmitted)
	default:
		p.pendingRequests, p.waiters[id] = append(p.pendingRequests, *request), append(p.waiters[id], reply)
		if s.getState() == messages.SenderIdle && p.countFreeSlots(s.ctx.Now()) > 0 {
			s.ctx.After("round", 0, s.startRound)
		}
	}
	if request != nil && p.waiters[id] != nil {
		p.limits[id] = newRequestLimits(*request)
	}
}

// startRound starts a round, unless one is in progress or there is neither work nor a balance to monitor.
func (s *sender) startRound() {
	hasWork := len(s.pool.transactions)+len(s.pool.pendingRequests) > 0
	if s.getState() != messages.SenderIdle || !hasWork && s.account.LowBalance == (xita.Wei{}) {
		return
	}
	s.round = &round{
		dependencies: s.dependencies, pool: s.pool, l1Fees: map[uint64]uint64{},
		onBalance: s.recordBalance, onDone: s.endRound, onBroadcastResults: s.updateSummary,
	}
	s.round.fetchAccount()
}

func (s *sender) recordBalance(balance xita.Wei) {
	isLow := balance.Big().Cmp(s.account.LowBalance.Big()) < 0
	if isLow && !s.summary.IsBalanceLow {
		s.ctx.Log().Warn("the balance is low: fund the account", "account", s.address, "wei", balance)
	}
	s.summary.Balance, s.summary.IsBalanceLow = &balance, isLow
}

// endRound records the result err of a round, and schedules the next: pending work shortens the delay.
func (s *sender) endRound(err error) {
	p, intervals := s.pool, s.env.Intervals
	s.round, s.roundErr = nil, err
	s.updateSummary()
	delay := intervals.Maintenance
	switch {
	case err != nil || s.summary.IsStuck:
		delay = intervals.Rebroadcast
	case len(p.pendingRequests) > 0 && p.countFreeSlots(s.ctx.Now()) > 0 && p.unknownPendingSince == nil:
		delay = 0
	case len(p.pendingRequests)+s.summary.UnminedCount > 0:
		delay = intervals.Local
	case slices.ContainsFunc(p.transactions, func(t *transaction) bool { return !t.isFinalized() }):
		delay = intervals.Retry
	}
	s.ctx.After("round", delay, s.startRound)
}
