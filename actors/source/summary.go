package source

import (
	"cmp"
	"slices"
	"time"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// minStallTime is how long the gaps may stay unchanged before they count as stalled, unless two polls take longer.
const minStallTime = 5 * time.Second

func (s *source) buildSummary() messages.SourceSummary {
	if s.stale.routes {
		isDestinationUnknown := func(key xita.RouteKey) bool { return !s.isDestinationKnown(key) }
		s.summary.Routes = slices.DeleteFunc(role.SortedRoutes(s.routes), isDestinationUnknown)
	}
	if s.stale.laggingRoutes {
		s.summary.LaggingRoutes = make(map[xita.RouteKey]messages.LaggingRoute, len(s.laggingRoutes))
		for key, route := range s.laggingRoutes {
			if s.isDestinationKnown(key) {
				s.summary.LaggingRoutes[key] = route.describeLag()
			}
		}
	}
	if s.stale.gaps {
		s.updateGapSummary()
	}
	s.stale.routes, s.stale.laggingRoutes, s.stale.gaps = false, false, false
	summary := s.summary
	summary.Cursor, summary.Halt, summary.PauseReason = s.state.Cursor.Number, s.state.Halt, s.state.PauseReason
	summary.LastError = cmp.Or(s.getStopReason().String(), summary.LastError)
	stallTime := max(2*s.env.Intervals.SpokeScan, minStallTime)
	summary.AreGapsStalled = len(summary.Gaps) > 0 && !s.backfill.isIngestingHistory &&
		(s.backfill.hasNoRunnableStep || s.ctx.Now()-s.backfill.progressAt > stallTime)
	return summary
}

func (s *source) updateGapSummary() {
	hadGaps := len(s.summary.Gaps) > 0
	missingCount, holes := s.state.MissingDispatches(s.network.Activation)
	s.summary.MissingDispatches, s.summary.Gaps = missingCount, s.state.Gaps(s.network.Activation)
	unread := s.listUnreadHistory()
	if s.backfill.isHistoryUnavailable && s.counter.isComplete && len(holes) == 0 {
		// The counter shows that the unread blocks hold no dispatch. They are still tried, for their routes.
		s.summary.Gaps, unread = nil, nil
	}
	if !hadGaps {
		s.backfill.progressAt = s.ctx.Now()
	}
	s.summary.Backfill = s.backfill.estimateProgress(unread.Size(), s.ctx.Now())
}
