package ops

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/actors/health"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

func TestReadinessFindings(t *testing.T) {
	now := time.Unix(1e9, 0)
	for _, test := range []struct {
		expected  string
		isProblem bool
		modify    func(alpha, beta *Network)
	}{
		{"another BLS key", true, func(n, _ *Network) { n.Membership = health.MembershipWrongKey }},
		{"no active stake", true, func(n, _ *Network) { n.Membership = health.MembershipUnstaked }},
		{"no longer in the validator set", true, func(n, _ *Network) { n.Membership = health.MembershipRemoved }},
		{"not in the validator set", false, func(n, _ *Network) { n.Membership = health.MembershipNone }},
		{"not in the validator set", true, func(alpha, beta *Network) {
			alpha.Membership, beta.Membership = health.MembershipNone, health.MembershipNone
		}},
		{"one more absence loses the quorum: 3 of 4", false, func(n, _ *Network) { n.AbsentCount = 1 }},
		{"no quorum can form: 2 of 4", false, func(n, _ *Network) { n.AbsentCount, n.QuorumMargin = 2, -1 }},
		{"no quorum can form: 2 of 4", true, func(n, _ *Network) {
			n.AbsentCount, n.QuorumMargin, n.InboundUnattested = 2, -1, 1
		}},
		{"undelivered transfer has waited 1h5m", false, func(n, _ *Network) {
			n.TransferCounts.OldestUndelivered = now.Add(-65 * time.Minute)
		}},
		{"from alpha: paused", false, func(n, _ *Network) {
			n.Source.LaggingRoutes = map[xita.RouteKey]messages.LaggingRoute{{}: {LastError: "paused"}}
		}},
	} {
		s := Status{Now: now, Peers: []p2p.PeerInfo{{}}, Store: Store{FreeBytes: lowDiskBytes}}
		for _, name := range []string{"alpha", "beta"} {
			s.Networks = append(s.Networks, Network{
				Name: name, Source: messages.SourceSummary{IsCaughtUp: true},
				SetID: 1, Threshold: 3, Members: make([]health.Member, 4), Membership: health.MembershipActive,
			})
		}
		test.modify(&s.Networks[0], &s.Networks[1])
		actual := new(readinessReport).checkWorker(s)
		findings := slices.Concat(actual.Problems, actual.Warnings)
		isUnexpected := func(finding string) bool { return !strings.Contains(finding, test.expected) }
		if actual.IsReady == test.isProblem || len(findings) == 0 || slices.ContainsFunc(findings, isUnexpected) {
			t.Errorf("got %+v, expected only %q with isProblem=%t", actual, test.expected, test.isProblem)
		}
	}
}

func TestDescribeProviderShortage(t *testing.T) {
	for _, test := range []struct{ providers, failing, required, expected string }{
		{"abc", "a", "", ""},
		{"aabc", "bc", "", "a second provider"},
		{"abc", "abc", "", "2 working providers"},
		{"abcde", "abc", "", "1 more provider"},
		{"abc", "a", "a", "a provider: required provider a is missing"},
	} {
		network, status := chains.Network{Name: "alpha"}, Network{Name: "alpha"}
		for provider := range strings.SplitSeq(test.providers, "") {
			network.Endpoints = append(network.Endpoints,
				chains.Endpoint{Provider: provider, IsRequired: provider == test.required})
			summary := messages.ReaderSummary{Provider: provider}
			if strings.Contains(test.failing, provider) {
				summary.LastError = "transient"
			}
			status.Endpoints = append(status.Endpoints, summary)
		}
		actual := describeProviderShortage(agreement.NewRule(chains.Policy{}, network), status)
		if strings.TrimPrefix(actual, "Transfers from alpha wait for ") != test.expected {
			t.Errorf("%+v: got %q", test, actual)
		}
	}
}

// Whoever registers a route controls its router, so its transfers must not reach the inputs of a critical alert.
func TestFaultyRouteDoesNotTriggerCriticalAlert(t *testing.T) {
	since, key := time.Unix(1e9, 0), newRouteKey(0)
	paths := messages.PathsOf("hub", key)
	for name, test := range map[string]struct {
		route                messages.RouteSummary
		isPaused, isCritical bool
		blockedCount         int
	}{
		"working":       {isCritical: true},
		"faulty router": {route: messages.RouteSummary{HasRouterFault: true}, blockedCount: 3},
		"paused":        {isPaused: true, blockedCount: 3},
		"unusable":      {route: messages.RouteSummary{Usability: messages.Unusable}},
	} {
		networks := []Network{{Domain: key.Source}, {Domain: key.Destination}}
		if test.isPaused {
			networks[0].Source.LaggingRoutes = map[xita.RouteKey]messages.LaggingRoute{key: {LastError: "paused"}}
		}
		test.route.Unattested, test.route.OldestUnattested = 1, since
		for _, actor := range []supervisor.Status{
			{Path: paths.Route, Kind: "route", Summary: test.route},
			{Path: paths.Journal, Kind: "journal", Summary: messages.JournalSummary{Records: 2, Oldest: since}},
		} {
			addTransferCounts(networks, actor, func(string) messages.RouteSummary { return test.route })
		}
		counts := networks[0].TransferCounts
		if counts.OldestUnattested.IsZero() == test.isCritical || counts.Blocked != test.blockedCount ||
			(networks[1].InboundUnattested > 0) != test.isCritical {
			t.Errorf("%s: got %+v and %d inbound", name, counts, networks[1].InboundUnattested)
		}
	}
}
