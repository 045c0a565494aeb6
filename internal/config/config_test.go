package config

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/messages"
)

const (
	hubEndpoint        = "[[endpoint]]\nnetwork = 'xgr'\nurl = 'http://127.0.0.1:8545'\n"
	policyFileConfig   = "policy = 'policy.toml'\n[[endpoint]]\nnetwork = 'home'\nurl = 'http://127.0.0.1:8545'\n"
	baseEndpointPrefix = hubEndpoint + "[[endpoint]]\nnetwork = 'base'\noperator = 'mine'\n"
)

type testDirectory struct {
	t   testing.TB
	dir string
}

func newTestDirectory(t testing.TB) testDirectory { return testDirectory{t, t.TempDir()} }

func (d testDirectory) joinPath(name string) string { return filepath.Join(d.dir, name) }

func (d testDirectory) writeFile(name, text string) {
	requireNoError(d.t, os.MkdirAll(filepath.Dir(d.joinPath(name)), 0o700))
	requireNoError(d.t, os.WriteFile(d.joinPath(name), []byte(text), 0o600))
}

func (d testDirectory) load(text string) (Config, error) {
	d.writeFile(FileName, text)
	return Load(d.joinPath(FileName))
}

func (d testDirectory) mustLoad(text string) Config {
	d.t.Helper()
	c, err := d.load(text)
	requireNoError(d.t, err)
	return c
}

func (d testDirectory) expectError(text, expected string) {
	d.t.Helper()
	_, err := d.load(text)
	if actual := fmt.Sprint(err); !strings.Contains(actual, expected) || strings.ContainsAny(actual, "\n\x1b") ||
		strings.Contains(strings.ToLower(actual), "s3cr3t") {
		d.t.Errorf("expected one line with %q and no secret, got: %v", expected, err)
	}
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t *testing.T, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("got      %+v\nexpected %+v", actual, expected)
	}
}

func TestDefaults(t *testing.T) {
	d := newTestDirectory(t)
	c := d.mustLoad(hubEndpoint)
	compiled, _ := chains.NewCompiledPolicy("bsc", "optimism")
	assertEqual(t, c.Policy.Digest(), compiled.Digest())
	assertEqual(t, c.P2P.Bootnodes, compiled.Bootnodes)
	assertEqual(t, c.Keys, keys.DefaultPaths(d.dir))
	assertEqual(t, c.Intervals, messages.DefaultIntervals())
	assertEqual(t, c.Delivery, nil)
}

func TestEveryIntervalHasAKey(t *testing.T) {
	fields := new(IntervalsSection).pairFields(new(messages.Intervals))
	assertEqual(t, len(fields), reflect.TypeFor[IntervalsSection]().NumField())
	// HistoryRetention is set by [history].
	assertEqual(t, len(fields)+1, reflect.TypeFor[messages.Intervals]().NumField())
}

func TestSettingsAreResolved(t *testing.T) {
	d := newTestDirectory(t)
	t.Chdir(t.TempDir())
	c := d.mustLoad(`data_dir = "data"
		extra_networks = ["BSC"]
		keys.bls = "../bls.key"
		p2p = { listen = [], bootnodes = false, discover = false, private = true }
		log.level = "Debug"
		intervals.spoke_scan = "250 MS"
		delivery = { key_file = "/k", max_gas_price_gwei = 0.1, low_balance = 0 }
		` + hubEndpoint)
	assertEqual(t, []string{c.Keys.Validator, c.Keys.BLS},
		[]string{d.joinPath("data/consensus/validator.key"), d.joinPath("../bls.key")})
	assertEqual(t, c.Policy.Networks[3].Name, "bsc")
	assertEqual(t, c.P2P, P2P{Listen: []string{}, Private: true})
	assertEqual(t, c.Log.Level, slog.LevelDebug)
	assertEqual(t, c.Intervals.SpokeScan, 250*time.Millisecond)
	assertEqual(t, fmt.Sprint(c.Delivery.MaxGasPrice, c.Delivery.LowBalance), "100000000 0")
}

func TestOwnEndpointsComeFirstAndAreRedacted(t *testing.T) {
	d := newTestDirectory(t)
	d.writeFile("url", "\ufeffhttps://rpc.example.com/s3cr3t\r\n")
	d.writeFile("token", "Bearer s3cr3t\n")
	text := baseEndpointPrefix + "url_file = 'url'\nheader_files.Authorization = 'token'\nbudget = 5\n" +
		"[[endpoint]]\nnetwork = 'base'\noperator = 'drpc'\nurl = 'https://lb.drpc.org/s3cr3t'\n"
	ownEndpoints := []chains.Endpoint{
		{Label: "mine", Provider: "mine", URL: "https://rpc.example.com/s3cr3t", Budget: 5, IsOwn: true,
			Headers: map[string]chains.Secret{"Authorization": "Bearer s3cr3t"}},
		{Label: "drpc", Provider: "drpc", URL: "https://lb.drpc.org/s3cr3t", IsOwn: true},
	}
	compiled, _ := chains.NewCompiledPolicy()
	c := d.mustLoad(text)
	assertEqual(t, c.Policy.Networks[1].Endpoints, slices.Concat(ownEndpoints, compiled.Networks[1].Endpoints))
	assertEqual(t, d.mustLoad("own_endpoints_only = ['base']\n" + text).Policy.Networks[1].Endpoints, ownEndpoints)
	encoded, err := json.Marshal(c)
	requireNoError(t, err)
	if strings.Contains(fmt.Sprintf("%+v %#v %s", c, c, encoded), "s3cr3t") {
		t.Error("a printed configuration shows a secret")
	}
}

