//go:build chaos

package chaos

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/trestle/trestle/internal/testbed"
)

func TestKills(t *testing.T) {
	t.Parallel()
	fx := newFixture(t, 4)
	mesh := fx.newProxyMesh()
	monitor := fx.startVoteMonitor()
	for _, node := range fx.Validators {
		mesh.startProcess(node)
	}
	fx.waitUntilReady()

	workload := fx.startWorkload(time.Second)
	clearProviderFaults := fx.injectProviderFaults(2 * time.Second)
	stopPartitions := runPeriodically(t, "partitions", selectByRunLength(3*time.Second, 8*time.Second),
		mesh.togglePartition)
	rotations := 0
	stopRotations := runPeriodically(
		t,
		"rotations",
		selectByRunLength(4*time.Second, 15*time.Second),
		func(ctx context.Context, rng randomSource) error {
			rotations++
			return workload.rotateSet(ctx, rng)
		},
	)

	rng, kills, fullOutages := newRandomSource("kills"), 0, 0
	targets := fx.Validators
	for round := 1; kills < selectByRunLength(15, 500) && !t.Failed(); round++ {
		switch {
		case round%10 == 5:
			time.Sleep(rng.drawDuration(4 * time.Second))
			targets = fx.Validators
			fullOutages++
		case rng.IntN(4) == 0: // Kill the same worker again, while it starts or recovers.
			time.Sleep(rng.drawDuration(500 * time.Millisecond))
			targets = targets[:1]
		default:
			time.Sleep(rng.drawDuration(4 * time.Second))
			targets = []*testbed.Node{pickRandom(rng, fx.Validators)}
		}
		for _, node := range targets {
			fx.assertRunning(node)
			fx.processes[node].Signal(os.Kill)
		}
		time.Sleep(rng.drawDuration(time.Second))
		for _, node := range targets {
			<-fx.processes[node].Exited()
			mesh.startProcess(node)
			kills++
		}
	}

	stopRotations()
	stopPartitions()
	mesh.reconnectAll()
	clearProviderFaults()
	t.Logf(
		"%d kills, %d full outages; %d rotations; %d partitions blocked %d writes; %d of %d transfers delivered",
		kills,
		fullOutages,
		rotations,
		mesh.partitions,
		mesh.blockedWrites,
		len(workload.listDelivered()),
		len(workload.listAll()),
	)
	if mesh.blockedWrites == 0 {
		t.Error("no partition blocked a write")
	}
	workload.finish()
	fx.waitUntilReady()
	monitor.verifyVotes(workload)
}
