package harness

import (
	"slices"
	"strings"
	"time"

	"github.com/trestle/trestle/messages"
)

const maxDiskDelay = 3 * time.Second

// newHostFeature injects faults into a validator's process, disk and clock.
func newHostFeature(w *world) feature {
	newDiskFault := func(choices ...string) faultGenerator {
		return func(time.Duration) (string, string) {
			onOption := w.drawTargets()
			return "disk " + pickRandom(w, choices) + " after=" + w.drawCount(6) + onOption,
				"disk heal" + onOption + "; start" + onOption
		}
	}
	return feature{
		commands: map[string]command{
			"crash":   forEachValidator((*validator).crash),
			"start":   forEachValidator((*validator).start),
			"restart": forEachValidator(func(v *validator) { v.crash(); v.start() }),
			"wipe": forEachValidator(func(v *validator) {
				v.crash()
				v.replaceDisk()
				v.hasUnrecordedSignature = true
			}),
			"disk":  injectDiskFault,
			"panic": setPanicTriggers,
			"clock": setClocks,
		},
		facts: map[string]factParser{
			"running": func(l *scenarioLine) observer { return observeValidators(l, (*validator).isRunning) },
			"commits": func(l *scenarioLine) observer {
				return observeValidators(l, func(v *validator) int { return v.disk.commitCount })
			},
		},
		faults: []faultGenerator{
			func(time.Duration) (string, string) {
				onOption := w.drawSingleTarget()
				return "crash" + onOption, "start" + onOption
			},
			newDiskFault("full", "full", "unreadable", "slow=3s"),
			newDiskFault("fail-sync"),
			func(time.Duration) (string, string) {
				onOption := w.drawSingleTarget()
				return "disk power-cut after=" + w.drawCount(6) + onOption,
					"disk heal" + onOption + "; start" + onOption
			},
			func(time.Duration) (string, string) { return w.generatePanicCommand(), "" },
			func(time.Duration) (string, string) {
				kind := pickRandom(w, []string{"route", "journal", "quorum", "source"})
				return "panic */" + kind + " after=" + w.drawCount(12) + " times=" + w.drawCount(2) +
					w.drawTargets(), ""
			},
			func(time.Duration) (string, string) {
				// The source panics with a read in flight, whose result then reaches the next incarnation.
				c, onOption := pickRandom(w, w.chains).Name, w.drawTargets()
				return "provider " + c + " all slow=4s" + onOption,
					"panic " + c + "/source now" + onOption + "; provider " + c + " all heal" + onOption
			},
			func(time.Duration) (string, string) {
				onOption := w.drawTargets()
				return "clock " + pickRandom(w,
						[]string{"+10s", "-10s", "+5m", "-1d", "-40d", "+10d", "+10d", "+40d"}) + onOption,
					"clock 0s" + onOption
			},
		},
		clearFaults: func() {
			for _, v := range w.validators {
				v.disk.diskFaults, v.panicTriggers = diskFaults{}, nil
				v.setClock(0)
				v.start()
			}
		},
	}
}

// generatePanicCommand picks one of the running actors, so that a new actor kind is tested without being listed.
func (w *world) generatePanicCommand() string {
	v := pickRandom(w, w.validators)
	if !v.isRunning() {
		return ""
	}
	actor := pickRandom(w, v.worker.System().Snapshot(""))
	triggerOption := pickRandom(w, []string{" now", " now", " after=" + w.drawCount(8), " after=" + w.drawCount(40)})
	return "panic " + w.abbreviateRoutes(actor.Path) + triggerOption + " times=" + w.drawCount(3) + " on=" + v.name
}

