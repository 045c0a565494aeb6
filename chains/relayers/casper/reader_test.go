package casper

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	fakenode "github.com/trestle/trestle/chains/devnet/casper"
	"github.com/trestle/trestle/messages"
)

var (
	fiveRelayers = []common.Address{{0xa1}, {0xb2}, {0xc3}, {0xd4}, {0xe5}}
	dialects     = []fakenode.Dialect{
		fakenode.V2, fakenode.V15, fakenode.V14, fakenode.Prerelease, fakenode.Entities, fakenode.Migrated,
	}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startNode(t *testing.T, options fakenode.Options, adjust ...func(*Config)) (*fakenode.Node, *Reader) {
	options.Relayers, options.Threshold = fiveRelayers, 3
	node := must(fakenode.Start(options))
	t.Cleanup(node.Close)
	config := Config{
		Endpoint:  chains.Endpoint{Label: "node", URL: chains.Secret(node.URL), Budget: 10_000},
		ChainName: fakenode.ChainName,
		Package:   must(ParsePackage(node.Package())),
		Limits:    chains.ListLimits{MaxRelayers: 8, MaxBlockAge: time.Minute},
	}
	if options.Odra {
		config.Layout.Style = Odra
	}
	for _, change := range adjust {
		change(&config)
	}
	config.Layout = must(config.Layout.Resolve())
	reader := New(config)
	t.Cleanup(reader.Close)
	return node, reader
}

func forEachDialect(t *testing.T, test func(*testing.T, fakenode.Options)) {
	for _, dialect := range dialects {
		for _, isOdra := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s odra=%v", dialect, isOdra), func(t *testing.T) {
				test(t, fakenode.Options{Dialect: dialect, Odra: isOdra})
			})
		}
	}
}

func requireListFailure(t *testing.T, reader *Reader) *messages.ListFailure {
	t.Helper()
	list, err := reader.FetchRelayers(t.Context())
	failure, isListFailure := errors.AsType[*messages.ListFailure](err)
	if !isListFailure || list.Relayers != nil {
		t.Fatalf("got %+v and %v, expected only a typed failure", list, err)
	}
	return failure
}

func TestRequestCountAndPinnedRoot(t *testing.T) {
	forEachDialect(t, func(t *testing.T, options fakenode.Options) {
		node, reader := startNode(t, options)
		node.SetRelayer(fiveRelayers[1], false)
		list := must(reader.FetchRelayers(t.Context()))
		if expected := slices.Delete(slices.Clone(fiveRelayers), 1, 2); !slices.Equal(list.Relayers, expected) ||
			list.Threshold != 3 {
			t.Errorf("got %+v", list)
		}
		calls, expected := node.TakeCalls(), 14
		if options.Dialect == fakenode.Migrated {
			expected++
		}
		if len(calls) != expected {
			t.Errorf("%d requests, expected %d", len(calls), expected)
		}
		for _, call := range calls[1:] {
			if call.Root != list.StateRoot {
				t.Errorf("%s was not pinned to the root: %s", call.Method, call.Params)
			}
		}
	})
}

func TestReadIsSnapshotIsolated(t *testing.T) {
	var node *fakenode.Node
	node, reader := startNode(t, fakenode.Options{OnCall: func(call fakenode.Call) {
		if call.Root != "" {
			node.Upgrade()
			node.Edit(func(c *fakenode.Contract) { c.Threshold, c.Flags[fiveRelayers[0]] = 1, false })
		}
	}})
	if list := must(reader.FetchRelayers(t.Context())); !slices.Equal(list.Relayers, fiveRelayers) ||
		list.Threshold != 3 {
		t.Errorf("got %+v", list)
	}
}

func TestEachReadFindsTheNewestEnabledContract(t *testing.T) {
	forEachDialect(t, func(t *testing.T, options fakenode.Options) {
		node, reader := startNode(t, options)
		first := must(reader.FetchRelayers(t.Context()))
		node.Upgrade()
		node.Edit(func(c *fakenode.Contract) { c.Threshold, c.Relayers = 2, fiveRelayers[:2] })
		if second := must(reader.FetchRelayers(t.Context())); second.Contract == first.Contract ||
			second.Threshold != 2 || len(second.Relayers) != 2 {
			t.Errorf("after an upgrade: %+v", second)
		}
		node.Edit(func(c *fakenode.Contract) { c.Disabled = true })
		if third := must(reader.FetchRelayers(t.Context())); third.Contract != first.Contract ||
			len(third.Relayers) != 5 {
			t.Errorf("with the upgrade disabled: %+v", third)
		}
		node.Change(func(versions []fakenode.Contract) []fakenode.Contract {
			versions[0].Disabled = true
			return versions
		})
		if failure := requireListFailure(t, reader); failure.Stage != "package-resolution" {
			t.Errorf("with all disabled: %v", failure)
		}
	})
}

