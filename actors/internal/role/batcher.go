package role

import (
	"github.com/trestle/trestle/supervisor"
)

// Batcher merges the items that are added in one turn, or while maxParallel batches are in progress, into one batch. It
// never delays an item while fewer are in progress.
type Batcher[T any] struct {
	ctx              *supervisor.Context
	batchSize        int
	freeSlots        int
	processBatch     func(batch []T, onDone func())
	queue            []T
	isFlushScheduled bool
}

// NewBatcher returns a Batcher that passes at most batchSize items to each call of processBatch, with at most
// maxParallel batches in progress. processBatch must call onDone exactly once.
func NewBatcher[T any](
	ctx *supervisor.Context, batchSize, maxParallel int, processBatch func(batch []T, onDone func()),
) *Batcher[T] {
	return &Batcher[T]{ctx: ctx, batchSize: batchSize, freeSlots: maxParallel, processBatch: processBatch}
}

// Add queues items. The caller must bound the queue's length.
func (b *Batcher[T]) Add(items ...T) {
	b.queue = append(b.queue, items...)
	if b.isFlushScheduled || b.freeSlots == 0 || len(b.queue) == 0 {
		return
	}
	b.isFlushScheduled = true
	b.ctx.Defer(b.flush)
}

// Resize sets the maximum size of later batches.
func (b *Batcher[T]) Resize(batchSize int) { b.batchSize = batchSize }

// QueuedCount returns the number of queued items that are in no batch yet.
func (b *Batcher[T]) QueuedCount() int { return len(b.queue) }

func (b *Batcher[T]) flush() {
	b.isFlushScheduled = false
	for b.freeSlots > 0 && len(b.queue) > 0 {
		count := min(b.batchSize, len(b.queue))
		batch := b.queue[:count:count]
		b.queue = b.queue[count:]
		if len(b.queue) == 0 {
			b.queue = nil
		}
		b.freeSlots--
		b.processBatch(batch, func() {
			b.freeSlots++
			b.Add()
		})
	}
}
