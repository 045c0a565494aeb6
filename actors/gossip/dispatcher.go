package gossip

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// InboxLimit is the mailbox depth at which external input to an actor is dropped.
const InboxLimit = 4096

// Dispatcher routes frames from peers and relayers directly to the responsible actor. Each mailbox has its own limit,
// so a flood on one route does not affect the others. It never blocks, and is safe for concurrent use.
type Dispatcher struct {
	Env    *role.Env
	System *supervisor.System
}

// Dispatch routes the frames of inbound, and reports whether all were accepted.
//
// SECURITY: the frames are untrusted. Each recipient validates them.
func (d Dispatcher) Dispatch(inbound messages.InboundFrames) bool {
	if inbound.Sender != (common.Address{}) {
		d.Env.Observe(messages.MemberVoted{Member: inbound.Sender, CompactFrames: inbound.Frames})
	}
	var paths []string
	byPath := map[string][]xita.Frame{}
	isAccepted := true
	for _, frame := range inbound.Frames {
		if notice, isNotice := frame.(xita.RouteNotice); isNotice {
			isAccepted = d.dispatchNotice(inbound, notice) && isAccepted
			continue
		}
		path := d.findRecipient(frame)
		if path == messages.MembershipPath && d.Env.Self == (messages.Member{}) {
			continue // An observer does not vote on membership.
		}
		if byPath[path] == nil {
			paths = append(paths, path)
		}
		byPath[path] = append(byPath[path], frame)
	}
	for _, path := range paths {
		inbound.Frames = byPath[path]
		isAccepted = d.trySend(path, inbound) && isAccepted
	}
	return isAccepted
}

func (d Dispatcher) trySend(path string, message supervisor.Message) bool {
	isAccepted := d.System.TrySend(path, message, InboxLimit)
	if !isAccepted {
		d.Env.CountShed("unknown route or full mailbox")
	}
	return isAccepted
}

func (d Dispatcher) findRecipient(frame xita.Frame) string {
	var route xita.RouteKey
	switch f := frame.(type) {
	case xita.Vote:
		if f.Signer == d.Env.Self.Address {
			return messages.GossipPath
		}
		route = f.Message.Route
	case xita.CompletedQuorum:
		route = f.Message.Route
	case xita.QuorumRequest:
		return messages.RequestsPath
	case xita.MembershipRequest, xita.MembershipVote:
		return messages.MembershipPath
	case xita.FeeProposal, xita.FeeVote:
		return messages.FeesPath
	}
	resolved, _ := d.Env.ResolveRoute(route) // An unknown route has an empty path, which trySend rejects.
	return resolved.Paths.Quorum
}

// dispatchNotice sends notice to its source actor as a route hint.
//
// SECURITY: only a directly connected peer's notice is accepted, because any node can have one relayed.
func (d Dispatcher) dispatchNotice(inbound messages.InboundFrames, notice xita.RouteNotice) bool {
	source, isKnown := d.Env.Policy.Domain(notice.Route.Source)
	if !inbound.IsDirect || !isKnown || source.Name != notice.Network {
		d.Env.CountShed("route notice")
		return false
	}
	candidate := messages.RouteCandidate{Key: notice.Route, Gateway: notice.Gateway}
	return d.trySend(messages.SourcePath(source.Name), messages.RouteHint{
		Candidate: candidate, Origin: inbound.Origin(),
	})
}
