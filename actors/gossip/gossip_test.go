package gossip

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

// slowTransport takes a second for each compact frame.
type slowTransport struct {
	Transport
	voteCount int
}

func (s *slowTransport) PublishVotes(ctx context.Context, votes []xita.Vote) error {
	sim.AddLatency(ctx, time.Second)
	s.voteCount += len(votes)
	return nil
}

func TestOutboxIsBounded(t *testing.T) {
	world, transport, shedCount := sim.New(1), &slowTransport{}, 0
	env := &role.Env{Intervals: messages.Intervals{Discovery: time.Hour}, Observe: func(event messages.Event) {
		if event == (messages.Shed{Reason: "outbound gossip"}) {
			shedCount++
		}
	}}
	process := world.StartProcess("validator")
	defer process.Crash()
	system := supervisor.Start(process.Options(func(_ string, value any, _ []byte) { t.Fatal(value) }),
		supervisor.Spec{Name: "gossip", New: func(ctx *supervisor.Context) supervisor.Actor {
			return New(ctx, env, transport)
		}})
	world.RunFor(time.Second)
	for range 10 {
		system.TrySend("gossip", messages.Publish{Frames: slices.Repeat([]xita.Frame{xita.Vote{}}, maxQueued)},
			InboxLimit)
	}
	world.RunFor(10 * time.Minute)
	if transport.voteCount != maxQueued || shedCount != 9 {
		t.Errorf("sent %d votes and shed %d batches, expected %d and 9", transport.voteCount, shedCount, maxQueued)
	}
}
