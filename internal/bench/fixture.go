package bench

import (
	"cmp"
	"fmt"
	"math/big"
	"os"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

// disabledInterval is longer than any measurement.
const disabledInterval = 12 * time.Hour

var recipient = common.Address{0xbe}

// fixture is a devnet and a committee of real processes.
type fixture struct {
	*suiteRun
	*testbed.Environment
	processes []*testbed.Process
}

// newScanOnlyIntervals disables the slow loops, which would overlap some measurements and not others.
func newScanOnlyIntervals() messages.Intervals {
	intervals := testbed.ShortIntervals()
	intervals.Health, intervals.Local = messages.DefaultIntervals().Health, messages.DefaultIntervals().Local
	intervals.Discovery, intervals.Membership, intervals.Retry, intervals.Maintenance = disabledInterval,
		disabledInterval, disabledInterval, disabledInterval
	return intervals
}

// newDisabledIntervals also disables all scans except the one at startup.
func newDisabledIntervals() messages.Intervals {
	intervals := newScanOnlyIntervals()
	intervals.HubScan, intervals.SpokeScan = disabledInterval, disabledInterval
	return intervals
}

func (r *suiteRun) newFixture(network devnet.Options, options testbed.Options) *fixture {
	dir := must(os.MkdirTemp("", "trestle-bench-"))
	r.cleanups = append(r.cleanups, func() { _ = os.RemoveAll(dir) }) // A failed cleanup invalidates no measurement.
	net := must(devnet.Start(network))
	r.cleanups = append(r.cleanups, func() { _ = net.Close() }) // The error is ignored for the same reason.
	f := &fixture{suiteRun: r, Environment: must(testbed.New(dir, net, options))}
	f.setFaults(provider.Faults{})
	return f
}

func (f *fixture) spawnWorkers() {
	f.processes = nil
	for _, node := range f.Validators {
		process := must(node.StartProcess(f.binary))
		f.processes, f.cleanups = append(f.processes, process), append(f.cleanups, process.Kill)
	}
}

func (f *fixture) spawnWorkersAndWait() {
	f.spawnWorkers()
	abortOnError(testbed.WaitUntilReady(f.ctx, f.Validators...))
}

// measureStartup starts the stopped committee, and reports the time and CPU until it is ready and has no gaps.
func (f *fixture) measureStartup(label string) {
	startedAt := time.Now()
	f.spawnWorkersAndWait()
	f.report(Measurement{
		Description: "start until ready, " + label, Value: toMilliseconds(time.Since(startedAt)), Unit: "ms",
	})
	f.report(Measurement{
		Description: "the worker's CPU until then, " + label, Value: toMilliseconds(f.readUsage().CPU), Unit: "ms",
	})
}

// killWorkers kills the processes, so that the next start has a write-ahead log to replay.
func (f *fixture) killWorkers() {
	for _, process := range f.processes {
		process.Kill()
	}
}

// setFaults sets the faults of all providers. The hub's providers always lack eth_getBlockReceipts, as XGR's node does.
func (f *fixture) setFaults(faults provider.Faults) {
	for _, chain := range f.Net.Chains {
		chainFaults := faults
		chainFaults.NoBlockReceipts = chainFaults.NoBlockReceipts || chain == f.Net.Hub
		for _, p := range chain.Providers {
			p.Set(chainFaults)
		}
	}
}

// countCalls returns the mean number of RPC calls per validator while action runs.
func (f *fixture) countCalls(action func()) float64 {
	f.Net.ResetCalls()
	action()
	return float64(f.Net.Calls().Total()) / float64(len(f.Validators))
}

// countNextBurst returns countCalls for the next iteration of the only enabled loop, which is delimited by one second
// without calls.
func (f *fixture) countNextBurst() float64 {
	waitUntilIdle := func(minCalls int) {
		lastTotal, changedAt := 0, time.Now()
		abortOnError(testbed.WaitUntil(f.ctx, "a pause in the calls", func() error {
			if total := f.Net.Calls().Total(); total != lastTotal {
				lastTotal, changedAt = total, time.Now()
			}
			if lastTotal < minCalls || time.Since(changedAt) < time.Second {
				return fmt.Errorf("%d calls so far", lastTotal)
			}
			return nil
		}))
	}
	waitUntilIdle(0)
	return f.countCalls(func() { waitUntilIdle(1) })
}

// fetchSourceSummary returns the first validator's scan state for chain.
func (f *fixture) fetchSourceSummary(chain *devnet.Chain) (messages.SourceSummary, error) {
	status, err := f.Validators[0].FetchStatus(f.ctx)
	for _, network := range status.Networks {
		if network.Name == chain.Name {
			return network.Source, nil
		}
	}
	return messages.SourceSummary{}, cmp.Or(err, fmt.Errorf("the status lacks %s", chain.Name))
}

// finalizeBlocks mines on every chain until all existing blocks are final.
func (f *fixture) finalizeBlocks() { abortOnError(f.Net.Finalize()) }

func (f *fixture) sendTransfer(route devnet.Route) devnet.SentTransfer {
	return must(route.Send(f.ctx, recipient, big.NewInt(1)))
}

// sendInBlocks sends count transfers, 20 per block, and finalizes them.
func (f *fixture) sendInBlocks(count int, routes ...devnet.Route) (sent []devnet.SentTransfer) {
	for i := 0; len(sent) < count; i++ {
		sent = append(sent, must(routes[i%len(routes)].SendMany(f.ctx, recipient, big.NewInt(1), 20))...)
	}
	f.finalizeBlocks()
	return sent
}

// waitUntilAttested waits until every validator has attested count undelivered transfers.
func (f *fixture) waitUntilAttested(count int) {
	for _, node := range f.Validators {
		for attested, startedAt := 0, time.Now(); attested < count; {
			if time.Since(startedAt) > 10*time.Minute {
				abortOnError(fmt.Errorf("%s attested only %d of %d transfers", node.Name, attested, count))
			}
			// A status request costs the worker CPU time, so the poll interval is long.
			f.sleep(250 * time.Millisecond)
			status, _ := node.FetchStatus(f.ctx) // It fails until the worker listens, which counts as no attestations.
			attested = 0
			for _, network := range status.Networks {
				attested += network.TransferCounts.Undelivered - network.TransferCounts.Unattested
			}
		}
	}
}

// readUsage returns the validators' mean CPU time and maximum memory.
func (f *fixture) readUsage() (combined testbed.Usage) {
	for _, process := range f.processes {
		usage := must(process.ReadUsage())
		combined.CPU += usage.CPU / time.Duration(len(f.processes))
		combined.Resident = max(combined.Resident, usage.Resident)
		combined.PeakResident = max(combined.PeakResident, usage.PeakResident)
	}
	return combined
}
