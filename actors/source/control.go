package source

import (
	"fmt"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// pause stops the route key immediately, or the whole source if key is nil. The reply is sent once that is durable.
func (s *source) pause(key *xita.RouteKey, reason string, reply supervisor.Reply[messages.Done]) {
	switch {
	case key == nil:
		s.state.PauseReason = reason
	case s.routes[*key] == nil:
		reply.Fail(messages.ErrUnknownRoute)
		return
	default:
		route := s.routes[*key]
		route.record.PauseReason = reason
		s.markRouteLagging(route, s.state.Cursor.Number)
	}
	s.save(func(err error) { role.SendResult(reply, err) })
}

// resume clears the pause of the route key or, if key is nil, the pause and the halt of the whole source. It takes
// effect only once it is durable: after a failed write nothing has changed.
func (s *source) resume(key *xita.RouteKey, reply supervisor.Reply[messages.Done]) {
	route, keys := (*trackedRoute)(nil), s.buildSummary().Routes
	if key != nil {
		route, keys = s.routes[*key], []xita.RouteKey{*key}
		if route == nil {
			reply.Fail(messages.ErrUnknownRoute)
			return
		}
	}
	haltedAt := s.state.Halt
	s.saveWith(func(batch *store.Batch) {
		if route == nil {
			batch.PutSource(s.network.Domain, buildResumedState(s.state, s.getInitialCursor()))
			return
		}
		record := route.record
		record.PauseReason = ""
		batch.PutRoute(record)
	}, func(err error) {
		if err == nil {
			err = s.applyResume(route, haltedAt)
		}
		if err != nil {
			if route != nil {
				s.markRouteChanged(route) // The write may have been committed.
			}
			reply.Fail(err)
			return
		}
		// A save that was queued behind that write holds the stopped state, so this one comes last.
		s.save(func(error) { reply.Send(messages.Done{}) })
		for _, key := range keys {
			s.ctx.Send(messages.PathsOf(s.network.Name, key).Route, messages.ReprocessPending{})
		}
		s.startHeadScan()
	})
}

// applyResume resumes route, or the source if route is nil, in memory. haltedAt is the halt that the node operator has
// seen.
func (s *source) applyResume(route *trackedRoute, haltedAt *messages.Halt) error {
	switch halt := s.state.Halt; {
	case route != nil:
		route.record.PauseReason = ""
		s.markRouteChanged(route)
	case halt != nil && (haltedAt == nil || halt.ReorgedBlock != haltedAt.ReorgedBlock):
		s.saveInBackground()
		return fmt.Errorf("%s halted at block %d while it was being resumed", s.network.Name, halt.ReorgedBlock.Number)
	default:
		s.state = buildResumedState(s.state, s.getInitialCursor())
		if halt != nil {
			s.clearRewoundBlocks()
		}
	}
	return nil
}

// rescan marks blocks as unread. Those beyond the cursor will be scanned anyway.
func (s *source) rescan(blocks messages.BlockRange, reply supervisor.Reply[messages.Done]) {
	scanned := messages.BlockRange{From: s.getInitialCursor().Number + 1, To: s.state.Cursor.Number}
	blocks = blocks.Intersect(scanned)
	if blocks.Size() == 0 {
		reply.Fail(fmt.Errorf("none of those blocks has been scanned: %s runs from %s so far", s.network.Name, scanned))
		return
	}
	s.state.PendingRanges, s.stale.gaps = s.state.PendingRanges.WithUnread(blocks), true
	s.save(func(err error) {
		role.SendResult(reply, err)
		s.startBackfill()
	})
}
