package kv

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// The depth is the number of overlapping tables. A compaction holds one block, and so at least one value, of each.
const (
	maxDepth             = 500
	minDepth             = 4
	mergeMemory          = 64 << 20
	throttlePollInterval = 5 * time.Millisecond
)

// compactor is a pebble.CompactionScheduler that runs one compaction at a time, and none before start. With Pebble's
// default scheduler, Open waits for the compactions that it triggers, which take longer as the store grows.
type compactor struct {
	db                    pebble.DBForCompaction
	requested, done, quit chan struct{}
	running               sync.WaitGroup
	// pendingRequests counts Pebble's requests whose compactions have not ended.
	pendingRequests atomic.Int32
}

func newCompactor() *compactor {
	return &compactor{requested: make(chan struct{}, 1), done: make(chan struct{}, 1), quit: make(chan struct{})}
}

// start runs compactions until failed is closed. Later ones could only fail, and Pebble retries those without delay.
func (c *compactor) start(failed <-chan struct{}) {
	c.running.Go(func() {
		for next := c.requested; ; {
			select {
			case <-c.quit:
				return
			case <-failed:
				return
			case <-next:
			}
			next = c.requested
			if c.db.Schedule(c) {
				next = c.done
			} else {
				c.pendingRequests.Add(-1)
			}
		}
	})
}

func (c *compactor) Register(_ int, db pebble.DBForCompaction) { c.db = db }

func (c *compactor) Unregister() {
	close(c.quit)
	c.running.Wait()
}

func (c *compactor) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	c.pendingRequests.Add(1)
	select {
	case c.requested <- struct{}{}:
	default:
		c.pendingRequests.Add(-1)
	}
	return false, nil
}

func (c *compactor) Done() { c.done <- struct{}{} }

func (*compactor) UpdateGetAllowedWithoutPermission()                {}
func (*compactor) Started()                                          {}
func (*compactor) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*compactor) CumulativeStats(pebble.CompactionGrantHandleStats) {}

// measureDepth returns the number of overlapping flushed tables, counting the memtables that are queued for a flush.
func (inst *instance) measureDepth() int {
	metrics := inst.db.Metrics()
	return int(metrics.Levels[0].Sublevels) + int(metrics.MemTable.Count) - 1
}

// isCompactionPending reports whether a flush or compaction may still reduce the depth. Pebble leaves a few tables and
// memtables unmerged until more is written.
func (inst *instance) isCompactionPending() bool {
	// A flush requests a compaction when it ends.
	return inst.db.Metrics().Flush.NumInProgress > 0 || inst.compactor.pendingRequests.Load() > 0
}

// throttleWrite delays a write of size bytes until one compaction could merge the flushed tables within mergeMemory. It
// replaces Pebble's write stall, which ignores the size of values, and never ends if compactions fail.
func (inst *instance) throttleWrite(size, largestValue int) {
	inst.largestValue = max(inst.largestValue, largestValue)
	inst.bytesSinceThrottle += uint64(size)
	if inst.bytesSinceThrottle < inst.options.MemTableSize {
		return
	}
	inst.bytesSinceThrottle = 0
	depthLimit := min(max(inst.mergeMemory/max(inst.largestValue, 1), minDepth), maxDepth)
	for inst.measureDepth() >= depthLimit && inst.isCompactionPending() {
		select {
		case <-inst.latchFS.failed:
			return
		case <-time.After(throttlePollInterval):
		}
	}
}
