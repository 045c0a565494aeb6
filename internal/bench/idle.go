package bench

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/testbed"
)

const (
	idleCallsTarget  = 6
	idleMemoryTarget = 64
)

// singleValidator is one validator on chains whose block time is just short enough that the hub's head never counts as
// stale.
var singleValidator = devnet.Options{Validators: 1, BlockTime: 10 * time.Second}

// measureIdle measures one idle validator for each of routeCounts, the number of routes per direction on one spoke.
func measureIdle(r *suiteRun, routeCounts ...int) {
	const durationSeconds = 10
	for _, routeCount := range routeCounts {
		f := r.newFixture(singleValidator, testbed.Options{Intervals: newScanOnlyIntervals()})
		if routeCount > 1 {
			must(f.Net.AddRoutes(f.ctx, devnet.RoutePairSpec{Spoke: f.Net.Alpha.Name, Collateral: big.NewInt(1)},
				routeCount-1))
		}
		label := fmt.Sprint("routes each way: ", routeCount)
		f.finalizeBlocks()
		f.spawnWorkersAndWait()
		f.killWorkers()
		f.measureStartup(label)

		before := f.readUsage()
		for range durationSeconds {
			f.finalizeBlocks()
			f.sleep(time.Second)
		}
		after := f.readUsage()
		r.report(Measurement{
			Description: "idle CPU, one scan per second, " + label,
			Value:       toMilliseconds(after.CPU-before.CPU) / durationSeconds,
			Unit:        "ms/s",
		})
		r.report(Measurement{
			Description: "idle memory, " + label,
			Value:       toMebibytes(after.Resident),
			Unit:        "MiB",
			Baseline:    hyperlaneMebibytes,
		})
		r.report(Measurement{
			Description: "idle calls per spoke and scan, " + label,
			Value:       f.countScanCalls(f.Net.Alpha, f.finalizeBlocks),
			Unit:        "calls",
			Target:      idleCallsTarget,
		})
		f.timeStatusEndpoints(label)
		r.runCleanups()
	}
}

// measureMaintenanceCalls counts an idle validator's other periodic calls.
func measureMaintenanceCalls(r *suiteRun) {
	reportCalls := func(description string, value, target float64) {
		r.report(Measurement{Description: description, Value: value, Unit: "calls", Target: target})
	}
	intervals := newScanOnlyIntervals()
	intervals.HubScan = intervals.SpokeScan
	f := r.newFixture(singleValidator, testbed.Options{Intervals: intervals})
	f.spawnWorkersAndWait()
	baselineCalls := f.countScanCalls(f.Net.Alpha, func() {})
	reportCalls("idle calls per spoke and scan, no new final block", baselineCalls, idleCallsTarget)
	f.Net.Alpha.Providers[1].Set(provider.Faults{Lag: 1})
	reportCalls("idle calls per spoke and scan, the providers' heads differ",
		f.countScanCalls(f.Net.Alpha, f.finalizeBlocks), idleCallsTarget)
	reportCalls("idle calls per scan of the hub", f.countScanCalls(f.Net.Hub, f.finalizeBlocks), 0)
	r.runCleanups()

	intervals.Maintenance = intervals.SpokeScan / 2
	f = r.newFixture(singleValidator, testbed.Options{Intervals: intervals})
	f.spawnWorkersAndWait()
	reportCalls("calls per probe of a spoke's three providers",
		f.countScanCalls(f.Net.Alpha, func() {})-baselineCalls, 0)
	r.runCleanups()

	intervals = newDisabledIntervals()
	intervals.Membership = 3 * time.Second
	f = r.newFixture(devnet.Options{}, testbed.Options{Intervals: intervals})
	f.spawnWorkersAndWait()
	const rounds = 6 // Report a mean, because a cached read can be reused by the next round.
	var total float64
	for range rounds {
		total += f.countNextBurst()
	}
	reportCalls("calls per round of membership, the hub and two spokes", total/rounds, 0)
	r.runCleanups()

	f = r.newFixture(devnet.Options{}, testbed.Options{})
	f.spawnWorkersAndWait()
	f.sleep(15 * time.Second)
	r.report(Measurement{
		Description: "idle memory, 4 validators", Value: toMebibytes(f.readUsage().Resident), Unit: "MiB",
		Baseline: hyperlaneMebibytes, Target: idleMemoryTarget,
	})
}

// countScanCalls returns the maximum number of calls to chain's endpoints between the ends of two consecutive polls. It
// calls betweenPolls after each poll.
func (f *fixture) countScanCalls(chain *devnet.Chain, betweenPolls func()) float64 {
	const scanCount = 5
	waitForPoll := func() {
		lastPolledAt := must(f.fetchSourceSummary(chain)).PolledAt
		abortOnError(testbed.WaitUntil(f.ctx, "a poll", func() error {
			source, err := f.fetchSourceSummary(chain)
			if err == nil && (source.PolledAt.Equal(lastPolledAt) || !source.IsCaughtUp) {
				return errors.New("no new poll has reached the final block")
			}
			return err
		}))
	}
	waitForPoll()
	counts := make([]int, scanCount)
	for i := range counts {
		f.Net.ResetCalls()
		betweenPolls()
		waitForPoll()
		for _, p := range chain.Providers {
			counts[i] += p.Calls().Total()
		}
	}
	return float64(slices.Max(counts))
}
