package daemon

import (
	"testing"
	"time"

	"github.com/trestle/trestle/supervisor"
)

func TestCheckActorLiveness(t *testing.T) {
	now := time.Now()
	const running, backingOff = supervisor.StateRunning, supervisor.StateBackingOff
	for name, c := range map[string]struct {
		actor     supervisor.Status
		isStalled bool
	}{
		"idle":                {supervisor.Status{State: running}, false},
		"slow handler":        {supervisor.Status{State: running, CurrentHandlerTime: 59 * time.Second}, false},
		"stuck handler":       {supervisor.Status{State: running, CurrentHandlerTime: 61 * time.Second}, true},
		"slow effect":         {supervisor.Status{State: running, OldestEffect: 3 * time.Minute}, false},
		"stuck effect":        {supervisor.Status{State: running, OldestEffect: 11 * time.Minute}, true},
		"timer overdue by 1s": {supervisor.Status{State: running, NextDeadline: now.Add(-time.Second)}, false},
		"timer overdue by 2m": {supervisor.Status{State: running, NextDeadline: now.Add(-2 * time.Minute)}, true},
		"backing off":         {supervisor.Status{State: backingOff, NextDeadline: now.Add(-time.Hour)}, false},
	} {
		if err := checkActorLiveness(c.actor, now, time.Minute); (err != nil) != c.isStalled {
			t.Errorf("%s: got %v, expected stalled=%t", name, err, c.isStalled)
		}
	}
}
