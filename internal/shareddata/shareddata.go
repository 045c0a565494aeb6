// Package shareddata gives tests the third-party vectors and recordings in ../shared, outside the checkout.
package shareddata

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Path returns the path of the shared file or directory called name. If it is absent the test is skipped, or fails if
// TRESTLE_REQUIRE_SHARED is set, as in CI.
func Path(t testing.TB, name string) string {
	t.Helper()
	_, sourceFile, _, _ := runtime.Caller(0)
	path := filepath.Join(filepath.Dir(sourceFile), "..", "..", "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		if os.Getenv("TRESTLE_REQUIRE_SHARED") != "" {
			t.Fatalf("third-party test data is required: %v", err)
		}
		t.Skipf("third-party test data ../shared/%s is absent", name)
	}
	return path
}

// Read returns the content of a shared file, or skips as Path does.
func Read(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}
