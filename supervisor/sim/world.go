// Package sim runs actor systems on one goroutine, in virtual time. A seed decides the order of everything, so a seed
// replays a run exactly.
package sim

import (
	"container/heap"
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/trestle/trestle/supervisor"
)

// maxTailLength is the number of trace entries that Tail can return.
const maxTailLength = 2048

// Epoch is the wall clock at the start of every world.
var Epoch = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

// World is the virtual clock and the random source that its processes share.
type World struct {
	// Rand is the run's only random source.
	Rand *rand.Rand
	// Host is created at the first StartProcess, unless it is set. A shared host keeps all of its worlds in memory.
	Host *supervisor.Host
	// AfterStep, if set, is called after every step.
	AfterStep func()

	now      time.Duration
	runnable []task
	events   eventQueue
	sequence uint64
	isHalted bool

	digest     uint64
	tail       [maxTailLength]traceEntry
	traceCount int
}

// task is one step. It is dropped if its process has crashed.
type task struct {
	process *Process
	run     func()
}

type event struct {
	task
	due      time.Duration
	sequence uint64
}

func (e *event) cancel() { e.run = nil }

type traceEntry struct {
	time                   time.Duration
	process, path, message string
}

// New returns an empty world.
func New(seed uint64) *World {
	return &World{Rand: rand.New(rand.NewPCG(seed, 0))}
}

// Now returns the virtual time since the world was created.
func (w *World) Now() time.Duration { return w.now }

// After runs fn as a step of its own once d has passed.
func (w *World) After(d time.Duration, fn func()) (cancel func()) {
	return w.schedule(d, task{run: fn}).cancel
}

func (w *World) schedule(d time.Duration, t task) *event {
	w.sequence++
	e := &event{t, w.now + max(d, 0), w.sequence}
	heap.Push(&w.events, e)
	return e
}

// runStep runs one turn, or one event that is due by limit, and reports whether there was one. An event that is due now
// races with the runnable actors; the clock advances only when none is left.
func (w *World) runStep(limit time.Duration) bool {
	choiceCount := len(w.runnable)
	if len(w.events) > 0 && (w.events[0].due <= w.now || choiceCount == 0 && w.events[0].due <= limit) {
		choiceCount++
	}
	if choiceCount == 0 || w.isHalted {
		return false
	}
	var next task
	if i, last := w.Rand.IntN(choiceCount), len(w.runnable)-1; i <= last {
		next, w.runnable[i] = w.runnable[i], w.runnable[last]
		w.runnable = w.runnable[:last]
	} else {
		e := heap.Pop(&w.events).(*event)
		next, w.now = e.task, e.due
	}
	if next.run != nil && (next.process == nil || !next.process.isCrashed) {
		next.run()
		if w.AfterStep != nil {
			w.AfterStep()
		}
	}
	return true
}

// RunFor runs everything that happens within d.
func (w *World) RunFor(d time.Duration) { w.RunUntil(d, func() bool { return false }) }

// RunUntil runs for at most d until done returns true, and reports whether it did.
func (w *World) RunUntil(d time.Duration, done func() bool) bool {
	for limit := w.now + d; !done(); {
		if !w.runStep(limit) {
			if !w.isHalted {
				w.now = max(w.now, limit)
			}
			return false
		}
	}
	return true
}

// Halt ends the run: no further step is taken.
func (w *World) Halt() { w.isHalted = true }

// Trace adds a line to the trace and its digest. Every turn is traced already.
func (w *World) Trace(process, path, message string) {
	const prime = 0x100000001b3
	w.tail[w.traceCount%maxTailLength] = traceEntry{w.now, process, path, message}
	w.traceCount++
	digest := (w.digest ^ uint64(w.now)) * prime
	for _, text := range [...]string{process, path, message} {
		for ; len(text) >= 8; text = text[8:] {
			digest = (bits.RotateLeft64(digest, 23) ^ binary.LittleEndian.Uint64([]byte(text[:8]))) * prime
		}
		for i := range len(text) {
			digest = (digest ^ uint64(text[i])) * prime
		}
	}
	w.digest = digest
}

// Digest returns a hash of the whole trace so far.
func (w *World) Digest() uint64 { return w.digest }

// Tail returns the last n lines of the trace, at most maxTailLength.
func (w *World) Tail(n int) (lines []string) {
	for i := max(w.traceCount-min(n, maxTailLength), 0); i < w.traceCount; i++ {
		e := w.tail[i%maxTailLength]
		lines = append(lines, fmt.Sprintf("%12.6fs %s %s: %s", e.time.Seconds(), e.process, e.path, e.message))
	}
	return lines
}

type eventQueue []*event

func (q eventQueue) Len() int      { return len(q) }
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *eventQueue) Push(e any)   { *q = append(*q, e.(*event)) }

func (q eventQueue) Less(i, j int) bool {
	return q[i].due < q[j].due || q[i].due == q[j].due && q[i].sequence < q[j].sequence
}

func (q *eventQueue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	*q = slices.Delete(*q, last, last+1)
	return e
}