func TestAbsentFlagFailsRead(t *testing.T) {
	forEachDialect(t, func(t *testing.T, options fakenode.Options) {
		node, reader := startNode(t, options)
		node.Edit(func(c *fakenode.Contract) { delete(c.Flags, fiveRelayers[4]) })
		if f := requireListFailure(t, reader); f.Stage != "authorization-flag" || f.RPCCode != -32003 ||
			f.Class != "absent" {
			t.Error(f)
		}
	})
}

func TestFailureFieldsAndRedaction(t *testing.T) {
	stages := []struct{ stage, method, matching string }{
		{"state-root", methodStatus, methodStatus},
		{"package-resolution", methodQuery, `"path":[]`},
		{"relayer-count", methodQuery, "relayer_count"},
		{"threshold", methodQuery, "threshold"},
		{"relayer-address", methodDictionary, `"dictionary_item_key":"3"`},
		{"authorization-flag", methodDictionary, `"dictionary_item_key":"c3`},
	}
	faults := []struct {
		fail         fakenode.Failure
		kind         string
		status, code int
	}{
		{fakenode.DroppedConnection, "transport", 0, 0},
		{fakenode.TruncatedBody, "transport", 200, 0},
		{fakenode.NonJSONBody, "malformed", 200, 0},
		{fakenode.GatewayError, "http", 502, 0},
		{fakenode.Throttled, "rpc", 200, 429},
		{fakenode.MissingStateRoot, "rpc", 200, -32012},
	}
	node, reader := startNode(t, fakenode.Options{}, func(c *Config) {
		c.Endpoint.URL = chains.Secret(strings.Replace(c.Endpoint.URL.Reveal(), "//", "//user:hunter2@", 1) +
			"?key=hunter2")
		c.Endpoint.Headers = map[string]chains.Secret{"X-Key": "hunter2"}
	})
	for index, target := range stages {
		for _, fault := range faults {
			if fault.fail == fakenode.Throttled && index < len(stages)-1 {
				continue // The client retries for seconds before this fault surfaces, so one stage is tested.
			}
			node.SetFaults(fakenode.Faults{Fail: fault.fail, Matching: target.matching})
			f := requireListFailure(t, reader)
			if f.Stage != target.stage || f.Method != target.method || f.EndpointLabel != "node" ||
				f.TimeoutMs != 10_000 || f.Kind != fault.kind ||
				f.HTTPStatus != fault.status || f.RPCCode != fault.code {
				t.Errorf("%s at %s: %v", fault.fail, target.stage, f)
			}
			rendered := fmt.Sprintf("%v %#v %s", f, f, must(json.Marshal(f)))
			for _, secret := range []string{"hunter2", "127.0.0.1", "says no", "retry-after", "No such", "jsonrpc"} {
				if strings.Contains(rendered, secret) {
					t.Errorf("%q appears in %s", secret, rendered)
				}
			}
		}
	}
}

func TestTimeoutCoversBody(t *testing.T) {
	node, reader := startNode(t, fakenode.Options{}, func(c *Config) { c.Timeout = 300 * time.Millisecond })
	node.SetFaults(fakenode.Faults{Fail: fakenode.EndlessBody})
	if f := requireListFailure(t, reader); f.Kind != "timeout" || f.TimeoutMs != 300 || f.ElapsedMs < 300 {
		t.Error(f)
	}
}

func TestInvalidNodeOrContractFailsEarly(t *testing.T) {
	for name, c := range map[string]struct {
		adjust         func(*Config)
		stalledSeconds int
		stage          string
		maxCalls       int
	}{
		"another chain":     {func(c *Config) { c.ChainName = "casper" }, 0, "state-root", 1},
		"a stalled node":    {func(*Config) {}, 61, "state-root", 1},
		"a future block":    {func(*Config) {}, -90, "state-root", 1},
		"an unknown hash":   {func(c *Config) { c.Package.Hash = strings.Repeat("0", 64) }, 0, "package-resolution", 2},
		"too many relayers": {func(c *Config) { c.Limits.MaxRelayers = 4 }, 0, "relayer-count", 4},
		"a wrong name":      {func(c *Config) { c.Layout.Threshold = "quorum" }, 0, "threshold", 4},
		"a wrong type":      {func(c *Config) { c.Layout.AddressType = "String" }, 0, "relayer-address", 9},
	} {
		node, reader := startNode(t, fakenode.Options{}, c.adjust)
		node.SetFaults(fakenode.Faults{StalledSeconds: c.stalledSeconds})
		if f, calls := requireListFailure(t, reader), len(node.TakeCalls()); f.Stage != c.stage || calls > c.maxCalls {
			t.Errorf("%s: %v after %d requests", name, f, calls)
		}
	}
}

