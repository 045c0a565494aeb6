// Package hub is the actor that reports whether the hub's nodes are in sync, and which members are eligible under the
// staking contract. Both are preconditions of every signature.
package hub

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	// A healthy node reports that it is syncing while it imports a block, so such a read is retried.
	maxSyncingRetries = 4
	syncingRetryDelay = 200 * time.Millisecond

	maxRequestsPerRead = 4096
	maxParallelReads   = 2
)

type hub struct {
	ctx        *supervisor.Context
	env        *role.Env
	client     *providers.Client
	readQueue  *role.Batcher[request]
	maxHeadAge time.Duration
	summary    messages.HubSummary

	// headReadAt is when summary.Head was read.
	headReadAt time.Duration
	// isInSync is the result of the last read of the nodes.
	isInSync bool
	stakes   map[common.Address]cachedStake
	// retryCount makes the names of retry timers unique.
	retryCount int
}

// cachedStake is the key that the nodes agreed an address has staked; zero if it has none.
type cachedStake struct {
	key    xita.PublicKey
	readAt time.Duration
}

// request is a messages.GetEligibility that waits for a read. One without a reply only causes a read.
type request struct {
	members []messages.Member
	reply   supervisor.Reply[messages.Eligibility]
}

// New starts the hub actor.
func New(ctx *supervisor.Context, env *role.Env) supervisor.Actor {
	network, _ := env.Policy.Network(env.Policy.Hub) // A validated policy contains its hub.
	h := &hub{
		ctx:    ctx,
		env:    env,
		client: providers.NewClient(ctx, env.Policy, network),
		stakes: map[common.Address]cachedStake{},
	}
	_, h.maxHeadAge = HeadWindow(network)
	h.readQueue = role.NewBatcher(ctx, maxRequestsPerRead, maxParallelReads, func(batch []request, onDone func()) {
		h.readNodes(batch, maxSyncingRetries, onDone)
	})
	ctx.Describe(func() supervisor.Summary { return h.summary })
	// The scan detects a stale head. The probe detects a node that is syncing or has recovered, and a lost stake.
	var probeRequest request
	if h.hasStaking() && env.Self != (messages.Member{}) {
		probeRequest.members = []messages.Member{env.Self}
	}
	probe := func() { h.readQueue.Add(probeRequest) }
	ctx.Every("probe", env.Intervals.Membership, probe)
	probe()
	return h
}

func (h *hub) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.HubHead:
		wasCurrent := h.isHeadCurrent()
		h.setHead(m.Block)
		if h.isHeadCurrent() != wasCurrent {
			h.readQueue.Add(request{})
		}
	case messages.GetEligibility:
		r := request{m.Members, h.ctx.ReplyTo(m)}
		if m.BypassCache || !h.canReplyFromCache(m.Members) {
			h.readQueue.Add(r)
			return
		}
		h.sendEligibility(r)
	}
}

// canReplyFromCache reports whether recent reads show the nodes in sync and include the stakes of members. A reply
// that the nodes are out of sync always needs a new read.
func (h *hub) canReplyFromCache(members []messages.Member) bool {
	now := h.ctx.Now()
	if !h.isInSync || !h.isHeadCurrent() || now-h.headReadAt > 2*h.env.Intervals.HubScan {
		return false
	}
	return !h.hasStaking() || !slices.ContainsFunc(members, func(member messages.Member) bool {
		stake, isCached := h.stakes[member.Address]
		return !isCached || now-stake.readAt > h.env.Intervals.Membership
	})
}

