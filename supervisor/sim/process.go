package sim

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/trestle/trestle/supervisor"
)

// Process is one boot of one program: the platform of one actor system. After a crash, boot a new one.
type Process struct {
	// Skew is how far the process's wall clock is ahead. Changing it is a clock jump.
	Skew time.Duration
	// Jitter is the maximum random delay before an effect's work, and again before its result is delivered.
	Jitter time.Duration
	// BeforeTurn, if set, is called in every turn. It may panic, as the actor.
	BeforeTurn func(path, kind, message string)

	world            *World
	name             string
	bootedAt         time.Duration
	isCrashed        bool
	incarnationCount uint64
	// queues holds, for each busy effect queue, the effects that wait behind the running one.
	queues map[string][]func()
}

// StartProcess starts a process.
func (w *World) StartProcess(name string) *Process {
	if w.Host == nil {
		w.Host = supervisor.NewHost()
	}
	return &Process{Jitter: time.Millisecond, world: w, name: name, bootedAt: w.now, queues: map[string][]func(){}}
}

// Options returns the options that run a system in this process. onPanic is called for every panic, because supervision
// would otherwise hide a failed assertion.
func (p *Process) Options(onPanic func(path string, value any, stack []byte)) supervisor.Options {
	return supervisor.Options{Platform: p, Host: p.world.Host, OnPanic: onPanic,
		BeforeTurn: func(path, kind, message string) {
			p.world.Trace(p.name, path, message)
			if p.BeforeTurn != nil {
				p.BeforeTurn(path, kind, message)
			}
		}}
}

// Crash drops the process's turns, timers and effects. It is also how a simulated system ends: System.Stop would wait.
func (p *Process) Crash() { p.isCrashed = true }

// Schedule implements supervisor.Platform, as do the methods below.
func (p *Process) Schedule(turn func()) { p.world.runnable = append(p.world.runnable, task{p, turn}) }

// Throughput is one message per turn, so that every interleaving can occur.
func (*Process) Throughput() int { return 1 }

// Now returns the virtual time since the boot.
func (p *Process) Now() time.Duration { return p.world.now - p.bootedAt }

// WallTime returns the virtual wall clock, including Skew.
func (p *Process) WallTime() time.Time { return Epoch.Add(p.world.now + p.Skew) }

// AfterFunc sets a virtual timer.
func (p *Process) AfterFunc(d time.Duration, fn func()) func() {
	return p.scheduleEvent(d, fn).cancel
}

func (p *Process) scheduleEvent(d time.Duration, fn func()) *event {
	return p.world.schedule(d, task{p, fn})
}

// Rand returns the world's random source.
func (p *Process) Rand() *rand.Rand { return p.world.Rand }

// Incarnation returns the next number in sequence.
func (p *Process) Incarnation() uint64 {
	p.incarnationCount++
	return p.incarnationCount
}

// Close calls Crash.
func (p *Process) Close(context.Context) error {
	p.Crash()
	return nil
}

// Run makes an effect's work and the delivery of its result two events, so that a failure can fall between them.
func (p *Process) Run(effect supervisor.Effect, work func(context.Context) error, done func(error)) {
	start := func() {
		p.scheduleEvent(p.drawJitter(), func() {
			ctx := &effectContext{Context: context.Background()}
			err := work(ctx)
			if effect.Timeout > 0 && ctx.elapsed >= effect.Timeout {
				ctx.elapsed, err = effect.Timeout, context.DeadlineExceeded
			}
			p.scheduleEvent(ctx.elapsed+p.drawJitter(), func() {
				p.startNextEffect(effect.QueueKey)
				done(err)
			})
		})
	}
	if waiting, isBusy := p.queues[effect.QueueKey]; isBusy {
		p.queues[effect.QueueKey] = append(waiting, start)
		return
	}
	if effect.QueueKey != "" {
		p.queues[effect.QueueKey] = nil
	}
	start()
}

func (p *Process) startNextEffect(queueKey string) {
	if waiting := p.queues[queueKey]; len(waiting) > 0 {
		p.queues[queueKey] = waiting[1:]
		waiting[0]()
		return
	}
	delete(p.queues, queueKey)
}

func (p *Process) drawJitter() time.Duration {
	return time.Duration(p.world.Rand.Int64N(int64(p.Jitter) + 1))
}

type effectContext struct {
	context.Context
	elapsed time.Duration
}

type effectKey struct{}

// Value lets AddLatency find the effect behind a context that was derived from it.
func (c *effectContext) Value(key any) any {
	if key == (effectKey{}) {
		return c
	}
	return nil
}

// AddLatency adds d to the virtual duration of the effect that ctx belongs to. Fakes call it to model latency.
func AddLatency(ctx context.Context, d time.Duration) {
	if effect, isSimulated := ctx.Value(effectKey{}).(*effectContext); isSimulated {
		effect.elapsed += d
	}
}
