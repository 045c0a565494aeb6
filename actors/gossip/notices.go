package gossip

import (
	"cmp"
	"slices"
	"time"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	noticesPerTick       = 16
	noticeRepeatInterval = 90 * time.Second
	// noticeSpacing exceeds the 250 ms per peer within which upstream nodes ignore a second notice.
	noticeSpacing = 400 * time.Millisecond
)

// noticeState is the state of route announcements, from which a node learns of routes whose logs are pruned.
type noticeState struct {
	routes      map[string][]messages.Route
	announcedAt map[xita.RouteKey]time.Duration
}

// announceRoutes sends up to noticesPerTick due notices, the least recently announced first.
func (g *gossip) announceRoutes() {
	if g.ctx.HasTimer("notice") {
		return
	}
	announcedAt, now := g.notices.announcedAt, g.ctx.Now()
	var due []xita.RouteNotice
	for _, network := range g.env.Policy.Networks {
		for _, route := range g.notices.routes[network.Name] {
			if last, wasAnnounced := announcedAt[route.Key]; !wasAnnounced || now-last >= noticeRepeatInterval {
				due = append(due, xita.RouteNotice{Network: network.Name, Route: route.Key, Gateway: route.Gateway})
			}
		}
	}
	slices.SortStableFunc(due, func(a, b xita.RouteNotice) int {
		return cmp.Compare(announcedAt[a.Route], announcedAt[b.Route])
	})
	g.sendNotices(due[:min(len(due), noticesPerTick)])
}

func (g *gossip) sendNotices(due []xita.RouteNotice) {
	if len(due) == 0 {
		return
	}
	g.notices.announcedAt[due[0].Route] = g.ctx.Now()
	g.enqueueFrames(due[0])
	g.ctx.After("notice", noticeSpacing, func() { g.sendNotices(due[1:]) })
}
