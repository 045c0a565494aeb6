package harness

import (
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/discovery"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/messages"
)

const (
	relayerInterval = time.Minute
	// relayerMaxAge is short, so that snapshots expire within a run.
	relayerMaxAge        = 100 * time.Second
	relayerCheckInterval = 7 * time.Second
	registryName         = "shared"
)

var (
	relayerNames  = []string{"r0", "r1", "r2"}
	relayerChains = []string{"evm", "casper"}
	refreshModes  = map[string]messages.RefreshMode{
		"ingress": messages.RefreshOnIngress, "force": messages.RefreshAlways,
	}
	registryPath = messages.RegistryPath(registryName)
)

// relayerModel holds the two relayer contracts, and a checker for each validator that reads them.
type relayerModel struct {
	*world
	contracts map[string]*relayerContract
	// checkers holds the checker of the latest boot of each validator with relayer admission enabled.
	checkers       map[*validator]*relayerChecker
	isUnresponsive bool
	// receivedCounts counts the attestations that each relayer accepted.
	receivedCounts map[string]int
}

type relayerContract struct {
	revoked map[string]bool
	isDown  bool
	delay   time.Duration
}

func (c *relayerContract) listRelayers() (listed []common.Address) {
	for _, name := range relayerNames {
		if !c.revoked[name] {
			listed = append(listed, deriveAddress(name))
		}
	}
	return listed
}

// newRelayerFeature tests relayer admission, which is disabled before the `relayers start` command.
func newRelayerFeature(w *world) feature {
	m := &relayerModel{
		world:          w,
		contracts:      map[string]*relayerContract{},
		checkers:       map[*validator]*relayerChecker{},
		receivedCounts: map[string]int{},
	}
	for _, name := range relayerChains {
		m.contracts[name] = &relayerContract{revoked: map[string]bool{}}
	}
	// Each fault first enables admission on one validator, so that it has an effect.
	newFault := func(format func(chain string) (injectCommand, clearCommand string)) faultGenerator {
		return func(time.Duration) (string, string) {
			injectCommand, clearCommand := format(pickRandom(w, relayerChains))
			return "relayers start on=" + joinNames(w.pickSigners(1)) + "; relayers " + injectCommand, clearCommand
		}
	}
	return feature{
		configure: m.configure,
		commands:  map[string]command{"relayers": m.runRelayersCommand},
		facts: map[string]factParser{
			"admitted": func(l *scenarioLine) observer {
				return observeValidators(l, func(v *validator) int { return len(m.listAuthorized(v)) })
			},
			"relayed": func(l *scenarioLine) observer {
				name := parseChoice(l.takeWord("a relayer"), relayerNames...)
				return observeValidators(l, func(*validator) int { return m.receivedCounts[name] })
			},
		},
		faults: []faultGenerator{
			newFault(func(chain string) (string, string) {
				target := pickRandom(w, relayerNames) + " " + chain
				return "revoke " + target, "relayers list " + target
			}),
			newFault(func(chain string) (string, string) { return "down " + chain, "relayers heal " + chain }),
			newFault(func(chain string) (string, string) {
				return "slow " + chain + " " + w.drawCount(90) + "s", "relayers heal " + chain
			}),
			newFault(func(string) (string, string) {
				return pickRandom(w, []string{"ingress", "force", "invalidate"}),
					"relayers " + pickRandom(w, []string{"ingress", "force"})
			}),
			newFault(func(string) (string, string) { return "deaf", "relayers hear" }),
		},
		clearFaults: func() {
			m.isUnresponsive = false
			for _, c := range m.contracts {
				c.isDown, c.delay = false, 0
			}
		},
		describePending: m.describePending,
	}
}

