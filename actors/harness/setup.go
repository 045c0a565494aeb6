package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
)

const maxJitter = 500 * time.Millisecond

// createCommittee is the `committee` command. It parses the setup and builds the world.
func createCommittee(l *scenarioLine) {
	if l.chains != nil {
		failLine("committee must be the first command, and may occur only once")
	}
	s := &l.setup
	s.validatorCount = l.parseInt(l.takeOption("validators", "4"), 1, MaxValidators)
	s.memberCount = l.parseInt(l.takeOption("members", strconv.Itoa(s.validatorCount)), 1, s.validatorCount)
	s.observerCount = l.parseInt(l.takeOption("observers", "0"), 0, MaxValidators)
	s.spokeCount = l.parseInt(l.takeOption("spokes", "2"), 1, len(spokeNames))
	s.spokeProviders = strings.Split(l.takeOption("operators", "a,b,c"), ",")
	if s.countDistinctProviders() < 2 || len(s.spokeProviders) > chains.MaxEndpoints ||
		slices.Contains(s.spokeProviders, "") {
		failLine("invalid operators=%s: expected at least 2 distinct names and at most %d endpoints",
			strings.Join(s.spokeProviders, ","), chains.MaxEndpoints)
	}
	s.ownLabels, s.requiredLabels = l.parseProviderList("own"), l.parseProviderList("required")
	s.hubProviders = strings.Split(l.takeOption("hub-nodes", "own"), ",")
	if len(s.hubProviders) > chains.MaxEndpoints || slices.Contains(s.hubProviders, "") {
		failLine("invalid hub-nodes=%s: expected 1 to %d names", strings.Join(s.hubProviders, ","), chains.MaxEndpoints)
	}
	s.initialHeight = uint64(l.parseInt(l.takeOption("history", "1000"), 10*activationBlock, 1<<30))
	s.gossipMode = parseChoice(l.takeOption("gossip", gossipCompact), gossipCompact, gossipMixed, gossipXITA)
	s.usesRealBLS, s.hasNoRoutes = l.takeFlag("bls") || s.usesRealBLS, l.takeFlag("bare")
	s.jitter = l.parseBoundedDuration(l.takeOption("jitter", "1ms"), maxJitter)
	s.rpcLatency = l.parseBoundedDuration(l.takeOption("rpc-latency", "50ms"), time.Second)
	s.gossipLatency = l.parseDuration(l.takeOption("gossip-latency", "50ms"))

	s.intervals = messages.DefaultIntervals()
	parseInterval := func(name string, d *time.Duration) {
		*d = l.parseDuration(l.takeOption(name, d.String()))
		if *d < time.Second {
			failLine("invalid %s=%s: expected at least 1s", name, *d)
		}
	}
	parseInterval("heartbeat", &s.intervals.Local)
	parseInterval("hub-scan", &s.intervals.HubScan)
	parseInterval("spoke-scan", &s.intervals.SpokeScan)
	parseInterval("retry", &s.intervals.Retry)
	parseInterval("maintenance", &s.intervals.Maintenance)
	l.buildCommittee()
}

// parseProviderList returns the providers that option lists. Each denotes its first endpoint.
func (l *scenarioLine) parseProviderList(option string) []string {
	listed := strings.FieldsFunc(l.takeOption(option, ""), func(r rune) bool { return r == ',' })
	for _, name := range listed {
		if !slices.Contains(l.setup.spokeProviders, name) {
			failLine("%s names %q, which is not in operators=", option, name)
		}
	}
	return listed
}

func (s setup) countDistinctProviders() int {
	return len(slices.Compact(slices.Sorted(slices.Values(s.spokeProviders))))
}

// generateCommitteeCommand returns the first command of a randomized run.
func (w *world) generateCommitteeCommand(options Options) string {
	validatorCount := options.Validators
	if validatorCount == 0 {
		validatorCount = pickRandom(w, []int{3, 3, 4, 4, 4, 4, 4, 4, 5, 7})
	}
	text := fmt.Sprintf("committee validators=%d", validatorCount)
	if options.Calm {
		return text
	}
	appendRandomOption := func(name string, values ...string) { text += " " + name + "=" + pickRandom(w, values) }
	appendRandomOption("gossip", gossipCompact, gossipCompact, gossipMixed, gossipXITA)
	appendRandomOption("spokes", "1", "1", "2")
	appendRandomOption("operators", "a,b,c", "a,b,c", "a,b,c", "a,b", "a,a,b,c", "a,b,c,d", "a,b,c,d", "a,b,c,d,e",
		"a,b,c,d own=a", "a,a,b,c own=a", "a,b,c required=c", "a,b,c,d,e required=e")
	appendRandomOption("hub-nodes", "own", "own", "own", "own", "own,second,third")
	appendRandomOption("observers", "0", "0", "0", "0", "0", "0", "0", "1")
	appendRandomOption("history", "1000", "1000", "5000", "60000")
	appendRandomOption("jitter", "1ms", "1ms", "20ms", "300ms")
	appendRandomOption("rpc-latency", "5ms", "50ms", "800ms")
	appendRandomOption("gossip-latency", "1ms", "50ms", "2s")
	appendRandomOption("maintenance", "20s", "20s", "5m")
	// Idle polling is most of a run's cost and finds few bugs, so its intervals are long.
	appendRandomOption("hub-scan", "2s", "6s", "10s", "10s", "10s")
	text += " heartbeat=20s"
	if w.sampleProbability(2) {
		text += " bls"
	}
	return text
}
