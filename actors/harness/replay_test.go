package harness_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/trestle/trestle/actors/harness"
)

func computeDigests(trace io.Writer) (digests []string) {
	for seed := range selectCount(20, 1) {
		digests = append(digests, harness.Run(harness.Options{Seed: seed, Trace: trace}).Digest)
	}
	return append(digests, harness.Run(harness.Options{Seed: 1, RealBLS: true, Transfers: 2, Trace: trace}).Digest)
}

func TestDigestIsDeterministic(t *testing.T) {
	const childVariable = "HARNESS_PRINT_DIGESTS"
	if os.Getenv(childVariable) != "" {
		fmt.Println(computeDigests(io.Discard))
		return
	}
	t.Parallel()
	expected := computeDigests(nil)
	if distinct := slices.Compact(slices.Sorted(slices.Values(expected))); len(distinct) != len(expected) {
		t.Errorf("different seeds share a digest: %v", expected)
	}
	for _, maxProcs := range []string{"1", "8"} {
		child := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$", fmt.Sprint("-test.short=", testing.Short()))
		child.Env = append(os.Environ(), childVariable+"=1", "GOMAXPROCS="+maxProcs)
		if out, err := child.Output(); err != nil || !strings.Contains(string(out), fmt.Sprint(expected)) {
			t.Errorf("with GOMAXPROCS=%s: %v\n%sexpected %v", maxProcs, err, out, expected)
		}
	}
}

// TestRegressionSeeds runs the seeds that once found a bug. A change to the faults or the actors changes what a seed
// does, but each is still a valid randomized run.
func TestRegressionSeeds(t *testing.T) {
	if isShortRun() {
		t.Skip("a short run uses few seeds")
	}
	t.Parallel()
	text, err := os.ReadFile(testdata + "/seeds.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		var seed uint64
		if _, err := fmt.Sscan(line, &seed); err == nil {
			runExpectingSuccess(t, harness.Options{Seed: seed})
		} else if !strings.HasPrefix(line, "#") {
			t.Errorf("%q starts with neither a seed nor a #", line)
		}
	}
}
