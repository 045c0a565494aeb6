package source

import (
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// trackedRoute is a stored route, and what this incarnation knows of it.
type trackedRoute struct {
	record store.Route
	// isVerified is true if the route has been checked against the chain since the start.
	isVerified bool
	// lastError is why the route or its journal last refused operations. It receives none before suspendedUntil.
	lastError      error
	suspendedUntil time.Duration
	// deferredAtRevision is the revision of unsavedChanges at which an operation was last deferred.
	deferredAtRevision uint64
}

func (r *trackedRoute) key() xita.RouteKey { return r.record.Route.Key }

func (r *trackedRoute) toCandidate() messages.RouteCandidate {
	return messages.RouteCandidate{Key: r.key(), Block: r.record.AnnouncedBlock}
}

func (r *trackedRoute) describeLag() messages.LaggingRoute {
	lag := messages.LaggingRoute{Cursor: r.record.LaggingCursor.Number, PauseReason: r.record.PauseReason}
	switch {
	case r.record.PauseReason != "":
		lag.LastError = "paused: " + r.record.PauseReason
	case !r.isVerified:
		lag.LastError = messages.ReasonRouteUnverified.String()
	case r.lastError != nil:
		lag.LastError = r.lastError.Error()
	}
	return lag
}

func (s *source) addRoute(record store.Route) *trackedRoute {
	route := &trackedRoute{record: record}
	s.routes[route.key()] = route
	if record.LaggingCursor != nil {
		s.laggingRoutes[route.key()] = route
	}
	s.stale.routes, s.stale.laggingRoutes = true, true
	return route
}

func (s *source) removeRoute(route *trackedRoute) {
	delete(s.routes, route.key())
	delete(s.laggingRoutes, route.key())
	s.markRouteChanged(route)
	s.stale.routes = true
}

// markRouteLagging lowers the route's own cursor to block.
func (s *source) markRouteLagging(route *trackedRoute, block uint64) {
	if cursor := route.record.LaggingCursor; cursor == nil || block < cursor.Number {
		route.record.LaggingCursor = &messages.BlockID{Number: block}
	}
	s.laggingRoutes[route.key()] = route
	s.markRouteChanged(route)
}

func (s *source) clearRouteLag(route *trackedRoute) {
	delete(s.laggingRoutes, route.key())
	route.record.LaggingCursor, route.lastError = nil, nil
	s.markRouteChanged(route)
}

// suspendRoute stops sending operations to route for one retry interval, because of err.
func (s *source) suspendRoute(route *trackedRoute, err error) {
	if route.lastError == nil {
		s.ctx.Log().Warn("a route's operations are deferred", "route", route.key(), "error", err)
	}
	route.lastError, route.suspendedUntil = err, s.ctx.Now()+s.env.Intervals.Retry
	s.markRouteLagging(route, s.state.Cursor.Number)
}

func (s *source) canAcceptOperations(route *trackedRoute) bool {
	return route.isVerified && route.record.PauseReason == "" && s.ctx.Now() >= route.suspendedUntil &&
		s.isDestinationKnown(route.key())
}

// isDestinationKnown is false for a route to a network that the policy lacks. Its operations are deferred until that is
// added.
func (s *source) isDestinationKnown(key xita.RouteKey) bool {
	_, isKnown := s.env.Policy.Domain(key.Destination)
	return isKnown
}

// getGateways returns the routes by Gateway. The map is shared with effects and never modified.
func (s *source) getGateways() map[common.Address]xita.RouteKey {
	if s.gateways == nil {
		s.gateways = make(map[common.Address]xita.RouteKey, len(s.routes))
		for key, route := range s.routes {
			if gateway := route.record.Route.Gateway; gateway != (common.Address{}) {
				s.gateways[gateway] = key
			}
		}
	}
	return s.gateways
}
