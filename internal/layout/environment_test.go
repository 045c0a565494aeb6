package layout

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

var environmentReadPattern = regexp.MustCompile(`\bos\.(Getenv|LookupEnv|Environ|ExpandEnv)\b[^)]*\)?`)

// No environment variable may alter the policy or the source of evidence. chains/rpc tests the proxy variables.
func TestWorkerReadsOnlyKnownVariables(t *testing.T) {
	var reads []string
	for _, p := range listProductPackages(t) {
		for _, name := range p.GoFiles {
			source, err := os.ReadFile(filepath.Join(p.Dir, name))
			if err != nil {
				t.Fatal(err)
			}
			reads = append(reads, environmentReadPattern.FindAllString(string(source), -1)...)
		}
	}
	slices.Sort(reads)
	expected := []string{`os.Getenv("NO_COLOR")`, `os.Getenv("TRESTLE_DATA_DIR")`}
	if distinct := slices.Compact(reads); !slices.Equal(distinct, expected) {
		t.Errorf("the worker reads the environment with %q, expected %q", distinct, expected)
	}
}
