package config

import (
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
)

const twoHubEndpoints = `
[[endpoint]]
network = "xgr"
url = "http://127.0.0.1:8545"
[[endpoint]]
network = "xgr"
label = "spare"
url = "http://127.0.0.1:8546"
`

var oneRegistry = `
[[relayers.registry]]
locker = "0x1111111111111111111111111111111111111111"
casper_url = "https://node"
chain_name = "casper-test"
package = "hash-` + strings.Repeat("ab", 32) + `"
`

func TestRelayerDefaults(t *testing.T) {
	d := newTestDirectory(t)
	if d.mustLoad(twoHubEndpoints).Relayers != nil {
		t.Error("relayer authorization is enabled without a [relayers] section")
	}
	r := d.mustLoad(twoHubEndpoints + oneRegistry).Relayers
	assertEqual(t, []time.Duration{r.Refresh, r.MaxAge},
		[]time.Duration{60_000 * time.Millisecond, 900_000 * time.Millisecond})
	assertEqual(t, r.Limits, chains.ListLimits{MaxRelayers: 64, MaxBlockAge: 5 * time.Minute})
	assertEqual(t, r.Registries[0].Directions, messages.Directions())
	assertEqual(t, r.Registries[0].Name, "casper-test-abababab")
	for _, zero := range []string{"0", "0s"} {
		assertEqual(t, d.mustLoad("relayers.max_age = '"+zero+"'\n"+twoHubEndpoints+oneRegistry).Relayers.MaxAge, 0)
	}
}

func TestIdenticalRegistriesAreMerged(t *testing.T) {
	for _, c := range []struct {
		old, new      string
		registryCount int
	}{
		{"", "", 1},
		{"https://node", "https://node/rpc", 1},
		{"hash-ab", "contract-package-AB", 1},
		{"locker =", "endpoint = 'spare'\nlocker =", 2},
		{"0x11", "0x22", 2},
		{"https://node", "https://other", 2},
		{"https://node", "https://node?key=2", 2},
		{"casper-test", "casper", 2},
		{`ab"`, `ac"`, 2},
	} {
		second := strings.Replace(oneRegistry, c.old, c.new, 1)
		actual := newTestDirectory(t).mustLoad(twoHubEndpoints + oneRegistry + "direction = 'spoke-to-hub'" + second +
			"direction = 'Hub-To-Spoke'").Relayers.Registries
		if len(actual) != c.registryCount || len(actual[0].Directions) != 3-c.registryCount || len(actual) == 2 &&
			actual[0].Name == actual[1].Name {
			t.Errorf("%q for %q: got %+v", c.new, c.old, actual)
		}
	}
}

func TestRelayerErrorsNameTheKey(t *testing.T) {
	replaceInRegistry := func(old, new string) string {
		return twoHubEndpoints + strings.Replace(oneRegistry, old, new, 1)
	}
	validConfig := replaceInRegistry("", "")
	for text, key := range map[string]string{
		twoHubEndpoints + "[relayers]":                                "relayers.registry:",
		validConfig + "direction = 'spoke-to-hub'":                    "relayers.registry:",
		validConfig + oneRegistry:                                     "relayers.registry:",
		validConfig + "direction = 'up'":                              "registry[1].direction:",
		validConfig + "network = 'mars'":                              "registry[1].network:",
		validConfig + "endpoint = 'none'":                             "registry[1].endpoint:",
		validConfig + "casper_budget = -1":                            "registry[1].casper_budget:",
		replaceInRegistry("locker", "#"):                              "registry[1].locker:",
		replaceInRegistry("https://node", "ftp://u:hunter2@node"):     "registry[1].casper_url:",
		replaceInRegistry("casper-test", "a/b"):                       "registry[1].chain_name:",
		replaceInRegistry("hash-", "contract-"):                       "registry[1].package:",
		validConfig + "[relayers.layout]\nstyle = 'flat'":             "relayers.layout:",
		validConfig + "[[relayers.peer]]\nurl = 'u:hunter2@relayer/'": "peer[1].url:",
		"observer = true" + validConfig:                               "relayers:",
		"relayers.max_age = '30s'" + validConfig:                      "relayers.max_age:",
		"relayers.max_relayers = 0" + validConfig:                     "relayers.max_relayers:",
	} {
		d := newTestDirectory(t)
		d.writeFile(FileName, text)
		if _, err := Load(d.joinPath(FileName)); err == nil || !strings.Contains(err.Error(), key) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("expected an error at %s, got %v", key, err)
		}
	}
}
