package p2p

import (
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// BenchmarkCommittee has every member of a fully connected committee vote on the same transfers, and reports the gossip
// CPU time per member and transfer. A long -benchtime can exceed the rate limits.
func BenchmarkCommittee(b *testing.B) {
	const transfers = 64
	for _, size := range []int{4, 19} {
		for _, kind := range []string{"compact", "XITA"} {
			b.Run(fmt.Sprint(size, " members, ", kind), func(b *testing.B) {
				var undelivered sync.WaitGroup
				nodes := newFullMesh(b, size, func(c *Config, _ *timing) {
					c.Deliver = func(inbound messages.InboundFrames) bool {
						undelivered.Add(-len(inbound.Frames))
						return true
					}
					c.Shed = func(reason string) { panic("shed: " + reason) }
				})
				start := readCPUTime()
				for b.Loop() {
					undelivered.Add(size * (size - 1) * transfers)
					for _, node := range nodes {
						if kind == "compact" {
							assertEqual(
								b,
								node.PublishVotes(b.Context(), slices.Repeat([]xita.Vote{node.newVote(0)}, transfers)),
								nil,
							)
						} else {
							node.publish(b, slices.Repeat([]xita.Frame{node.newVote(0)}, transfers)...)
						}
					}
					undelivered.Wait()
				}
				b.ReportMetric(
					float64((readCPUTime()-start).Microseconds())/float64(b.N*size*transfers),
					"cpu-µs/transfer",
				)
			})
		}
	}
}

func newFullMesh(b *testing.B, size int, configure option) (nodes []*testNode) {
	var members []common.Address
	for range size {
		node := newTestNode(b, configure, withPeers(nodes...))
		for _, other := range nodes {
			waitForSubscriptions(b, node, other)
		}
		nodes, members = append(nodes, node), append(members, node.address)
	}
	for _, node := range nodes {
		node.SetMembers(members)
	}
	time.Sleep(1500 * time.Millisecond) // a heartbeat, at which gossipsub's meshes form
	return nodes
}

func readCPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