// readNodes reads the nodes' sync state and the stakes that batch asks for, and replies to each request.
func (h *hub) readNodes(batch []request, retriesLeft int, onDone func()) {
	requested := map[common.Address]bool{}
	for _, r := range batch {
		for _, member := range r.members {
			requested[member.Address] = true
		}
	}
	members := slices.SortedFunc(maps.Keys(requested), common.Address.Cmp)
	combine := func(responses []nodeResponse) agreedState {
		return combineNodes(h.client.Rule, responses, members, h.ctx.WallTime(), h.maxHeadAge)
	}
	query := providers.Query[chains.NodeState]{
		Name: "node",
		Read: func(ctx context.Context, reader chains.Reader, _ string) (chains.NodeState, error) {
			return reader.FetchNodeState(ctx, members)
		},
		IsSufficient: func(responses []nodeResponse) bool {
			state := combine(responses)
			return state.syncError == nil && len(state.keys) == len(members)
		},
	}
	h.client.Query(query, func(result providers.Result[chains.NodeState]) {
		if !h.client.HasEnoughResponses(result.Responses) {
			err := h.client.ErrorOf(result)
			h.setSyncError(fmt.Errorf("the hub's node cannot be read: %w", err))
			for _, r := range batch {
				r.reply.Fail(err)
			}
			onDone()
			return
		}
		state := combine(result.Responses)
		if state.hasSyncingNode && retriesLeft > 0 {
			h.retryCount++
			timer := "retry/" + strconv.Itoa(h.retryCount)
			h.ctx.After(timer, syncingRetryDelay, func() { h.readNodes(batch, retriesLeft-1, onDone) })
			return
		}
		h.applyState(state, members)
		for _, r := range batch {
			h.sendEligibility(r)
		}
		onDone()
	})
}

func (h *hub) applyState(state agreedState, members []common.Address) {
	h.setHead(state.head)
	// Expiry bounds the cache: any peer can cause an applicant's stake to be read.
	maps.DeleteFunc(h.stakes, func(_ common.Address, stake cachedStake) bool {
		return h.ctx.Now()-stake.readAt > h.env.Intervals.Membership
	})
	for _, address := range members {
		delete(h.stakes, address)
		if key, isAgreed := state.keys[address]; isAgreed {
			h.stakes[address] = cachedStake{key, h.ctx.Now()}
		}
	}
	h.summary.Stakes = len(h.stakes)
	if key, isAgreed := state.keys[h.env.Self.Address]; isAgreed && state.syncError == nil && h.hasStaking() {
		h.summary.IsUnstaked = key != h.env.Self.Key
	}
	h.setSyncError(state.syncError)
}

func (h *hub) setHead(head messages.Block) {
	h.summary.Head, h.summary.Skew, h.headReadAt = head, measureSkew(head, h.ctx.WallTime()), h.ctx.Now()
}

func (h *hub) isHeadCurrent() bool {
	return checkHead(h.summary.Head, h.summary.Skew, h.maxHeadAge) == nil
}

// setSyncError records the result of a read of the nodes. err is nil if they are in sync.
func (h *hub) setSyncError(err error) {
	switch {
	case err != nil && h.summary.LastError == "":
		h.ctx.Log().Warn("signing is suspended", "error", err)
	case err == nil && h.summary.LastError != "":
		h.ctx.Log().Info("the hub's node is in sync again")
	}
	h.isInSync, h.summary.LastError = err == nil, ""
	if err != nil {
		h.summary.LastError = err.Error()
	}
}

// sendEligibility replies to r from the cached sync state and stakes.
//
// SECURITY: a disputed stake is an error. If it were reported as ineligible, the worker would vote for the member's
// removal.
func (h *hub) sendEligibility(r request) {
	eligible := make([]bool, len(r.members))
	for i, member := range r.members {
		stake, isAgreed := h.stakes[member.Address]
		if h.hasStaking() && !isAgreed {
			r.reply.Fail(fmt.Errorf("the hub's nodes do not agree on the stake of %s", member.Address))
			return
		}
		eligible[i] = !h.hasStaking() || stake.key == member.Key
	}
	r.reply.Send(messages.Eligibility{InSync: h.isInSync, Eligible: eligible})
}

func (h *hub) hasStaking() bool { return h.env.Policy.Staking != common.Address{} }
