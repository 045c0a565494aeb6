package delivery

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// backlog holds suspended jobs, and selects the next one to probe. Routes are served round-robin, so that the failures
// of one do not delay the recovery of another. It has no clock.
type backlog struct {
	// routes is in probing order, and none of them is empty.
	routes []*routeBacklog
}

// routeBacklog holds the suspended jobs of one route, least recently attempted first.
type routeBacklog struct {
	key  xita.RouteKey
	jobs []*job
	// probeCount numbers the route's probes, and lastProbeByRevertID holds the number of the last for each revert ID.
	probeCount          uint64
	lastProbeByRevertID map[common.Hash]uint64
}

func (b *backlog) findRoute(key xita.RouteKey) int {
	return slices.IndexFunc(b.routes, func(r *routeBacklog) bool { return r.key == key })
}

func (b *backlog) addJob(j *job) {
	index := b.findRoute(j.payload.Route)
	if index < 0 {
		index = len(b.routes)
		b.routes = append(b.routes, &routeBacklog{key: j.payload.Route, lastProbeByRevertID: map[common.Hash]uint64{}})
	}
	b.routes[index].jobs = append(b.routes[index].jobs, j)
}

// removeJobs removes and returns the jobs that match.
func (b *backlog) removeJobs(matches func(*job) bool) (removed []*job) {
	b.routes = slices.DeleteFunc(b.routes, func(r *routeBacklog) bool {
		r.jobs = slices.DeleteFunc(r.jobs, func(j *job) bool {
			isMatch := matches(j)
			if isMatch {
				removed = append(removed, j)
			}
			return isMatch
		})
		return len(r.jobs) == 0
	})
	return removed
}

// takeDueJob removes and returns a job of the next route that has one due at the time now, or returns nil.
func (b *backlog) takeDueJob(now time.Duration) *job {
	for index := range b.routes {
		if j := b.takeJob(index, func(j *job) bool { return j.probeAfter <= now }); j != nil {
			return j
		}
	}
	return nil
}

// takeSimilarJob removes and returns a job of recovered's route, by preference one that failed as recovered did, or
// else a job of the next route. It returns nil if the backlog is empty.
func (b *backlog) takeSimilarJob(recovered *job) *job {
	if len(b.routes) == 0 {
		return nil
	}
	index := max(0, b.findRoute(recovered.payload.Route))
	if j := b.takeJob(index, func(j *job) bool { return j.revertID == recovered.revertID }); j != nil {
		return j
	}
	return b.takeJob(index, func(*job) bool { return true })
}

// takeJob removes and returns an eligible job of b.routes[index], and moves that route to the end. It returns nil if
// there is none.
func (b *backlog) takeJob(index int, isEligible func(*job) bool) *job {
	route := b.routes[index]
	j := route.takeJob(isEligible)
	if j == nil {
		return nil
	}
	b.routes = slices.Delete(b.routes, index, index+1)
	if len(route.jobs) > 0 {
		b.routes = append(b.routes, route)
	}
	return j
}

// takeJob alternates between two selections. The smallest amount is the first to succeed when collateral returns. The
// oldest job of the least recently probed revert ID ensures that every revert cause is probed, however few jobs it has.
func (r *routeBacklog) takeJob(isEligible func(*job) bool) *job {
	isPreferred := func(a, b *job) bool { return a.amount.Cmp(b.amount) < 0 }
	if r.probeCount%2 == 1 {
		isPreferred = func(a, b *job) bool {
			return r.lastProbeByRevertID[a.revertID] < r.lastProbeByRevertID[b.revertID]
		}
	}
	best := -1
	for index, j := range r.jobs {
		if isEligible(j) && (best < 0 || isPreferred(j, r.jobs[best])) {
			best = index
		}
	}
	if best < 0 {
		return nil
	}
	if len(r.lastProbeByRevertID) > len(r.jobs) { // A contract can give a new reason each time.
		clear(r.lastProbeByRevertID)
	}
	selected := r.jobs[best]
	r.jobs = slices.Delete(r.jobs, best, best+1)
	r.probeCount++
	r.lastProbeByRevertID[selected.revertID] = r.probeCount
	return selected
}
