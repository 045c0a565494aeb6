package source

import (
	"fmt"
	"slices"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// unsavedChanges holds what no successful save is known to have written. Each save writes all of it together with the
// source's state, so a failed save leaves nothing out of a later one.
type unsavedChanges struct {
	// revision counts the changes.
	revision uint64
	// routes holds the revision at which each route last changed.
	routes map[xita.RouteKey]uint64
	writes []unsavedWrite
	// hasFailed is set while the last save has failed.
	hasFailed bool
	// savedTip is the height of the tip in the last successful save.
	savedTip uint64
}

type unsavedWrite struct {
	revision uint64
	apply    func(*store.Batch)
}

// queueWrite adds apply to every save until one has succeeded.
func (s *source) queueWrite(apply func(*store.Batch)) {
	s.unsaved.revision++
	s.unsaved.writes = append(s.unsaved.writes, unsavedWrite{s.unsaved.revision, apply})
}

func (s *source) markRouteChanged(route *trackedRoute) {
	s.unsaved.revision++
	s.unsaved.routes[route.key()] = s.unsaved.revision
	s.stale.laggingRoutes = true
}

// save writes the state and all unsaved changes in one synced batch.
func (s *source) save(onDone func(error)) { s.saveWith(func(*store.Batch) {}, onDone) }

// saveWith is save, with the writes of override added last.
func (s *source) saveWith(override func(*store.Batch), onDone func(error)) {
	var batch store.Batch
	batch.PutSource(s.network.Domain, s.state)
	keys, revision, tip := role.SortedRoutes(s.unsaved.routes), s.unsaved.revision, s.state.Tip.Number
	for _, key := range keys {
		if route := s.routes[key]; route != nil {
			batch.PutRoute(route.record)
		} else {
			batch.DeleteRoute(key)
		}
	}
	for _, write := range s.unsaved.writes {
		write.apply(&batch)
	}
	override(&batch)
	s.env.Commit(s.ctx, batch, func(err error) {
		s.unsaved.hasFailed = err != nil
		if err != nil {
			onDone(fmt.Errorf("%s: %w", messages.ReasonStorage, err))
			return
		}
		for _, key := range keys {
			if s.unsaved.routes[key] <= revision {
				delete(s.unsaved.routes, key)
			}
		}
		s.unsaved.writes = slices.DeleteFunc(
			s.unsaved.writes,
			func(w unsavedWrite) bool { return w.revision <= revision },
		)
		s.unsaved.savedTip = min(tip, s.state.Tip.Number)
		onDone(nil)
	})
}

// saveInBackground saves without a completion callback. A failed save is repeated at the next poll.
func (s *source) saveInBackground() { s.save(func(error) {}) }
