package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/internal/view"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// maxListedMatches is how many routes the error for an ambiguous name lists.
const maxListedMatches = 5

// RouteName holds the names of a route.
type RouteName struct {
	Key xita.RouteKey `json:"route"`
	// Label is a display name: "alpha → hub USDC". It contains the token's symbol, and is not unique.
	Label       string `json:"routeLabel"`
	Source      string `json:"source"`
	Destination string `json:"destination"`
	view.Token
}

// RouteState indicates whether a route's transfers are signed.
type RouteState string

// The states, in order of precedence.
const (
	RouteHalted RouteState = "halted"
	RoutePaused RouteState = "paused"
	// RouteUnverified is announced by a log, and not yet confirmed by the source registry.
	RouteUnverified RouteState = "unverified"
	RouteUnusable   RouteState = "unusable"
	RouteRunning    RouteState = "running"
)

// Route is the JSON view of one route.
type Route struct {
	RouteName
	State             RouteState     `json:"state"`
	PauseReason       string         `json:"pauseReason,omitempty"`
	Gateway           common.Address `json:"gateway"`
	Router            common.Address `json:"router"`
	DestinationRouter common.Address `json:"destinationRouter"`
}

// ListRoutes returns every route that starts on a network of the policy, in the order of their keys.
func (r Reader) ListRoutes() ([]Route, error) {
	q, routes := r.newQuery(), []Route{}
	q.visitRoutes(func(stored store.Route, name RouteName) {
		facts := q.loadRouteFacts(name.Key)
		route := Route{
			RouteName: name, State: RouteRunning, PauseReason: cmp.Or(facts.pauseReason, facts.source.PauseReason),
			Gateway: stored.Route.Gateway, Router: stored.Route.Router,
			DestinationRouter: stored.Route.DestinationRouter,
		}
		switch {
		case facts.source.Halt != nil:
			route.State = RouteHalted
		case route.PauseReason != "":
			route.State = RoutePaused
		case route.Router == common.Address{}:
			route.State = RouteUnverified
		case facts.usability == messages.Unusable:
			route.State = RouteUnusable
		}
		routes = append(routes, route)
	})
	slices.SortFunc(routes, func(a, b Route) int { return a.Key.Compare(b.Key) })
	return routes, q.err
}

// FindRoute returns the one route that text names: by its name, its ID, its label or its token's address, or by a
// prefix of one of these.
func (r Reader) FindRoute(text string) (RouteName, error) {
	routes, err := r.newQuery().listRouteNames()
	if err != nil {
		return RouteName{}, err
	}
	return findRoute(routes, text)
}

func findRoute(routes []RouteName, text string) (RouteName, error) {
	prefix := normalize(text)
	var matches []RouteName
	for _, route := range routes {
		if route.hasPrefix(prefix) {
			matches = append(matches, route)
		}
	}
	switch len(matches) {
	case 0:
		return RouteName{}, &InputError{"route", text,
			"no route's name, ID or token address starts with it; `trestle routes` lists them"}
	case 1:
		return matches[0], nil
	}
	var names []string
	for _, route := range matches[:min(len(matches), maxListedMatches)] {
		names = append(names, fmt.Sprintf("%s (%s)", route.Key, route.Label))
	}
	return RouteName{}, &InputError{"route", text,
		fmt.Sprintf("it is ambiguous; %d routes match, such as %s", len(matches), strings.Join(names, ", "))}
}

// hasPrefix reports whether one of the route's names starts with prefix, which is in lower case. A label needs its
// arrow, so that a mistyped network's name selects no route.
func (n RouteName) hasPrefix(prefix string) bool {
	if label := strings.Replace(prefix, "->", "→", 1); strings.Contains(label, "→") {
		removeSpaces := strings.NewReplacer(" ", "").Replace
		return strings.HasPrefix(removeSpaces(strings.ToLower(n.Label)), removeSpaces(label))
	}
	if strings.HasPrefix(prefix, "iln_") {
		return strings.HasPrefix(n.Key.String(), prefix)
	}
	return hasHexPrefix(n.Key.ID[:], prefix) || n.hasTokenPrefix(prefix)
}

func (n RouteName) hasTokenPrefix(prefix string) bool {
	return n.Address != nil && hasHexPrefix(n.Address[:], prefix)
}

// minHexPrefixLength is the minimum number of hex digits that identify a route or a token.
const minHexPrefixLength = 4

// hasHexPrefix reports whether the hex digits of data start with prefix, with or without its 0x.
func hasHexPrefix(data []byte, prefix string) bool {
	digits := strings.TrimPrefix(prefix, "0x")
	return len(digits) >= minHexPrefixLength && strings.HasPrefix(common.Bytes2Hex(data), digits)
}

func (q *query) listRouteNames() (names []RouteName, err error) {
	q.visitRoutes(func(_ store.Route, name RouteName) { names = append(names, name) })
	return names, q.err
}

// visitRoutes visits the stored routes of the policy's networks.
func (q *query) visitRoutes(visit func(store.Route, RouteName)) {
	tokens := map[xita.RouteKey]view.Token{}
	q.recordError(q.Store.VisitTokens(func(key xita.RouteKey, token messages.Token) bool {
		tokens[key] = view.NewToken(token)
		return true
	}))
	for _, network := range q.Policy.Networks {
		q.recordError(q.Store.VisitRoutes(network.Domain, func(route store.Route) bool {
			visit(route, q.newRouteName(route.Route.Key, tokens[route.Route.Key]))
			return true
		}))
	}
}

func (q *query) loadRouteName(key xita.RouteKey) RouteName {
	if name, isLoaded := q.names[key]; isLoaded {
		return name
	}
	var tokenView view.Token
	token, found, err := q.Store.LoadToken(key)
	q.recordError(err)
	if found {
		tokenView = view.NewToken(token)
	}
	q.names[key] = q.newRouteName(key, tokenView)
	return q.names[key]
}

func (r Reader) newRouteName(key xita.RouteKey, token view.Token) RouteName {
	source, destination := r.getNetworkName(key.Source), r.getNetworkName(key.Destination)
	label := strings.TrimSpace(source + " → " + destination + " " + token.Name())
	return RouteName{Key: key, Label: label, Source: source, Destination: destination, Token: token}
}

func (r Reader) getNetworkName(domain uint32) string {
	if network, isKnown := r.Policy.Domain(domain); isKnown {
		return network.Name
	}
	return fmt.Sprintf("domain %d", domain)
}
