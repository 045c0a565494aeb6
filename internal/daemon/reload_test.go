package daemon_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/testbed"
)

// connectionTracker is a reverse proxy that records the query string with which each open connection was last used.
type connectionTracker struct {
	mu            sync.Mutex
	queryByClient map[string]string
}

func (c *connectionTracker) start(t *testing.T, target *url.URL) string {
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		c.queryByClient[r.RemoteAddr] = r.URL.RawQuery
		c.mu.Unlock()
		r.URL.RawQuery = ""
		proxy.ServeHTTP(w, r)
	}))
	server.Config.ConnState = func(connection net.Conn, state http.ConnState) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if state == http.StateClosed {
			delete(c.queryByClient, connection.RemoteAddr().String())
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// checkOpenConnections fails unless some connection is open and all were used with query. An empty query expects none.
func (c *connectionTracker) checkOpenConnections(query string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.queryByClient {
		if other != query {
			return fmt.Errorf("a connection with query %q is open", other)
		}
	}
	if query != "" && len(c.queryByClient) == 0 {
		return fmt.Errorf("no connection with query %q is open", query)
	}
	return nil
}

func TestReloadAndCloseReleaseOldConnections(t *testing.T) {
	requireNoError := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	network, err := devnet.Start(devnet.Options{Validators: 1})
	requireNoError(err)
	t.Cleanup(func() { requireNoError(network.Close()) })
	env, err := testbed.New(t.TempDir(), network, testbed.Options{})
	requireNoError(err)
	t.Cleanup(func() { requireNoError(env.Close()) })
	target, err := url.Parse(network.Hub.URL)
	requireNoError(err)
	tracker := connectionTracker{queryByClient: map[string]string{}}
	proxyURL, node := tracker.start(t, target), env.Validators[0]

	for _, query := range []string{"key=1", "key=2", "key=2", "key=3"} {
		node.File.Endpoints[0].URL = proxyURL + "?" + query
		requireNoError(node.Save())
		if node.Daemon == nil {
			requireNoError(node.Start(t.Context()))
		} else {
			requireNoError(node.Daemon.Reload(t.Context()))
		}
		requireNoError(testbed.WaitUntilReady(t.Context(), node))
		requireNoError(testbed.WaitUntil(t.Context(), "old connections to close", func() error {
			return tracker.checkOpenConnections(query)
		}))
	}
	requireNoError(node.Stop())
	requireNoError(testbed.WaitUntil(t.Context(), "all connections to close", func() error {
		return tracker.checkOpenConnections("")
	}))
}
