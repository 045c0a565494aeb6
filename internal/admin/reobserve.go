package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// rescanBlocks queues blocks for a background scan, and returns them with the network's canonical name.
func (s *Server) rescanBlocks(ctx context.Context, blocks BlockRange) (BlockRange, error) {
	network, err := s.findNetwork(blocks.Network)
	if err != nil {
		return BlockRange{}, err
	}
	blocks.Network = network.Name
	request := messages.Rescan{From: blocks.From, To: blocks.To}
	_, err = supervisor.Call(ctx, s.Worker.System(), messages.SourcePath(network.Name), request)
	return blocks, err
}

// reobserveTransaction submits the transfers of txHash as candidates.
//
// SECURITY: they enter the ordinary signing path, and need the same evidence as any other transfer.
func (s *Server) reobserveTransaction(ctx context.Context, txHash common.Hash) ([]ReobserveResult, error) {
	candidates, err := s.findTransfers(ctx, txHash)
	if err != nil {
		return nil, err
	}
	results := make([]ReobserveResult, len(candidates))
	for i, candidate := range candidates {
		results[i], err = s.examineCandidate(ctx, candidate)
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

// findTransfers searches all networks for txHash concurrently, so that an unresponsive one does not delay the result.
func (s *Server) findTransfers(ctx context.Context, txHash common.Hash) ([]messages.Candidate, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, rpc.DefaultTimeout, errors.New("the request timed out"))
	defer cancel()
	networks := s.Worker.Policy().Networks
	found, errs := make([][]messages.Candidate, len(networks)), make([]error, len(networks))
	var group sync.WaitGroup
	for i, network := range networks {
		group.Go(func() {
			var err error
			path := messages.EvidencePath(network.Name)
			found[i], err = supervisor.Call(ctx, s.Worker.System(), path, messages.FindTransaction{Hash: txHash})
			if err != nil {
				errs[i] = fmt.Errorf("%s could not be searched: %w", network.Name, cmp.Or(context.Cause(ctx), err))
			} else if len(found[i]) > 0 {
				cancel()
			}
		})
	}
	group.Wait()
	if candidates := slices.Concat(found...); len(candidates) > 0 {
		return candidates, nil
	}
	notFound := fmt.Errorf("no network shows a transfer in transaction %s: "+
		"run `trestle explain`, which also accepts a message ID", txHash)
	return nil, errors.Join(notFound, errors.Join(errs...))
}

func (s *Server) examineCandidate(ctx context.Context, candidate messages.Candidate) (ReobserveResult, error) {
	result := ReobserveResult{MessageID: candidate.MessageID, Route: candidate.Route}
	route, _ := s.Worker.ResolveRoute(candidate.Route) // an unknown route has no actor, which is checked next
	if _, isRunning := s.Worker.System().Status(route.Paths.Route); !isRunning {
		result.Reason = messages.ErrUnknownRoute.Error()
		return result, nil
	}
	request := messages.Examine{Observations: []messages.Observation{{Candidate: candidate}}, Force: true}
	outcomes, err := supervisor.Call(ctx, s.Worker.System(), route.Paths.Route, request)
	if err != nil {
		return ReobserveResult{}, err
	}
	result.Verdict, result.Reason = outcomes[0].Verdict, outcomes[0].Reason.String()
	return result, nil
}
