package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/trestle/trestle/messages"
)

// The methods that apply Pause and Resume to every network. PauseAll ignores its request's Target.
const (
	PauseAll  Method[PauseRequest, []StateChange] = "pause-all"
	ResumeAll Method[None, []StateChange]         = "resume-all"
)

func (s *Server) pauseAll(ctx context.Context, request PauseRequest) ([]StateChange, error) {
	if err := checkReason(request.Reason); err != nil {
		return nil, err
	}
	return s.applyToAllNetworks(func(network string) (StateChange, error) {
		return s.pause(ctx, PauseRequest{Target: network, Reason: request.Reason})
	})
}

// resumeAll resumes the paused networks.
//
// SECURITY: a halt is cleared only by a request that names its network.
func (s *Server) resumeAll(ctx context.Context, _ None) ([]StateChange, error) {
	return s.applyToAllNetworks(func(network string) (StateChange, error) {
		target := pauseTarget{network: network}
		state, err := s.queryPauseState(ctx, target)
		if err != nil || state.Status != StatusPaused {
			return StateChange{Target: network, Before: state, After: state}, err
		}
		return s.setPauseState(ctx, target, messages.Resume{})
	})
}

// applyToAllNetworks calls change for every network, also after one has failed.
func (s *Server) applyToAllNetworks(
	change func(network string) (StateChange, error),
) (changes []StateChange, err error) {
	for _, network := range s.Worker.Policy().Networks {
		result, changeErr := change(network.Name)
		if changeErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", network.Name, changeErr))
		}
		changes = append(changes, result)
	}
	return changes, err
}
