package p2p

import (
	"context"
	"sync"

	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"google.golang.org/protobuf/proto"
)

const (
	maxBacklog      = 1024
	maxBacklogBytes = 4 << 20
)

// backlog tracks the messages that await validation. Gossipsub reads as fast as peers write and drops what its queue
// cannot hold, so reads block while the backlog is full. That applies backpressure to the sender.
type backlog struct {
	ctx         context.Context
	mu          sync.Mutex
	hasCapacity sync.Cond
	sizes       map[*pb.Message]int
	bytes       int
}

func newBacklog(ctx context.Context) *backlog {
	b := &backlog{ctx: ctx, sizes: map[*pb.Message]int{}}
	b.hasCapacity.L = &b.mu
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.hasCapacity.Broadcast()
	})
	return b
}

func (b *backlog) add(m *pb.Message) {
	size := proto.Size(m)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sizes[m] = size
	b.bytes += size
}

// remove releases the capacity that m holds. It is idempotent.
func (b *backlog) remove(m *pb.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bytes -= b.sizes[m]
	delete(b.sizes, m)
	// All readers wake together, at the low-water mark, so that each gets a share of the capacity.
	if len(b.sizes) <= maxBacklog/2 && b.bytes <= maxBacklogBytes/2 {
		b.hasCapacity.Broadcast()
	}
}

// waitForCapacity blocks while the backlog is full, or until its context ends.
func (b *backlog) waitForCapacity() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for (len(b.sizes) >= maxBacklog || b.bytes >= maxBacklogBytes) && b.ctx.Err() == nil {
		b.hasCapacity.Wait()
	}
}
