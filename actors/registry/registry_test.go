package registry

import (
	"testing"
	"time"

	"github.com/trestle/trestle/messages"
)

func TestDecideRefresh(t *testing.T) {
	const (
		never, ifDue      = messages.RefreshNever, messages.RefreshIfDue
		onIngress, always = messages.RefreshOnIngress, messages.RefreshAlways
	)
	// newState returns a registry with one holder, whose last refresh started at 100 s and whose next is due at 160 s.
	newState := func(failureCount int) persistentState {
		return persistentState{
			holders: map[string]bool{"discovery": true}, startedAt: 100 * time.Second, dueAt: 160 * time.Second,
			consecutiveFailures: failureCount,
		}
	}
	withoutHolder, dueEarly := newState(0), newState(3)
	withoutHolder.holders, dueEarly.dueAt = nil, 102*time.Second

	for _, test := range []struct {
		name                        string
		state                       persistentState
		mode                        messages.RefreshMode
		nowSeconds                  int
		isServing                   bool
		expectedStart, expectedWait bool
	}{
		{"never, although due", newState(1), never, 200, false, false, false},
		{"always, although not due", newState(0), always, 100, true, true, true},
		{"not due", newState(0), ifDue, 159, true, false, true},
		{"due", newState(0), ifDue, 160, true, true, true},
		{"due without a holder", withoutHolder, ifDue, 160, true, false, true},
		{"first request precedes the first holder", persistentState{}, ifDue, 0, false, true, true},
		{"ingress with a current snapshot", newState(0), onIngress, 200, true, false, false},
		{"ingress without a snapshot, too early", newState(0), onIngress, 104, false, false, true},
		{"ingress without a snapshot", newState(0), onIngress, 105, false, true, true},
		{"one failure, snapshot still served", newState(1), onIngress, 105, true, true, false},
		{"two failures, too early", newState(2), onIngress, 109, false, false, true},
		{"two failures", newState(2), onIngress, 110, false, true, true},
		{"capped retry interval, too early", newState(50), onIngress, 119, false, false, true},
		{"capped retry interval", newState(50), onIngress, 120, false, true, true},
		{"due before the retry interval ends", dueEarly, onIngress, 102, false, true, true},
	} {
		now := time.Duration(test.nowSeconds) * time.Second
		shouldStart, shouldWait := test.state.decideRefresh(test.mode, now, test.isServing)
		if shouldStart != test.expectedStart || shouldWait != test.expectedWait {
			t.Errorf("%s: start=%t wait=%t, expected start=%t wait=%t",
				test.name, shouldStart, shouldWait, test.expectedStart, test.expectedWait)
		}
	}
}
