package supervisor_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

func TestRequestIsAnsweredExactlyOnce(t *testing.T) {
	failure := errors.New("no")
	cases := map[string]struct {
		path         string
		setupCommand command
		testRequest  testRequest
		expected     error
	}{
		"duplicate reply": {testRequest: func(ctx *supervisor.Context, request testRequest) {
			reply := ctx.ReplyTo(request)
			reply.Send(7)
			reply.Fail(failure)
		}},
		"error reply": {testRequest: func(ctx *supervisor.Context, request testRequest) {
			ctx.ReplyTo(request).Fail(failure)
		}, expected: failure},
		"no reply": {
			testRequest: func(*supervisor.Context, testRequest) {}, expected: supervisor.ErrUnavailable,
		},
		"missing actor":        {path: "root/missing", expected: supervisor.ErrUnavailable},
		"queued after a crash": {setupCommand: crash, expected: supervisor.ErrUnavailable},
		"handler panics": {testRequest: func(ctx *supervisor.Context, _ testRequest) {
			crash(ctx)
		}, expected: supervisor.ErrUnavailable},
		"crash before the reply": {testRequest: func(ctx *supervisor.Context, request testRequest) {
			ctx.ReplyTo(request)
			ctx.Defer(func() { crash(ctx) })
		}, expected: supervisor.ErrUnavailable},
	}
	for name, c := range cases {
		for seed := range uint64(20) {
			s := newFixture(t, seed, newSpec("root", newSpec("caller"), newSpec("callee")))
			if c.setupCommand != nil {
				s.sendCommand("root/callee", c.setupCommand)
			}
			replyCount := 0
			s.sendCommand("root/caller", func(ctx *supervisor.Context) {
				ctx.Ask(cmp.Or(c.path, "root/callee"), c.testRequest, func(result int, err error) {
					replyCount++
					if !errors.Is(err, c.expected) || err == nil && result != 7 {
						t.Errorf("%s: got %d, %v", name, result, err)
					}
				})
				assertEqual(t, name+": replies before Ask returned", replyCount, 0)
			})
			// Shorter than any backoff: a request fails without waiting for the restart.
			s.RunFor(10 * time.Millisecond)
			assertEqual(t, name, replyCount, 1)
		}
	}
}

func TestUndeliverableMessageIsCounted(t *testing.T) {
	s := newFixture(t, 1, newSpec("root"))
	s.sendCommand("root", func(ctx *supervisor.Context) {
		ctx.Send("root/missing", "lost")
		ctx.Send("root", nil)
	})
	s.RunFor(time.Second)
	assertEqual(t, "dropped", s.mustGetStatus("root").Dropped, 1)
}

func TestExternalInputIsBounded(t *testing.T) {
	s := newFixture(t, 1, newSpec("root"))
	for i := range 4096 {
		assertEqual(t, "TrySend", s.TrySend("root", "message", 4096), true)
		assertEqual(t, "depth", s.mustGetStatus("root").Mailbox, i+1)
	}
	assertEqual(t, "TrySend past the limit", s.TrySend("root", "message", 4096), false)
	var requestErr error
	supervisor.SendRequest(s.System, "root", testRequest(nil), func(_ int, err error) { requestErr = err })
	assertEqual(t, "request past the limit", requestErr, supervisor.ErrBusy)
}

// protoactor's own mailbox drains completely in one turn, and reaches only 2 of these 20 orders.
func TestSeedsReachAllInterleavingsAndReplay(t *testing.T) {
	run := func(seed uint64) (order string, digest uint64) {
		s := newFixture(t, seed, newSpec("root", newSpec("a"), newSpec("b")))
		s.RunFor(time.Second)
		for range 3 {
			s.sendCommand("root/a", func(*supervisor.Context) { order += "a" })
			s.sendCommand("root/b", func(*supervisor.Context) { order += "b" })
		}
		s.RunFor(time.Second)
		return order, s.Digest()
	}
	orders, digests := map[string]bool{}, map[uint64]bool{}
	for seed := range uint64(300) {
		order, digest := run(seed)
		orders[order], digests[digest] = true, true
		if seed < 20 {
			_, replayDigest := run(seed)
			assertEqual(t, "digest of a replay", replayDigest, digest)
		}
	}
	assertEqual(t, "orders", len(orders), 20)
	if len(digests) < len(orders) {
		t.Errorf("%d digests for %d orders", len(digests), len(orders))
	}
}

