package supervisor_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

// inlinePlatform runs a turn during the turn that scheduled it, as another core may.
type inlinePlatform struct{ supervisor.Platform }

func (inlinePlatform) Schedule(turn func()) { turn() }

func TestSiblingIsReachableInFirstTurn(t *testing.T) {
	receivedCount := 0
	first := supervisor.Spec{Name: "first", New: func(ctx *supervisor.Context) supervisor.Actor {
		ctx.Send("root/last/leaf", command(func(*supervisor.Context) { receivedCount++ }))
		return testActor{ctx}
	}}
	s := newFixture(t, 1, newSpec("root", first, newSpec("last", newSpec("leaf"))), func(o *supervisor.Options) {
		o.Platform = inlinePlatform{o.Platform}
	})
	s.sendCommand("root", crash)
	s.RunFor(time.Second)
	assertEqual(t, "messages received", receivedCount, 2)
}

func TestEffectPanicIsReportedOnce(t *testing.T) {
	type effectPanic struct{}
	for _, nextStep := range []command{crash, func(*supervisor.Context) {}} {
		reportCount := 0
		s := newFixture(t, 1, newSpec("root", newSpec("a")), func(o *supervisor.Options) {
			o.OnPanic = func(_ string, value any, _ []byte) {
				if value == (effectPanic{}) {
					reportCount++
				}
			}
		})
		s.sendCommand("root/a", func(ctx *supervisor.Context) {
			work := func(ctx context.Context) error { sim.AddLatency(ctx, time.Second); panic(effectPanic{}) }
			ctx.Run(supervisor.Effect{}, work, func(error) {})
			nextStep(ctx)
		})
		s.RunFor(time.Minute)
		assertEqual(t, "reports", reportCount, 1)
		assertEqual(t, "restarts", s.mustGetStatus("root/a").Restarts, 1)
	}
}

// A stop that coincides with a restart stops the children twice. By default, protoactor handles a message to a stopped
// actor by starting a goroutine that sleeps.
func TestDeadLetterStartsNoGoroutine(t *testing.T) {
	cancelledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	ownHost := supervisor.NewHost()
	for seed := range uint64(100) {
		s := newFixture(t, seed, newSpec("root", newSpec("a"), newSpec("b")), func(o *supervisor.Options) {
			o.Platform, o.Host = noClosePlatform{o.Platform}, ownHost
		})
		s.sendCommand("root", crash)
		s.RunUntil(time.Second, func() bool { return len(s.Snapshot("")) < 4 && s.Rand.IntN(2) == 0 })
		_ = s.Stop(cancelledCtx) // fails at once, and the simulation completes the stop
		s.RunFor(time.Minute)
		assertEqual(t, "actors left", len(s.Snapshot("")), 0)
	}
	stacks := make([]byte, 1<<20)
	if all := string(stacks[:runtime.Stack(stacks, true)]); strings.Contains(all, "protoactor-go") {
		t.Errorf("protoactor has a running goroutine:\n%s", all)
	}
}

func TestSchedulerBackoffQueuesNoTimers(t *testing.T) {
	s := newFixture(t, 1, newSpec("root", newSpec("a")))
	s.RunFor(time.Second)
	s.process.BeforeTurn = func(_, kind, _ string) {
		if kind == "scheduler" {
			s.process.BeforeTurn = nil
			crash(nil)
		}
	}
	resetTimers := func(ctx *supervisor.Context) {
		for range 5000 {
			ctx.After("replaced", time.Hour, func() {})
		}
	}
	for range 2 {
		s.sendCommand("root/a", resetTimers)
		s.RunFor(time.Millisecond)
		assertEqual(t, "queued", s.mustGetStatus("root/scheduler").Mailbox, 0)
	}
	s.RunFor(time.Second)
	assertEqual(t, "after the restart", s.mustGetStatus("root/scheduler").Summary.String(), "1 deadlines")
	s.sendCommand("root/a", crash)
	s.RunFor(time.Second)
	assertEqual(t, "after the owner's crash", s.mustGetStatus("root/scheduler").Summary.String(), "0 deadlines")
}

func TestPanicBeforeNewBacksOff(t *testing.T) {
	s := newFixture(t, 1, newSpec("root", newSpec("a")))
	s.process.BeforeTurn = func(path, _, _ string) {
		if path == "root/a" {
			crash(nil)
		}
	}
	s.RunFor(10 * time.Minute)
	if restartCount := s.mustGetStatus("root/a").Restarts; restartCount > 40 {
		t.Errorf("%d restarts in ten minutes", restartCount)
	}
}

type stringRequest struct{}

func (stringRequest) ReplyType() string { return "" }

func TestMismatchedReplyTypeFailsRequest(t *testing.T) {
	s := newFixture(t, 1, newSpec("root"))
	var actual error
	mismatched := testRequest(func(ctx *supervisor.Context, _ testRequest) {
		ctx.ReplyTo(stringRequest{}).Send("seven")
	})
	supervisor.SendRequest(s.System, "root", mismatched, func(_ int, err error) { actual = err })
	s.RunFor(time.Second)
	assertEqual(t, "outcome", actual, supervisor.ErrUnavailable)
}

func TestSimulatedTimeoutDiscardsResult(t *testing.T) {
	type key struct{}
	s := newFixture(t, 1, newSpec("root"))
	result, failure := -1, error(nil)
	s.sendCommand("root", func(ctx *supervisor.Context) {
		work := func(ctx context.Context) (int, error) {
			sim.AddLatency(context.WithValue(ctx, key{}, "derived context"), time.Hour)
			return 7, nil
		}
		ctx.Do(supervisor.Effect{Timeout: time.Second}, work, func(n int, err error) { result, failure = n, err })
	})
	s.RunFor(2 * time.Second)
	assertEqual(t, "result", result, 0)
	assertEqual(t, "error", failure, context.DeadlineExceeded)
}

// fixedIncarnationPlatform gives every incarnation the same number.
type fixedIncarnationPlatform struct{ supervisor.Platform }

func (fixedIncarnationPlatform) Incarnation() uint64 { return 1 }

// The harness plants this bug to show that its checkers can fail.
func TestRepeatedIncarnationAcceptsStaleResult(t *testing.T) {
	s := newFixture(t, 1, newSpec("root", newSpec("a")), func(o *supervisor.Options) {
		o.Platform = fixedIncarnationPlatform{o.Platform}
	})
	staleCount := 0
	s.sendCommand("root/a", func(ctx *supervisor.Context) {
		runSlowly := func(ctx context.Context) error { sim.AddLatency(ctx, time.Second); return nil }
		ctx.Run(supervisor.Effect{}, runSlowly, func(error) { staleCount++ })
		crash(ctx)
	})
	s.RunFor(time.Minute)
	assertEqual(t, "stale results", staleCount, 1)
}
