package ops

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// ActorQuery selects actors.
type ActorQuery struct {
	// Path is a substring of the paths to select, as given or in lower case.
	Path string `json:"path"`
	// MaxRoutes is the number of routes to show per network, in order of displayPriority. Zero shows all.
	MaxRoutes int `json:"routes"`
}

// Actor is an actor's status, with its summary also as one line.
type Actor struct {
	supervisor.Status
	IsStuck bool   `json:"stuck,omitempty"`
	Line    string `json:"line,omitempty"`
}

// WriteActors streams the actors that query selects to w as JSON, sorted by path. The trailing field omittedRoutes
// counts, per network, the routes beyond query.MaxRoutes.
func (v View) WriteActors(w io.Writer, query ActorQuery) error {
	statuses := v.Worker.System().Statuses(query.Path)
	var omitted map[string]int
	if query.MaxRoutes > 0 {
		var selected []supervisor.Status
		selected, omitted = selectActors(v.Worker.System(), query)
		statuses = slices.Values(selected)
	}
	out := bufio.NewWriterSize(w, writeBufferSize)
	encoder, separator := json.NewEncoder(out), ""
	_, _ = out.WriteString(`{"actors":[`) // Write errors are sticky, and Flush returns them.
	var actor Actor
	for status := range statuses {
		actor = Actor{Status: status, IsStuck: describeStuck(status) != ""}
		if status.Summary != nil {
			actor.Line = status.Summary.String()
		}
		_, _ = out.WriteString(separator)
		if err := encoder.Encode(&actor); err != nil {
			return err
		}
		separator = ","
	}
	_, _ = out.WriteString("]")
	if len(omitted) > 0 {
		_, _ = out.WriteString(`,"omittedRoutes":`)
		_ = encoder.Encode(omitted)
	}
	_, _ = out.WriteString("}\n")
	return out.Flush()
}

// selectActors ranks the routes in one pass, and copies the statuses of only the query.MaxRoutes first per network.
func selectActors(system *supervisor.System, query ActorQuery) (statuses []supervisor.Status, omitted map[string]int) {
	priorities := map[string]displayPriority{}
	for actor := range system.Statuses(query.Path) {
		if group := getRouteGroupPath(actor); group != "" {
			priorities[group] = max(priorities[group], getDisplayPriority(actor))
		} else {
			statuses = append(statuses, actor)
		}
	}
	type rankedGroup struct {
		path string
		displayPriority
	}
	compare := func(a, b rankedGroup) int {
		return cmp.Or(cmp.Compare(b.displayPriority, a.displayPriority), cmp.Compare(a.path, b.path))
	}
	byNetwork := map[string][]rankedGroup{}
	for group, priority := range priorities {
		network := messages.NetworkOf(group)
		byNetwork[network] = append(byNetwork[network], rankedGroup{group, priority})
	}
	omitted = map[string]int{}
	for network, groups := range byNetwork {
		if len(groups) > query.MaxRoutes {
			slices.SortFunc(groups, compare)
			omitted[network], groups = len(groups)-query.MaxRoutes, groups[:query.MaxRoutes]
		}
		for _, group := range groups {
			for _, role := range []string{"", "/route", "/journal", "/quorum"} {
				if status, found := system.Status(group.path + role); found &&
					supervisor.PathContains(status.Path, query.Path) {
					statuses = append(statuses, status)
				}
			}
		}
	}
	slices.SortFunc(statuses, func(a, b supervisor.Status) int { return cmp.Compare(a.Path, b.Path) })
	return statuses, omitted
}

// getRouteGroupPath returns the path of the supervisor of actor's route, or "" if it belongs to no route.
func getRouteGroupPath(actor supervisor.Status) string {
	switch actor.Kind {
	case "route-group":
		return actor.Path
	case "route", "journal", "quorum":
		group, _ := path.Split(actor.Path)
		return strings.TrimSuffix(group, "/")
	}
	return ""
}

// displayPriority orders routes in a limited listing. It is coarse, so that the order of a live view is stable.
type displayPriority int

const (
	priorityIdle displayPriority = iota
	priorityUndelivered
	priorityUnattested
	priorityRestarted
	priorityFailed
)

func getDisplayPriority(actor supervisor.Status) displayPriority {
	counts := getTransferCounts(actor.Summary)
	switch {
	case actor.State != supervisor.StateRunning || describeStuck(actor) != "":
		return priorityFailed
	case actor.Restarts > 0:
		return priorityRestarted
	case counts.Unattested+counts.Journal+counts.Quarantined > 0:
		return priorityUnattested
	case counts.Undelivered > 0:
		return priorityUndelivered
	}
	return priorityIdle
}
