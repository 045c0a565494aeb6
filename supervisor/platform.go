package supervisor

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Platform is all that differs between production and simulation: dispatcher, clock, effect runner and random source.
type Platform interface {
	// Schedule runs a mailbox's turn, which handles at most Throughput messages.
	Schedule(turn func())
	Throughput() int

	Now() time.Duration
	WallTime() time.Time
	AfterFunc(d time.Duration, fn func()) (cancel func())

	// Run runs work and then calls done, both asynchronously.
	Run(effect Effect, work func(context.Context) error, done func(error))
	// Close cancels the effects and waits for those that have begun.
	Close(ctx context.Context) error

	// Rand may be used from any turn.
	Rand() *rand.Rand
	// Incarnation returns a number that it has never returned before.
	Incarnation() uint64
}

// maxIdleWorkers bounds the goroutines that wait for a turn. Reusing them avoids stack growth, which costs more than
// most turns.
const maxIdleWorkers = 16

// realPlatform is the production platform: goroutines and the real clock.
type realPlatform struct {
	startedAt        time.Time
	rand             *rand.Rand
	incarnationCount atomic.Uint64
	ctx              context.Context
	cancel           context.CancelFunc
	runningEffects   sync.WaitGroup
	turns            chan func()
	idleWorkerCount  atomic.Int32

	mu sync.Mutex
	// queueTails holds, for each busy effect queue, a channel that is closed when its last effect ends.
	queueTails map[string]chan struct{}
}

type globalSource struct{}

func (globalSource) Uint64() uint64 { return rand.Uint64() }

func newRealPlatform() *realPlatform {
	p := &realPlatform{startedAt: time.Now(), rand: rand.New(globalSource{}), queueTails: map[string]chan struct{}{}}
	p.turns = make(chan func())
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Schedule never queues turn, so a blocked actor delays no other.
func (p *realPlatform) Schedule(turn func()) {
	select {
	case p.turns <- turn:
	default:
		go p.runWorker(turn)
	}
}

func (p *realPlatform) runWorker(turn func()) {
	for ; turn != nil; turn = p.waitForTurn() {
		turn()
	}
}

// waitForTurn returns the next turn, or nil if maxIdleWorkers goroutines are already waiting or the system has stopped.
func (p *realPlatform) waitForTurn() (turn func()) {
	if p.idleWorkerCount.Add(1) <= maxIdleWorkers {
		select {
		case turn = <-p.turns:
		case <-p.ctx.Done():
		}
	}
	p.idleWorkerCount.Add(-1)
	return turn
}

func (*realPlatform) Throughput() int       { return 256 }
func (p *realPlatform) Now() time.Duration  { return time.Since(p.startedAt) }
func (*realPlatform) WallTime() time.Time   { return time.Now().Round(0) }
func (p *realPlatform) Rand() *rand.Rand    { return p.rand }
func (p *realPlatform) Incarnation() uint64 { return p.incarnationCount.Add(1) }

func (*realPlatform) AfterFunc(d time.Duration, fn func()) func() {
	t := time.AfterFunc(d, fn)
	return func() { t.Stop() }
}

func (p *realPlatform) Run(effect Effect, work func(context.Context) error, done func(error)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return
	}
	predecessor, finished := p.queueTails[effect.QueueKey], make(chan struct{})
	if effect.QueueKey != "" {
		p.queueTails[effect.QueueKey] = finished
	}
	p.runningEffects.Go(func() {
		if predecessor != nil {
			<-predecessor
		}
		ctx, cancel := p.ctx, func() {}
		if effect.Timeout > 0 {
			ctx, cancel = context.WithTimeout(ctx, effect.Timeout)
		}
		// Work that is still queued at Close is dropped, as in a crash: a queue may hold seconds of it.
		if predecessor == nil || p.ctx.Err() == nil {
			done(work(ctx))
		}
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		close(finished)
		if p.queueTails[effect.QueueKey] == finished {
			delete(p.queueTails, effect.QueueKey)
		}
	})
}

func (p *realPlatform) Close(ctx context.Context) error {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	finished := make(chan struct{})
	go func() { p.runningEffects.Wait(); close(finished) }()
	return waitForClose(ctx, finished)
}

func waitForClose(ctx context.Context, finished <-chan struct{}) error {
	select {
	case <-finished:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("timed out waiting for the actors to stop: %w", ctx.Err())
	}
}