func TestTimersFireReplaceAndCancel(t *testing.T) {
	for seed := range uint64(50) {
		s := newFixture(t, seed, newSpec("root", newSpec("a")))
		var fired []string
		s.sendCommand("root/a", func(ctx *supervisor.Context) {
			record := func(name string) func() {
				return func() { fired = append(fired, fmt.Sprint(name, "@", ctx.Now())) }
			}
			ctx.After("replaced", time.Second, record("old"))
			ctx.After("replaced", 4*time.Second, record("new"))
			ctx.At("overdue", -time.Second, record("overdue"))
			ctx.Every("tick", 3*time.Second, record("tick"))
			// Both are due, and so both are in the mailbox, when the first cancels the second.
			ctx.After("first", 2*time.Second, func() { ctx.Cancel("second") })
			ctx.After("second", 2*time.Second, record("cancelled"))
			ctx.After("long", time.Hour, record("long"))
			ctx.Cancel("long")
		})
		s.RunFor(7 * time.Second)
		assertEqual(t, "fired", strings.Join(fired, " "), "overdue@0s tick@3s new@4s tick@6s")
		assertEqual(t, "timers in the scheduler", s.mustGetStatus("root/scheduler").Summary.String(), "1 deadlines")
		assertEqual(t, "next deadline", s.mustGetStatus("root/a").NextDeadline, sim.Epoch.Add(9*time.Second))
	}
}

func TestTimersSurviveSchedulerRestart(t *testing.T) {
	for seed := range uint64(100) {
		s := newFixture(t, seed, newSpec("root", newSpec("a")))
		s.process.BeforeTurn = func(_, kind, _ string) {
			if kind == "scheduler" && s.Now() < 3*time.Second && s.Rand.IntN(2) == 0 {
				crash(nil)
			}
		}
		fired := map[int]int{}
		var lastFiredAt time.Duration
		for i := range 20 {
			s.sendCommand("root/a", func(ctx *supervisor.Context) {
				ctx.After(strconv.Itoa(i), time.Duration(i)*200*time.Millisecond, func() { fired[i]++ })
				ctx.At("last", time.Minute, func() { lastFiredAt = ctx.Now() })
			})
		}
		s.RunFor(2 * time.Minute)
		for i := range 20 {
			assertEqual(t, "runs of one deadline", fired[i], 1)
		}
		assertEqual(t, "a later deadline is unchanged", lastFiredAt, time.Minute)
	}
}

func TestSimulatedEffectTimeoutAndCrash(t *testing.T) {
	s := newFixture(t, 1, newSpec("root"))
	var results []error
	startHangingEffect := func(ctx *supervisor.Context) {
		work := func(ctx context.Context) error { sim.AddLatency(ctx, time.Hour); return nil }
		ctx.Run(supervisor.Effect{Timeout: time.Second}, work, func(err error) { results = append(results, err) })
	}
	s.sendCommand("root", startHangingEffect)
	s.RunFor(2 * time.Second)
	s.sendCommand("root", startHangingEffect)
	s.RunFor(time.Second / 2)
	assertEqual(t, "effects in flight", s.mustGetStatus("root").Effects, 1)
	assertEqual(t, "age of the oldest effect", s.mustGetStatus("root").OldestEffect, time.Second/2)
	s.process.Crash()
	s.RunFor(time.Minute)
	assertEqual(t, "results", fmt.Sprint(results), "[context deadline exceeded]")
}
