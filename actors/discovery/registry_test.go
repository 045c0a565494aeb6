package discovery_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

const maxSnapshotAge = 900_000 * ms

func TestSnapshotIsIntersectionWithLowerThreshold(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		a := f.getAuthorization(messages.RefreshAlways)
		f.expect(slices.Equal(a.Snapshot.Members, []common.Address{alice}) && a.Snapshot.Threshold == 1,
			"alice as the only member", a.Snapshot)
		f.expect(slices.Equal(a.Snapshot.Warnings, []string{"the Casper threshold, 1 of 2, is not a majority"}),
			"a warning", a.Snapshot)
		f.evm.list.Threshold, f.casper.list = 2, messages.RelayerList{
			Relayers: []common.Address{alice, bob, carol}, Threshold: 3,
		}
		a = f.getAuthorization(messages.RefreshAlways)
		f.expect(a.IsAuthorized(bob) && !a.IsAuthorized(carol) && a.Snapshot.Threshold == 2 &&
			a.Snapshot.Warnings == nil, "no warning", a.Snapshot)
	})
}

func TestPartialRefreshIsDiscarded(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		before := f.getAuthorization(messages.RefreshAlways).Snapshot
		f.evm.list.Relayers, f.casper.isDown = []common.Address{carol}, true
		a := f.getAuthorization(messages.RefreshAlways)
		f.expect(a.Snapshot == before && len(a.Failures) == 1, "the old snapshot and a failure", a)
	})
}

func TestTwoDiscoveriesShareOneDeadline(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.casper.latency = 10 * s
		f.startDiscovery(messages.SpokeToHub)
		f.runUntil(30 * s).startDiscovery(messages.HubToSpoke)
		f.runUntil(200*s).expectRefreshes(0, 60*s, 120*s, 180*s)
		f.expect(slices.Equal(f.peer.proofTimes, []time.Duration{
			10 * s, 30 * s, 70 * s, 90 * s, 130 * s, 150 * s, 190 * s,
		}),
			"each discovery on its own timer", f.peer.proofTimes)
	})
}

func TestOnlyRefreshMovesDeadline(t *testing.T) {
	for _, mode := range []messages.RefreshMode{messages.RefreshOnIngress, messages.RefreshAlways} {
		for _, delay := range []time.Duration{0, 17 * s, 23 * s} {
			runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
				f.casper.latency, f.peer.latency = 2*s, delay
				f.startDiscovery(messages.SpokeToHub)
				f.runUntil(59 * s).casper.isDown = mode == messages.RefreshOnIngress
				f.runUntil(65 * s).casper.isDown = false
				f.getAuthorization(mode)
				f.runUntil(200*s).expectRefreshes(0, 60*s, 65*s, 125*s, 185*s)
				f.expect(slices.Contains(f.peer.proofTimes, 62*s), "a challenge at 62s", f.peer.proofTimes)
			})
		}
	}
}

func TestInvalidationFailsRefreshAndKeepsDeadline(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.casper.latency, f.peer.latency = 10*s, 17*s
		f.startDiscovery(messages.SpokeToHub)
		f.runUntil(55 * s).startDiscovery(messages.HubToSpoke) // Its challenge ends after the refresh.
		waiter := f.runUntil(60 * s).getAuthorization(messages.RefreshIfDue)
		f.runUntil(65 * s).invalidateRegistry()
		f.expect(f.getDeadline() == 120*s && waiter.at < 0, "the timer set, and the request pending",
			f.getDeadline(), waiter)
		f.runUntil(119 * s)
		f.expect(waiter.at == 70*s && errors.Is(waiter.err, messages.ErrInvalidated), "a failure once the reads end",
			waiter)
		f.expect(f.getAuthorization(messages.RefreshNever).Snapshot == nil, "nothing published")
		f.runUntil(130*s).expectRefreshes(0, 60*s, 120*s)
		f.expect(f.getAuthorization(messages.RefreshNever).IsAuthorized(alice), "a new snapshot")
	})
}

func TestStaleRefreshDoesNotEndCurrentRefresh(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.casper.latency = 10 * s
		old := f.getAuthorization(messages.RefreshAlways)
		f.runUntil(5 * s).invalidateRegistry()
		first := f.getAuthorization(messages.RefreshAlways)
		second := f.runUntil(12 * s).getAuthorization(messages.RefreshAlways)
		f.runUntil(30*s).expectRefreshes(0, 5*s)
		f.expect(old.err != nil && first.at == 15*s && second.at == 15*s && second.IsAuthorized(alice),
			"one new refresh", old, first, second)
	})
}

func TestWaitersAreAnsweredAfterBothReads(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.casper.isDown, f.evm.latency = true, 9*s
		waiters := []*authorizationResult{
			f.getAuthorization(messages.RefreshAlways), f.getAuthorization(messages.RefreshOnIngress),
			f.runUntil(3 * s).getAuthorization(messages.RefreshAlways),
		}
		f.runUntil(20 * s).expectRefreshes(0)
		for _, a := range waiters {
			f.expect(a.at == 9*s && !a.IsServing() && len(a.Failures) == 1, "the failure at 9s", a)
		}
	})
}

