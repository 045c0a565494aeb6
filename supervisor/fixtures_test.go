package supervisor_test

import (
	"testing"

	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

// command is a message that testActor runs in its turn.
type command func(*supervisor.Context)

// testRequest is a request that carries its own handler.
type testRequest func(*supervisor.Context, testRequest)

func (testRequest) ReplyType() int { return 0 }

type testActor struct{ ctx *supervisor.Context }

func (a testActor) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case command:
		m(a.ctx)
	case testRequest:
		m(a.ctx, m)
	}
}

func newSpec(name string, children ...supervisor.Spec) supervisor.Spec {
	return supervisor.Spec{Name: name, Kind: "test", Children: children,
		New: func(ctx *supervisor.Context) supervisor.Actor { return testActor{ctx} }}
}

var host = supervisor.NewHost()

type injectedPanic struct{}

func crash(*supervisor.Context) { panic(injectedPanic{}) }

// fixture is a simulated system in which any panic other than injectedPanic fails the test.
type fixture struct {
	*sim.World
	*supervisor.System
	process *sim.Process
	t       testing.TB
}

func newFixture(t testing.TB, seed uint64, root supervisor.Spec, overrides ...func(*supervisor.Options)) fixture {
	world := sim.New(seed)
	world.Host = host
	process := world.StartProcess("p")
	options := process.Options(func(path string, value any, stack []byte) {
		if _, isInjected := value.(injectedPanic); !isInjected {
			t.Errorf("seed %d: %s: %v\n%s", seed, path, value, stack)
		}
	})
	for _, f := range overrides {
		f(&options)
	}
	return fixture{world, supervisor.Start(options, root), process, t}
}

func (f fixture) sendCommand(path string, message command) {
	f.t.Helper()
	if !f.TrySend(path, message, 1<<20) {
		f.t.Fatalf("%s rejected a message", path)
	}
}

func (f fixture) mustGetStatus(path string) supervisor.Status {
	f.t.Helper()
	status, found := f.Status(path)
	if !found {
		f.t.Fatalf("no actor at %s", path)
	}
	return status
}

func assertEqual[T comparable](t testing.TB, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: got %v, expected %v", name, actual, expected)
	}
}
