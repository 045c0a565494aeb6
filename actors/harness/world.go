package harness

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor/sim"
)

var (
	simulationStart = sim.Epoch
	spokeNames      = []string{"alpha", "beta", "gamma", "delta"}
)

const hubName = "hub"

// setup is the immutable configuration of a run.
type setup struct {
	// The first memberCount validators form the initial sets. The observers, which have no key, follow the validators.
	validatorCount, memberCount, observerCount int
	spokeCount                                 int
	// spokeProviders has one provider name for each endpoint of a spoke.
	spokeProviders []string
	// ownLabels and requiredLabels name the endpoints of a spoke that have IsOwn and IsRequired set.
	ownLabels, requiredLabels []string
	// hubProviders has one provider name for each endpoint of the hub.
	hubProviders []string
	// initialHeight is the height of every chain at the start.
	initialHeight uint64
	gossipMode    string
	usesRealBLS   bool
	// hasNoRoutes omits the default routes between the hub and each spoke.
	hasNoRoutes bool
	intervals   messages.Intervals
	// The upper limits of an effect's scheduling delay, a provider's latency and a frame's latency.
	jitter, rpcLatency, gossipLatency time.Duration
}

// world is the state of one run.
type world struct {
	latency latencyStats

	sim    *sim.World
	rand   *rand.Rand
	setup  setup
	policy chains.Policy
	scheme bls.Scheme

	chains       []*chain
	validators   []*validator
	routes       []*route
	routeByKey   map[xita.RouteKey]*route
	transfers    []*transfer
	transferByID map[common.Hash]*transfer
	features     []feature
	// commands and facts are those of all features, by name.
	commands map[string]command
	facts    map[string]factParser

	// isScripted is true in a scenario, which may exceed the faults that the worker is designed to tolerate.
	isScripted bool
	// isDryRun is true while a scenario is validated: no validator starts and no fact is evaluated.
	isDryRun  bool
	variables map[string][]observation
	// hasFixedTransferCount is true if Options.Transfers is set, so that no fault may add a transfer.
	hasFixedTransferCount bool
	// convergenceTimeout limits each stage of checkConvergence.
	convergenceTimeout time.Duration

	err                   error
	eventLog              []logEntry
	output                io.Writer
	faultCount, turnCount int
}

func newWorld(options Options) *world {
	w := &world{
		sim:                sim.New(options.Seed),
		routeByKey:         map[xita.RouteKey]*route{},
		transferByID:       map[common.Hash]*transfer{},
		commands:           map[string]command{},
		facts:              map[string]factParser{},
		variables:          map[string][]observation{},
		convergenceTimeout: defaultConvergenceTimeout,
		output:             options.Trace,
	}
	w.rand, w.setup.usesRealBLS = w.sim.Rand, options.RealBLS
	for _, newFeature := range featureConstructors {
		f := newFeature(w)
		w.features = append(w.features, f)
		maps.Copy(w.commands, f.commands)
		maps.Copy(w.facts, f.facts)
	}
	return w
}

// buildCommittee creates the chains and the validators of w.setup, and starts the validators.
func (w *world) buildCommittee() {
	w.scheme = fakeScheme{}
	if w.setup.usesRealBLS {
		w.scheme = bls.New()
	}
	w.policy = chains.Policy{
		Hub: hubName, Staking: deriveAddress("staking"), UpstreamPeers: w.setup.gossipMode != gossipCompact,
	}
	w.addChain(hubName, w.setup.hubProviders, chains.Finality{Tag: "latest"}, 0)
	for _, name := range spokeNames[:w.setup.spokeCount] {
		w.addChain(name, w.setup.spokeProviders, chains.Finality{Tag: "safe"}, spokeFinalityDepth)
		if spoke := w.chains[len(w.chains)-1]; !w.setup.hasNoRoutes {
			w.addRoute(newRoute(name+">"+hubName, spoke, w.hub()), activationBlock)
			w.addRoute(newRoute(hubName+">"+name, w.hub(), spoke), activationBlock)
		}
	}
	for i := range w.setup.validatorCount + w.setup.observerCount {
		w.validators = append(w.validators, w.newValidator("v"+strconv.Itoa(i), i >= w.setup.validatorCount))
	}
	for _, c := range w.chains {
		c.sets.set(activationBlock, newValidatorSet(1, w.validators[:w.setup.memberCount]))
		c.isms.set(activationBlock, deriveAddress(c.Name+" ISM"))
	}
	for _, v := range w.validators {
		v.start()
	}
}

