package config

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestRestartKeys(t *testing.T) {
	d := newTestDirectory(t)
	const delivery = "delivery.key_file = 'k'\n"
	running := d.mustLoad(delivery + hubEndpoint)
	for text, expected := range map[string]string{
		"log.level = 'INFO'\nintervals.hub_scan = '2000ms'": "",
		"own_endpoints_only = ['xgr']":                      "",
		"observer = true":                                   "observer",
		"log.level = 'debug'\nlisten.rpc = ':1'":            "listen.rpc log.level",
		"log.max_size_mb = 1":                               "log.max_size_mb",
		"keys.passphrase_file = 'p'":                        "keys.passphrase_file",
		"p2p.bootnodes = false":                             "p2p.bootnodes",
		"committee.max_gas_price_gwei = 1":                  "committee.max_gas_price_gwei",
		"delivery.rank = 1\ndelivery.low_balance = 2":       "delivery.low_balance delivery.rank",
		"intervals.spoke_scan = '1s'":                       "intervals.spoke_scan",
		"extra_networks = ['bsc']":                          "extra_networks",
		"api.cors_origins = ['https://*.example']":          "api.cors_origins",
		"history.retention = '1d'":                          "history.retention",
		"data_dir = 'd'":                                    "data_dir keys.validator keys.bls keys.network",
	} {
		loaded := d.mustLoad(delivery + text + "\n" + hubEndpoint + "budget = 3")
		assertEqual(t, strings.Join(running.ListRestartKeys(loaded), " "), expected)
	}
	assertEqual(t, running.ListRestartKeys(d.mustLoad(hubEndpoint)), []string{"delivery"})
}

// A resolved field whose name matches no field of its section would be reported under a key that does not exist.
func TestEveryResolvedFieldHasAKey(t *testing.T) {
	schemaKeys := listKeys("", reflect.TypeFor[File]())
	for section := range reflect.TypeFor[Config]().Fields() {
		resolved := section.Type
		if resolved.Kind() == reflect.Pointer {
			resolved = resolved.Elem()
		}
		if resolved.Kind() != reflect.Struct || section.Name == "Policy" || section.Name == "Relayers" {
			continue
		}
		sectionKey, schema := findKey("", reflect.TypeFor[File](), section.Name)
		if schema.Kind() == reflect.Pointer {
			schema = schema.Elem()
		}
		for field := range resolved.Fields() {
			if key, _ := findKey(sectionKey, schema, field.Name); !slices.Contains(schemaKeys, key) {
				t.Errorf("Config.%s.%s would be reported as %s", section.Name, field.Name, key)
			}
		}
	}
}

func TestReloadTakesOnlyEndpointsFromThePolicy(t *testing.T) {
	d := newTestDirectory(t)
	_, page := readConfigurationDoc(t)
	d.writeFile("policy.toml", extractExample(page))
	running := d.mustLoad(policyFileConfig)
	d.writeFile("policy.toml", strings.NewReplacer(`hub = "home"`, "hub = 'home'\nupstream_peers = true",
		"depth = 12", "depth = 12\nlegacy_gas = true", "rpc.two", "rpc.three").Replace(extractExample(page)))
	loaded := d.mustLoad(policyFileConfig)
	assertEqual(t, running.ListRestartKeys(loaded), []string{"upstream_peers", "network[away].legacy_gas"})

	applied := running.WithReloadable(loaded)
	assertEqual(t, NewPolicyFile(applied.Policy), NewPolicyFile(running.Policy))
	assertEqual(t, applied.Policy.Networks[1].Endpoints[1].URL.Reveal(), "https://rpc.three.example")
	assertEqual(t, running.Policy.Networks[1].Endpoints[1].URL.Reveal(), "https://rpc.two.example")
	assertEqual(t, running.ListRestartKeys(d.mustLoad(hubEndpoint)), []string{"p2p.bootnodes", "policy"})
}
