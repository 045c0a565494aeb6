package doctor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/doctor"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/xita"
)

type fixture struct {
	*testing.T
	*devnet.Net
	env *testbed.Environment
}

func startFixture(t *testing.T) fixture {
	t.Parallel()
	net, err := devnet.Start(devnet.Options{Validators: 2})
	f := fixture{T: t, Net: net}
	f.must(err)
	t.Cleanup(func() { f.must(net.Close()) })
	f.env, err = testbed.New(t.TempDir(), net, testbed.Options{NonMembers: 1, Observers: 1})
	f.must(err)
	t.Cleanup(func() { f.must(f.env.Close()) })
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) loadConfig(node *testbed.Node) config.Config {
	f.Helper()
	cfg, err := config.Load(node.ConfigPath)
	f.must(err)
	return cfg
}

// assertChecks requires each of patterns to match a line "status subject check: detail advice", and no other check to
// fail.
func (f fixture) assertChecks(cfg config.Config, progress doctor.Progress, patterns ...string) {
	f.Helper()
	report := doctor.RunChecks(f.Context(), cfg, progress)
	var lines []string
	for _, check := range report.Checks {
		line := fmt.Sprintf("%s %s %s: %s %s", check.Status, check.Subject, check.Name, check.Detail, check.Advice)
		lines = append(lines, line)
		matchesLine := func(pattern string) bool { return regexp.MustCompile("^" + pattern).MatchString(line) }
		isExpected := slices.ContainsFunc(patterns, matchesLine)
		if check.Status == doctor.Fail && !isExpected || (check.Status == doctor.OK) != (check.Advice == "") {
			f.Errorf("unexpected: %s", line)
		}
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(lines, regexp.MustCompile("^"+pattern).MatchString) {
			f.Errorf("nothing matches %q in:\n%s", pattern, strings.Join(lines, "\n"))
		}
	}
	isFailureExpected := slices.ContainsFunc(patterns, func(p string) bool { return strings.HasPrefix(p, "fail") })
	if report.OK == isFailureExpected {
		f.Errorf("the report's OK is %v", report.OK)
	}
}

var noProgress doctor.Progress

func TestValidConfigPasses(t *testing.T) {
	f := startFixture(t)
	node := f.env.Validators[0]
	cfg := f.loadConfig(node)
	f.assertChecks(cfg, noProgress, "ok alpha routes: 1,", "ok hub routes: 2,", "ok hub ISM: .* 2 inbound",
		"ok beta membership: member 1 of 2",
		"ok alpha eligibility", "ok hub gas", "ok worker clock", "ok worker disk", "warn worker peer: ",
		"warn worker peers: 0 of 1")

	f.must(f.env.StartAll(t.Context()))
	progress, err := admin.GetProgress.Call(t.Context(), node.Dir, admin.None{})
	f.must(err)
	f.assertChecks(cfg, progress, "ok hub routes: 2,", "ok worker peers: 1 of 1 .* has [12]")

	_, err = admin.Pause.Call(t.Context(), node.Dir, admin.PauseRequest{Target: "beta", Reason: "an incident"})
	f.must(err)
	progress, err = admin.GetProgress.Call(t.Context(), node.Dir, admin.None{})
	f.must(err)
	f.assertChecks(cfg, progress, "fail beta pause: paused: an incident .*trestle resume beta")
}

func TestEndpointFaultsFailBelowThreshold(t *testing.T) {
	f := startFixture(t)
	cfg, alpha, beta := f.loadConfig(f.env.Validators[0]), f.Alpha.Providers, f.Beta.Providers
	f.must(f.Mine(f.Alpha, 50))
	alpha[0].Set(provider.Faults{NoBatches: true, MaxRange: 20})
	alpha[1].Set(provider.Faults{Lag: 45})
	beta[0].Set(provider.Faults{Throttle: true})
	f.assertChecks(cfg, noProgress, "warn alpha/.* batches: refused", "warn alpha/.* log range: only 20 ",
		`\w+ alpha/.* lag: 4\d blocks`,
		"warn beta/.* chain ID: .*rate_limited.*budget", "warn beta operators: 2 usable")

	for _, p := range alpha {
		p.Set(provider.Faults{PruneBelow: 40})
	}
	beta[1].Set(provider.Faults{Dead: true})
	f.assertChecks(cfg, noProgress, "warn alpha/.* history", "fail alpha history", "fail beta operators: 1 usable")
}

