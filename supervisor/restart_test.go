package supervisor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

func TestRestartBackoffIsCapped(t *testing.T) {
	var starts []time.Duration
	failing := supervisor.Spec{Name: "failing", New: func(ctx *supervisor.Context) supervisor.Actor {
		starts = append(starts, ctx.Now())
		panic(injectedPanic{})
	}}
	s := newFixture(t, 1, newSpec("root", failing, newSpec("sibling")))
	s.RunFor(time.Hour)

	if len(starts) < 120 {
		t.Fatalf("only %d starts in an hour", len(starts))
	}
	for i, maxDelay := 1, 100*time.Millisecond; i < len(starts); i, maxDelay = i+1, min(2*maxDelay, 30*time.Second) {
		if delay := starts[i] - starts[i-1]; delay > maxDelay || delay < maxDelay*3/4 {
			t.Fatalf("restart %d came after %s, expected just under %s", i, delay, maxDelay)
		}
	}
	assertEqual(t, "state", s.mustGetStatus("root/failing").State, supervisor.StateBackingOff)
	assertEqual(t, "the sibling's restarts", s.mustGetStatus("root/sibling").Restarts, 0)
}

func TestBackoffResetsAfterOneMinute(t *testing.T) {
	s := newFixture(t, 1, newSpec("root", newSpec("a")))
	for range 20 {
		s.sendCommand("root/a", crash)
		s.RunFor(100 * time.Millisecond)
		assertEqual(t, "state", s.mustGetStatus("root/a").State, supervisor.StateRunning)
		s.RunFor(2 * time.Minute)
	}
}

func TestRestartKeepsMessagesAndDropsCallbacks(t *testing.T) {
	for seed := range uint64(100) {
		s := newFixture(t, seed, newSpec("root", newSpec("a"), newSpec("b")))
		staleCount, queuedCount := 0, 0
		s.sendCommand("root/a", func(ctx *supervisor.Context) {
			ctx.After("timer", time.Second, func() { staleCount++ })
			ctx.Defer(func() { staleCount++ })
			runSlowly := func(ctx context.Context) error { sim.AddLatency(ctx, time.Second); return nil }
			ctx.Run(supervisor.Effect{}, runSlowly, func(error) { staleCount++ })
			ctx.Ask("root/b", testRequest(func(ctx *supervisor.Context, request testRequest) {
				reply := ctx.ReplyTo(request)
				ctx.After("later", time.Second, func() { reply.Send(1) })
			}), func(int, error) { staleCount++ })
			crash(ctx)
		})
		s.sendCommand("root/a", func(*supervisor.Context) { queuedCount++ })
		s.RunFor(time.Minute)
		assertEqual(t, "callbacks of the old incarnation", staleCount, 0)
		assertEqual(t, "queued messages handled", queuedCount, 1)
	}
}

func TestQueueOrdersEffectsAcrossIncarnations(t *testing.T) {
	for seed := range uint64(100) {
		s := newFixture(t, seed, newSpec("root", newSpec("a")))
		s.process.Jitter = time.Second
		var order []int
		write := func(n int) command {
			return func(ctx *supervisor.Context) {
				work := func(context.Context) error { order = append(order, n); return nil }
				ctx.Run(supervisor.Effect{QueueKey: "key"}, work, func(error) {})
			}
		}
		for _, step := range []command{write(1), write(2), crash, write(3)} {
			s.sendCommand("root/a", step)
		}
		s.RunFor(time.Minute)
		assertEqual(t, "order", fmt.Sprint(order), "[1 2 3]")
	}
}

func TestEffectPanicRestartsActor(t *testing.T) {
	s := newFixture(t, 1, newSpec("root", newSpec("a")))
	s.sendCommand("root/a", func(ctx *supervisor.Context) {
		work := func(context.Context) error { panic(injectedPanic{}) }
		ctx.Run(supervisor.Effect{}, work, func(error) { t.Error("onResult ran after a panic") })
	})
	s.RunFor(time.Second)
	assertEqual(t, "restarts", s.mustGetStatus("root/a").Restarts, 1)
}

