package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/messages"
)

// newMonitorFeature exposes the worker's status, actor tree and events as facts.
func newMonitorFeature(*world) feature {
	trackers := livenessTrackers{}
	return feature{
		configure: func(v *validator, deps *worker.Dependencies) {
			deps.Monitor.Files = monitorFiles{v.disk}
			trackers.attach(v, deps)
		},
		commands: map[string]command{
			"reset": forEachValidator((*validator).resetCounts),
		},
		facts: map[string]factParser{
			"actor":  parseActorFact,
			"status": parseStatusFact,
			"silent": trackers.parseSilentFact,
			"set":    trackers.parseSetFact,
			"events": func(l *scenarioLine) observer {
				name := parseChoice(l.takeWord("an event"), "Progress", "MemberVoted", "Shed", "Contradicted",
					"KeyElsewhere")
				return observeValidators(l, func(v *validator) int { return v.eventCounts[name] })
			},
		},
		describePending: func(v *validator) string {
			if state := v.worker.IndexerStatus(v.wallTime()).State; state != messages.StateOK {
				return "reports the state " + state
			}
			return ""
		},
	}
}

// monitorFiles discards its writes, and fails when the disk is full.
type monitorFiles struct{ disk *disk }

func (f monitorFiles) WriteHeartbeat(time.Time) error {
	if f.disk.isFull {
		return errDiskFull
	}
	return nil
}

func (f monitorFiles) WriteStatus(messages.IndexerStatus) error { return f.WriteHeartbeat(time.Time{}) }

func (v *validator) resetCounts() {
	clear(v.eventCounts)
	clear(v.link.published)
	v.disk.commitCount = 0
	for _, p := range v.providers {
		clear(p.calls)
		p.counterCallCount = 0
	}
}

// parseActorFact parses `actor`: a field of one actor's entry in GET /actors.
func parseActorFact(l *scenarioLine) observer {
	path, name := l.resolveActor(l.takeWord("an actor")), l.takeWord("a field")
	return observeValidators(l, func(v *validator) string {
		if !v.isRunning() {
			return "down"
		}
		status, found := v.worker.System().Status(path)
		if !found {
			return "absent"
		}
		return readJSONField(status, name)
	})
}

// parseStatusFact parses `status`: a field of the indexer status, or with route= of one route's entry in it.
func parseStatusFact(l *scenarioLine) observer {
	name, label := l.takeWord("a field"), l.takeOption("route", "")
	if label != "" {
		label = l.findRoutes(label)[0].Key.String()
	}
	return observeValidators(l, func(v *validator) string {
		if !v.isRunning() {
			return "down"
		}
		status := v.worker.IndexerStatus(v.wallTime())
		if label == "" {
			return readJSONField(status, name)
		}
		for _, route := range status.Routes {
			if route.Route == label {
				return readJSONField(route, name)
			}
		}
		return "absent"
	})
}

// readJSONField follows the dotted path through value's JSON. It returns "none" for an empty or missing field, and the
// length for a list.
func readJSONField(value any, path string) string {
	encoded, err := json.Marshal(value)
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if err != nil || decoder.Decode(&value) != nil {
		failLine("cannot convert %T to JSON", value)
	}
	for name := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	if list, isList := value.([]any); isList {
		return strconv.Itoa(len(list))
	}
	if value == nil || value == "" {
		return "none"
	}
	return fmt.Sprint(value)
}
