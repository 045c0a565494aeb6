package governance

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

// failingDB fails the commits whose zero-based sequence numbers are in failures.
type failingDB struct {
	kv.Memory
	failures    []int
	commitCount int
}

func (db *failingDB) Commit(ops []kv.Op) error {
	db.commitCount++
	if slices.Contains(db.failures, db.commitCount-1) {
		return errors.New("injected write failure")
	}
	return db.Memory.Commit(ops)
}

func TestCommandRunner(t *testing.T) {
	const retryInterval = 10 * time.Second
	const persisting, finishing = messages.CommandPersisting, messages.CommandFinishing
	const awaitingVotes, backingOff = messages.CommandAwaitingVotes, messages.CommandBackingOff
	waitForVotes := func(r *CommandRunner) { r.Wait(awaitingVotes, "no quorum", time.Hour) }
	retry := func(r *CommandRunner) { r.RetryAfterError(errors.New("no quorum")) }
	tests := map[string]struct {
		// firstStep is followed by a step that finishes the command.
		firstStep     func(*CommandRunner)
		failedCommits []int
		// expectedState is the state after one second, when the test cancels a wait for votes.
		expectedState messages.CommandState
		// expectedClose is the time at which the command closes, in whole seconds.
		expectedClose time.Duration
	}{
		"wait is cancelled":      {waitForVotes, nil, awaitingVotes, time.Second},
		"backoff is kept":        {retry, nil, backingOff, retryInterval},
		"first write fails":      {waitForVotes, []int{0}, persisting, 0},
		"last write is repeated": {func(r *CommandRunner) { r.Finish(nil) }, []int{1, 2}, finishing, 2 * retryInterval},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			db := store.New(&failingDB{failures: test.failedCommits})
			env := &role.Env{Store: db, Intervals: messages.Intervals{Rebroadcast: retryInterval}}
			var runner *CommandRunner
			var state messages.CommandState
			closedAt := time.Duration(-1)
			newActor := func(ctx *supervisor.Context) supervisor.Actor {
				nextStep := test.firstStep
				runStep := func() {
					step := nextStep
					nextStep = func(r *CommandRunner) { r.Finish(nil) }
					step(runner)
				}
				onClose := func() { closedAt = ctx.Now().Truncate(time.Second) }
				command := messages.Command{Action: messages.ActionJoin}
				runner = NewService(ctx, env, nil).NewCommandRunner(command, runStep, onClose)
				runner.Start(supervisor.Reply[messages.Command]{})
				ctx.After("quorum", time.Second, func() {
					state = runner.Summary().State
					runner.CancelWait(awaitingVotes)
				})
				return nil
			}
			world := sim.New(1)
			options := world.StartProcess("worker").Options(func(_ string, value any, _ []byte) { t.Error(value) })
			supervisor.Start(options, supervisor.Spec{Name: "root", New: newActor})
			world.RunFor(time.Minute)

			if state != test.expectedState || closedAt != test.expectedClose {
				t.Errorf("state %s, closed at %s; expected %s, %s",
					state, closedAt, test.expectedState, test.expectedClose)
			}
			if open, err := LoadOpenCommands(db, messages.ActionJoin); err != nil || len(open) != 0 {
				t.Errorf("open commands %+v, error %v; expected none", open, err)
			}
		})
	}
}
