package harness

import (
	"cmp"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/health"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/messages"
)

// livenessTrackers holds the tracker of each validator's current process.
type livenessTrackers map[*validator]*health.LivenessTracker

// attach gives v a new tracker, which receives the events of the worker that deps starts.
func (trackers livenessTrackers) attach(v *validator, deps *worker.Dependencies) {
	tracker, observe := health.NewLivenessTracker(deps.Intervals), deps.Observe
	trackers[v] = tracker
	deps.Observe = func(event messages.Event) {
		tracker.Observe(event, simulationStart.Add(v.world.now()))
		observe(event)
	}
}

// evaluateCommittee returns v's status of the set of destination. Two running validators in one partition count as
// connected since the later one started.
func (trackers livenessTrackers) evaluateCommittee(v *validator, destination *chain) health.Committee {
	connectedAt := map[common.Address]time.Time{}
	for _, peer := range v.world.validators {
		if peer.isRunning() && peer.link.partition == v.link.partition {
			connectedAt[peer.member.Address] = simulationStart.Add(max(peer.startedAt, v.startedAt))
		}
	}
	return trackers[v].EvaluateCommittee(
		v.worker.GetCommitteeInputs(destination.Network, connectedAt, simulationStart.Add(v.world.now())))
}

// parseSilentFact parses `silent`: the names of the silent members of one network's set.
func (trackers livenessTrackers) parseSilentFact(l *scenarioLine) observer {
	destination := l.takeChain()
	return observeValidators(l, func(v *validator) string {
		if !v.isRunning() {
			return "down"
		}
		isSilent := map[common.Address]bool{}
		for _, member := range trackers.evaluateCommittee(v, destination).Members {
			isSilent[member.Address] = member.IsSilent
		}
		var names []string
		for _, other := range v.world.validators {
			if isSilent[other.member.Address] {
				names = append(names, other.name)
			}
		}
		return cmp.Or(strings.Join(names, ","), "none")
	})
}

// parseSetFact parses `set`: a field of the status of one network's set.
func (trackers livenessTrackers) parseSetFact(l *scenarioLine) observer {
	destination, name := l.takeChain(), l.takeWord("a field")
	return observeValidators(l, func(v *validator) string {
		if !v.isRunning() {
			return "down"
		}
		return readJSONField(trackers.evaluateCommittee(v, destination), name)
	})
}
