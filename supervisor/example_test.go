package supervisor_test

import (
	"context"
	"fmt"
	"time"

	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

// getHeight is a request whose reply is an int.
type getHeight struct{}

func (getHeight) ReplyType() int { return 0 }

// watcher polls a chain, and answers getHeight with the last height that it read.
type watcher struct {
	ctx    *supervisor.Context
	read   func(context.Context) (int, error)
	height int
}

func (w *watcher) poll() {
	w.ctx.Do(supervisor.Effect{Name: "read", Timeout: time.Second}, w.read, func(height int, err error) {
		if err == nil {
			w.height = height
		}
		w.ctx.After("poll", 10*time.Second, w.poll)
	})
}

func (w *watcher) Receive(message supervisor.Message) {
	if request, isRequest := message.(getHeight); isRequest {
		w.ctx.ReplyTo(request).Send(w.height)
	}
}

func Example() {
	world := sim.New(1)
	readHeight := func(context.Context) (int, error) { return int(world.Now().Minutes()), nil }
	root := supervisor.Spec{Name: "watcher", Kind: "watcher", New: func(ctx *supervisor.Context) supervisor.Actor {
		w := &watcher{ctx: ctx, read: readHeight}
		w.poll()
		return w
	}}
	// With the zero Options, it would run on goroutines and the real clock.
	system := supervisor.Start(world.StartProcess("example").Options(nil), root)

	world.RunFor(time.Hour + 30*time.Second)
	supervisor.SendRequest(system, "watcher", getHeight{}, func(height int, err error) { fmt.Println(height, err) })
	world.RunFor(time.Second)
	// Output: 60 <nil>
}
