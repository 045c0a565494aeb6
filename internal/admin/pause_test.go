package admin

import (
	"testing"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestComputePauseState(t *testing.T) {
	key := xita.RouteKey{Source: 1, Destination: 2}
	network, route := pauseTarget{network: "hub"}, pauseTarget{network: "hub", route: &key}
	for _, test := range []struct {
		target                     pauseTarget
		isHalted                   bool
		networkReason, routeReason string
		expectedStatus             PauseStatus
		expectedText               string
	}{
		{network, false, "", "", StatusRunning, "running"},
		{route, false, "", "", StatusRunning, "running"},
		{network, false, "", "audit", StatusRoutesPaused, "running, except for its paused routes"},
		{network, false, "upgrade", "audit", StatusPaused, "paused: upgrade"},
		{route, false, "upgrade", "audit", StatusPaused, "paused: audit"},
		{route, false, "upgrade", "", StatusNetworkPaused, "paused: with all of hub: upgrade"},
		{network, true, "upgrade", "", StatusHalted, "halted"},
		{route, true, "", "audit", StatusHalted, "halted"},
	} {
		source := messages.SourceSummary{
			PauseReason:   test.networkReason,
			Routes:        []xita.RouteKey{key},
			LaggingRoutes: map[xita.RouteKey]messages.LaggingRoute{key: {PauseReason: test.routeReason}},
		}
		if test.isHalted {
			source.Halt = &messages.Halt{}
		}
		state := test.target.computeState(source)
		if state.Status != test.expectedStatus || state.String() != test.expectedText {
			t.Errorf("%+v: got status %q and text %q", test, state.Status, state)
		}
	}
}
