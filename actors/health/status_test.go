package health

import (
	"testing"
	"time"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestComputeStatus(t *testing.T) {
	type source = messages.SourceSummary
	const ok, catchingUp = messages.StateOK, messages.StateCatchingUp
	const degraded, stalled, unavailable = messages.StateDegraded, messages.StateStalled, messages.StateUnavailable
	now := time.Unix(1_000_000, 0)
	tests := map[string]struct {
		modify                            func(*source)
		heartbeatAge                      time.Duration
		expectedState, expectedRouteState string
	}{
		"healthy":          {func(*source) {}, maxHeartbeatAge, ok, ok},
		"old heartbeat":    {func(*source) {}, maxHeartbeatAge + 1, stalled, ok},
		"future heartbeat": {func(*source) {}, -maxHeartbeatLead - 1, stalled, ok},
		"behind":           {func(s *source) { s.IsCaughtUp = false }, 0, catchingUp, catchingUp},
		"scan error":       {func(s *source) { s.LastError = "timeout" }, 0, degraded, unavailable},
		"stalled gaps":     {func(s *source) { s.AreGapsStalled = true }, 0, degraded, unavailable},
		"scan timeout":     {func(s *source) { s.PolledAt = now.Add(-minScanTimeout - 1) }, 0, degraded, unavailable},
	}
	for name, test := range tests {
		summary := source{IsCaughtUp: true, PolledAt: now, Routes: []xita.RouteKey{{Source: 1, Destination: 2}}}
		test.modify(&summary)
		status := ComputeStatus(chains.Policy{}, messages.Intervals{}, []source{summary}, now.Add(-test.heartbeatAge),
			now)
		if status.State != test.expectedState || status.Routes[0].State != test.expectedRouteState {
			t.Errorf("%s: state %s and route state %s, expected %s and %s",
				name, status.State, status.Routes[0].State, test.expectedState, test.expectedRouteState)
		}
	}
}
