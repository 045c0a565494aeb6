package mainnet

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

// The targets, which are the same in both forms.
const (
	maxLatency           = time.Minute
	maxThrottledFraction = 0.02
	// warmUpDuration is the time after the start in which HTTP 429 does not count.
	warmUpDuration = time.Minute
)

const (
	probeInterval     = 8 * time.Second
	transfersPerBlock = 20
	// latencyResolution is the difference between two devnets that measuring causes: their blocks are up to 500 ms
	// apart, and their processes share the machine.
	latencyResolution = time.Second
)

var formName = flag.String("form", "", "measure the targets at the default intervals: short or long")

// runSize is the size of a run.
type runSize struct {
	history devnet.Mainnet
	// minThrottleWindow is the least time over which HTTP 429 is counted.
	minThrottleWindow  time.Duration
	undeliverableCount int
	// comparisonHistory is that of both devnets in the test of undeliverable transfers. A backfill teaches a worker the
	// providers' sustained rate limit, which is lower than their burst.
	comparisonHistory devnet.Mainnet
	// probeCount is the number of honest transfers in each direction beside the undeliverable ones.
	probeCount int
	// isDifferenceChecked is false where the probes span too few jumps of the safe tag for a median. The latency that
	// the undeliverable transfers add is then only reported.
	isDifferenceChecked bool
	timeout             time.Duration
}

var runSizes = map[string]runSize{
	"short": {
		history:           devnet.Mainnet{HistoryBlocks: 150_000, OldTransfers: 20},
		minThrottleWindow: 45 * time.Second, undeliverableCount: 200, probeCount: 5, timeout: 8 * time.Minute,
		comparisonHistory: devnet.Mainnet{HistoryBlocks: 2},
	},
	"long": {
		history: devnet.Mainnet{
			HistoryBlocks: devnet.DefaultHistoryBlocks, OldTransfers: devnet.DefaultOldTransfers,
		},
		minThrottleWindow: 2 * time.Minute, undeliverableCount: 2_000, probeCount: 12, timeout: 45 * time.Minute,
		isDifferenceChecked: true,
		comparisonHistory:   devnet.Mainnet{HistoryBlocks: 150_000, OldTransfers: 40},
	},
}

// selectRunSize skips the test without -form. The context ends at the form's timeout.
func selectRunSize(t *testing.T) (context.Context, runSize) {
	t.Helper()
	if *formName == "" {
		t.Skip("takes minutes; run `make mainnet`")
	}
	selected, isKnown := runSizes[*formName]
	if !isKnown {
		t.Fatalf("-form is %q, expected short or long", *formName)
	}
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), selected.timeout)
	t.Cleanup(cancel)
	return ctx, selected
}

func sumSpokeCounters(net *devnet.Net) provider.Counters {
	return net.Alpha.Counters().Add(net.Beta.Counters())
}

// startWarmUp returns a function that waits for the end of warmUpDuration, and gives the counters at that time.
func startWarmUp(net *devnet.Net) (getCounters func() provider.Counters) {
	result := make(chan provider.Counters, 1)
	time.AfterFunc(warmUpDuration, func() { result <- sumSpokeCounters(net) })
	return func() provider.Counters { return <-result }
}

// checkThrottling reports the calls that were made after those in warmUp.
func checkThrottling(t *testing.T, net *devnet.Net, warmUp provider.Counters) {
	t.Helper()
	total := sumSpokeCounters(net)
	counters := provider.Counters{Calls: total.Calls - warmUp.Calls, Throttled: total.Throttled - warmUp.Throttled}
	fraction := float64(counters.Throttled) / float64(max(1, counters.Calls))
	t.Logf("HTTP 429 after the first minute: %d of %d calls to the spokes, %.2f %%",
		counters.Throttled, counters.Calls, 100*fraction)
	if fraction >= maxThrottledFraction {
		t.Errorf("throttled fraction is %.4f, expected less than %.2f", fraction, maxThrottledFraction)
	}
}

// checkLatencies reports the measurements of series, and returns them.
func checkLatencies(t *testing.T, description string, series *probeSeries) []sample {
	t.Helper()
	samples, err := series.collectSamples()
	requireNoError(t, err)
	var measured latencies
	for _, sample := range samples {
		measured = append(measured, sample.latency)
	}
	t.Logf("%s, %s to %s: %s", description, series.route.Source.Name, series.route.Destination.Name, measured)
	if slowest := slices.Max(measured); slowest > maxLatency {
		t.Errorf("%s: maximum latency is %s, expected at most %s", description, slowest, maxLatency)
	}
	return samples
}

