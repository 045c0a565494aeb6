package p2p

import (
	"encoding/binary"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The reasons passed to Config.Shed.
const (
	ShedTooLarge      = "too_large"
	ShedMalformed     = "malformed"
	ShedForged        = "forged" // the pubsub signature is missing or wrong
	ShedRateLimited   = "rate_limited"
	ShedRelayedNotice = "relayed_notice"
	ShedUnauthorized  = "not_admitted"
	ShedBusy          = "busy"   // Deliver, or the validation queue, was full
	ShedUnsent        = "unsent" // a peer's send queue was full
)

// ShedReasons lists all reasons, so that their metrics can start at zero.
var ShedReasons = []string{
	ShedTooLarge, ShedMalformed, ShedForged, ShedRateLimited, ShedRelayedNotice, ShedUnauthorized, ShedBusy, ShedUnsent,
}

const (
	// maxForwardedBytes exceeds the size of any unpadded XITA frame. A larger one is delivered but not forwarded.
	maxForwardedBytes = 4 << 10
	// maxRateLimiters limits the cached rate limiters. They outlive connections, so reconnecting does not reset one.
	maxRateLimiters = 4096

	// The rate of new messages from all peers together. With seenCacheTTL it bounds the seen cache. Messages above the
	// rate block.
	messagesPerSecond = 5000
	messageBurst      = 50_000
)

// trafficClass is a kind of input with its own rate limit.
type trafficClass int

const (
	classVotes       trafficClass = iota
	classMemberVotes              // in members' compact frames
	classQuorums
	classRequests
	classNotices
	classGovernance
	classForwarded // votes forwarded per member, over all peers
)

type rateLimit struct {
	perSecond rate.Limit
	burst     int
}

// memberVoteLimit limits the votes that one member sends in compact frames, and the votes forwarded for it.
var memberVoteLimit = rateLimit{10_000, 50_000}

// rateLimits apply per peer: direct to the messages that it authors, relayed to those of authors that are not connected
// to this node.
var rateLimits = [...]struct{ direct, relayed rateLimit }{
	classVotes:       {rateLimit{2000, 25_000}, rateLimit{4000, 250_000}},
	classMemberVotes: {memberVoteLimit, rateLimit{100_000, 500_000}},
	classQuorums:     {rateLimit{10, 64}, rateLimit{20, 128}},
	classRequests:    {rateLimit{20, 256}, rateLimit{50, 512}},
	classNotices:     {direct: rateLimit{4, 4}},
	classGovernance:  {rateLimit{20, 200}, rateLimit{200, 2000}},
	classForwarded:   {memberVoteLimit, memberVoteLimit},
}

// origin is the peer to which a message is attributed. isDirect is true if that peer is its author.
type origin struct {
	via      peer.ID
	isDirect bool
}

type limiterKey struct {
	origin
	class trafficClass
}

// messageValidator processes a peer's message and reports whether to forward it.
type messageValidator func(*pubsub.Message) bool

// receiver decodes, rate-limits and delivers inbound messages.
//
// SECURITY: gossipsub has verified only the author's pubsub signature. The content is untrusted.
type receiver struct {
	node          *Node
	globalLimiter *rate.Limiter
	limiters      *lru.Cache[limiterKey, *rate.Limiter]
}

func newReceiver(n *Node) *receiver {
	limiters, _ := lru.New[limiterKey, *rate.Limiter](maxRateLimiters) // fails only for a size below one
	return &receiver{node: n, globalLimiter: rate.NewLimiter(messagesPerSecond, messageBurst), limiters: limiters}
}

// newValidator wraps handle with the global rate limit and, in a private mesh, the authorization check.
func (r *receiver) newValidator(handle func(origin, *pubsub.Message) bool) messageValidator {
	return func(m *pubsub.Message) bool {
		if r.globalLimiter.Wait(r.node.ctx) != nil {
			return false
		}
		if r.node.config.Private { // The peer may have been disconnected while m was queued.
			if remote := r.node.lookupPeer(m.ReceivedFrom); remote == nil || !remote.isAccepted() {
				return r.dropFrame(ShedUnauthorized)
			}
		}
		return handle(r.resolveOrigin(m), m)
	}
}

// resolveOrigin attributes m to its author if the author is connected, even if a relayed copy arrives first. A replay
// of an older sequence number is attributed to the relaying peer.
func (r *receiver) resolveOrigin(m *pubsub.Message) origin {
	author, isNew := m.GetFrom(), false
	if remote := r.node.lookupPeer(author); remote != nil && remote.isAccepted() {
		sequence := binary.BigEndian.Uint64(m.Seqno)
		isNew = sequence > remote.lastSequence.Load()
		if isNew {
			remote.lastSequence.Store(sequence)
		}
	}
	if isNew || author == m.ReceivedFrom {
		return origin{author, true}
	}
	return origin{m.ReceivedFrom, false}
}

// handleFrame delivers an XITA frame and reports whether to forward it.
func (r *receiver) handleFrame(from origin, m *pubsub.Message) (shouldForward bool) {
	frame, err := xita.DecodeFrame(m.Data)
	if err != nil {
		return r.rejectFrame(from, err)
	}
	class := classifyFrame(frame)
	if class == classNotices && !from.isDirect {
		return r.dropFrame(ShedRelayedNotice)
	}
	if !r.takeTokens(from, class, 1) {
		return r.dropFrame(ShedRateLimited)
	}
	r.deliver(from, messages.InboundFrames{Frames: []xita.Frame{frame}})
	return class != classNotices && len(m.Data) <= maxForwardedBytes
}

// handleCompact delivers the votes of a compact frame and reports whether to forward it.
//
// SECURITY: a non-member's frame is delivered, because the member list may lag the chain. It is never forwarded and its
// Sender stays zero, because anyone can generate a key.
func (r *receiver) handleCompact(from origin, m *pubsub.Message) (shouldForward bool) {
	sender, count, err := xita.PeekCompact(m.Data)
	if err != nil {
		return r.rejectFrame(from, err)
	}
	class := classVotes
	if r.node.authorization.isMember(sender) {
		class = classMemberVotes
	}
	if !r.takeTokens(from, class, count) {
		return r.dropFrame(ShedRateLimited)
	}
	votes, err := xita.DecodeCompact(deriveVoteScope(r.node.config.Committee, m.GetFrom()), m.Data)
	if err != nil {
		return r.rejectFrame(from, err)
	}
	frames := make([]xita.Frame, len(votes))
	for i, vote := range votes {
		frames[i] = vote
	}
	inbound := messages.InboundFrames{Frames: frames}
	if class == classMemberVotes {
		inbound.Sender = sender
	}
	r.deliver(from, inbound)
	// A forwarded frame stays in gossipsub's cache for seconds, and a member can use any number of peer IDs.
	return class == classMemberVotes && r.takeTokens(origin{peer.ID(sender[:]), from.isDirect}, classForwarded, count)
}

func classifyFrame(frame xita.Frame) trafficClass {
	switch frame.(type) {
	case xita.Vote:
		return classVotes
	case xita.CompletedQuorum:
		return classQuorums
	case xita.QuorumRequest:
		return classRequests
	case xita.RouteNotice:
		return classNotices
	}
	return classGovernance
}

// takeTokens takes count tokens from the limiter of from and class, and reports whether they were available.
func (r *receiver) takeTokens(from origin, class trafficClass, count int) bool {
	key := limiterKey{from, class}
	limiter, ok := r.limiters.Get(key)
	if !ok {
		limit := rateLimits[class].relayed
		if from.isDirect {
			limit = rateLimits[class].direct
		}
		limiter = rate.NewLimiter(limit.perSecond, limit.burst)
		if existing, ok, _ := r.limiters.PeekOrAdd(key, limiter); ok {
			limiter = existing
		}
	}
	return limiter.AllowN(time.Now(), count)
}

func (r *receiver) deliver(from origin, inbound messages.InboundFrames) {
	inbound.Via, inbound.IsDirect = from.via.String(), from.isDirect
	if !r.node.config.Deliver(inbound) {
		r.dropFrame(ShedBusy)
	}
}

func (r *receiver) rejectFrame(from origin, err error) (shouldForward bool) {
	switch {
	case errors.Is(err, xita.ErrSkipped):
		return false
	case errors.Is(err, xita.ErrTooLarge):
		return r.dropFrame(ShedTooLarge)
	}
	r.node.config.Log.Debug("malformed frame", "peer", from.via, "err", err)
	return r.dropFrame(ShedMalformed)
}

func (r *receiver) dropFrame(reason string) (shouldForward bool) {
	r.node.config.Shed(reason)
	return false
}