func TestConcurrentReadsStayWithinBudget(t *testing.T) {
	t.Parallel()
	rendezvous := make(chan struct{})
	waitForConcurrentRead := func(call fakenode.Call) {
		if strings.Contains(string(call.Params), `"dictionary_name":"relayers"`) &&
			!strings.Contains(string(call.Params), `"4"`) {
			select { // Each of four reads waits for another.
			case rendezvous <- struct{}{}:
			case <-rendezvous:
			}
		}
	}
	node, reader := startNode(t, fakenode.Options{OnCall: waitForConcurrentRead},
		func(c *Config) { c.Endpoint.Budget = 0 })
	start := time.Now()
	must(reader.FetchRelayers(t.Context()))
	for i, call := range node.TakeCalls()[10:] {
		if elapsed := call.Time.Sub(start); elapsed <= time.Second {
			t.Errorf("request %d was sent after only %s", i+11, elapsed)
		}
	}
}

func TestProcessedEvents(t *testing.T) {
	forEachDialect(t, func(t *testing.T, options fakenode.Options) {
		node, reader := startNode(t, options)
		node.Edit(func(c *fakenode.Contract) {
			c.Processed[common.Hash{0xab}], c.Processed[common.Hash{2}] = true, false
		})
		for id, expected := range map[common.Hash]bool{{0xab}: true, {2}: false, {3}: false} {
			if got, err := reader.IsProcessed(t.Context(), id); got != expected || err != nil {
				t.Errorf("%x: %v, %v", id[0], got, err)
			}
		}
	})
}

func TestIsProcessedReportsFailureStage(t *testing.T) {
	for stage, adjust := range map[string]func(*Config){
		"state-root": func(c *Config) { c.ChainName = "casper" },
		// The node says "not found".
		"package-resolution": func(c *Config) { c.Package.Hash = strings.Repeat("0", 64) },
		"processed-event":    func(c *Config) { c.Layout.Processed = "misspelt" },
	} {
		_, reader := startNode(t, fakenode.Options{}, adjust)
		_, err := reader.IsProcessed(t.Context(), common.Hash{1})
		if f, isListFailure := errors.AsType[*messages.ListFailure](err); !isListFailure || f.Stage != stage {
			t.Errorf("%s: %v", stage, err)
		}
	}
}

// The replies are constructed from the nodes' documented error messages.
func TestAbsentEntryErrors(t *testing.T) {
	const v2ErrorData = `"value was not found in the global state"`
	for _, c := range []struct {
		status   int
		error    string
		isAbsent bool
	}{
		{200, `{"code":-32003,"message":"Query failed","data":` + v2ErrorData + `}`, true},
		{200, `{"code":-32003,"message":"Query failed",` +
			`"data":"ValueNotFound(\"Failed to find base key at path: Key::Dictionary(ab)\")"}`, true},
		{200, `{"code":-32003,"message":"state query failed: Value` +
			`NotFound(\"at path: Key::Dictionary(ab)\")","data":null}`, true},
		{200, `{"code":-32003,"message":"Query failed",` +
			`"data":"ValueNotFound(\"Failed to find base key at path: Key::Hash(ab)\")"}`, false},
		{200, `{"code":-32003,"message":"state query failed: RootNotFound"}`, false},
		{200, `{"code":-32003,"message":"Query failed","data":{"message":` + v2ErrorData + `}}`, false},
		{200, `{"code":-32018,"message":"Query failed","data":` + v2ErrorData + `}`, false},
		{500, `{"code":-32003,"message":"Query failed","data":` + v2ErrorData + `}`, false},
	} {
		_, reader := startNode(t, fakenode.Options{}, func(config *Config) {
			node := config.Endpoint.URL.Reveal()
			proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var call struct {
					Method string `json:"method"`
					Params any    `json:"params"`
					ID     int    `json:"id"`
				}
				_ = json.NewDecoder(r.Body).Decode(&call)
				if call.Method == methodDictionary {
					w.WriteHeader(c.status)
					fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"error":%s}`, c.error)
					return
				}
				body := strings.NewReader(string(must(json.Marshal(call))))
				reply := must(http.Post(node, "application/json", body)) //nolint:bodyclose // Closed below.
				defer reply.Body.Close()
				_, _ = io.Copy(w, reply.Body)
			}))
			t.Cleanup(proxy.Close)
			config.Endpoint.URL = chains.Secret(proxy.URL)
		})
		if processed, err := reader.IsProcessed(t.Context(), common.Hash{1}); processed || (err == nil) != c.isAbsent {
			t.Errorf("%d %s: %v, %v", c.status, c.error, processed, err)
		}
	}
}

func TestCanonicalURL(t *testing.T) {
	for given, expected := range map[chains.Secret]string{
		"https://node": "https://node/rpc", "https://Node/": "https://node/rpc", "https://node/rpc": "https://node/rpc",
		"https://node/rpc/": "https://node/rpc", "https://u:p@node/a%2FKey?k=V": "https://u:p@node/a%2FKey/rpc?k=V",
	} {
		if got := CanonicalURL(given).Reveal(); got != expected {
			t.Errorf("%s: got %s, expected %s", given.Reveal(), got, expected)
		}
	}
}