// startAttestationTimer waits in the background for the attestations of transfers. The function that it returns gives
// the time that this took, or zero while it lasts.
func startAttestationTimer(
	ctx context.Context, t *testing.T, node *testbed.Node, transfers []devnet.SentTransfer,
) (getDuration func() time.Duration) {
	startedAt, result := time.Now(), make(chan sample, 1)
	go func() {
		err := waitForAttestations(ctx, node, transfers)
		result <- sample{latency: time.Since(startedAt), err: err}
	}()
	var finished sample
	return func() time.Duration {
		select {
		case finished = <-result:
			requireNoError(t, finished.err)
		default:
		}
		return finished.latency
	}
}

func TestFirstStartTargets(t *testing.T) {
	ctx, size := selectRunSize(t)
	env := newEnvironment(t, devnet.Options{Mainnet: &size.history})
	net, node := env.Net, env.Validators[0]
	newTransfers := slices.Concat(sendTransfers(t, net.ERC20.ToHub, 1), sendTransfers(t, net.Native.ToHub, 1))
	requireNoError(t, net.Finalize())

	startedAt := time.Now()
	spawnWorkers(t, env)
	getWarmUpCounters := startWarmUp(net)
	getFirstDuration := startAttestationTimer(ctx, t, node, newTransfers)
	getBackfillDuration := startAttestationTimer(ctx, t, node, net.OldTransfers)
	progress := make(chan messages.Backfill, 1)
	go func() {
		_ = pollUntil(ctx, "progress", func() error { // without a result, the check below fails
			network, err := node.FetchNetworkStatus(ctx, net.Alpha.Name)
			if err != nil || network.Source.Backfill.SecondsLeft == 0 || network.Source.Backfill.ReadBlocks == 0 {
				return errors.New("no progress is shown")
			}
			progress <- network.Source.Backfill
			return nil
		})
	}()

	allSeries := []*probeSeries{
		{env: env, route: net.ERC20.ToHub}, {env: env, route: net.Native.ToHub}, {env: env, route: net.ERC20.FromHub},
	}
	requireNoError(t, runProbes(ctx, probeInterval, func() {
		for _, series := range allSeries {
			series.startProbe(ctx)
		}
	}, func() bool {
		return getFirstDuration() > 0 && getBackfillDuration() > 0 &&
			time.Since(startedAt) >= warmUpDuration+size.minThrottleWindow
	}))

	t.Logf("first new transfers attested %.1f s after the start", getFirstDuration().Seconds())
	if getFirstDuration() > maxLatency {
		t.Errorf("the first new transfers took %s, expected at most %s", getFirstDuration(), maxLatency)
	}
	t.Logf("all %d old transfers, in %d blocks per spoke, attested %.0f s after the start",
		len(net.OldTransfers), size.history.HistoryBlocks, getBackfillDuration().Seconds())
	select {
	case shown := <-progress:
		t.Logf("first progress in status: %s", shown)
	default:
		t.Error("status never showed the backfill's progress and time left")
	}
	checkThrottling(t, net, getWarmUpCounters())
	for _, series := range allSeries {
		checkLatencies(t, "new transfers during and after the backfill", series)
	}
}