func (w *world) addChain(name string, providerNames []string, finality chains.Finality, depth uint64) {
	n := len(w.chains) + 1
	network := chains.Network{
		Name: name, ChainID: uint64(9000 + n), Domain: uint32(n), Finality: finality, Format: xita.FormatEIP2537,
		ValidatorRegistry: deriveAddress(name + " validators"), SourceRegistry: deriveAddress(name + " routes"),
		Activation: activationBlock, BlockTime: blockTime,
	}
	endpointCounts := map[string]int{}
	for _, providerName := range providerNames {
		label := providerName
		endpointCounts[providerName]++
		if endpointCounts[providerName] > 1 {
			label += strconv.Itoa(endpointCounts[providerName])
		}
		network.Endpoints = append(network.Endpoints, chains.Endpoint{
			Label: label, Provider: providerName,
			IsOwn:      name == hubName || slices.Contains(w.setup.ownLabels, label),
			IsRequired: slices.Contains(w.setup.requiredLabels, label),
		})
	}
	w.policy.Networks = append(w.policy.Networks, network)
	c := &chain{
		Network:       network,
		world:         w,
		finalityDepth: depth,
		branchStarts:  []uint64{0},
		deliveries:    map[common.Hash]uint64{},
	}
	w.chains = append(w.chains, c)
}

func newValidatorSet(id uint64, members []*validator) messages.ValidatorSet {
	set := messages.ValidatorSet{ID: id}
	for _, v := range members {
		set.Members = append(set.Members, v.member)
	}
	return set
}

func (w *world) getStakes(members []common.Address, height uint64) map[common.Address]xita.PublicKey {
	staked := map[common.Address]xita.PublicKey{}
	for _, v := range w.validators {
		if slices.Contains(members, v.member.Address) && !v.unstaked.valueAt(height) {
			staked[v.member.Address] = v.member.Key
		}
	}
	return staked
}

func (w *world) hub() *chain                   { return w.chains[0] }
func (w *world) getChain(domain uint32) *chain { return w.chains[domain-1] }
func (w *world) now() time.Duration            { return w.sim.Now() }

func (w *world) scheduleAfter(d time.Duration, fn func()) { w.sim.After(d, fn) }

// addLatency advances virtual time by d within the effect that ctx belongs to.
func (*world) addLatency(ctx context.Context, d time.Duration) { sim.AddLatency(ctx, d) }

// drawDuration returns a duration from 0 to d.
func (w *world) drawDuration(d time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(int64(d) + 1))
}

func pickRandom[T any](w *world, choices []T) T { return choices[w.rand.IntN(len(choices))] }

// runFor advances virtual time by d, and then checks the queue limits.
func (w *world) runFor(d time.Duration) {
	w.sim.RunFor(d)
	for _, v := range w.validators {
		v.checkBounds()
	}
}

// fail ends the run at its first error.
func (w *world) fail(err error) {
	if w.err == nil {
		w.err = err
		w.sim.Halt()
	}
}

func (v *validator) reportViolation(invariant, format string, args ...any) {
	v.world.fail(&Violation{Invariant: invariant, Validator: v.name, Detail: fmt.Sprintf(format, args...)})
}

type logEntry struct {
	time      time.Duration
	text      string
	isCommand bool
}

func (w *world) formatLogEntry(l logEntry) string {
	indent := "    "
	if l.isCommand {
		indent = ""
	}
	return fmt.Sprintf("%10.3fs %s%s\n", l.time.Seconds(), indent, w.abbreviateRoutes(l.text))
}

// logEvent adds an event to the event log and to the digest.
func (w *world) logEvent(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	w.sim.Trace("harness", "note", text)
	w.appendLogEntry(logEntry{w.now(), text, false})
}

func (w *world) appendLogEntry(line logEntry) {
	if w.err != nil {
		return
	}
	w.eventLog = append(w.eventLog, line)
	if w.output != nil {
		// A trace that cannot be written must not change the run.
		_, _ = io.WriteString(w.output, w.formatLogEntry(line))
	}
}

// Write adds a line of the validator's log to the event log. It is not in the digest, so a rewording changes no digest.
func (v *validator) Write(line []byte) (int, error) {
	v.world.appendLogEntry(logEntry{v.world.now(), v.name + " " + strings.TrimSpace(string(line)), false})
	return len(line), nil
}