func (m *relayerModel) runRelayersCommand(l *scenarioLine) {
	takeContract := func() *relayerContract { return m.contracts[parseChoice(l.takeWord("a chain"), relayerChains...)] }
	verb := parseChoice(l.takeWord("a verb"), "start", "list", "revoke", "down", "slow", "heal", "deaf", "hear",
		"ingress", "force", "invalidate")
	switch verb {
	case "start":
		forEachValidator(m.enableAuthorization)(l)
	case "list", "revoke":
		name := parseChoice(l.takeWord("a relayer"), relayerNames...)
		takeContract().revoked[name] = verb == "revoke"
	case "down", "heal":
		c := takeContract()
		c.isDown, c.delay = verb == "down", 0
	case "slow":
		c := takeContract()
		c.delay = l.parseDuration(l.takeWord("a duration"))
	case "deaf", "hear":
		m.isUnresponsive = verb == "deaf"
	default:
		for _, v := range l.takeValidators() {
			if checker := m.checkers[v]; checker != nil && v.isRunning() && verb == "invalidate" {
				v.worker.System().TrySend(registryPath, messages.InvalidateRegistry{}, maxMailboxLength)
			} else if checker != nil && v.isRunning() {
				checker.checkAuthorization(refreshModes[verb])
			}
		}
	}
}

// enableAuthorization restarts v with relayer admission enabled.
func (m *relayerModel) enableAuthorization(v *validator) {
	if m.checkers[v] != nil || v.signer == nil {
		return
	}
	m.checkers[v] = &relayerChecker{}
	if v.isRunning() {
		v.crash()
		v.start()
	}
}

func (m *relayerModel) configure(v *validator, deps *worker.Dependencies) {
	if m.checkers[v] == nil {
		return
	}
	c := &relayerChecker{relayerModel: m, validator: v}
	m.checkers[v] = c
	deps.Relayers = worker.RelayerDependencies{
		Interval: relayerInterval, MaxAge: relayerMaxAge, Endpoints: map[messages.Direction][]discovery.Endpoint{},
		Registries: []worker.RelayerRegistry{
			{
				Name:       registryName,
				Directions: messages.Directions(),
				EVM:        listReader{c, "evm"},
				Casper:     listReader{c, "casper"},
			},
		},
	}
	for _, direction := range messages.Directions() {
		for _, name := range relayerNames {
			deps.Relayers.Endpoints[direction] = append(deps.Relayers.Endpoints[direction],
				relayerEndpoint{c, name, direction})
		}
	}
	beforeTurn := deps.Runtime.BeforeTurn
	deps.Runtime.BeforeTurn = func(path, kind, message string) {
		beforeTurn(path, kind, message)
		if kind == "registry" && (message == "start" || message == "InvalidateRegistry") {
			c.generationStart = m.now()
		}
	}
	m.scheduleAfter(relayerCheckInterval, c.pollRegistry)
}

func (m *relayerModel) listAuthorized(v *validator) []common.Address {
	if reply, err := sendRequest(v, registryPath, messages.GetAuthorization{}); err == nil && reply.IsServing() {
		return reply.Snapshot.Members
	}
	return nil
}

func (m *relayerModel) describePending(v *validator) string {
	if m.checkers[v] == nil {
		return ""
	}
	onCasper := m.contracts["casper"].listRelayers()
	expected := slices.DeleteFunc(m.contracts["evm"].listRelayers(), func(r common.Address) bool {
		return !slices.Contains(onCasper, r)
	})
	if actual := m.listAuthorized(v); !slices.Equal(actual, expected) {
		return fmt.Sprintf("authorizes %d relayers, expected the %d that both chains list", len(actual), len(expected))
	}
	for _, direction := range messages.Directions() {
		summary, _ := worker.Summary[messages.DiscoverySummary](v.worker, messages.DiscoveryPath(direction))
		if summary.CountAuthenticated() != len(expected) ||
			slices.ContainsFunc(summary.Peers, func(p messages.RelayerPeer) bool {
				return p.IsAuthenticated() && p.Queued > 0
			}) {
			return fmt.Sprintf("has not caught up with the relayers of %s: %v", direction, summary)
		}
	}
	return ""
}
