// Package membership is the actor through which validators join and leave each network's validator set. It votes for
// every request that the hub's staking contract supports, removes members that have lost their stake, and runs the
// node operator's join and leave commands.
package membership

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// The limits, per rebroadcast interval, on peers' requests that are being validated or have failed validation.
const (
	maxInvalidRequestsPerOrigin = 8
	maxInvalidRequests          = 32
)

type membership struct {
	ctx        *supervisor.Context
	env        *role.Env
	networks   []*networkState
	isRestored bool
}

// New starts the membership actor of a validator. allowedKeys may join under a policy without a staking contract.
func New(ctx *supervisor.Context, env *role.Env, signer bls.Signer, allowedKeys []xita.PublicKey) supervisor.Actor {
	m := &membership{ctx: ctx, env: env}
	hub, _ := env.Policy.Network(env.Policy.Hub) // A validated policy contains its hub.
	service := governance.NewService(ctx, env, signer)
	limiter := &role.RateLimiter[string]{
		PerOrigin: maxInvalidRequestsPerOrigin, Total: maxInvalidRequests, Period: env.Intervals.Rebroadcast,
	}
	for _, network := range env.Policy.Networks {
		n := &networkState{
			ctx: ctx, env: env, service: service, validationLimiter: limiter, network: network,
			rules: rules{
				networkName: network.Name, domain: network.Domain, hubChainID: hub.ChainID, scheme: env.Scheme,
				self: env.Self, hasStaking: env.Policy.Staking != common.Address{}, allowedKeys: allowedKeys,
			},
			requests: map[common.Hash]*pendingRequest{},
		}
		m.networks = append(m.networks, n)
		if n.rules.hasStaking {
			ctx.Every("stakes/"+network.Name, env.Intervals.Membership, n.proposeForcedRemovals)
		}
	}
	ctx.Describe(m.buildSummary)
	role.Restore(ctx, func() ([]messages.Command, error) {
		return governance.LoadOpenCommands(env.Store, messages.ActionJoin, messages.ActionLeave)
	}, m.restoreCommands)
	return m
}

func (m *membership) restoreCommands(records []messages.Command) {
	m.isRestored = true
	for _, record := range records {
		if n := m.findNetwork(record.Network); n != nil && n.command == nil {
			n.openCommand(record).Resume()
		}
	}
}

func (m *membership) Receive(message supervisor.Message) {
	switch message := message.(type) {
	case messages.SetActive:
		reply := m.ctx.ReplyTo(message)
		switch n := m.findNetwork(message.Network); {
		case !m.isRestored:
			reply.Fail(supervisor.ErrUnavailable)
		case n == nil:
			reply.Fail(messages.NewPermanentError("unknown network %q", message.Network))
		default:
			n.handleSetActive(message.Active, reply)
		}
	case messages.InboundFrames:
		for _, frame := range message.Frames {
			m.handleFrame(frame, message.Origin())
		}
	}
}

// handleFrame passes a frame from the peer origin to the network that it names.
//
// SECURITY: every field of frame is untrusted.
func (m *membership) handleFrame(frame xita.Frame, origin string) {
	switch f := frame.(type) {
	case xita.MembershipRequest:
		if n := m.findNetwork(f.Chain); n != nil {
			n.handleRequest(f, origin)
		}
	case xita.MembershipVote:
		if n := m.findNetwork(f.Chain); n != nil {
			n.handleVote(f, origin)
		}
	}
}

// findNetwork returns the state of the network that the policy resolves name to, or nil.
func (m *membership) findNetwork(name string) *networkState {
	network, isKnown := m.env.Policy.Network(name)
	for _, n := range m.networks {
		if isKnown && n.network.Name == network.Name {
			return n
		}
	}
	return nil
}

func (m *membership) buildSummary() supervisor.Summary {
	var summary messages.MembershipSummary
	for _, n := range m.networks {
		summary.Requests += len(n.requests)
		if n.command != nil {
			summary.Commands++
			summary.OpenCommands = append(summary.OpenCommands, n.command.runner.Summary())
		}
	}
	return summary
}
