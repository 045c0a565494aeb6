package bench

import (
	"time"

	"github.com/trestle/trestle/actors/harness/votecost"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

// The baselines. The call counts come from the code of XGR's worker v3.4.0. The CPU times were measured
// separately, in the unit that MeasureUnit returns.
const (
	xgrCallsToHub                  = 200
	xgrCallsFromHub                = 220
	xgrCallsPerUndeliveredTransfer = 160
	xgrCPUUnits                    = 100
	wormholeCPUUnits               = 1.4
	hyperlaneMebibytes             = 256
)

// minimalProvider supports no batches, block receipts or deployless calls.
var minimalProvider = provider.Faults{
	NoBatches: true, NoBlockReceipts: true, NoDeployless: true,
}

func measureVotes(r *suiteRun) {
	const frameCount = 16
	r.measureVoteCost("19 validators",
		votecost.Options{Validators: 19, Frames: frameCount}, Measurement{Baseline: wormholeCPUUnits, Target: 0.7})
	r.measureVoteCost("19 validators, one sending bad votes",
		votecost.Options{Validators: 19, Frames: frameCount, BadMember: true}, Measurement{Target: 1.5})
	r.measureVoteCost("19 validators, XITA frames only",
		votecost.Options{Validators: 19, Frames: frameCount / 2, XITA: true}, Measurement{Baseline: wormholeCPUUnits})
	r.measureVoteCost("4 validators", votecost.Options{Validators: 4, Frames: frameCount}, Measurement{})
}

func (r *suiteRun) measureVoteCost(committee string, options votecost.Options, measurement Measurement) {
	// The unit is timed again for each measurement, since a shared machine's speed drifts.
	cpu := must(votecost.Measure(r.ctx, options))
	measurement.Description, measurement.Value, measurement.Unit = "vote CPU per attestation, "+committee,
		cpu.Seconds()/MeasureUnit().Seconds(), "units"
	r.report(measurement)
}

// measureSingleTransfers compares a period with one transfer per second to an idle period of the same length.
func measureSingleTransfers(r *suiteRun) {
	const transferCount, sendInterval, drainTime = 10, time.Second, 3 * time.Second
	f := r.newFixture(devnet.Options{}, testbed.Options{Intervals: newScanOnlyIntervals()})
	f.spawnWorkersAndWait()
	toHub, fromHub := f.Net.ERC20.ToHub, f.Net.ERC20.FromHub
	sentCount := 0
	countPeriodCalls := func(count int, routes ...devnet.Route) float64 {
		return f.countCalls(func() {
			startedAt := time.Now()
			for i := range count {
				for _, route := range routes {
					f.sendTransfer(route)
					sentCount++
				}
				f.sleep(time.Until(startedAt.Add(time.Duration(i+1) * sendInterval)))
			}
			f.sleep(drainTime)
		})
	}
	measureRoute := func(description string, route devnet.Route, idleCalls float64, measurement Measurement) {
		measurement.Description, measurement.Value, measurement.Unit = "calls for a lone transfer, "+description,
			(countPeriodCalls(transferCount, route)-idleCalls)/transferCount, "calls"
		f.waitUntilAttested(sentCount)
		r.report(measurement)
	}
	countPeriodCalls(1, toHub, fromHub)
	idleCalls := countPeriodCalls(transferCount)
	measureRoute("spoke to hub", toHub, idleCalls, Measurement{Baseline: xgrCallsToHub, Target: 20})
	measureRoute("hub to spoke", fromHub, idleCalls, Measurement{Baseline: xgrCallsFromHub, Target: 20})
	f.setFaults(minimalProvider)
	countPeriodCalls(1, toHub, fromHub)
	measureRoute("spoke to hub, bare providers", toHub, idleCalls, Measurement{Baseline: xgrCallsToHub})
	measureRoute("hub to spoke, bare providers", fromHub, idleCalls, Measurement{Baseline: xgrCallsFromHub})
}

func measureBacklogs(r *suiteRun) {
	measureBacklog(r, "backlog of 2,000", 2000, provider.Faults{})
	r.runCleanups()
	measureBacklog(r, "backlog of 2,000, bare providers", 2000, minimalProvider)
}

// measureBacklog starts a committee with a backlog of count final transfers, half in each direction. It attributes all
// of the processes' resource use to them, including startup.
func measureBacklog(r *suiteRun, name string, count int, faults provider.Faults) {
	unit, intervals := MeasureUnit(), testbed.ShortIntervals()
	intervals.Retry = messages.DefaultIntervals().Retry
	f := r.newFixture(devnet.Options{}, testbed.Options{Intervals: intervals})
	sent := f.sendInBlocks(count, f.Net.ERC20.ToHub, f.Net.ERC20.FromHub)
	f.setFaults(faults)
	calls := f.countCalls(func() {
		f.spawnWorkers()
		f.waitUntilAttested(count)
	})
	usage := f.readUsage()
	measurements := []Measurement{
		{
			Description: "calls per transfer", Value: calls / float64(count), Unit: "calls",
			Baseline: xgrCallsToHub, Target: 2,
		},
		{
			Description: "process CPU per transfer", Value: usage.CPU.Seconds() / unit.Seconds() / float64(count),
			Unit: "units", Baseline: xgrCPUUnits, Target: 2,
		},
		{
			Description: "peak memory", Value: toMebibytes(usage.PeakResident), Unit: "MiB",
			Baseline: hyperlaneMebibytes, Target: 128,
		},
	}
	for _, measurement := range measurements {
		measurement.Description += ", " + name
		if faults == minimalProvider || count > 2000 {
			measurement.Target = 0
		}
		r.report(measurement)
	}
	if faults != minimalProvider {
		f.timeMethodsAndCommands(name, sent)
	}
}

// measureUndeliveredCalls counts the calls of one recheck of undelivered transfers, which runs every 30 s by default.
func measureUndeliveredCalls(r *suiteRun) {
	const count, description = 1000, "calls every 30 s while 1,000 transfers wait"
	countRecheckCalls := func(validatorCount int, period time.Duration, faults provider.Faults) float64 {
		defer r.runCleanups()
		intervals := newDisabledIntervals()
		intervals.Retry = period
		f := r.newFixture(devnet.Options{Validators: validatorCount}, testbed.Options{Intervals: intervals})
		f.sendInBlocks(count, f.Net.ERC20.FromHub)
		f.spawnWorkersAndWait()
		f.waitUntilAttested(count)
		f.setFaults(faults)
		f.countNextBurst() // The workers detect their providers' capabilities in the first burst.
		return f.countNextBurst()
	}
	baseline := float64(xgrCallsPerUndeliveredTransfer * count)
	r.report(Measurement{
		Description: description, Value: countRecheckCalls(4, 4*time.Second, provider.Faults{}), Unit: "calls",
		Baseline: baseline, Target: 20,
	})
	r.report(Measurement{
		Description: description + ", bare providers", Value: countRecheckCalls(1, 10*time.Second, minimalProvider),
		Unit: "calls", Baseline: baseline,
	})
}
