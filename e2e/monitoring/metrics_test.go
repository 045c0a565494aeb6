package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet/casper"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/relay"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/xita"
)

// scrapeAllMetrics runs a worker with every feature that has metrics, until each of them has a series.
func scrapeAllMetrics(t *testing.T) string {
	env := newEnvironment(t, 1, testbed.Options{})
	net, node := env.Net, env.Validators[0]
	relayer, locker := net.Accounts[0], net.Locker(net.Hub)
	must(t, locker.Add(t.Context(), relayer.Address))
	chain, err := casper.Start(casper.Options{Relayers: []common.Address{relayer.Address}, Threshold: 1})
	must(t, err)
	t.Cleanup(chain.Close)
	relayerServer := httptest.NewServer(relay.NewRelayerHandler(relayer.Key, func(common.Address, xita.Frame) {}))
	t.Cleanup(relayerServer.Close)
	node.File.Relayers = &config.RelayersSection{
		Refresh: "1s",
		Registries: []config.RegistrySection{{
			Locker: locker.Address.Hex(), CasperURL: chain.URL, CasperBudget: 1000, ChainName: casper.ChainName,
			Package: chain.Package(),
		}},
		Peers: []config.RelayerPeerSection{{URL: relayerServer.URL}},
	}
	must(t, node.Save())
	must(t, env.StartAll(t.Context()))

	faulty := net.Alpha.Providers[0]
	faulty.Set(provider.Faults{Alter: provider.AlterFee})
	sendAndAttest(t, node, net.ERC20.ToHub)
	response, err := http.Post(node.URL+"/message", "application/json", strings.NewReader("{}"))
	must(t, err)
	must(t, response.Body.Close())
	waitForResponse(t, node.OpsURL+"/metrics", http.StatusOK, "trestle_relayer_snapshot_age_seconds{",
		`trestle_transfers_total{stage="attested"} 1`, "trestle_finality_to_attestation_seconds_count 1",
		`trestle_validator_can_sign{membership="active",network="hub"} 1`, "trestle_build_info{",
		`trestle_undelivered_transfers{network="alpha"} 1`, `trestle_unattested_transfers{network="alpha"} 0`,
		fmt.Sprintf(`edge_interchain_iln_direct_ready{route="%s",source="alpha"} 1`, net.ERC20.ToHub.Key),
		fmt.Sprintf(`trestle_endpoint_contradictions_total{endpoint="%s",network="alpha"} 1`, faulty.Name))
	chain.Close()
	return waitForResponse(t, node.OpsURL+"/metrics", http.StatusOK, "trestle_relayer_refresh_failures_total{")
}

// listMetricSignatures returns the name and sorted labels of each Trestle metric in lines. label is the pattern of a
// label name.
func listMetricSignatures(lines []string, label string) (all []string) {
	for _, line := range lines {
		name, rest, _ := strings.Cut(strings.NewReplacer("{", " ", "` |", " ").Replace(line), " ")
		var labels []string
		for _, match := range regexp.MustCompile(label).FindAllStringSubmatch(rest, -1) {
			labels = append(labels, match[1])
		}
		slices.Sort(labels)
		if !strings.HasPrefix(name, "go_") && !strings.HasPrefix(name, "process_") {
			all = append(all, fmt.Sprint(name, labels))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	scraped := scrapeAllMetrics(t)
	series := findMatches(t, `(?m)^(\w+)`, scraped)

	t.Run("pass promtool", func(t *testing.T) { runPromtool(t, scraped, "check", "metrics") })
	t.Run("are the documented ones, with their labels", func(t *testing.T) {
		families := regexp.MustCompile(`_seconds_(bucket\{le="[^"]*"\}|sum|count) `).ReplaceAllString(scraped,
			"_seconds ")
		exported := listMetricSignatures(findMatches(t, `(?m)^(\w.*)`, families), `(\w+)="`)
		documented := listMetricSignatures(findMatches(t, "(?m)^\\| `((?:trestle|edge)_[^|]*\\|[^|]*)",
			readRepoFile(t, "docs/monitoring.md")), "`(\\w+)`")
		assertSubset(t, exported, documented, "is exported and not documented")
		assertSubset(t, documented, exported, "is documented and not exported")
	})
	t.Run("include all that the alerts and the dashboard use", func(t *testing.T) {
		if !json.Valid([]byte(readRepoFile(t, "deploy/grafana.json"))) {
			t.Error("the dashboard is not JSON")
		}
		for _, file := range []string{"deploy/alerts.yml", "deploy/alerts_test.yml", "deploy/grafana.json"} {
			assertSubset(t, findMatches(t, `\b((?:trestle|edge|process|go)_\w+)`, readRepoFile(t, file)), series,
				"of "+file+" is not exported")
		}
	})
}
