package source

import (
	"context"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	routesPerCheck = 256
	// Limits on the routes that peers and requests name: those waiting, and those checked in one discovery interval.
	maxRouteHints       = 128
	routeHintsPerOrigin = 32
	// maxUnverifiedRoutes is how many logged routes may wait for a verdict. A further one is found by its first
	// dispatch.
	maxUnverifiedRoutes = 128
	// hintBatchDelay merges a burst of hints into one check.
	hintBatchDelay = 100 * time.Millisecond
)

type routeResults = []messages.CheckResult[messages.Route]

// routeIdentity is a route as a log names it.
type routeIdentity struct {
	key     xita.RouteKey
	gateway common.Address
}

// checkRoutes has enough providers check each candidate against the source registry. With an error come the results
// so far. SECURITY: logs, the store, requests and notices only name candidates; this is the only path that verifies a
// route.
func (s *source) checkRoutes(
	candidates []messages.RouteCandidate,
	priority rpc.Priority,
	onResult func(routeResults, error),
) {
	var results routeResults
	rule := s.client.Rule
	batches := slices.Collect(slices.Chunk(candidates, routesPerCheck))
	runInSequence(batches, func(batch []messages.RouteCandidate, next func()) {
		query := providers.Query[routeResults]{
			Name: "routes", Priority: priority,
			Read: func(ctx context.Context, reader chains.Reader, _ string) (routeResults, error) {
				return reader.VerifyRoutes(ctx, batch)
			},
			IsSufficient: func(all []agreement.Response[routeResults]) bool {
				return !slices.ContainsFunc(combineRouteResults(rule, all), isUndecided)
			},
		}
		s.client.Query(query, func(result providers.Result[routeResults]) {
			if !s.client.HasEnoughResponses(result.Responses) {
				onResult(results, s.client.ErrorOf(result))
				return
			}
			results = append(results, combineRouteResults(rule, result.Responses)...)
			next()
		})
	}, func() { onResult(results, nil) })
}

func isUndecided(check messages.CheckResult[messages.Route]) bool {
	return check.Verdict == messages.Unknown
}

// combineRouteResults returns, for each candidate, the verdict that enough of responses agree on.
func combineRouteResults(rule agreement.Rule, responses []agreement.Response[routeResults]) routeResults {
	combined := make(routeResults, len(responses[0].Value))
	for i := range combined {
		group := rule.FindGroup(responses, func(a, b routeResults) bool {
			x, y := a[i], b[i]
			return !isUndecided(x) && x.Verdict == y.Verdict && (x.Verdict == messages.Refuted || x.Value == y.Value)
		})
		if group != nil {
			combined[i] = group[0].Value[i]
		}
	}
	return combined
}

// registerRoutes adds the verified candidates, and removes the refuted ones that were only ever logged. A new route
// needs no rescan: if it has older transfers, its Mailbox's counter shows them as missing.
func (s *source) registerRoutes(candidates []messages.RouteCandidate, results routeResults, onDone func()) {
	var keys []xita.RouteKey
	for i, check := range results {
		verified, route := check.Value, s.routes[candidates[i].Key]
		if check.Verdict != messages.Verified {
			isOnlyLogged := route != nil && route.record.AnnouncedBlock != 0 && route.toCandidate() == candidates[i]
			if check.Verdict == messages.Refuted && isOnlyLogged {
				s.removeRoute(route)
			}
			continue
		}
		if route == nil {
			route = s.addRoute(store.Route{Route: messages.Route{Key: verified.Key}})
		}
		if route.record.Route != verified {
			s.ctx.Log().Info("found a route",
				"route", verified.Key, "gateway", verified.Gateway, "served", s.isDestinationKnown(verified.Key))
			route.record.Route, route.record.AnnouncedBlock, s.gateways = verified, 0, nil
			s.markRouteChanged(route)
		}
		s.trackMailbox(verified.Mailbox)
		if !route.isVerified {
			route.isVerified, s.stale.laggingRoutes = true, true
			keys = append(keys, verified.Key)
		}
	}
	s.spawnRoutes(keys, func() {
		for _, key := range keys {
			s.ctx.Send(messages.PathsOf(s.network.Name, key).Route, messages.ReprocessPending{})
		}
		onDone()
	})
}

// spawnRoutes has the network's supervisor run the routes' actors. If that fails it is restarting, and so is the
// source.
func (s *source) spawnRoutes(keys []xita.RouteKey, onDone func()) {
	if len(keys) == 0 {
		onDone()
		return
	}
	s.ctx.Ask(
		messages.NetworkPath(s.network.Name),
		messages.SpawnRoutes{Keys: keys},
		func(messages.Done, error) { onDone() },
	)
}

func listUnverified(routes map[xita.RouteKey]*trackedRoute) (candidates []messages.RouteCandidate) {
	for _, key := range role.SortedRoutes(routes) {
		if !routes[key].isVerified {
			candidates = append(candidates, routes[key].toCandidate())
		}
	}
	return candidates
}

