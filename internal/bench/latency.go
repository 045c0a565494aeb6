package bench

import (
	"time"

	"github.com/trestle/trestle/actors/harness"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/api"
	"github.com/trestle/trestle/internal/testbed"
)

// roundTripTime is added to every RPC call.
const roundTripTime = 50 * time.Millisecond

func measureLatency(r *suiteRun) {
	const requestCount, xgrRoundTrips = 11, 80
	// Only the startup scan runs, so only the request can trigger signing.
	f := r.newFixture(devnet.Options{}, testbed.Options{Intervals: newDisabledIntervals()})
	f.spawnWorkersAndWait()
	f.setFaults(provider.Faults{LatencyMillis: uint32(roundTripTime.Milliseconds())})
	for _, route := range []devnet.Route{f.Net.ERC20.ToHub, f.Net.ERC20.FromHub} {
		latencies, calls := make([]time.Duration, requestCount), make([]float64, requestCount)
		for i := range requestCount {
			sent, requestedNode := f.sendTransfer(route), f.Validators[i%len(f.Validators)]
			f.finalizeBlocks()
			calls[i] = f.countCalls(func() {
				startedAt := time.Now()
				abortOnError(requestedNode.Call(f.ctx, new(api.QuorumStatus), "xgr_requestILNQuorum",
					sent.Route, sent.MessageID, sent.Block))
				must(requestedNode.WaitForAttestation(f.ctx, sent, 0))
				latencies[i] = time.Since(startedAt)
				for _, node := range f.Validators {
					must(node.WaitForAttestation(f.ctx, sent, 0))
				}
			})
		}
		direction := route.Source.Name + " to " + route.Destination.Name
		r.report(Measurement{
			Description: "calls for a requested transfer, " + direction,
			Value:       median(calls),
			Unit:        "calls",
			Target:      20,
		})
		r.report(Measurement{
			Description: "request to attestation, median, " + direction,
			Value:       float64(median(latencies)) / float64(roundTripTime),
			Unit:        "round trips",
			Baseline:    xgrRoundTrips,
			Target:      10,
		})
	}

	result := harness.Run(harness.Options{Seed: 1, Validators: 4, Transfers: 2000, Duration: 4 * time.Hour, Calm: true})
	abortOnError(result.Err)
	r.report(Measurement{
		Description: "finality to attestation, mean, 30 s polls", Value: result.MeanWait.Seconds(), Unit: "s",
		Baseline: 18, Target: 4.5,
	})
}
