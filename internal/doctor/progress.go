package doctor

import (
	"slices"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// Progress is the scan state of a data directory. The zero value is that of a worker that has never run.
type Progress struct {
	// IsRunning is true if the worker is running. PeerCount is then its number of connected peers.
	IsRunning bool `json:"isRunning"`
	PeerCount int  `json:"peerCount"`
	// Sources is keyed by network name.
	Sources map[string]SourceProgress `json:"sources"`
	// StoreError is why the store could not be read.
	StoreError string `json:"storeError"`
}

// SourceProgress is the stored scan state of one source.
type SourceProgress struct {
	Cursor uint64            `json:"cursor"`
	Gaps   messages.RangeSet `json:"gaps"`
	// MissingDispatches counts the dispatches that the Mailboxes' counters show and no scan has found.
	MissingDispatches uint64 `json:"missingDispatches"`
	// AreHolesUnread is true while the backfill has not read all blocks that may contain those dispatches.
	AreHolesUnread bool            `json:"areHolesUnread"`
	IsHalted       bool            `json:"isHalted"`
	Routes         []xita.RouteKey `json:"routes"`
	// PauseReasons holds the reason for each pause, by the name of the network or route.
	PauseReasons map[string]string `json:"pauseReasons"`
}

// LoadProgress reads the scan state from db. It fails if db is incompatible with policy.
func LoadProgress(db *store.Store, policy chains.Policy) (Progress, error) {
	if err := db.CheckCompatibility(policy); err != nil {
		return Progress{}, err
	}
	progress := Progress{Sources: map[string]SourceProgress{}}
	for _, network := range policy.Networks {
		source, _, err := db.LoadSource(network.Domain)
		if err != nil {
			return Progress{}, err
		}
		routes, err := db.LoadRoutes(network.Domain)
		if err != nil {
			return Progress{}, err
		}
		state := SourceProgress{
			Cursor: source.Cursor.Number, Gaps: source.Gaps(network.Activation), IsHalted: source.Halt != nil,
			PauseReasons: map[string]string{},
		}
		var holes messages.RangeSet
		state.MissingDispatches, holes = source.MissingDispatches(network.Activation)
		state.AreHolesUnread = slices.ContainsFunc(source.PendingRanges.UnreadBlocks(),
			func(unread messages.BlockRange) bool {
				return len(holes.Intersect(unread)) > 0
			})
		if source.PauseReason != "" {
			state.PauseReasons[network.Name] = source.PauseReason
		}
		for _, route := range routes {
			state.Routes = append(state.Routes, route.Route.Key)
			if route.PauseReason != "" {
				state.PauseReasons[route.Route.Key.String()] = route.PauseReason
			}
		}
		progress.Sources[network.Name] = state
	}
	return progress, nil
}
