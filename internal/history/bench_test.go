package history

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/internal/explain"
)

var (
	benchTransferCount = flag.Int("transfers", 1_000_000, "the size of the benchmark's history")
	benchDirectory     = flag.String("directory", "", "keep the benchmark's store here, and reuse it if it exists")
)

const (
	benchRouteCount   = 100
	benchBatchSize    = 1000
	targetPageLatency = 50 * time.Millisecond
)

// fillHistory signs, attests and delivers count transfers in three commits per batch, as the actors do. Half are on one
// route, and a quarter go to one recipient. One in 100 stays attested, and one in 10,000 unattested.
func (f fixture) fillHistory(count int) {
	random := rand.New(rand.NewPCG(1, 2))
	for first := 0; first < count; first += benchBatchSize {
		var signatures, deliveries store.Batch
		var attestations []store.SignedAttestation
		for number := first; number < first+benchBatchSize; number++ {
			t := testTransfer{
				number, random.IntN(2) * random.IntN(benchRouteCount), min(random.IntN(4), 1) * random.IntN(count/10),
			}
			t.sign(&signatures)
			if number%10_000 != 0 {
				attestations = append(attestations, t.newAttestation(1))
			}
			if number%100 != 0 {
				t.deliver(&deliveries)
			}
		}
		panicOnError(f.Store.Commit(signatures))
		panicOnError(f.Store.CommitAttestations(attestations, testTransfer{number: first}.unixMilli()))
		panicOnError(f.Store.Commit(deliveries))
	}
}

// waitForCompactions returns once the size of db has stopped changing. fillHistory writes far faster than a worker, and
// leaves hundreds of overlapping tables.
func waitForCompactions(db *kv.Pebble) {
	for previous := uint64(0); ; time.Sleep(5 * time.Second) {
		size := must(db.DiskUsage()).Store
		if size == previous {
			return
		}
		previous = size
	}
}

// BenchmarkPage reads pages of DefaultLimit transfers, from random times and in both orders. It fails if a filter's
// 95th percentile misses targetPageLatency.
func BenchmarkPage(b *testing.B) {
	db := must(kv.Open(cmp.Or(*benchDirectory, b.TempDir()), kv.Options{}))
	defer db.Close()
	f, count, startedAt := newFixture(db, benchRouteCount), *benchTransferCount, time.Now()
	if len(must(f.ListTransfers(Filter{}, PageRequest{})).Transfers) == 0 {
		f.fillHistory(count)
	}
	waitForCompactions(db)
	b.Logf("wrote %d transfers in %s; the store has %d MiB", count, time.Since(startedAt).Round(time.Second),
		must(db.DiskUsage()).Store>>20)

	onlyStage := func(stage explain.Stage) []explain.Stage { return []explain.Stage{stage} }
	frequent, rare := newAddress("recipient", 0).Hex(), newAddress("recipient", 7).Hex()
	for _, test := range []struct {
		name   string
		filter Filter
	}{
		{"all", Filter{}},
		{"delivered", Filter{Stages: onlyStage(explain.Delivered)}},
		{"undelivered", Filter{Stages: onlyStage(Undelivered)}},
		{"rare stage", Filter{Stages: onlyStage(explain.PartialQuorum)}},
		{"absent stage", Filter{Stages: onlyStage(explain.Stale)}},
		{"rare route", Filter{Route: newRoute(7).String()}},
		{"network", Filter{Network: "beta"}},
		{"token", Filter{Token: newAddress("token", 3).Hex()}},
		{"frequent recipient", Filter{Recipient: frequent}},
		{"rare recipient", Filter{Recipient: rare}},
		{"network and stage", Filter{Network: "hub", Stages: onlyStage(explain.Attested)}},
		{"recipient, network and stage", Filter{Recipient: frequent, Network: "beta", Stages: onlyStage(Undelivered)}},
		{"frequent values without a match", Filter{Recipient: frequent, Route: newRoute(0).String(), Network: "beta"}},
	} {
		b.Run(test.name, func(b *testing.B) { f.measurePages(b, test.filter, count) })
	}
	b.Run("summary", func(b *testing.B) {
		for b.Loop() {
			must(f.SummarizeTransfers(Filter{}))
		}
	})
}

func (f fixture) measurePages(b *testing.B, filter Filter, count int) {
	random := rand.New(rand.NewPCG(3, 4))
	var durations []time.Duration
	for b.Loop() {
		pageFilter, start := filter, time.UnixMilli(int64(testTransfer{number: random.IntN(count)}.unixMilli()))
		pageFilter.IsNewestFirst = len(durations)%2 == 1
		if pageFilter.IsNewestFirst {
			pageFilter.Until = start
		} else {
			pageFilter.Since = start
		}
		startedAt := time.Now()
		must(f.ListTransfers(pageFilter, PageRequest{}))
		durations = append(durations, time.Since(startedAt))
	}
	slices.Sort(durations)
	percentile95 := durations[len(durations)*95/100]
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(durations[len(durations)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(percentile95.Seconds()*1000, "p95-ms")
	b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "heap-MiB")
	if percentile95 > targetPageLatency {
		b.Errorf("the 95th percentile is %s, expected at most %s", percentile95, targetPageLatency)
	}
}