func TestOwnProviderMustBeUsable(t *testing.T) {
	f := startFixture(t)
	cfg := f.loadConfig(f.env.Validators[0])
	for i := 1; i < len(f.Alpha.Providers); i++ {
		cfg.Policy.Networks[1].Endpoints[i].IsOwn = false
	}
	f.Alpha.Providers[0].Set(provider.Faults{Dead: true})
	f.assertChecks(cfg, noProgress, "fail alpha operators: 2 usable .*own provider .* is missing",
		"ok alpha agreement: 2 of 3, with .*forge: 2, .*stall: 1", "ok beta agreement: 2 of 3; .*forge: 2, .*stall: 2")

	f.must(f.Mine(f.Alpha, 50))
	f.Alpha.Providers[0].Set(provider.Faults{PruneBelow: 40})
	f.assertChecks(cfg, noProgress, "fail alpha history: too few providers serve headers .*own provider .* is missing")
}

func TestWrongPolicyFails(t *testing.T) {
	f := startFixture(t)
	cfg := f.loadConfig(f.env.Validators[0])
	alpha, beta := &cfg.Policy.Networks[1], &cfg.Policy.Networks[2]
	alpha.Endpoints[0].URL = beta.Endpoints[0].URL
	alpha.SourceRegistry, beta.ValidatorRegistry = common.HexToAddress("0x01020304"), common.HexToAddress("0x01020304")
	f.assertChecks(cfg, noProgress, "fail alpha/.* chain ID: .*serves chain", "fail alpha routes: no contract",
		"fail beta validator set")

	cfg = f.loadConfig(f.env.Validators[0])
	cfg.Policy.Networks[1].Domain++
	cfg.Policy.Networks[2].Finality.Tag = "unheard-of"
	f.assertChecks(cfg, noProgress, "fail alpha routes: iln_", "info alpha unusable routes: .*iln_",
		"warn beta/.* finality", "fail beta operators")
}

func TestUnsyncedNodeIsReportedAsSyncFailure(t *testing.T) {
	f := startFixture(t)
	cfg := f.loadConfig(f.env.Validators[0])
	f.Hub.Providers[0].Set(provider.Faults{Lag: 1 << 30})
	f.assertChecks(cfg, noProgress, "warn hub/.* sync: the node has not synced yet: it is at block 0",
		"fail hub sync: the node has not synced yet.*Wait", "fail hub operators")
}

func TestMembershipStakeKeysAndGas(t *testing.T) {
	f := startFixture(t)
	f.assertChecks(f.loadConfig(f.env.NonMembers[0]), noProgress, `fail \w+ membership: .* not in the set`)
	f.assertChecks(f.loadConfig(f.env.Observers[0]), noProgress, "ok worker keys: none needed")

	cfg := f.loadConfig(f.env.Validators[0])
	unfundedKey, err := crypto.GenerateKey()
	f.must(err)
	cfg.Delivery = &config.Delivery{
		KeyFile: filepath.Join(t.TempDir(), "delivery.key"), LowBalance: xita.WeiFromBig(devnet.EtherToWei(1)),
	}
	f.must(keys.WriteAccount(cfg.Delivery.KeyFile, "", unfundedKey))
	cfg.Keys.BLS = keys.DefaultPaths(f.env.NonMembers[0].Dir).BLS
	f.assertChecks(cfg, noProgress, `fail \w+ membership: .*another BLS key`,
		"warn alpha delivery gas: .* 0.0000 coins")

	f.must(f.SetStaked(t.Context(), f.Validators[0].Address, false))
	f.assertChecks(f.loadConfig(f.env.Validators[0]), noProgress, `fail \w+ eligibility: this validator`)
	cfg = f.loadConfig(f.env.Validators[1])
	f.must(os.Chmod(cfg.Keys.BLS, 0o644))
	f.assertChecks(cfg, noProgress, `fail \w+ eligibility: 1 of 2 .*too few`, "fail worker keys: .*chmod")
}