func TestConfigErrors(t *testing.T) {
	d := newTestDirectory(t)
	d.writeFile("plain", "http://example.com/s3cr3t")
	d.writeFile("empty", "\n")
	for _, c := range [][2]string{
		{"", `trestle.toml: endpoint: the hub is read only through your own node`},
		{hubEndpoint + "[log]\nlevle = 's3cr3t'", "trestle.toml:5: log.levle: unknown key; did you mean level?"},
		{hubEndpoint + "[[endpoints]]", ":4: endpoints: unknown key; did you mean endpoint?"},
		{hubEndpoint + "observer = true", ":4: endpoint[1].observer: unknown key; remove it, or move it"},
		{hubEndpoint + "'https://s3cr3t' = 1", ":4: endpoint[1]: unknown key"},
		{baseEndpointPrefix + "source_registry = '0x01'", ":7: endpoint[2].source_registry: unknown key"},
		{"endpoint = [\n{network = 'xgr'},\n{nework = 'xgr'}]", ":3: endpoint[2].nework: unknown key"},
		{"observer = true\nObserver = false", "is set twice"},
		{"\n\nobserver = 's3cr3t'", ":3: observer: must be true or false"},
		{"[endpoint]", ":1: endpoint: must be a list of sections"},
		{"[[log]]", ":1: log: must be one section"},
		{"p2p.peers = 's3cr3t'", ":1: p2p.peers: must be a list"},
		{"api.requests_per_second = 0", ":1: api.requests_per_second: must be from 1"},
		{"api.max_websockets = 513", ":1: api.max_websockets: must be from 0 to 512"},
		{"api.cors_origins = ['*', 'https://app.example/s3cr3t']", ":1: api.cors_origins[2]: must be"},
		{"api.cors_origins = ['app.example']", ":1: api.cors_origins[1]: must be"},
		{"log.max_files = -1", ":1: log.max_files: must be a whole number"},
		{baseEndpointPrefix + "url = https://s3cr3t", ":7: this is not valid TOML"},
		{hubEndpoint + "url = 's3cr3t'", ":4: this is not valid TOML"},
		{baseEndpointPrefix, ":4: endpoint[2].url: an endpoint takes exactly one"},
		{baseEndpointPrefix + "url_file = 'https://s3cr3t'", ":7: endpoint[2].url_file: takes a path"},
		{baseEndpointPrefix + "url_file = 'plain'", ":7: endpoint[2].url_file: must use https"},
		{baseEndpointPrefix + "url_file = 'empty'", "is empty"},
		{baseEndpointPrefix + "url = 'https://a.example'\nheader_files.Key = 's3cr3t'",
			":8: endpoint[2].header_files: cannot read"},
		{baseEndpointPrefix + "url = 'https://s3cr3t.drpc.org'",
			":6: endpoint[2].operator: mine and drpc-free are on one registrable"},
		{"own_endpoints_only = ['base']\n" + baseEndpointPrefix + "url = 'https://a.example'",
			"base needs endpoints of 2 different"},
		{hubEndpoint + "[[endpoint]]\nnetwork = 's3cr3t'", ":5: endpoint[2].network: must name one of"},
		{"extra_networks = ['polygon']", ":1: extra_networks: only bsc and optimism"},
		{"keys.bls = '0x" + strings.Repeat("ab", 32) + "'", ":1: keys.bls: takes a path"},
		{"data_dir = '$HOME/trestle'", "not expanded"},
		{"policy = ''\n" + hubEndpoint, ":1: policy: is empty"},
		{"policy = 'absent'", ":1: policy: cannot read"},
		{"listen.rpc = '8645'", ":1: listen.rpc: must be a host and a port"},
		{"listen.ops = '127.0.0.1:8645'", "use distinct ports"},
		{"p2p.peers = ['/ip4/127.0.0.1/tcp/1']\n" + hubEndpoint, ":1: p2p.peers: entry 1 must look like"},
		{"p2p.listen = [':1479']\n" + hubEndpoint, ":1: p2p.listen: must hold TCP multiaddrs"},
		{"log.level = 'loud'", "debug, info, warn or error"},
		{"intervals.retry = '30'", ":1: intervals.retry: must be a duration"},
		{"intervals.retry = '0s'", "must be a duration"},
		{hubEndpoint + "[delivery]", ":4: delivery.key_file: is missing"},
		{hubEndpoint + "[delivery]\nkey_file = 'consensus/validator.key'", "a separate key"},
		{hubEndpoint + "[delivery]\nkey_file = 'k'\nlow_balance = nan", ":6: delivery.low_balance: must be a number"},
		{hubEndpoint + "[delivery]\nkey_file = 'k'\ngas_cap = 0", ":6: delivery.gas_cap: would allow no"},
		{hubEndpoint + strings.Repeat("#", MaxFileSize), "larger than the limit of 256 KiB"},
	} {
		d.expectError(c[0], c[1])
	}
}

