package supervisor_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/trestle/trestle/supervisor"
)

// newPingPong returns a command that is sent n times between root/a and root/b, and then calls done.
func newPingPong(n int, done func()) (pingPong command) {
	pingPong = func(ctx *supervisor.Context) {
		n--
		if n > 0 {
			ctx.Send([]string{"root/a", "root/b"}[n%2], pingPong)
		} else {
			done()
		}
	}
	return pingPong
}

func BenchmarkSimulatedTurn(b *testing.B) {
	s := newFixture(b, 1, newSpec("root", newSpec("a"), newSpec("b")))
	s.sendCommand("root/a", newPingPong(b.N, func() {}))
	s.RunFor(time.Second)
}

func BenchmarkProductionTurn(b *testing.B) {
	system := supervisor.Start(supervisor.Options{Host: host}, newSpec("root", newSpec("a"), newSpec("b")))
	done := make(chan struct{})
	system.TrySend("root/a", newPingPong(b.N, func() { close(done) }), 1)
	<-done
	assertEqual(b, "Stop", system.Stop(b.Context()), nil)
}

// BenchmarkSimulatedPoll measures a timer, a request, an effect and a reply: a worker's most frequent sequence.
func BenchmarkSimulatedPoll(b *testing.B) {
	s := newFixture(b, 1, newSpec("root", newSpec("poller"), newSpec("reader")))
	turnCount := 0
	s.process.BeforeTurn = func(_, _, _ string) { turnCount++ }
	read := testRequest(func(ctx *supervisor.Context, request testRequest) {
		reply := ctx.ReplyTo(request)
		work := func(context.Context) (int, error) { return 7, nil }
		ctx.Do(supervisor.Effect{Name: "read"}, work, func(n int, _ error) { reply.Send(n) })
	})
	s.sendCommand("root/poller", func(ctx *supervisor.Context) {
		ctx.Every("poll", time.Second, func() { ctx.Ask("root/reader", read, func(int, error) {}) })
	})
	s.RunFor(time.Duration(b.N) * time.Second)
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(turnCount), "ns/turn")
}

func BenchmarkNewHost(b *testing.B) {
	for b.Loop() {
		supervisor.NewHost()
	}
}

func measureHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkFortyThousandActors(b *testing.B) {
	const routeCount, actorCount = 10_000, 40_000
	initialHeapSize, root := measureHeap(), newSpec("root")
	for i := range routeCount {
		root.Children = append(root.Children,
			newSpec("route/"+strconv.Itoa(i), newSpec("route"), newSpec("journal"), newSpec("quorum")))
	}
	system := supervisor.Start(supervisor.Options{}, root)
	ping := testRequest(func(ctx *supervisor.Context, request testRequest) { ctx.ReplyTo(request).Send(1) })
	for _, status := range system.Snapshot("route") {
		_, err := supervisor.Call(b.Context(), system, status.Path, ping)
		assertEqual(b, status.Path, err, nil)
	}
	bytesPerActor := (measureHeap() - initialHeapSize) / actorCount
	b.Run("Snapshot", func(b *testing.B) {
		for b.Loop() {
			system.Snapshot("")
		}
		b.ReportMetric(bytesPerActor, "B/actor")
	})
	b.Run("Statuses", func(b *testing.B) {
		for b.Loop() {
			for range system.Statuses("") {
			}
		}
	})
	assertEqual(b, "Stop", system.Stop(b.Context()), nil)
}
