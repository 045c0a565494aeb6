package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/trestle/trestle/internal/history"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// String returns the text that `trestle pause` and `trestle resume` print.
func (s PauseState) String() string {
	switch s.Status {
	case StatusRoutesPaused:
		return "running, except for its paused routes"
	case StatusPaused:
		return "paused: " + s.Reason
	case StatusNetworkPaused:
		return "paused: with all of " + s.Network + ": " + s.Reason
	}
	return string(s.Status)
}

// pauseTarget is a source network or, if route is not nil, one of its routes.
type pauseTarget struct {
	network string
	route   *xita.RouteKey
}

func (t pauseTarget) String() string {
	if t.route != nil {
		return t.route.String()
	}
	return t.network
}

// computeState returns the state of t, given the summary of its source. A halt takes precedence over a route's pause,
// and a route's pause over its network's.
func (t pauseTarget) computeState(source messages.SourceSummary) PauseState {
	isPaused := func(route xita.RouteKey) bool { return source.LaggingRoutes[route].PauseReason != "" }
	switch {
	case source.Halt != nil:
		return PauseState{Status: StatusHalted}
	case t.route != nil && isPaused(*t.route):
		return PauseState{Status: StatusPaused, Reason: source.LaggingRoutes[*t.route].PauseReason}
	case t.route != nil && source.PauseReason != "":
		return PauseState{Status: StatusNetworkPaused, Reason: source.PauseReason, Network: t.network}
	case source.PauseReason != "":
		return PauseState{Status: StatusPaused, Reason: source.PauseReason}
	case t.route == nil && slices.ContainsFunc(source.Routes, isPaused):
		return PauseState{Status: StatusRoutesPaused}
	}
	return PauseState{Status: StatusRunning}
}

func (s *Server) findPauseTarget(name string) (pauseTarget, error) {
	if key, err := xita.ParseRouteKey(normalizeName(name)); err == nil {
		route, ok := s.Worker.ResolveRoute(key)
		if !ok {
			return pauseTarget{}, messages.ErrUnknownRoute
		}
		return pauseTarget{network: route.Source.Name, route: &key}, nil
	}
	network, err := s.findNetwork(name)
	if err == nil {
		return pauseTarget{network: network.Name}, nil
	}
	route, routeErr := history.NewReader(s.Worker).FindRoute(name)
	if inputErr, isInputError := errors.AsType[*history.InputError](routeErr); isInputError {
		return pauseTarget{}, fmt.Errorf("%w, nor a route: %s", err, inputErr.Problem)
	}
	return pauseTarget{network: route.Source, route: &route.Key}, routeErr
}

func checkReason(reason string) error {
	if len(reason) > MaxReasonBytes || strings.ContainsFunc(reason, unicode.IsControl) {
		return fmt.Errorf("the reason must be one line of at most %d bytes", MaxReasonBytes)
	}
	return nil
}

func (s *Server) pause(ctx context.Context, request PauseRequest) (StateChange, error) {
	if err := checkReason(request.Reason); err != nil {
		return StateChange{}, err
	}
	target, err := s.findPauseTarget(request.Target)
	if err != nil {
		return StateChange{}, err
	}
	return s.setPauseState(ctx, target, messages.Pause{Route: target.route, Reason: strings.TrimSpace(request.Reason)})
}

func (s *Server) resume(ctx context.Context, request ResumeRequest) (StateChange, error) {
	target, err := s.findPauseTarget(request.Target)
	if err != nil {
		return StateChange{}, err
	}
	return s.setPauseState(ctx, target, messages.Resume{Route: target.route})
}

// setPauseState sends request to the source actor of target, and returns the state before and after.
func (s *Server) setPauseState(
	ctx context.Context, target pauseTarget, request supervisor.Request[messages.Done],
) (StateChange, error) {
	before, err := s.queryPauseState(ctx, target)
	if err != nil {
		return StateChange{}, err
	}
	if _, err := supervisor.Call(ctx, s.Worker.System(), messages.SourcePath(target.network), request); err != nil {
		return StateChange{}, err
	}
	after, err := s.queryPauseState(ctx, target)
	s.Log.Warn("the node operator paused or resumed", "target", target.String(), "was", before.String(), "now",
		after.String())
	return StateChange{Target: target.String(), Before: before, After: after}, err
}

func (s *Server) queryPauseState(ctx context.Context, target pauseTarget) (PauseState, error) {
	path := messages.SourcePath(target.network)
	source, err := supervisor.Call(ctx, s.Worker.System(), path, messages.GetSourceSummary{})
	if err != nil {
		return PauseState{}, err
	}
	return target.computeState(source), nil
}
