// Package fees is the actor through which a committee changes a source network's fee. Creating, approving and
// executing a proposal are three separate commands: nothing is signed or submitted without the node operator's request.
package fees

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// The limits on peers' new proposals per rebroadcast interval. Any peer can publish a proposal.
const (
	maxNewProposalsPerOrigin = 4
	maxNewProposals          = 16
)

type fees struct {
	ctx     *supervisor.Context
	env     *role.Env
	service *governance.Service

	// proposals mirrors the store.
	proposals map[common.Hash]*proposal
	// commands holds the open execute commands by proposal ID.
	commands        map[common.Hash]*governance.CommandRunner
	proposalLimiter role.RateLimiter[string]
	isRestored      bool
}

type storedState struct {
	proposals []store.Proposal
	commands  []messages.Command
}

// New starts the fees actor. signer is nil for an observer, which still collects and serves quorums.
func New(ctx *supervisor.Context, env *role.Env, signer bls.Signer) supervisor.Actor {
	f := &fees{
		ctx: ctx, env: env, service: governance.NewService(ctx, env, signer),
		proposals: map[common.Hash]*proposal{},
		commands:  map[common.Hash]*governance.CommandRunner{},
		proposalLimiter: role.RateLimiter[string]{
			PerOrigin: maxNewProposalsPerOrigin, Total: maxNewProposals, Period: env.Intervals.Rebroadcast,
		},
	}
	ctx.Describe(f.buildSummary)
	role.Restore(ctx, func() (state storedState, err error) {
		state.proposals, err = env.Store.LoadProposals()
		if err == nil {
			state.commands, err = governance.LoadOpenCommands(env.Store, messages.ActionExecuteFee)
		}
		return state, err
	}, f.restoreState)
	return f
}

func (f *fees) restoreState(state storedState) {
	for _, record := range state.proposals {
		network, _ := findSource(f.env.Policy, record.Fee) // checked before the proposal was stored
		f.proposals[record.Fee.ID()] = &proposal{Proposal: record, network: network}
	}
	for _, command := range state.commands {
		if p := f.proposals[command.ID]; p != nil && p.Quorum != nil {
			f.openCommand(command, p).Resume()
		}
	}
	f.isRestored = true
	f.rebroadcastProposals()
	f.ctx.Every("prune", f.env.Intervals.Maintenance, f.pruneRecords)
}

func (f *fees) Receive(message supervisor.Message) {
	if !f.isRestored {
		return // The runtime fails an unanswered request with supervisor.ErrUnavailable.
	}
	switch m := message.(type) {
	case messages.CreateFee:
		f.createProposal(m, f.ctx.ReplyTo(m))
	case messages.ApproveFee:
		f.approveProposal(m.Proposal, f.ctx.ReplyTo(m))
	case messages.ExecuteFee:
		f.executeProposal(m.Proposal, f.ctx.ReplyTo(m))
	case messages.InboundFrames:
		for _, frame := range m.Frames {
			f.handleFrame(frame, m.Origin())
		}
	}
}

func (f *fees) buildSummary() supervisor.Summary {
	summary := messages.FeesSummary{Proposals: len(f.proposals), Commands: len(f.commands)}
	for _, id := range role.SortedHashes(f.commands) {
		summary.OpenCommands = append(summary.OpenCommands, f.commands[id].Summary())
	}
	return summary
}

// findSource returns the network with fee's domain, and whether fee also names its chain ID and source registry.
func findSource(policy chains.Policy, fee xita.SourceFee) (chains.Network, bool) {
	network, isKnown := policy.Domain(fee.SourceDomain)
	return network, isKnown && network.ChainID == fee.SourceChainID && network.SourceRegistry == fee.Registry
}
