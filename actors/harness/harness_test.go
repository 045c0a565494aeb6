package harness_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/trestle/trestle/actors/harness"
)

const testdata = "../../testdata"

var (
	firstSeed        = flag.Uint64("seed", 1, "the first seed to run")
	seedCount        = flag.Uint64("seeds", 0, "how many seeds TestSeeds runs (default 200, or 5 with -short)")
	seedsPerScenario = flag.Uint64("orders", 0, "number of seeds per scenario (default 2, or 1 with -short)")
	printsEventLog   = flag.Bool("story", false, "print the event log of each run")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // A run allocates heavily and has a small live heap.
	m.Run()
}

// isShortRun is also true under the race detector, which slows a run tenfold and has only one goroutine to check.
func isShortRun() bool { return testing.Short() || isRaceDetectorEnabled }

// selectCount returns shortCount in a short run, and otherwise fullCount.
func selectCount(fullCount, shortCount uint64) uint64 {
	if isShortRun() {
		return shortCount
	}
	return fullCount
}

func runExpectingSuccess(t *testing.T, options harness.Options) harness.Result {
	t.Helper()
	if *printsEventLog {
		options.Trace = t.Output()
	}
	result := harness.Run(options)
	if result.Err != nil {
		t.Error("\n" + result.Report())
	}
	return result
}

func TestSeeds(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+cmp.Or(*seedCount, selectCount(200, 5)); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			runExpectingSuccess(t, harness.Options{Seed: seed})
		})
	}
}

func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testdata, "scenarios", "*.txt"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scenarios in %s: %v", testdata, err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			endSeed := *firstSeed + cmp.Or(*seedsPerScenario, selectCount(2, 1))
			for seed := *firstSeed; seed < endSeed && !t.Failed(); seed++ {
				runExpectingSuccess(t, harness.Options{Seed: seed, Scenario: string(text)})
			}
		})
	}
}
