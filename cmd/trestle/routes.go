package main

import (
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/history"
	"github.com/trestle/trestle/messages/xita"
)

func (a *app) newRoutesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "routes",
		Short: "List the routes, with their tokens and states",
		Long: "List the routes that this worker has found, with the worker running or stopped.\n" +
			"Other commands take a route's name, its ID or its token's address, or a unique prefix of one.\n" +
			"Anybody can open a route and choose its symbol: only the address identifies a token.",
		Example: "  trestle routes --data-dir /var/lib/trestle",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.loadHistoryConfig(cmd)
			if err != nil {
				return err
			}
			routes, err := admin.ListRoutes.Run(cmd.Context(), cfg, admin.None{})
			if err != nil {
				return err
			}
			return a.printRows(cmd, routeLayout, routes)
		},
	}
	a.addCSVFlag(command)
	return command
}

var routeLayout = listLayout[history.Route]{
	jsonKey: "routes", emptyText: "The worker has found no route yet.",
	table: []column[history.Route]{
		{"ROUTE", func(r history.Route) string { return r.Label }},
		{"ID", func(r history.Route) string { return formatShortID(r.Key) }},
		{"TOKEN", func(r history.Route) string { return formatAddress(r.Address) }},
		{"STATE", func(r history.Route) string { return strings.TrimSuffix(string(r.State)+": "+r.PauseReason, ": ") }},
	},
	csv: []column[history.Route]{
		{"route", func(r history.Route) string { return r.Key.String() }},
		{"routeLabel", func(r history.Route) string { return r.Label }},
		{"source", func(r history.Route) string { return r.Source }},
		{"destination", func(r history.Route) string { return r.Destination }},
		{"token", func(r history.Route) string { return formatAddress(r.Address) }},
		{"symbol", func(r history.Route) string { return r.Symbol }},
		{"decimals", func(r history.Route) string { return formatOptional(r.Decimals) }},
		{"state", func(r history.Route) string { return string(r.State) }},
		{"pauseReason", func(r history.Route) string { return r.PauseReason }},
	},
}

// formatShortID returns the start of the route's ID, which commands accept for the route.
func formatShortID(key xita.RouteKey) string { return key.ID.Hex()[:len("0x")+12] }

// formatAddress returns address in lower case, as JSON has it, or "" if it is nil.
func formatAddress(address *common.Address) string { return strings.ToLower(formatOptional(address)) }
