package sim_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

type unansweredRequest struct{}

func (unansweredRequest) ReplyType() int { return 0 }

// busyActor sets timers, starts effects, and leaves its siblings' requests unanswered until it crashes.
type busyActor struct{ ctx *supervisor.Context }

func (a busyActor) Receive(supervisor.Message) { a.ctx.ReplyTo(unansweredRequest{}) }

func newBusyActor(ctx *supervisor.Context) supervisor.Actor {
	for i := range 4 {
		ctx.Every(strconv.Itoa(i), time.Second, func() {
			work := func(context.Context) error { return nil }
			ctx.Run(supervisor.Effect{Name: "write", QueueKey: "disk"}, work, func(error) {
				ctx.Ask("root/"+strconv.Itoa(i), unansweredRequest{}, func(int, error) { ctx.Defer(func() {}) })
			})
		})
	}
	return busyActor{ctx}
}

func runRandomized(seed uint64) string {
	world := sim.New(seed)
	root := supervisor.Spec{Name: "root"}
	for i := range 4 {
		root.Children = append(root.Children, supervisor.Spec{Name: strconv.Itoa(i), New: newBusyActor})
	}
	for _, name := range []string{"p", "q"} {
		process := world.StartProcess(name)
		process.BeforeTurn = func(_, _, _ string) {
			if world.Rand.IntN(100) == 0 {
				panic("injected")
			}
		}
		supervisor.Start(process.Options(nil), root)
	}
	world.RunFor(time.Minute)
	return fmt.Sprintf("digest %016x", world.Digest())
}

func TestDigestIsReproducibleAcrossProcesses(t *testing.T) {
	const childEnvVar = "SIM_TEST_PRINT_DIGEST"
	digest := runRandomized(1)
	if os.Getenv(childEnvVar) != "" {
		fmt.Println(digest)
		return
	}
	if runRandomized(2) == digest {
		t.Error("two seeds produced the same digest")
	}
	for _, maxProcs := range []string{"1", "4"} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), childEnvVar+"=1", "GOMAXPROCS="+maxProcs)
		if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), digest) {
			t.Errorf("on %s cores: %v, %s; expected %s", maxProcs, err, output, digest)
		}
	}
}

func TestEventOrderAndHalt(t *testing.T) {
	world := sim.New(1)
	traceEvent := func(name string) func() { return func() { world.Trace("test", "event", name) } }
	world.After(2*time.Second, traceEvent("third"))
	world.After(time.Second, traceEvent("first"))
	world.After(time.Second, traceEvent("second"))
	world.After(time.Second, traceEvent("cancelled"))()
	world.After(3*time.Second, world.Halt)
	world.After(4*time.Second, traceEvent("after halt"))
	stepCount := 0
	world.AfterStep = func() { stepCount++ }
	world.RunFor(time.Hour)

	expected := []string{
		"    1.000000s test event: first", "    1.000000s test event: second", "    2.000000s test event: third",
	}
	if actual := world.Tail(10); !slices.Equal(actual, expected) || stepCount != 4 || world.Now() != 3*time.Second {
		t.Errorf("%d steps until %s: %q", stepCount, world.Now(), actual)
	}
}

func TestSkewAffectsOnlyWallClock(t *testing.T) {
	world := sim.New(1)
	skewed, unskewed := world.StartProcess("skewed"), world.StartProcess("unskewed")
	var firedAt time.Duration
	skewed.AfterFunc(time.Minute, func() { firedAt = skewed.Now() })
	skewed.Skew = time.Hour
	world.RunFor(2 * time.Minute)
	if offset := skewed.WallTime().Sub(unskewed.WallTime()); offset != time.Hour || firedAt != time.Minute {
		t.Errorf("%s ahead, fired at %s", offset, firedAt)
	}
}