func TestSlowRefreshDelaysNext(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.casper.latency = 130 * s
		f.startDiscovery(messages.SpokeToHub)
		f.casper.latency = s
		f.runUntil(260*s).expectRefreshes(0, 130*s, 190*s, 250*s)
	})
}

func TestIngressRetriesAreRateLimited(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.startDiscovery(messages.SpokeToHub)
		f.casper.isDown = true
		for elapsed := time.Duration(0); elapsed <= 125*s; elapsed += 500 * ms {
			a := f.runUntil(elapsed).getAuthorization(messages.RefreshOnIngress)
			f.expect(a.at == elapsed && a.IsAuthorized(alice), "an immediate reply from the snapshot", a)
		}
		f.expectRefreshes(0, 60*s, 65*s, 75*s, 95*s, 115*s)
	})
}

func TestIngressWaitersAreBounded(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.casper.latency = 10 * s
		var last *authorizationResult
		for range 257 {
			last = f.getAuthorization(messages.RefreshOnIngress)
		}
		forced := f.getAuthorization(messages.RefreshAlways)
		f.runUntil(10*s).expect(errors.Is(last.err, supervisor.ErrBusy) && forced.IsServing(),
			"only the request above the limit rejected", last, forced)
	})
}

func TestDeadlineFollowsHolders(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.startDiscovery(messages.SpokeToHub)
		f.startDiscovery(messages.HubToSpoke)
		f.runUntil(10 * s).crashActor(inbound)
		f.expect(f.getDeadline() == 60*s, "the deadline kept by the remaining holder", f.getDeadline())
		f.runUntil(20 * s).crashActor(outbound)
		f.expect(f.getDeadline() == 0, "no deadline", f.getDeadline())
		delete(f.crashingPaths, outbound)
		f.runUntil(21*s).expect(f.getDeadline() == 60*s, "the same deadline", f.getDeadline())

		f.runUntil(70 * s).crashActor(outbound)
		f.runUntil(300*s).expectRefreshes(0, 60*s)
		delete(f.crashingPaths, outbound)
		f.world.RunUntil(time.Minute, func() bool { return f.getStatus(outbound).State == supervisor.StateRunning })
		restarted := f.world.Now()
		f.runUntil(restarted).expectRefreshes(0, 60*s, restarted)
	})
}

func TestRestartKeepsDeadlineAndSnapshot(t *testing.T) {
	for _, path := range []string{registryPath, "root/scheduler"} {
		runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
			f.startDiscovery(messages.SpokeToHub)
			f.runUntil(20 * s).crashActor(path)
			delete(f.crashingPaths, path)
			a := f.runUntil(21 * s).getAuthorization(messages.RefreshNever)
			f.expect(f.getStatus(path).Restarts == 1 && f.getDeadline() == 60*s && a.IsAuthorized(alice) &&
				a.AgeMs == 21_000, "the same deadline and snapshot", a)
			f.runUntil(130*s).expectRefreshes(0, 60*s, 120*s)
		})
	}
}

func TestSnapshotMaxAgeIsInclusive(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.casper.latency = 10 * s
		f.startDiscovery(messages.SpokeToHub)
		f.expect(!f.runUntil(10*s-ms).getAuthorization(messages.RefreshNever).IsAuthorized(alice),
			"no authorization before the first success")
		f.casper.isDown = true
		a := f.runUntil(10*s + maxSnapshotAge).getAuthorization(messages.RefreshNever)
		f.expect(a.IsAuthorized(alice) && a.AgeMs == 900_000, "authorization at the maximum age", a)
		a = f.runUntil(10*s + maxSnapshotAge + ms).getAuthorization(messages.RefreshNever)
		f.expect(!a.IsAuthorized(alice) && a.IsExpired && a.AgeMs == 900_001,
			"no authorization above the maximum age", a)
		f.casper.isDown = false
		a = f.runUntil(930 * s).getAuthorization(messages.RefreshOnIngress)
		f.runUntil(940*s).expect(a.at == 940*s && a.IsAuthorized(alice) && a.AgeMs == 0,
			"ingress to wait for the recovery", a)
	})
	runWithSeeds(t, 0, func(f *fixture) {
		f.getAuthorization(messages.RefreshAlways)
		f.expect(f.runUntil(1000*time.Hour).getAuthorization(messages.RefreshNever).IsAuthorized(alice), "no limit")
	})
}

func TestRequestBeforeFirstHolderTriggersRefresh(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		a := f.getAuthorization(messages.RefreshIfDue)
		f.runUntil(10 * s).startDiscovery(messages.SpokeToHub)
		f.runUntil(70*s).expectRefreshes(0, 60*s)
		f.expect(a.IsAuthorized(alice), "a snapshot", a)
	})
}