func injectDiskFault(l *scenarioLine) {
	validators, skipCount := l.takeValidators(), l.parseInt(l.takeOption("after", "0"), 0, maxCount)
	persistProbability := l.parsePercent(l.takeOption("lands", "50"))
	delay := l.parseBoundedDuration(l.takeOption("slow", "0s"), maxDiskDelay)
	faultName := "heal"
	if delay == 0 {
		faultName = parseChoice(l.takeWord("a fault"), "full", "fail-sync", "power-cut", "unreadable", "heal")
	}
	for _, v := range validators {
		v.disk.diskFaults = diskFaults{
			isFull:             faultName == "full",
			failsSync:          faultName == "fail-sync",
			cutsPower:          faultName == "power-cut",
			isUnreadable:       faultName == "unreadable",
			persistProbability: persistProbability,
			skipCount:          skipCount,
			delay:              delay,
		}
	}
}

// noOpMessage gives an idle actor a turn in which to panic.
type noOpMessage struct{}

func setPanicTriggers(l *scenarioLine) {
	isImmediate, actor, validators := l.takeFlag("now"), l.takeWord("an actor"), l.takeValidators()
	t := panicTrigger{
		message:        l.takeOption("at", ""),
		skipCount:      l.parseInt(l.takeOption("after", "0"), 0, maxCount),
		remainingCount: l.parseCount(l.takeOption("times", "1")),
	}
	kind, isKind := strings.CutPrefix(actor, "*/")
	switch {
	case isKind:
		t.kind = kind
	case actor != "*" && actor != "none":
		t.path = l.resolveActor(actor)
	}
	for _, v := range validators {
		v.panicTriggers = append(v.panicTriggers, new(t))
		if actor == "none" {
			v.panicTriggers = nil
		}
		if isImmediate && v.isRunning() {
			v.worker.System().TrySend(t.path, noOpMessage{}, maxMailboxLength)
		}
	}
}

// resolveActor returns the path of the actor name. It fails if no running validator has that actor, unless the actor
// belongs to a route and may start later.
func (w *world) resolveActor(name string) string {
	path, hasRunningValidator := w.expandActorName(name), false
	for _, v := range w.validators {
		if !v.isRunning() {
			continue
		}
		hasRunningValidator = true
		if _, found := v.worker.System().Status(path); found {
			return path
		}
	}
	isRouteActor := func(r *route) bool {
		paths := r.paths()
		return slices.Contains([]string{r.groupPath(), paths.Route, paths.Journal, paths.Quorum}, path)
	}
	if hasRunningValidator && !slices.ContainsFunc(w.routes, isRouteActor) {
		failLine("unknown actor %q", name)
	}
	return path
}

// expandActorName converts a short name to a path: alpha/reader/a, alpha>hub/journal, network/alpha, gossip, worker.
func (w *world) expandActorName(actor string) string {
	first, rest, hasSeparator := strings.Cut(actor, "/")
	if i := slices.IndexFunc(w.routes, func(r *route) bool { return r.name == first }); i >= 0 {
		return strings.TrimSuffix(w.routes[i].groupPath()+"/"+rest, "/")
	}
	if _, isNetwork := w.policy.Network(first); isNetwork && hasSeparator {
		return messages.NetworkPath(actor)
	}
	if first == messages.WorkerPath {
		return actor
	}
	return messages.WorkerPath + "/" + actor
}

// abbreviateRoutes replaces the route keys and paths in text with the routes' scenario names.
func (w *world) abbreviateRoutes(text string) string {
	for i := 0; i < len(w.routes) && strings.Contains(text, "iln_"); i++ {
		r := w.routes[i]
		text = strings.ReplaceAll(strings.ReplaceAll(text, r.groupPath(), r.name), r.Key.String(), r.name)
	}
	return text
}

func (r *route) groupPath() string { return strings.TrimSuffix(r.paths().Route, "/route") }

func setClocks(l *scenarioLine) {
	text, isNegative := strings.CutPrefix(strings.TrimPrefix(l.takeWord("an offset"), "+"), "-")
	skew := l.parseDuration(text)
	if isNegative {
		skew = -skew
	}
	for _, v := range l.takeValidators() {
		v.setClock(skew)
	}
}

func (v *validator) setClock(skew time.Duration) {
	v.clockSkew, v.maxClockSkew = skew, max(v.maxClockSkew, skew)
	if v.process != nil { // It is nil in a dry run.
		v.process.Skew = skew
	}
}
