package ops

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// fixture is a worker whose store holds routes from the hub, and whose endpoints all fail.
type fixture struct {
	View
	mux *http.ServeMux
}

// noPeersTransport is the transport of a worker without peers.
type noPeersTransport struct{}

func (noPeersTransport) Publish(context.Context, xita.Frame) error       { return nil }
func (noPeersTransport) PublishVotes(context.Context, []xita.Vote) error { return nil }
func (noPeersTransport) SetMembers([]common.Address)                     {}

func newRouteKey(i int) xita.RouteKey {
	return xita.RouteKey{Source: 1, Destination: 2, ID: sha256.Sum256([]byte(strconv.Itoa(i)))}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startFixture(t testing.TB, routeCount int, beforeTurn func(path, kind, message string)) fixture {
	failingServer := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(failingServer.Close)
	endpoints := []chains.Endpoint{{Label: "node", Provider: "us", URL: chains.Secret(failingServer.URL)}}
	policy := chains.Policy{Hub: "hub", Networks: []chains.Network{
		{Name: "hub", ChainID: 1, Domain: 1, Endpoints: endpoints},
		{Name: "spoke", ChainID: 2, Domain: 2, Endpoints: endpoints},
	}}
	db, err := kv.Open(t.TempDir(), kv.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	var batch store.Batch
	for i := range routeCount {
		batch.PutRoute(store.Route{Route: messages.Route{Key: newRouteKey(i)}})
	}
	must(t, store.New(db).Commit(batch))

	registry, intervals := prometheus.NewRegistry(), messages.DefaultIntervals()
	f := fixture{View{Recorder: NewRecorder(intervals), DB: db, Peers: func() []p2p.PeerInfo {
		return nil
	}}, http.NewServeMux()}
	f.Worker = worker.Start(worker.Dependencies{
		Policy: policy, Intervals: intervals, Store: store.New(db), Scheme: bls.New(), Transport: noPeersTransport{},
		Reader: func(n chains.Network, e chains.Endpoint) chains.Reader {
			return clients.NewReader(policy, n, e, nil)
		},
		Observe: f.Recorder.Observe, Runtime: supervisor.Options{BeforeTurn: beforeTurn},
	})
	t.Cleanup(func() { must(t, f.Worker.Stop(context.Background())) })
	registry.MustRegister(Collector{f.View})
	f.Register(f.mux, registry)
	waitUntil(t, "the routes run", func() bool {
		kinds := f.GetStatus().Kinds
		return kinds["quorum"] != nil && kinds["quorum"].Actors == routeCount && kinds["quorum"].Mailbox == 0
	})
	return f
}

func waitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timeout waiting until " + description)
		}
	}
}

func (f fixture) get(target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	f.mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, target, nil))
	return response
}

type actorListing struct {
	Actors []struct {
		Path    string
		Mailbox int
		Stuck   bool
	}
	OmittedRoutes map[string]int
}

func (f fixture) listActors(t *testing.T, query string) (tree actorListing, paths []string) {
	t.Helper()
	must(t, json.Unmarshal(f.get("/actors?"+query).Body.Bytes(), &tree))
	for _, actor := range tree.Actors {
		paths = append(paths, actor.Path)
	}
	return tree, paths
}

func TestEndpointsRespondWhileActorIsStuck(t *testing.T) {
	t.Parallel()
	stuckPath, release := messages.PathsOf("hub", newRouteKey(2)).Quorum, make(chan struct{})
	defer close(release)
	var isBlocking atomic.Bool
	f := startFixture(t, 3, func(path, _, _ string) {
		if path == stuckPath && isBlocking.Load() {
			<-release
		}
	})
	isBlocking.Store(true)
	for range 3 {
		f.Worker.System().TrySend(stuckPath, messages.InboundFrames{}, 10)
	}
	waitUntil(t, "readiness names the actor", func() bool {
		response := f.get("/readyz")
		return response.Code == http.StatusServiceUnavailable &&
			strings.Contains(response.Body.String(), stuckPath+": stuck in one message")
	})
	if tree, _ := f.listActors(t, "path="+stuckPath); len(tree.Actors) != 1 || !tree.Actors[0].Stuck ||
		tree.Actors[0].Mailbox < 2 {
		t.Errorf("the stuck actor is listed as %+v", tree.Actors)
	}
	if _, paths := f.listActors(t, "routes=1"); !slices.Contains(paths, stuckPath) {
		t.Errorf("the one route shown is not the stuck one: %q", paths)
	}
	for _, target := range []string{"/healthz", "/metrics", "/status", "/"} {
		if code := f.get(target).Code; code != http.StatusOK {
			t.Errorf("%s returned %d", target, code)
		}
	}
}

func TestCrashedReaderIsUnhealthy(t *testing.T) {
	t.Parallel()
	f := startFixture(t, 1, func(path, _, _ string) {
		if path == messages.ReaderPath("spoke", "node") {
			panic("crash")
		}
	})
	waitUntil(t, "the restarts are counted", func() bool { return f.GetStatus().Kinds["reader"].Restarts > 0 })
	if endpoint := f.GetStatus().Networks[1].Endpoints[0]; endpoint.IsHealthy() {
		t.Errorf("the endpoint is reported as healthy: %+v", endpoint)
	}
}

func TestRouteLimitOmitsOnlyRoutes(t *testing.T) {
	t.Parallel()
	f := startFixture(t, 30, nil)
	_, allPaths := f.listActors(t, "")
	if tree, paths := f.listActors(t, "routes=30"); !slices.Equal(paths, allPaths) || tree.OmittedRoutes != nil {
		t.Errorf("a limit that is not exceeded lists %q and omits %v", paths, tree.OmittedRoutes)
	}
	if tree, paths := f.listActors(t, "routes=4"); len(paths) != len(allPaths)-26*4 ||
		tree.OmittedRoutes["hub"] != 26 || !slices.IsSorted(paths) {
		t.Errorf("four routes: listed %q, omitted %v", paths, tree.OmittedRoutes)
	}
	journalPath := messages.PathsOf("hub", newRouteKey(29)).Journal
	if _, paths := f.listActors(t, "routes=4&path="+journalPath); !slices.Equal(paths, []string{journalPath}) {
		t.Errorf("the filter finds %q", paths)
	}
	upperCasePath := strings.ToUpper(journalPath)
	if _, paths := f.listActors(t, "routes=4&path="+upperCasePath); !slices.Equal(paths, []string{journalPath}) {
		t.Errorf("the filter in upper case finds %q", paths)
	}
	for _, invalidCount := range []string{"-1", "many"} {
		if code := f.get("/actors?routes=" + invalidCount).Code; code != http.StatusBadRequest {
			t.Errorf("routes=%s returned %d", invalidCount, code)
		}
	}
}

func TestPageHasContentSecurityPolicy(t *testing.T) {
	t.Parallel()
	f := startFixture(t, 1, nil)
	for target, contentType := range map[string]string{
		"/": "text/html", "/page/main.js": "javascript", "/page/style.css": "text/css",
	} {
		header := f.get(target).Header()
		if !strings.Contains(header.Get("Content-Type"), contentType) ||
			!strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s has the headers %v", target, header)
		}
	}
	for _, target := range []string{"/page/", "/page/missing.js", "/other"} {
		if code := f.get(target).Code; code != http.StatusNotFound {
			t.Errorf("%s returned %d", target, code)
		}
	}
}
