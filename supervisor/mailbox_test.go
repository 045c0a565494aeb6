package supervisor

import (
	"errors"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
)

// manualPlatform runs a turn at once, as another core may, or skips it while isPaused.
type manualPlatform struct {
	Platform
	isPaused bool
}

func (m *manualPlatform) Schedule(turn func()) {
	if !m.isPaused {
		turn()
	}
}

type ping struct{}

func (ping) ReplyType() int { return 0 }

// protoactor drops a stopped actor's messages, so no request may be left in the queue when the stop is handled.
func TestStopFailsQueuedRequest(t *testing.T) {
	platform := &manualPlatform{Platform: newRealPlatform()}
	s := Start(Options{Platform: platform}, Spec{Name: "root", Children: []Spec{{Name: "leaf"}}})
	var outcome error
	platform.isPaused = true
	SendRequest(s, "root/leaf", ping{}, func(_ int, err error) { outcome = err })

	// The skipped turn starts at the moment that the stop is posted.
	leaf := s.findNode("root/leaf")
	platform.isPaused, leaf.isScheduled = false, false
	leaf.PostSystemMessage(&actor.Stop{})
	if !errors.Is(outcome, ErrUnavailable) {
		t.Errorf("the caller got %v", outcome)
	}
}
