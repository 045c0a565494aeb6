package supervisor_test

import (
	"encoding/json"
	"testing"

	"github.com/trestle/trestle/supervisor"
)

func TestStateJSON(t *testing.T) {
	for state, expected := range map[supervisor.State]string{
		supervisor.StateRunning:    `"running"`,
		supervisor.StateBackingOff: `"backing-off"`,
		supervisor.StateStopping:   `"stopping"`,
	} {
		if encoded, err := json.Marshal(state); err != nil || string(encoded) != expected {
			t.Errorf("state %d: encoded as %s with error %v, expected %s", state, encoded, err, expected)
		}
		var decoded supervisor.State
		if err := json.Unmarshal([]byte(expected), &decoded); err != nil || decoded != state {
			t.Errorf("%s: decoded as %d with error %v, expected %d", expected, decoded, err, state)
		}
	}
	if err := json.Unmarshal([]byte(`"paused"`), new(supervisor.State)); err == nil {
		t.Error("an unknown state was decoded without an error")
	}
}
