package monitoring

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

func TestSingleWorkerEndpoints(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, 1, testbed.Options{})
	must(t, env.StartAll(t.Context()))
	node := env.Validators[0]
	t.Run("lists its actors", func(t *testing.T) { testActorListing(t, node) })
	t.Run("serves the documented methods", func(t *testing.T) { testDocumentedMethods(t, env) })
	t.Run("reports a paused source", func(t *testing.T) {
		system, source := node.Daemon.Worker.System(), messages.SourcePath("beta")
		_, err := supervisor.Call(t.Context(), system, source, messages.Pause{Reason: "maintenance"})
		must(t, err)
		waitForResponse(t, node.OpsURL+"/readyz", http.StatusServiceUnavailable,
			"beta as source: "+fmt.Sprint(messages.ReasonPaused), "maintenance")
		waitForResponse(t, node.OpsURL+"/metrics", http.StatusOK, `trestle_source_paused{network="beta"} 1`,
			"trestle_ready 0")
		waitForResponse(t, node.OpsURL+"/healthz", http.StatusOK, "ok")
		_, err = supervisor.Call(t.Context(), system, source, messages.Resume{})
		must(t, err)
		waitForResponse(t, node.OpsURL+"/readyz", http.StatusOK)
	})
	t.Run("stays ready with a paused route", func(t *testing.T) {
		system, source := node.Daemon.Worker.System(), messages.SourcePath("alpha")
		key := &env.Net.ERC20.ToHub.Key
		_, err := supervisor.Call(t.Context(), system, source, messages.Pause{Route: key, Reason: "maintenance"})
		must(t, err)
		waitForResponse(t, node.OpsURL+"/readyz", http.StatusOK, key.String()+" from alpha: paused: maintenance")
		waitForResponse(t, node.OpsURL+"/metrics", http.StatusOK, `trestle_stopped_routes{network="alpha"} 1`)
		_, err = supervisor.Call(t.Context(), system, source, messages.Resume{Route: key})
		must(t, err)
	})
	t.Run("reports a failed reload", func(t *testing.T) {
		must(t, os.WriteFile(node.ConfigPath, []byte("not TOML"), 0o600))
		if node.Daemon.Reload(t.Context()) == nil {
			t.Fatal("the reload succeeded")
		}
		waitForResponse(t, node.OpsURL+"/readyz", http.StatusOK, "the previous configuration is still in effect")
		waitForResponse(t, node.OpsURL+"/metrics", http.StatusOK, "trestle_reload_failed 1")
		must(t, node.Save())
		must(t, node.Daemon.Reload(t.Context()))
		waitForResponse(t, node.OpsURL+"/metrics", http.StatusOK, "trestle_reload_failed 0", "trestle_ready 1")
	})
	t.Run("reports a lost stake", func(t *testing.T) {
		must(t, env.Net.SetStaked(t.Context(), node.Address, false))
		waitForResponse(t, node.OpsURL+"/readyz", http.StatusServiceUnavailable, "no active stake")
		waitForResponse(t, node.OpsURL+"/metrics", http.StatusOK, "trestle_ready 0",
			`trestle_validator_can_sign{membership="unstaked",network="hub"} 0`)
		must(t, env.Net.SetStaked(t.Context(), node.Address, true))
		waitForResponse(t, node.OpsURL+"/readyz", http.StatusOK)
	})
	t.Run("reports an unreachable source", func(t *testing.T) {
		for _, p := range env.Net.Alpha.Providers {
			p.Set(provider.Faults{Dead: true})
		}
		waitForResponse(t, node.OpsURL+"/readyz", http.StatusServiceUnavailable, "alpha as source: ",
			"Transfers from alpha wait for 2 working providers", "of alpha: failing: ")
		waitForResponse(t, node.OpsURL+"/healthz", http.StatusOK, "ok")
		waitForResponse(t, node.OpsURL+"/metrics", http.StatusOK, "edge_interchain_iln_worker_up 1",
			`trestle_source_up{network="alpha"} 0`, `trestle_source_up{network="beta"} 1`,
			`edge_interchain_iln_source_rpc_up{route="`+env.Net.ERC20.ToHub.Key.String()+`",source="alpha"} 0`)
		var indexer messages.IndexerStatus
		must(t, node.Call(t.Context(), &indexer, "xgr_getILNIndexerStatus"))
		if !indexer.WorkerAlive || indexer.State != messages.StateDegraded {
			t.Errorf("the indexer's status is %+v", indexer)
		}
		for _, p := range env.Net.Alpha.Providers {
			p.ResetFaults()
		}
		waitForResponse(t, node.OpsURL+"/readyz", http.StatusOK)
	})
}

func testActorListing(t *testing.T, node *testbed.Node) {
	listActors := func(query string) (actors []map[string]json.RawMessage, body string) {
		var tree map[string][]map[string]json.RawMessage
		_, body = httpGet(t, node.OpsURL+"/actors"+query)
		must(t, json.Unmarshal([]byte(body), &tree))
		return tree["actors"], body
	}
	actors, body := listActors("")
	documented := findMatches(t, "`(\\w+)`", readRepoFile(t, "docs/monitoring.md"))
	for _, actor := range actors {
		fields := slices.Collect(maps.Keys(actor))
		assertSubset(t, []string{"path", "kind", "state", "mailbox", "restarts", "processed"}, fields,
			"is missing from an actor")
		assertSubset(t, fields, documented, "is not documented")
	}
	kinds := "worker scheduler network source reader destination route journal quorum gossip membership fees " +
		"retention health"
	assertSubset(t, strings.Fields(kinds), findMatches(t, `"kind":"([^"]+)"`, body), "is not in the tree")

	readers, body := listActors("?path=alpha/reader")
	if len(readers) != 3 || !slices.Equal(findMatches(t, `"network":"(\w+)"`, body), []string{"alpha"}) {
		t.Errorf("the filter gives %s", body)
	}
	if _, body := listActors("?path=nothing"); body != `{"actors":[]}`+"\n" {
		t.Errorf("a filter without a match gives %s", body)
	}
}
