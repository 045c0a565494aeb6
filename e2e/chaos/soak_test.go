//go:build chaos

package chaos

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/trestle/trestle/internal/testbed"
)

const (
	mebibyte    = 1 << 20
	soakSamples = 60
	// maxGrowth is the factor by which a gauge may rise between the last two thirds of the soak, excluding its
	// tolerance.
	maxGrowth = 1.1
)

// gauge is a metric that must stop growing. The short run ends before bounded queues and caches are full, so only the
// maximum is checked there.
type gauge struct {
	label, metric            string
	unit, tolerance, maximum float64
}

var gauges = []gauge{
	{"heap goal, MiB", "go_memstats_next_gc_bytes", mebibyte, 2, 256},
	{"goroutines", "go_goroutines", 1, 10, 2000},
	{"open files", "process_open_fds", 1, 10, 256},
	{"mailboxes", "trestle_actor_mailbox_messages", 1, 10, 1000},
	{"effects", "trestle_actor_effects", 1, 10, 1000},
	{"actors", "trestle_actors", 1, 0, 100},
}

func TestSoak(t *testing.T) {
	t.Parallel()
	fx := newFixture(t, 4)
	relayer, monitor := fx.authorizeRelayer(), fx.startVoteMonitor()
	fx.startAll()
	// The long run is busy enough to fill the largest bounded caches in its first third.
	workload := fx.startWorkload(selectByRunLength(time.Second, 80*time.Millisecond))
	clearProviderFaults := fx.injectProviderFaults(selectByRunLength(2*time.Second, 5*time.Second))
	traffic := &invalidTraffic{workload: workload, relayer: relayer}
	stopTraffic := traffic.start()

	samples := map[*testbed.Node][]metrics{}
	var delivered []int
	ticker := time.NewTicker(selectByRunLength(20*time.Second, 30*time.Minute) / soakSamples)
	defer ticker.Stop()
	for len(delivered) < soakSamples && !t.Failed() {
		<-ticker.C
		for _, node := range fx.Validators {
			fx.assertRunning(node)
			sample, err := scrapeMetrics(t.Context(), node)
			requireNoError(t, err)
			samples[node] = append(samples[node], sample)
		}
		delivered = append(delivered, len(workload.listDelivered()))
		workload.logOldestPending()
	}
	if t.Failed() {
		return
	}

	for _, node := range fx.Validators {
		for _, g := range gauges {
			g.check(t, node, samples[node])
		}
		usage, err := fx.processes[node].ReadUsage()
		requireNoError(t, err)
		t.Logf("%s: %s of CPU, at most %d MiB resident", node.Name, usage.CPU, usage.PeakResident/mebibyte)
	}
	for i := soakSamples / 10; *isLongRun && i < soakSamples; i++ {
		if delivered[i] == delivered[i-soakSamples/10] {
			t.Errorf("nothing was delivered for a tenth of the soak: %v", delivered)
			break
		}
	}
	clearProviderFaults()
	workload.finish() // The invalid traffic continues.
	stopTraffic()
	t.Logf("%d invalid inputs", traffic.sent.Load())
	monitor.verifyVotes(workload)
}

// logOldestPending logs each validator's explanation of the oldest pending transfer, once it is a minute old.
func (w *workload) logOldestPending() {
	pending := w.listPending()
	if len(pending) == 0 || time.Since(pending[0].sentAt) < time.Minute {
		return
	}
	for _, node := range w.Validators {
		response, err := fetch(w.t.Context(), http.MethodGet, node.OpsURL+"/explain?id="+pending[0].MessageID.Hex(), "")
		w.t.Logf("%s, about the oldest of %d pending transfers: %v %v", node.Name, len(pending), response, err)
	}
}

func (g gauge) check(t *testing.T, node *testbed.Node, samples []metrics) {
	var values, lowerQuartiles []float64
	for _, sample := range samples {
		value, isExported := sample[g.metric]
		if !isExported {
			t.Fatalf("%s exports no %s", node.Name, g.metric)
		}
		values = append(values, value/g.unit)
	}
	// A provider that hangs raises a gauge for minutes. Only a leak raises its lower quartile.
	for third := range slices.Chunk(values, soakSamples/3) {
		lowerQuartiles = append(lowerQuartiles, slices.Sorted(slices.Values(third))[len(third)/4])
	}
	summary := fmt.Sprintf(
		"%s: %s: lower quartiles of the thirds %.1f, at most %.0f",
		node.Name,
		g.label,
		lowerQuartiles,
		slices.Max(values),
	)
	if slices.Max(values) > g.maximum || *isLongRun && lowerQuartiles[2] > lowerQuartiles[1]*maxGrowth+g.tolerance {
		t.Errorf("%s, which exceeds the limit: %.0f", summary, values)
	} else if *isLongRun {
		t.Log(summary)
	}
}
