package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/ops"
)

const (
	watchInterval     = time.Second
	defaultRouteCount = 10
	clearScreen       = "\x1b[H\x1b[2J"
)

func (a *app) newActorsCommand() *cobra.Command {
	var shouldWatch bool
	query := ops.ActorQuery{MaxRoutes: defaultRouteCount}
	command := &cobra.Command{
		Use:     "actors",
		Short:   "Show the supervision tree",
		Example: "  trestle actors --data-dir /var/lib/trestle --path network/base --watch",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.json && !cmd.Flags().Changed("routes") {
				query.MaxRoutes = 0
			}
			for {
				err := a.printActors(cmd, query, shouldWatch)
				if !shouldWatch || err != nil && cmd.Context().Err() == nil {
					return err
				}
				select {
				case <-cmd.Context().Done():
					return nil
				case <-time.After(watchInterval):
				}
			}
		},
	}
	command.Flags().BoolVar(&shouldWatch, "watch", false, "show it again every second")
	command.Flags().StringVar(&query.Path, "path", "", "show only actors whose path contains `TEXT`")
	command.Flags().Var(cli.Number(&query.MaxRoutes), "routes",
		"show `N` routes of each network, unhealthy ones first; 0, or --json alone, shows all")
	return command
}

// actorRow is an ops.Actor with its summary left undecoded: the type depends on the actor, and only Line is printed.
type actorRow struct {
	ops.Actor
	Summary json.RawMessage `json:"summary"`
}

func (a *app) printActors(cmd *cobra.Command, query ops.ActorQuery, shouldWatch bool) error {
	raw, err := a.callWorker(cmd, admin.GetActors, query)
	if err != nil {
		return err
	}
	var tree struct {
		Actors        []actorRow
		OmittedRoutes map[string]int
	}
	if err := json.Unmarshal(raw, &tree); err != nil {
		return err
	}
	if shouldWatch && !a.json && term.IsTerminal(int(os.Stdout.Fd())) {
		fmt.Fprint(cmd.OutOrStdout(), clearScreen)
	}
	return a.printResult(cmd, raw, func(w io.Writer) {
		printTree(w, tree.Actors)
		for _, network := range slices.Sorted(maps.Keys(tree.OmittedRoutes)) {
			fmt.Fprintf(w, "routes of %s not shown: %d (use --routes or --path)\n",
				network, tree.OmittedRoutes[network])
		}
	})
}

// printTree draws each of rows under its nearest listed ancestor. Parents must precede their children.
func printTree(w io.Writer, rows []actorRow) {
	isListed, children := map[string]bool{}, map[string][]actorRow{}
	for _, row := range rows {
		isListed[row.Path] = true
		parent := path.Dir(row.Path)
		for parent != "." && !isListed[parent] {
			parent = path.Dir(parent)
		}
		children[parent] = append(children[parent], row)
	}
	if len(rows) == 0 {
		fmt.Fprintln(w, "No actor's path contains that.")
		return
	}
	fmt.Fprintln(w, "ACTOR\tSTATE\tMAILBOX/PEAK\tHANDLED\tRESTARTS\tEFFECTS\tNEXT\tSUMMARY")
	var printChildren func(parent, indent string)
	printChildren = func(parent, indent string) {
		for i, row := range children[parent] {
			connector, childIndent := "├─ ", "│  "
			switch {
			case parent == ".":
				connector, childIndent = "", ""
			case i == len(children[parent])-1:
				connector, childIndent = "└─ ", "   "
			}
			fmt.Fprintf(w, "%s%s%s\t%s\n", indent, connector,
				abbreviateRouteIDs(strings.TrimPrefix(row.Path, parent+"/")), row.formatColumns())
			printChildren(row.Path, indent+childIndent)
		}
	}
	printChildren(".", "")
}

var routeIDPattern = regexp.MustCompile(`([0-9a-f]{8})[0-9a-f]{56}`)

func abbreviateRouteIDs(name string) string { return routeIDPattern.ReplaceAllString(name, "$1…") }

func (row actorRow) formatColumns() string {
	state, next, line := row.State.String(), "-", row.Line
	if row.CurrentHandlerTime >= time.Second {
		state = "busy for " + row.CurrentHandlerTime.Round(time.Second).String()
	} else if row.IsStuck {
		state = "waiting for " + row.OldestEffect.Round(time.Second).String()
	}
	if !row.NextDeadline.IsZero() {
		next = max(time.Until(row.NextDeadline), 0).Round(100 * time.Millisecond).String()
	}
	if row.LastReason != "" {
		line = strings.TrimPrefix(line+"; last crash: "+row.LastReason, "; ")
	}
	return fmt.Sprintf("%s\t%d/%d\t%d\t%d\t%d\t%s\t%s",
		state, row.Mailbox, row.MailboxPeak, row.Processed, row.Restarts, row.Effects, next, line)
}
