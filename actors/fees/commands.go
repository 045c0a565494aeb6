package fees

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains/calls"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

type statusReply = supervisor.Reply[messages.ProposalStatus]

// createProposal stores and publishes a proposal under the current set. It signs nothing.
func (f *fees) createProposal(request messages.CreateFee, reply statusReply) {
	network, isKnown := f.env.Policy.Network(request.Network)
	switch {
	case !isKnown:
		reply.Fail(messages.NewPermanentError("unknown network %q", request.Network))
		return
	case request.TTL < time.Second || request.TTL > messages.MaxValidity:
		reply.Fail(messages.NewPermanentError("proposal TTL is %s, expected 1s to %s", request.TTL,
			messages.MaxValidity))
		return
	}
	f.service.FetchRegistryParams(network.Name, xita.Bootstrap{},
		func(params messages.RegistryParams, paramsErr error) {
			f.service.FetchSnapshot(network.Name, 0, nil, func(snapshot governance.SetSnapshot, snapshotErr error) {
				nextNonce := params.FeeNonce + 1
				fee := xita.SourceFee{
					SourceChainID: network.ChainID, SourceDomain: network.Domain, Registry: network.SourceRegistry,
					SetID: snapshot.Set.ID, Nonce: cmp.Or(request.Nonce, nextNonce),
					ValidUntil: f.service.ValidUntil(request.TTL), Fee: request.Fee,
				}
				switch err := cmp.Or(paramsErr, snapshotErr, fee.Validate()); {
				case err != nil:
					reply.Fail(err)
				case fee.Nonce <= params.FeeNonce:
					reply.Fail(messages.NewPermanentError("fee nonce %d is used; the next is %d", fee.Nonce, nextNonce))
				default:
					f.storeAndPublish(fee, snapshot, func(record *store.Proposal) { record.IsLocal = true }, reply)
				}
			})
		})
}

// approveProposal signs the proposal id.
//
// SECURITY: this is the only path that signs a fee, and only the node operator's ApproveFee reaches it.
func (f *fees) approveProposal(id common.Hash, reply statusReply) {
	p := f.proposals[id]
	if p == nil {
		reply.Fail(messages.ErrUnknownProposal)
		return
	}
	f.service.FetchSnapshot(p.network.Name, 0, nil, func(snapshot governance.SetSnapshot, snapshotErr error) {
		fee, now := p.Fee, f.service.UnixSeconds()
		if err := cmp.Or(checkExpiry(fee, now), snapshotErr, checkApprovable(p, snapshot, f.env.Self)); err != nil {
			reply.Fail(err)
			return
		}
		f.service.NewPayload(fee.Encode()).Sign(func(signature xita.Signature) {
			f.storeAndPublish(fee, snapshot, func(record *store.Proposal) { record.Approval = signature }, reply)
		})
	})
}

// checkExpiry returns a permanent error if fee has expired at the Unix second now.
func checkExpiry(fee xita.SourceFee, now uint64) error {
	if fee.ValidUntil < now {
		return messages.NewPermanentError("the proposal has expired (validUntil=%d now=%d): create a new one",
			fee.ValidUntil, now)
	}
	return nil
}

// checkApprovable returns a permanent error unless p is for the set in snapshot, and self can vote in that set.
func checkApprovable(p *proposal, snapshot governance.SetSnapshot, self messages.Member) error {
	switch {
	case snapshot.Set.ID != p.Fee.SetID:
		return messages.NewPermanentError("the proposal is for set %d, but %s has set %d: create a new one",
			p.Fee.SetID, p.network.Name, snapshot.Set.ID)
	case !snapshot.CanVote(self):
		return messages.NewPermanentError("this worker is not an eligible member of the set of %s", p.network.Name)
	}
	return nil
}

// storeAndPublish applies update to the stored proposal, then publishes it and sends its status to reply.
func (f *fees) storeAndPublish(
	fee xita.SourceFee, snapshot governance.SetSnapshot, update func(*store.Proposal), reply statusReply,
) {
	f.updateProposal(fee, update, func(p *proposal, err error) {
		if err != nil {
			reply.Fail(err)
			return
		}
		f.publishProposal(p)
		f.countVotes(p, snapshot, func() {
			reply.Send(messages.ProposalStatus{
				Fee: fee, Network: p.network.Name, IsApproved: p.isApproved(), HasQuorum: p.Quorum != nil,
			})
		})
	})
}

// executeProposal starts a command with the proposal's id, unless one is open or has succeeded.
func (f *fees) executeProposal(id common.Hash, reply supervisor.Reply[messages.Command]) {
	db := f.env.Store
	load := func(context.Context) (messages.Command, error) {
		command, _, err := db.LoadCommand(id)
		return command, err
	}
	effect := supervisor.Effect{Name: "read command", QueueKey: f.ctx.Path()}
	f.ctx.Do(effect, load, func(stored messages.Command, err error) {
		p, isOpen := f.proposals[id], f.commands[id] != nil
		switch executableErr := checkExecutable(p, f.service.UnixSeconds()); {
		case err != nil:
			reply.Fail(err)
		case stored.HasChanged, isOpen && stored.Stage == messages.CommandPending:
			reply.Send(stored)
		case isOpen:
			reply.Fail(supervisor.ErrBusy)
		case executableErr != nil:
			reply.Fail(executableErr)
		default:
			command := messages.Command{
				ID: id, Action: messages.ActionExecuteFee, Network: p.network.Name, Fee: new(p.Fee),
			}
			f.openCommand(command, p).Start(reply)
		}
	})
}

// checkExecutable returns nil if p, which may be nil, has a quorum and has not expired at the Unix second now.
func checkExecutable(p *proposal, now uint64) error {
	if p == nil {
		return messages.ErrUnknownProposal
	}
	if err := checkExpiry(p.Fee, now); err != nil {
		return err
	}
	switch {
	case p.Quorum != nil:
		return nil
	case p.votes == nil:
		return messages.ErrNoFeeQuorum
	}
	return fmt.Errorf("%w: this worker has %d of the %d approvals required",
		messages.ErrNoFeeQuorum, p.votes.VoteCount(), p.votes.Threshold())
}

// openCommand registers and returns the runner of command, whose only step submits p's quorum.
func (f *fees) openCommand(command messages.Command, p *proposal) *governance.CommandRunner {
	id := command.ID
	f.commands[id] = f.service.NewCommandRunner(command,
		func() { submitQuorum(f.commands[id], p) }, func() { delete(f.commands, id) })
	return f.commands[id]
}

// submitQuorum submits p's quorum under the proposal's ID, and finishes runner's command unless the error is transient.
func submitQuorum(runner *governance.CommandRunner, p *proposal) {
	request := messages.SubmitTransaction{ID: runner.Command.ID, Call: calls.EncodeApplySourceFee(p.network, *p.Quorum)}
	runner.Submit("the transaction", request, func(inclusion messages.Inclusion, err error) {
		if err != nil && !messages.IsPermanentError(err) {
			runner.RetryAfterError(err)
			return
		}
		if err == nil && !inclusion.Succeeded {
			err = fmt.Errorf("transaction %s was mined and reverted", inclusion.Hash)
		}
		runner.Command.HasChanged, runner.Command.TxHash = inclusion.Succeeded, inclusion.Hash
		runner.Finish(err)
	})
}