func TestPolicyErrors(t *testing.T) {
	d := newTestDirectory(t)
	_, page := readConfigurationDoc(t)
	for _, c := range [][3]string{
		{`hub = "home"`, `hub = "away"`, "policy.toml:24: network[2].endpoint[1]: each validator reads the hub"},
		{`hub = "home"`, `hub = "nowhere"`, "policy.toml:1: hub: must be the name"},
		{`name = "home"`, `name = "my home"`, "policy.toml:4: network[1].name: must be 1 to 40"},
		{"chain_id = 990002", "chain_id = 990001", "policy.toml:15: network[2].chain_id: home and away"},
		{"domain = 990002", "domain = 4294967296", ":16: network[2].domain: must be a whole number"},
		{`"instant"`, `"latest"`, ":7: network[1].finality: must be instant"},
		{"depth = 12", "", ":13: network[2].depth:"},
		{`"depth"`, `"instant"`, ":18: network[2].depth: instant finality has no depth"},
		{"activation = 200", "", ":13: network[2].activation: is missing"},
		{"0x4444", "0x", ":21: network[2].source_registry: must be an address"},
		{"rpc.two.example", "s3cr3t.one.example", ":25: network[2].endpoint[1].operator:"},
		{`operator = "two"`, `opertor = "two"`,
			":29: network[2].endpoint[2].opertor: unknown key; did you mean operator?"},
	} {
		d.writeFile("policy.toml", strings.Replace(extractExample(page), c[0], c[1], 1))
		d.expectError(policyFileConfig, c[2])
	}
}

func TestLoadAcceptsBOMAndCRLFAndMixedCase(t *testing.T) {
	d := newTestDirectory(t)
	_, page := readConfigurationDoc(t)
	d.writeFile("policy.toml", extractExample(page))
	expected := d.mustLoad(policyFileConfig)
	assertEqual(t, expected.Policy.Networks[1].Finality, chains.Finality{Tag: "latest", Depth: 12})
	crlfAndCaseReplacer := strings.NewReplacer("\n", "\r\n", "0x1", "1", "0x2", "0X2", "home", "Home",
		"finality", "FINALITY", "eip", "EIP")
	d.writeFile("policy.toml", "\ufeff"+crlfAndCaseReplacer.Replace(extractExample(page)))
	assertEqual(t, d.mustLoad("\ufeff"+crlfAndCaseReplacer.Replace(policyFileConfig)), expected)
}

func TestWriteLoadRoundTrip(t *testing.T) {
	d := newTestDirectory(t)
	policy, _ := chains.NewCompiledPolicy("bsc")
	policy.Networks[0].Endpoints = []chains.Endpoint{{Label: "node", Provider: "me", URL: "http://127.0.0.1:1",
		Budget: 0.5, IsRequired: true}}
	policy.Networks[1].Finality = chains.Finality{Tag: "latest", Depth: 3}
	intervals := messages.DefaultIntervals()
	intervals.SpokeScan = 250 * time.Millisecond
	requireNoError(t, NewPolicyFile(policy).Write(d.joinPath("policy.toml")))
	requireNoError(t, File{
		Policy:    "policy.toml",
		Endpoints: NewEndpointSections(policy),
		Intervals: NewIntervalsSection(intervals),
		P2P:       P2PSection{Listen: &[]string{}, Discover: new(false), Bootnodes: new(false)},
	}.Write(d.joinPath(FileName)))
	c, err := Load(d.joinPath(FileName))
	requireNoError(t, err)
	for _, network := range policy.Networks {
		for i := range network.Endpoints {
			network.Endpoints[i].IsOwn = true
		}
	}
	assertEqual(t, c.Policy, policy)
	assertEqual(t, c.Intervals, intervals)
	assertEqual(t, c.P2P, P2P{Listen: []string{}})
}

func FuzzParse(f *testing.F) {
	_, page := readConfigurationDoc(f)
	f.Add(Template)
	f.Add(extractExample(page))
	f.Add("endpoint = [{network = 'xgr', header_files = {a = 'b'}}]\n[delivery]\nlow_balance = 1e3")
	f.Fuzz(func(t *testing.T, text string) {
		policyLoader, configLoader := newLoader(), newLoader()
		policy := policyLoader.decode[PolicyFile]("policy", []byte(text)).resolve(policyLoader)
		configLoader.decode[File]("config", []byte(text))
		for _, err := range []error{policy.Validate(), policyLoader.err, configLoader.err} {
			if err != nil && (len(err.Error()) > 600 || strings.ContainsAny(err.Error(), "\n\r\x1b")) {
				t.Errorf("not one plain line: %q", err)
			}
		}
	})
}
