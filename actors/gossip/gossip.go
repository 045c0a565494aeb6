// Package gossip has the actor that publishes frames to peers, and the Dispatcher that routes their frames to actors.
package gossip

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	maxQueued = 16_384
	// maxFramesPerSend bounds one effect, and the votes in one compact frame.
	maxFramesPerSend = 128
	maxParallelSends = 1
	sendTimeout      = 30 * time.Second
)

// Transport is the peer-to-peer network.
type Transport interface {
	// Publish sends one frame on the XITA topic.
	Publish(ctx context.Context, frame xita.Frame) error
	// PublishVotes sends this validator's votes in one frame on the compact topic.
	PublishVotes(ctx context.Context, votes []xita.Vote) error
	// SetMembers sets the addresses whose compact frames are accepted.
	SetMembers(members []common.Address)
}

type gossip struct {
	ctx       *supervisor.Context
	env       *role.Env
	transport Transport

	outbox       *role.Batcher[xita.Frame]
	ownVoteQueue *role.Batcher[xita.Vote]
	sets         map[string]messages.ValidatorSet
	notices      noticeState
	summary      messages.GossipSummary
}

// New starts the gossip actor.
func New(ctx *supervisor.Context, env *role.Env, transport Transport) supervisor.Actor {
	g := &gossip{ctx: ctx, env: env, transport: transport, sets: map[string]messages.ValidatorSet{}}
	g.outbox = role.NewBatcher(ctx, maxFramesPerSend, maxParallelSends, g.sendFrames)
	g.ownVoteQueue = role.NewBatcher(ctx, 1, 1, func(votes []xita.Vote, done func()) { g.checkOwnVote(votes[0], done) })
	g.notices = noticeState{routes: map[string][]messages.Route{}, announcedAt: map[xita.RouteKey]time.Duration{}}
	ctx.Every("notices", env.Intervals.Discovery, g.announceRoutes)
	ctx.Describe(func() supervisor.Summary {
		g.summary.Queued = g.outbox.QueuedCount()
		return g.summary
	})
	for _, network := range env.Policy.Networks {
		// After an error the set is zero, and a later ValidatorSetObserved supplies it.
		path := messages.DestinationPath(network.Name)
		ctx.Ask(path, messages.GetCachedDestinationState{}, func(cached messages.DestinationState, _ error) {
			if _, isKnown := g.sets[network.Name]; !isKnown && cached.Set.ID != 0 {
				g.updateSet(network.Name, cached.Set)
			}
		})
	}
	return g
}

func (g *gossip) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.Publish:
		g.enqueueFrames(m.Frames...)
	case messages.ValidatorSetObserved:
		g.updateSet(m.Network, m.Set)
	case messages.RoutesVerified:
		g.notices.routes[m.Network] = m.Routes
	case messages.InboundFrames:
		g.queueOwnVotes(m.Frames)
	}
}

// enqueueFrames adds frames to the outbox, or drops them if it is full. It adds no delay: frames are batched only while
// an earlier send is in flight.
func (g *gossip) enqueueFrames(frames ...xita.Frame) {
	if g.outbox.QueuedCount()+len(frames) > maxQueued {
		g.env.CountShed("outbound gossip")
		return
	}
	g.outbox.Add(frames...)
}

func (g *gossip) sendFrames(frames []xita.Frame, done func()) {
	transport, hasUpstreamPeers := g.transport, g.env.Policy.UpstreamPeers
	work := func(ctx context.Context) (err error) {
		var votes []xita.Vote
		var xitaFrames []xita.Frame
		for _, frame := range frames {
			vote, isVote := frame.(xita.Vote)
			if isVote {
				votes = append(votes, vote)
			}
			if !isVote || hasUpstreamPeers {
				xitaFrames = append(xitaFrames, frame)
			}
		}
		if len(votes) > 0 {
			err = transport.PublishVotes(ctx, votes)
		}
		for _, frame := range xitaFrames {
			err = cmp.Or(transport.Publish(ctx, frame), err)
		}
		return err
	}
	g.ctx.Run(supervisor.Effect{Name: "publish", Timeout: sendTimeout}, work, func(err error) {
		g.summary.LastError = ""
		if err != nil {
			g.summary.LastError = err.Error()
		} else {
			g.summary.Published += uint64(len(frames))
		}
		done()
	})
}

// updateSet records network's set, and passes the members of all sets to the transport.
func (g *gossip) updateSet(network string, set messages.ValidatorSet) {
	if g.sets[network].Equal(set) {
		return
	}
	g.sets[network] = set
	var members []common.Address
	for _, set := range g.sets {
		for _, member := range set.Members {
			members = append(members, member.Address)
		}
	}
	slices.SortFunc(members, common.Address.Cmp)
	transport := g.transport
	work := func(context.Context) error {
		transport.SetMembers(slices.Compact(members))
		return nil
	}
	g.ctx.Run(supervisor.Effect{Name: "set members", QueueKey: g.ctx.Path()}, work, func(error) {}) // cannot fail
}
