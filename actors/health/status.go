package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	schemaVersion = 2
	// A worker is stalled if its heartbeat is older than maxHeartbeatAge, or more than maxHeartbeatLead in the future.
	maxHeartbeatAge  = 2 * time.Minute
	maxHeartbeatLead = 30 * time.Second
	// A source is unavailable if no scan cycle has ended for minScanTimeout or three scan intervals, whichever is
	// longer.
	minScanTimeout = 90 * time.Second
)

// ComputeStatus returns the indexer status at the time now, from the sources' summaries and the last heartbeat.
func ComputeStatus(
	policy chains.Policy, intervals messages.Intervals, sources []messages.SourceSummary, heartbeat, now time.Time,
) messages.IndexerStatus {
	age, routeCount := now.Sub(heartbeat), 0
	for _, source := range sources {
		routeCount += len(source.Routes)
	}
	status := messages.IndexerStatus{
		Version:     schemaVersion,
		UpdatedUnix: toUnixSeconds(heartbeat),
		WorkerAlive: age <= max(maxHeartbeatAge, 2*intervals.Local) && age >= -maxHeartbeatLead,
		State:       messages.StateOK,
		Routes:      make([]messages.RouteHealth, 0, routeCount),
	}
	var isBehind, isDegraded bool
	for _, source := range sources {
		// A source that fails before it has discovered a route must also affect the state.
		sourceError := DescribeSourceError(intervals, source, now)
		isBehind = isBehind || !source.IsCaughtUp || len(source.Gaps) > 0
		isDegraded = isDegraded || sourceError != "" || source.AreGapsStalled
		for _, key := range source.Routes {
			route := computeRouteHealth(policy, source, key, sourceError)
			isBehind = isBehind || route.State == messages.StateCatchingUp
			isDegraded = isDegraded || route.State == messages.StateUnavailable
			status.Routes = append(status.Routes, route)
		}
	}
	slices.SortFunc(status.Routes, func(a, b messages.RouteHealth) int { return cmp.Compare(a.Route, b.Route) })
	switch {
	case isDegraded:
		status.State = messages.StateDegraded
	case !status.WorkerAlive:
		status.State = messages.StateStalled
	case isBehind:
		status.State = messages.StateCatchingUp
	}
	return status
}

// DescribeSourceError returns why source cannot be scanned at the time now, or "" if it can.
func DescribeSourceError(intervals messages.Intervals, source messages.SourceSummary, now time.Time) string {
	scanTimeout := max(minScanTimeout, 3*intervals.SpokeScan, 3*intervals.HubScan)
	if source.LastError == "" && !source.PolledAt.IsZero() && now.Sub(source.PolledAt) > scanTimeout {
		return "no scan has ended for " + now.Sub(source.PolledAt).Round(time.Second).String()
	}
	return source.LastError
}

func computeRouteHealth(
	policy chains.Policy, source messages.SourceSummary, key xita.RouteKey, sourceError string,
) messages.RouteHealth {
	destination, _ := policy.Domain(key.Destination) // An unknown domain is reported with an empty name.
	lagging, isLagging := source.LaggingRoutes[key]
	route := messages.RouteHealth{
		Route:                  key.String(),
		Source:                 source.Network,
		Destination:            destination.Name,
		State:                  messages.StateOK,
		SourceHead:             source.Final.Number,
		SourceHeadKnown:        source.Final.Hash != common.Hash{},
		ScanCursor:             source.Cursor,
		ScanCursorKnown:        true,
		LastSuccessfulScanUnix: toUnixSeconds(source.ScannedAt),
		UpdatedUnix:            toUnixSeconds(source.PolledAt),
		Error:                  cmp.Or(sourceError, lagging.LastError),
	}
	if isLagging {
		route.ScanCursor = lagging.Cursor
	}
	route.BlockLag = source.Lag(route.ScanCursor)
	switch {
	case route.Error != "" || source.AreGapsStalled:
		route.State = messages.StateUnavailable
	case isLagging || !source.IsCaughtUp || len(source.Gaps) > 0:
		route.State = messages.StateCatchingUp
	}
	route.Error = cmp.Or(route.Error, source.DescribeGaps())
	return route
}

func toUnixSeconds(t time.Time) int64 { return max(t.Unix(), 0) }
