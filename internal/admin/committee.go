package admin

import (
	"context"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// retryInterval is the delay between the attempts of callWithRetry.
const retryInterval = 100 * time.Millisecond

var errObserver = errors.New("an observer has no key for this command")

func (s *Server) setActive(ctx context.Context, request SetActiveRequest) (SetActiveResponse, error) {
	if s.Config.Observer {
		return SetActiveResponse{}, errObserver
	}
	network, err := s.findNetwork(request.Network)
	if err != nil {
		return SetActiveResponse{}, err
	}
	message := messages.SetActive{Network: network.Name, Active: request.IsActive}
	command, err := s.callWithRetry(ctx, messages.MembershipPath, message)
	return SetActiveResponse{Command: newCommand(command), Validator: s.Worker.Self().Address}, err
}

func (s *Server) createFee(ctx context.Context, request CreateFeeRequest) (Proposal, error) {
	network, err := s.findNetwork(request.Network)
	if err != nil {
		return Proposal{}, err
	}
	message := messages.CreateFee{Network: network.Name, Fee: request.Fee, Nonce: request.Nonce, TTL: request.TTL}
	status, err := s.callWithRetry(ctx, messages.FeesPath, message)
	return newProposal(status), err
}

func (s *Server) approveFee(ctx context.Context, proposalID common.Hash) (Proposal, error) {
	if s.Config.Observer {
		return Proposal{}, errObserver
	}
	status, err := s.callWithRetry(ctx, messages.FeesPath, messages.ApproveFee{Proposal: proposalID})
	return newProposal(status), err
}

func (s *Server) executeFee(ctx context.Context, proposalID common.Hash) (Command, error) {
	if s.Config.Observer {
		return Command{}, errObserver
	}
	command, err := s.callWithRetry(ctx, messages.FeesPath, messages.ExecuteFee{Proposal: proposalID})
	return newCommand(command), err
}

// getCommand returns the stored command with the given id, or the zero Command if there is none.
func (s *Server) getCommand(_ context.Context, id common.Hash) (Command, error) {
	command, _, err := s.Worker.Store().LoadCommand(id)
	return newCommand(command), err
}

func newProposal(status messages.ProposalStatus) Proposal {
	return Proposal{
		ID: status.Fee.ID(), Network: status.Network, Fee: status.Fee.Fee, Nonce: status.Fee.Nonce,
		ValidUntil: status.Fee.ValidUntil, IsApproved: status.IsApproved, HasQuorum: status.HasQuorum,
	}
}

func newCommand(command messages.Command) Command {
	result := Command{
		ID: command.ID, Network: command.Network, Stage: command.Stage, LastError: command.LastError,
		HasChanged: command.HasChanged, SetID: command.SetID, TxHash: command.TxHash,
	}
	if command.Fee != nil {
		result.Fee, result.FeeNonce = command.Fee.Fee, command.Fee.Nonce
	}
	return result
}

// callWithRetry sends request to the actor at path, and retries transient errors for one rebroadcast interval plus one
// second: long enough for a proposal or an approval to arrive by gossip.
func (s *Server) callWithRetry[R any](ctx context.Context, path string, request supervisor.Request[R]) (R, error) {
	deadline := time.Now().Add(s.Config.Intervals.Rebroadcast + time.Second)
	for {
		response, err := supervisor.Call(ctx, s.Worker.System(), path, request)
		if !isTransientError(err) || time.Now().After(deadline) {
			return response, err
		}
		select {
		case <-ctx.Done():
			return response, err
		case <-time.After(retryInterval):
		}
	}
}

// isTransientError reports whether err may clear once gossip arrives or an actor has started.
func isTransientError(err error) bool {
	return errors.Is(err, messages.ErrUnknownProposal) || errors.Is(err, messages.ErrNoFeeQuorum) ||
		errors.Is(err, supervisor.ErrUnavailable) || errors.Is(err, supervisor.ErrBusy)
}
