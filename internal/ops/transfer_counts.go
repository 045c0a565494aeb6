package ops

import (
	"path"
	"slices"
	"time"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// TransferCounts counts the transfers in progress on a source's routes.
type TransferCounts struct {
	Undelivered  int `json:"undelivered"`
	Unattested   int `json:"unattested"`
	Journal      int `json:"journal"`
	Quarantined  int `json:"setAside"`
	PendingVotes int `json:"heldVotes"`
	// Watched counts the final deliveries that a reorg could still undo.
	Watched int `json:"watched"`
	// UnusableRoutes hold UnusableTransfers, which count as neither undelivered nor unattested.
	UnusableRoutes    int `json:"unusableRoutes"`
	UnusableTransfers int `json:"unusableTransfers"`
	// Blocked counts those of Unattested and Journal whose route is paused, unverified, or has a faulty router.
	Blocked int `json:"blocked"`
	// OldestUnattested is when the oldest transfer without an attestation was first seen, in a route or a journal.
	//
	// SECURITY: it triggers a critical alert, and anyone can register a route and break its router. So it excludes
	// the transfers that are Blocked or on an unusable route.
	OldestUnattested time.Time `json:"oldestUnattested,omitzero"`
	// OldestUndelivered is when the oldest transfer without a delivery was verified.
	OldestUndelivered time.Time `json:"oldestUndelivered,omitzero"`
}

// addTransferCounts adds the transfers of actor to the totals of its source and destination in networks. getRoute
// returns the summary of the route actor at a path.
func addTransferCounts(networks []Network, actor supervisor.Status, getRoute func(string) messages.RouteSummary) {
	counts := getTransferCounts(actor.Summary)
	if counts == (TransferCounts{}) {
		return
	}
	group := getRouteGroupPath(actor)
	key, err := xita.ParseRouteKey(path.Base(group))
	source, destination := findNetwork(networks, key.Source), findNetwork(networks, key.Destination)
	if err != nil || source == nil || destination == nil { // A route has actors only between networks of the policy.
		return
	}
	switch route := getRoute(group + "/route"); {
	case route.Usability == messages.Unusable:
		counts.OldestUnattested = time.Time{}
	case route.HasRouterFault || source.Source.LaggingRoutes[key].LastError != "":
		counts.OldestUnattested, counts.Blocked = time.Time{}, counts.Unattested+counts.Journal
	default:
		destination.InboundUnattested += counts.Unattested
	}
	source.TransferCounts.add(counts)
}

func (v View) getRouteSummary(actorPath string) messages.RouteSummary {
	summary, _ := worker.Summary[messages.RouteSummary](v.Worker, actorPath) // Zero while the actor starts.
	return summary
}

// findNetwork returns the element of networks with domain, or nil.
func findNetwork(networks []Network, domain uint32) *Network {
	if index := slices.IndexFunc(networks, func(n Network) bool { return n.Domain == domain }); index >= 0 {
		return &networks[index]
	}
	return nil
}

func getTransferCounts(summary supervisor.Summary) TransferCounts {
	switch s := summary.(type) {
	case messages.RouteSummary:
		if s.Usability == messages.Unusable {
			return TransferCounts{UnusableRoutes: 1, UnusableTransfers: s.Open}
		}
		return TransferCounts{
			Undelivered: s.Open, Watched: s.Watched, Unattested: s.Unattested,
			OldestUnattested: s.OldestUnattested, OldestUndelivered: s.OldestUndelivered,
		}
	case messages.JournalSummary:
		return TransferCounts{Journal: s.Records, Quarantined: s.Quarantined, OldestUnattested: s.Oldest}
	case messages.QuorumSummary:
		return TransferCounts{PendingVotes: s.PendingVotes}
	}
	return TransferCounts{}
}

func (c *TransferCounts) add(other TransferCounts) {
	c.Undelivered += other.Undelivered
	c.Unattested += other.Unattested
	c.Journal += other.Journal
	c.Quarantined += other.Quarantined
	c.PendingVotes += other.PendingVotes
	c.Watched += other.Watched
	c.UnusableRoutes += other.UnusableRoutes
	c.UnusableTransfers += other.UnusableTransfers
	c.Blocked += other.Blocked
	c.OldestUnattested = selectEarlier(c.OldestUnattested, other.OldestUnattested)
	c.OldestUndelivered = selectEarlier(c.OldestUndelivered, other.OldestUndelivered)
}

// selectEarlier returns the earlier of a and b, ignoring a zero time.
func selectEarlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
