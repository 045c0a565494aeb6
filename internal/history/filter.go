package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/messages/xita"
)

// Undelivered, in Filter.Stages, matches every stage of a transfer that still awaits its delivery.
const Undelivered explain.Stage = "undelivered"

// Filter selects transfers. A zero field matches all, and a transfer must match every field. Text is
// case-insensitive.
type Filter struct {
	// Stages matches a transfer in any of the listed stages.
	Stages []explain.Stage `json:"stages,omitempty"`
	// Route is what Reader.FindRoute accepts.
	Route string `json:"route,omitempty"`
	// Network is the name of the source or of the destination.
	Network string `json:"network,omitempty"`
	// Token is an address on the source, an address prefix, or a symbol. Unrelated tokens may share a symbol.
	Token string `json:"token,omitempty"`
	// Recipient is an address, or 32 bytes in hex.
	Recipient string `json:"recipient,omitempty"`
	// Since is inclusive and Until exclusive. They and OlderThan apply to view.Times.Seen.
	Since     time.Time     `json:"since,omitzero"`
	Until     time.Time     `json:"until,omitzero"`
	OlderThan time.Duration `json:"olderThanNanos,omitempty"`
	// IsNewestFirst reverses the order.
	IsNewestFirst bool `json:"newestFirst,omitempty"`
}

// selection is a validated Filter.
type selection struct {
	store.HistoryQuery
	// stages is empty for all stages.
	stages map[explain.Stage]bool
}

func (s selection) matchesStage(stage explain.Stage) bool {
	return len(s.stages) == 0 || s.stages[stage]
}

// skipThrough narrows s to the positions that follow last in its order.
func (s *selection) skipThrough(last store.Position) {
	if s.IsNewestFirst {
		s.tightenUpperBound(last)
	} else if last.Compare(s.From) >= 0 {
		s.From = last.Next()
	}
}

func (s *selection) tightenUpperBound(bound store.Position) {
	if bound == (store.Position{}) {
		bound = bound.Next() // A zero To would mean no upper bound.
	}
	if s.To == (store.Position{}) || bound.Compare(s.To) < 0 {
		s.To = bound
	}
}

func getFirstPosition(t time.Time) store.Position {
	return store.FirstPositionAt(uint64(max(t.UnixMilli(), 0)))
}

// compileFilter validates filter, and resolves its names.
func (q *query) compileFilter(filter Filter) (s selection, err error) {
	s.IsNewestFirst = filter.IsNewestFirst
	if err := s.setTimes(filter); err != nil {
		return s, err
	}
	if err := s.setStages(filter.Stages); err != nil {
		return s, err
	}
	if stages := s.stages; len(stages) > 0 {
		s.SkipsDelivered = !stages[explain.Delivered]
		s.MatchGroup = func(group store.HistoryGroup) bool { return stages[q.decideStage(group)] }
	}
	if filter.Recipient != "" {
		var recipient xita.Recipient
		if recipient.UnmarshalText([]byte("0x"+strings.TrimPrefix(normalize(filter.Recipient), "0x"))) != nil {
			return s, &InputError{"recipient", filter.Recipient, "expected an address: 0x and 40 hex digits"}
		}
		s.Recipient = new(common.Hash(recipient))
	}
	s.Routes, err = q.selectRoutes(filter)
	return s, err
}

func (s *selection) setTimes(filter Filter) error {
	if filter.OlderThan < 0 {
		return &InputError{"olderThan", filter.OlderThan.String(), "it must not be negative"}
	}
	if !filter.Until.IsZero() && filter.Until.Before(filter.Since) {
		return &InputError{"until", filter.Until.Format(time.RFC3339),
			"it is before since, " + filter.Since.Format(time.RFC3339)}
	}
	s.From = getFirstPosition(filter.Since)
	if !filter.Until.IsZero() {
		s.tightenUpperBound(getFirstPosition(filter.Until))
	}
	if filter.OlderThan > 0 {
		s.tightenUpperBound(getFirstPosition(time.Now().Add(-filter.OlderThan)))
	}
	return nil
}

func (s *selection) setStages(stages []explain.Stage) error {
	s.stages = map[explain.Stage]bool{}
	for _, requested := range stages {
		stage := explain.Stage(normalize(string(requested)))
		if stage != Undelivered && !slices.Contains(explain.Stages, stage) {
			return &InputError{"stage", string(requested),
				fmt.Sprintf("expected %s or one of %v", Undelivered, explain.Stages)}
		}
		for _, knownStage := range explain.Stages {
			if knownStage == stage || stage == Undelivered && isAwaitingDelivery(knownStage) {
				s.stages[knownStage] = true
			}
		}
	}
	return nil
}

func isAwaitingDelivery(stage explain.Stage) bool {
	terminalStages := []explain.Stage{explain.Delivered, explain.PayoutDeferred, explain.Refuted, explain.Unknown}
	return !slices.Contains(terminalStages, stage)
}

// selectRoutes returns the routes that match the Route, Network and Token of filter, or nil if it has none of them.
func (q *query) selectRoutes(filter Filter) (map[xita.RouteKey]bool, error) {
	if filter.Route == "" && filter.Network == "" && filter.Token == "" {
		return nil, nil
	}
	routes, err := q.listRouteNames()
	if err != nil {
		return nil, err
	}
	var network chains.Network
	if filter.Network != "" {
		var isKnown bool
		network, isKnown = q.Policy.Network(normalize(filter.Network))
		if !isKnown {
			return nil, &InputError{"network", filter.Network, "expected one of " + q.formatNetworkNames()}
		}
	}
	token := normalize(filter.Token)
	hasToken := func(route RouteName) bool {
		return route.hasTokenPrefix(token) || strings.EqualFold(route.Symbol, token)
	}
	if filter.Token != "" && (token == "" || !common.IsHexAddress(token) && !slices.ContainsFunc(routes, hasToken)) {
		return nil, &InputError{"token", filter.Token, "expected an address, or the symbol of a known route's token"}
	}
	if filter.Route != "" {
		route, err := findRoute(routes, filter.Route)
		if err != nil {
			return nil, err
		}
		routes = []RouteName{route}
	}
	selected := map[xita.RouteKey]bool{}
	for _, route := range routes {
		isOnNetwork := route.Key.Source == network.Domain || route.Key.Destination == network.Domain
		if (filter.Network == "" || isOnNetwork) && (token == "" || hasToken(route)) {
			selected[route.Key] = true
		}
	}
	return selected, nil
}

func (r Reader) formatNetworkNames() string {
	var names []string
	for _, network := range r.Policy.Networks {
		names = append(names, network.Name)
	}
	return strings.Join(names, ", ")
}

func normalize(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
