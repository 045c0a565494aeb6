package harness_test

import (
	"testing"
	"time"

	"github.com/trestle/trestle/actors/harness"
)

func runBenchmark(b *testing.B, options harness.Options) {
	turns := 0
	for b.Loop() {
		options.Seed++
		result := harness.Run(options)
		if result.Err != nil {
			b.Fatal(result.Report())
		}
		turns += result.Turns
	}
	b.ReportMetric(float64(turns)/float64(b.N), "turns/op")
}

// BenchmarkHour runs on the default schedule, whose two-second loops are most of its cost.
func BenchmarkHour(b *testing.B) {
	runBenchmark(b, harness.Options{Validators: 4, Transfers: 50, Duration: time.Hour, Calm: true})
}

func BenchmarkSeededRun(b *testing.B) { runBenchmark(b, harness.Options{}) }
