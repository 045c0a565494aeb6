package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trestle/trestle/supervisor"
)

// A synctest bubble ends only when all of its goroutines have, so these tests also detect leaked goroutines.

func TestRealPlatformTimersQueuesAndStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		system := supervisor.Start(supervisor.Options{}, newSpec("root", newSpec("a")))
		events := make(chan string, 8)
		system.TrySend("root/a", command(func(ctx *supervisor.Context) {
			startEffect := func(name string, e supervisor.Effect, d time.Duration) {
				ctx.Run(e, func(ctx context.Context) error {
					select {
					case <-time.After(d):
					case <-ctx.Done():
					}
					return ctx.Err()
				}, func(err error) { events <- fmt.Sprint(name, " ", ctx.Now(), " ", err) })
			}
			startEffect("slow", supervisor.Effect{QueueKey: "x"}, 3*time.Second)
			startEffect("queued", supervisor.Effect{QueueKey: "x"}, time.Second)
			startEffect("timed out", supervisor.Effect{Timeout: 2 * time.Second}, time.Hour)
			startEffect("cancelled by Stop", supervisor.Effect{}, time.Hour)
			ctx.After("timer", time.Second, func() { events <- fmt.Sprint("timer ", ctx.Now()) })
		}), 1)
		for _, expected := range []string{"timer 1s", "timed out 2s context deadline exceeded", "slow 3s <nil>",
			"queued 4s <nil>"} {
			assertEqual(t, "event", <-events, expected)
		}
		startedAt := time.Now()
		assertEqual(t, "Stop", system.Stop(t.Context()), nil)
		assertEqual(t, "time to stop", time.Since(startedAt), 0)
		assertEqual(t, "events after the stop", len(events), 0)
	})
}

func TestStopDropsQueuedEffects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		system := supervisor.Start(supervisor.Options{}, newSpec("root", newSpec("a")))
		system.TrySend("root/a", command(func(ctx *supervisor.Context) {
			ignoreCancellation := func(context.Context) error { time.Sleep(time.Second); return nil }
			for range 10 {
				ctx.Run(supervisor.Effect{QueueKey: "x"}, ignoreCancellation, func(error) {})
			}
		}), 1)
		synctest.Wait()
		startedAt := time.Now()
		assertEqual(t, "Stop", system.Stop(t.Context()), nil)
		assertEqual(t, "time to stop", time.Since(startedAt), time.Second)
	})
}

func TestBlockedActorIsVisibleAndIsolated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		system := supervisor.Start(supervisor.Options{}, newSpec("root", newSpec("stuck"), newSpec("healthy")))
		release := make(chan struct{})
		system.TrySend("root/stuck", command(func(*supervisor.Context) { <-release }), 1)
		time.Sleep(time.Minute)

		status, _ := system.Status("root/stuck")
		assertEqual(t, "time in the handler", status.CurrentHandlerTime, time.Minute)
		request := testRequest(func(ctx *supervisor.Context, request testRequest) { ctx.ReplyTo(request).Send(7) })
		result, _ := supervisor.Call(t.Context(), system, "root/healthy", request)
		assertEqual(t, "a sibling's reply", result, 7)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := supervisor.Call(ctx, system, "root/stuck", request)
		assertEqual(t, "request to the blocked actor", err, context.DeadlineExceeded)
		assertEqual(t, "Stop times out", errors.Is(system.Stop(ctx), context.DeadlineExceeded), true)
		close(release)
	})
}

func TestConcurrentCrashesLoseNoReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		system := supervisor.Start(supervisor.Options{}, newSpec("root", newSpec("parent", newSpec("a"))))
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				for j := range 200 {
					if (i+j)%50 == 0 {
						system.TrySend([]string{"root/parent", "root/parent/a"}[j%2], command(crash), 16)
					}
					// A lost reply would deadlock the bubble.
					result, err := supervisor.Call(t.Context(), system, "root/parent/a",
						testRequest(func(ctx *supervisor.Context, request testRequest) {
							reply := ctx.ReplyTo(request)
							ctx.After(fmt.Sprint(i), time.Millisecond, func() { reply.Send(j) })
						}))
					if err != nil {
						time.Sleep(time.Second)
					} else {
						assertEqual(t, "reply", result, j)
					}
				}
			})
		}
		callers.Wait()
		assertEqual(t, "Stop", system.Stop(t.Context()), nil)
	})
}
