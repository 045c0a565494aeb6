// Package monitoring tests the ops listener of real workers, and checks the docs and deploy/ against it.
package monitoring

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newEnvironment creates a devnet and a committee, without starting any worker.
func newEnvironment(t *testing.T, validators int, options testbed.Options) *testbed.Environment {
	net, err := devnet.Start(devnet.Options{Validators: validators, BlockTime: 200 * time.Millisecond})
	must(t, err)
	t.Cleanup(func() { must(t, net.Close()) })
	env, err := testbed.New(t.TempDir(), net, options)
	must(t, err)
	t.Cleanup(func() { must(t, env.Close()) })
	return env
}

func sendAndAttest(t *testing.T, node *testbed.Node, route devnet.Route) devnet.SentTransfer {
	t.Helper()
	sent, err := route.Send(t.Context(), common.Address{0xaa}, devnet.EtherToWei(1))
	must(t, err)
	_, err = node.WaitForAttestation(t.Context(), sent, 0)
	must(t, err)
	return sent
}

func httpGet(t *testing.T, url string) (int, string) {
	t.Helper()
	response, err := http.Get(url)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(body)
}

// waitForResponse polls url until it responds with status and a body that contains all texts, and returns that body.
func waitForResponse(t *testing.T, url string, status int, texts ...string) (body string) {
	t.Helper()
	must(t, testbed.WaitUntil(t.Context(), fmt.Sprintf("%s to return %d with %q", url, status, texts), func() error {
		var code int
		code, body = httpGet(t, url)
		if code != status ||
			slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(body, text) }) {
			time.Sleep(100 * time.Millisecond)
			return fmt.Errorf("it returned %d: %s", code, body)
		}
		return nil
	}))
	return body
}

// readRepoFile returns the content of path, which is relative to the repository root.
func readRepoFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", path))
	must(t, err)
	return string(text)
}

// findMatches returns the distinct matches of pattern's first group in text, sorted. It fails the test if there is
// none.
func findMatches(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func assertSubset(t *testing.T, subset, all []string, failureMessage string) {
	t.Helper()
	for _, name := range subset {
		if !slices.Contains(all, name) {
			t.Errorf("%s %s", name, failureMessage)
		}
	}
}

// findTool returns the path of the program name. If it is missing, the test fails in CI and is skipped elsewhere.
func findTool(t *testing.T, name, debianPackage string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not on PATH; Debian's package %s has it", name, debianPackage)
	}
	must(t, err)
	return path
}

func runPromtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), findTool(t, "promtool", "prometheus"), args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}