func TestParentRestartRecreatesStaticChildren(t *testing.T) {
	for seed := range uint64(100) {
		s := newFixture(t, seed, newSpec("root", newSpec("parent", newSpec("static", newSpec("leaf")))))
		s.sendCommand("root/parent", func(ctx *supervisor.Context) {
			ctx.Spawn(newSpec("dynamic", newSpec("leaf")))
			ctx.Spawn(newSpec("dynamic"))
			assertEqual(t, "a declared grandchild accepts messages immediately",
				s.TrySend("root/parent/dynamic/leaf", command(crash), 1), true)
		})
		s.sendCommand("root/parent/static", crash)
		s.sendCommand("root/parent", crash)
		s.RunFor(time.Minute)
		var paths []string
		for _, status := range s.Snapshot("parent") {
			paths = append(paths, status.Path+" "+status.State.String())
		}
		assertEqual(t, "tree", strings.Join(paths, ", "),
			"root/parent running, root/parent/static running, root/parent/static/leaf running")
	}
}

// protoactor lets a restart override a stop, after which the tree would never stop.
func TestRestartDoesNotOverrideStop(t *testing.T) {
	cancelledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	for seed := range uint64(400) {
		s := newFixture(t, seed, newSpec("root", newSpec("parent", newSpec("a"), newSpec("b"))),
			func(o *supervisor.Options) {
				o.Platform = noClosePlatform{o.Platform}
			})
		s.RunFor(time.Second)
		s.sendCommand("root/parent/a", crash)
		s.sendCommand("root/parent/b", crash)
		s.sendCommand("root/parent", crash)
		// Stop immediately, or at the virtual time of one of the restarts.
		restartCount := 0
		s.process.BeforeTurn = func(_, _, message string) { restartCount += strings.Count(message, "start") }
		s.RunUntil(time.Second, func() bool { return restartCount >= int(seed%4) && s.Rand.IntN(3) == 0 })
		_ = s.Stop(cancelledCtx) // fails at once, and the simulation completes the stop
		s.RunFor(time.Minute)
		assertEqual(t, "actors left", len(s.Snapshot("")), 0)
	}
}

// noClosePlatform lets a simulated system keep running after Stop has returned.
type noClosePlatform struct{ supervisor.Platform }

func (noClosePlatform) Close(context.Context) error { return nil }

func TestRepeatedRootFailureIsFatal(t *testing.T) {
	var fatalErr error
	root := supervisor.Spec{Name: "root", New: func(*supervisor.Context) supervisor.Actor { panic(injectedPanic{}) }}
	s := newFixture(t, 1, root, func(o *supervisor.Options) { o.OnFatal = func(err error) { fatalErr = err } })
	if !s.RunUntil(time.Minute, func() bool { return fatalErr != nil }) {
		t.Fatal("OnFatal was not called")
	}
	assertEqual(t, "failures before OnFatal", s.mustGetStatus("root").Restarts, 5)
}

func TestPanicValueIsRedacted(t *testing.T) {
	var log bytes.Buffer
	s := newFixture(t, 1, newSpec("root", newSpec("a"), newSpec("b")), func(o *supervisor.Options) {
		o.Log, o.OnPanic = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})), nil
	})
	s.sendCommand("root/a", func(ctx *supervisor.Context) {
		ctx.Send("root/missing", "hunter2")
		panic(errors.New("https://node/hunter2"))
	})
	s.sendCommand("root/b", func(*supervisor.Context) { _ = []int{}[len(t.Name())] })
	s.RunFor(time.Second)

	reason := s.mustGetStatus("root/a").LastReason
	if strings.Contains(log.String()+reason, "hunter2") || !strings.Contains(log.String(), "root/a") {
		t.Errorf("log %q, reason %q", log.String(), reason)
	}
	if !strings.Contains(reason, t.Name()) ||
		!strings.Contains(s.mustGetStatus("root/b").LastReason, "index out of range") {
		t.Errorf("reasons lack the location or the runtime error: %q, %q", reason, s.mustGetStatus("root/b").LastReason)
	}
}

func TestBackoffMailboxIsBounded(t *testing.T) {
	s := newFixture(t, 1, newSpec("root", newSpec("a"), newSpec("b")))
	s.sendCommand("root/a", crash)
	s.RunFor(time.Millisecond)
	s.sendCommand("root/b", func(ctx *supervisor.Context) {
		for range 10_000 {
			ctx.Send("root/a", "message")
		}
	})
	s.RunFor(time.Second)
	assertEqual(t, "peak", s.mustGetStatus("root/a").MailboxPeak, 4096)
	assertEqual(t, "dropped", s.mustGetStatus("root/b").Dropped, 10_000-4096)
}