// checkStoredRoutes runs before the first scan. A stored route that fails verification has its operations deferred.
func (s *source) checkStoredRoutes(onDone func(error)) {
	candidates := listUnverified(s.routes)
	s.checkRoutes(candidates, rpc.PrioritySigning, func(results routeResults, err error) {
		s.registerRoutes(candidates, results, func() {
			if err != nil {
				onDone(err)
				return
			}
			for _, candidate := range listUnverified(s.routes) {
				s.ctx.Log().Warn("a stored route does not pass its checks", "route", candidate.Key)
				s.markRouteLagging(s.routes[candidate.Key], s.state.Cursor.Number)
			}
			s.announceRoutes()
			onDone(nil)
		})
	})
}

// registerLoggedRoutes checks the routes that logs name and that are not known with that Gateway, and passes the
// refuted ones to onDone. An undecided one is stored, to be checked again at each discovery interval.
func (s *source) registerLoggedRoutes(
	logged []messages.RouteCandidate, priority rpc.Priority, onDone func(refuted map[routeIdentity]bool, err error),
) {
	var candidates []messages.RouteCandidate
	isListed := map[routeIdentity]bool{}
	for _, candidate := range logged {
		identity, route := routeIdentity{candidate.Key, candidate.Gateway}, s.routes[candidate.Key]
		if !isListed[identity] && (route == nil || route.record.Route.Gateway != candidate.Gateway) {
			isListed[identity] = true
			candidates = append(candidates, candidate)
		}
	}
	s.checkRoutes(candidates, priority, func(results routeResults, err error) {
		s.registerRoutes(candidates, results, func() {
			refuted := map[routeIdentity]bool{}
			for i, check := range results {
				refuted[routeIdentity{candidates[i].Key, candidates[i].Gateway}] = check.Verdict == messages.Refuted
				if isUndecided(check) {
					s.storeUnverifiedRoute(candidates[i])
				}
			}
			onDone(refuted, err)
		})
	})
}

func (s *source) storeUnverifiedRoute(candidate messages.RouteCandidate) {
	route := s.routes[candidate.Key]
	switch {
	case route != nil && route.record.AnnouncedBlock == 0:
		return
	case route == nil && len(listUnverified(s.laggingRoutes)) >= maxUnverifiedRoutes:
		s.env.CountShed("unverified route")
		return
	case route == nil:
		route = s.addRoute(store.Route{Route: messages.Route{Key: candidate.Key}})
	}
	route.record.AnnouncedBlock = max(route.record.AnnouncedBlock, candidate.Block)
	s.markRouteLagging(route, candidate.Block-1)
}

// routeHints are the routes that peers and requests have named, and that wait to be checked.
type routeHints struct {
	waiting     []messages.RouteHint
	limiter     role.RateLimiter[string]
	nextCheckAt time.Duration
}

func newRouteHints(period time.Duration) routeHints {
	return routeHints{
		limiter: role.RateLimiter[string]{PerOrigin: routeHintsPerOrigin, Total: maxRouteHints, Period: period},
	}
}

// queueRouteHint adds hint to the next check. SECURITY: hint is untrusted, and is limited per origin and in total.
func (s *source) queueRouteHint(hint messages.RouteHint) {
	hints := &s.hints
	switch {
	case s.routes[hint.Candidate.Key] != nil || slices.Contains(hints.waiting, hint):
	case len(hints.waiting) >= maxRouteHints || !hints.limiter.TryAcquire(s.ctx.Now(), hint.Origin):
		s.env.CountShed("route hint")
	default:
		hints.waiting = append(hints.waiting, hint)
		if len(hints.waiting) == 1 {
			s.ctx.After("hints", max(hintBatchDelay, hints.nextCheckAt-s.ctx.Now()), s.checkRouteHints)
		}
	}
}

func (s *source) checkRouteHints() {
	var candidates []messages.RouteCandidate
	for _, hint := range s.hints.waiting {
		candidates = append(candidates, hint.Candidate)
	}
	s.hints.waiting, s.hints.nextCheckAt = nil, s.ctx.Now()+s.env.Intervals.Discovery/4
	s.checkAndRegisterRoutes(candidates)
}

func (s *source) checkAndRegisterRoutes(candidates []messages.RouteCandidate) {
	if s.isStopped() {
		return
	}
	// After an error the results so far are used. The other candidates are named again later.
	s.checkRoutes(candidates, rpc.PriorityBackfill, func(results routeResults, _ error) {
		s.registerRoutes(candidates, results, func() {
			if len(s.unsaved.routes) > 0 {
				s.save(func(error) { s.startBackfill() })
			}
		})
	})
}

// rediscoverRoutes checks again the stored routes that failed verification, and announces the verified ones to peers.
func (s *source) rediscoverRoutes() {
	if s.areStoredRoutesChecked {
		s.checkAndRegisterRoutes(listUnverified(s.laggingRoutes))
		s.announceRoutes()
	}
}

func (s *source) announceRoutes() {
	verified := messages.RoutesVerified{Network: s.network.Name, Routes: make([]messages.Route, 0, len(s.routes))}
	for _, key := range s.buildSummary().Routes {
		if route := s.routes[key]; route.isVerified {
			verified.Routes = append(verified.Routes, route.record.Route)
		}
	}
	s.ctx.Send(messages.GossipPath, verified)
}