// TestUndeliverableTransfersTarget runs two devnets at once, of which one has the undeliverable transfers. Both then
// meet the same machine load, poll at the same times, and have their safe tags jump together.
func TestUndeliverableTransfersTarget(t *testing.T) {
	t.Parallel()
	for name, hasMulticall := range map[string]bool{"with multicall": true, "without multicall": false} {
		t.Run(name, func(t *testing.T) {
			ctx, size := selectRunSize(t)
			loaded := newComparedEnvironment(t, size.comparisonHistory, hasMulticall)
			control := newComparedEnvironment(t, size.comparisonHistory, hasMulticall)
			// One wei of collateral pays for no transfer.
			pair, err := loaded.Net.AddRoute(ctx, devnet.RoutePairSpec{Spoke: "alpha", Collateral: common.Big1})
			requireNoError(t, err)
			spawnWorkers(t, loaded)
			spawnWorkers(t, control)
			getWarmUpCounters := startWarmUp(loaded.Net)
			requireNoError(t, testbed.WaitUntilReady(ctx, loaded.Validators...))

			// Tokens that are sent become collateral, so a pair carries transfers in one direction only.
			reverse, err := loaded.Net.AddRoute(ctx, devnet.RoutePairSpec{Spoke: "alpha", Collateral: common.Big1})
			requireNoError(t, err)
			undeliverable := make([]devnet.SentTransfer, 0, size.undeliverableCount)
			for len(undeliverable) < size.undeliverableCount {
				undeliverable = append(undeliverable, sendTransfers(t, pair.ToHub, transfersPerBlock)...)
				undeliverable = append(undeliverable, sendTransfers(t, reverse.FromHub, transfersPerBlock)...)
			}
			getSigningDuration := startAttestationTimer(ctx, t, loaded.Validators[0], undeliverable)
			loadedSeries, controlSeries := newSeriesPair(loaded), newSeriesPair(control)
			requireNoError(t, runProbes(ctx, probeInterval, func() {
				for _, series := range loadedSeries {
					series.startProbe(ctx)
				}
			}, func() bool { return getSigningDuration() > 0 }))
			t.Logf("%d undeliverable transfers attested in %.0f s", len(undeliverable), getSigningDuration().Seconds())
			for _, series := range loadedSeries {
				checkLatencies(t, "while they are being signed", series)
			}

			for _, env := range []*testbed.Environment{loaded, control} {
				requireNoError(t, waitForAttestations(ctx, env.Validators[0], env.Net.OldTransfers))
			}
			loadedBefore, controlBefore := sumSpokeCounters(loaded.Net), sumSpokeCounters(control.Net)
			requireNoError(t, runProbes(ctx, probeInterval, func() {
				requireNoError(t, alignSafeTags(ctx, loaded.Net, control.Net))
				for _, series := range slices.Concat(loadedSeries, controlSeries) {
					series.startProbe(ctx)
				}
			}, func() bool { return len(loadedSeries[0].pending) == size.probeCount }))
			for index := range loadedSeries {
				compareLatencies(t, checkLatencies(t, "beside them", loadedSeries[index]),
					checkLatencies(t, "with none", controlSeries[index]), len(loaded.Validators))
			}
			t.Logf("calls to the spokes meanwhile: %d beside them, %d with none",
				sumSpokeCounters(loaded.Net).Calls-loadedBefore.Calls,
				sumSpokeCounters(control.Net).Calls-controlBefore.Calls)
			checkThrottling(t, loaded.Net, getWarmUpCounters())
		})
	}
}

func newComparedEnvironment(t *testing.T, history devnet.Mainnet, hasMulticall bool) *testbed.Environment {
	env := newEnvironment(t, devnet.Options{Mainnet: &history})
	for _, chain := range env.Net.Chains {
		setResponseFaults(provider.ResponseFaults{NoDeployless: !hasMulticall}, chain.Providers...)
	}
	return env
}

// newSeriesPair returns a series for each direction between alpha and the hub.
func newSeriesPair(env *testbed.Environment) []*probeSeries {
	return []*probeSeries{{env: env, route: env.Net.ERC20.ToHub}, {env: env, route: env.Net.ERC20.FromHub}}
}

// alignSafeTags mines the fewest blocks after which alpha's safe tag jumps at the same time in both networks.
func alignSafeTags(ctx context.Context, first, second *devnet.Net) error {
	const stride = devnet.MainnetSafeStride
	firstHead, firstErr := first.Alpha.Client.BlockNumber(ctx)
	secondHead, secondErr := second.Alpha.Client.BlockNumber(ctx)
	if err := errors.Join(firstErr, secondErr); err != nil {
		return fmt.Errorf("read alpha's heads: %w", err)
	}
	lead := int((firstHead%stride + stride - secondHead%stride) % stride)
	if lead <= stride/2 {
		return second.Mine(second.Alpha, lead)
	}
	return first.Mine(first.Alpha, stride-lead)
}

// compareLatencies fails if loaded is slower than control, whose transfers were sent at the same times. A single
// transfer may just miss a poll that its counterpart meets, and so wait for the next of the validatorCount
// polls per scan interval.
func compareLatencies(t *testing.T, loaded, control []sample, validatorCount int) {
	t.Helper()
	differences, finalityOffsets := make(latencies, len(loaded)), make(latencies, len(loaded))
	for index := range loaded {
		differences[index] = loaded[index].latency - control[index].latency
		finalityOffsets[index] = control[index].finalAt.Sub(loaded[index].finalAt)
	}
	t.Logf("difference: %s; of that, the earlier finality of its own devnet: %s", differences, finalityOffsets)
	if !runSizes[*formName].isDifferenceChecked {
		return
	}
	if differences.median() > latencyResolution {
		t.Errorf("median difference is %s, expected at most %s", differences.median(), latencyResolution)
	}
	pollSpacing := messages.DefaultIntervals().SpokeScan / time.Duration(validatorCount)
	if largest := slices.Max(differences); largest > pollSpacing+latencyResolution {
		t.Errorf("maximum difference is %s, expected at most %s", largest, pollSpacing+latencyResolution)
	}
}
