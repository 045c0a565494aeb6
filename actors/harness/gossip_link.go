package harness

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The gossip modes, by the frame format that carries votes.
const (
	gossipCompact = "compact"
	gossipMixed   = "mixed"
	// gossipXITA models a committee connected through upstream nodes, which do not relay compact frames.
	gossipXITA = "xita"
)

var errNoPeers = errors.New("publish failed: no peers")

// link is a validator's gossip.Transport. Its faults apply to outbound frames.
type link struct {
	linkFaults
	validator *validator
	// partition is the index of the validator's network partition.
	partition int
	// published counts frames by type.
	published map[string]int
	// heldFrames are the frames that the `hold` fault has delayed.
	heldFrames []messages.InboundFrames
}

type linkFaults struct {
	lossProbability, duplicateProbability percent
	delay                                 time.Duration
	holdsFrames, failsPublish             bool
}

func (l *link) Publish(_ context.Context, frame xita.Frame) error {
	l.validator.checkSourceTx(frame)
	return l.publish(messages.InboundFrames{Frames: []xita.Frame{frame}})
}

func (l *link) PublishVotes(_ context.Context, votes []xita.Vote) error {
	inbound := messages.InboundFrames{Sender: l.validator.member.Address}
	for _, vote := range votes {
		vote.SourceTx = common.Hash{} // A compact frame has no such field.
		inbound.Frames = append(inbound.Frames, vote)
	}
	return l.publish(inbound)
}

// checkSourceTx checks that frame, if it is an XITA vote or request, names the transaction of its transfer.
func (v *validator) checkSourceTx(frame xita.Frame) {
	var id, sourceTx common.Hash
	switch f := frame.(type) {
	case xita.Vote:
		id, sourceTx = f.Message.MessageID, f.SourceTx
	case xita.QuorumRequest:
		id, sourceTx = f.MessageID, f.SourceTx
	}
	if t := v.world.transferByID[id]; t != nil && t.tx != sourceTx {
		v.reportViolation(invariantTrueVotes, "published %s with transaction %s, expected %s", t.name, sourceTx, t.tx)
	}
}

// SetMembers is a no-op: the real node delivers a non-member's frames too, and only declines to forward them.
func (*link) SetMembers([]common.Address) {}

func (l *link) publish(inbound messages.InboundFrames) error {
	v := l.validator
	for _, frame := range inbound.Frames {
		v.ledger.checkPublished(frame)
		l.published[frame.FrameType()]++
		for _, f := range v.world.features {
			if f.onPublish != nil {
				f.onPublish(v, frame)
			}
		}
	}
	if l.failsPublish {
		return errNoPeers
	}
	l.broadcast(v.applyByzantineMode(inbound))
	return nil
}

// broadcast sends inbound to every other validator, with independent loss, delay and duplication.
func (l *link) broadcast(inbound messages.InboundFrames) {
	w, isCompact := l.validator.world, inbound.Sender != common.Address{}
	if isCompact && w.setup.gossipMode == gossipXITA {
		return
	}
	if l.holdsFrames {
		l.heldFrames = append(l.heldFrames, inbound)
		return
	}
	inbound.Via, inbound.IsDirect = l.validator.name, true
	if vote, isVote := inbound.Frames[0].(xita.Vote); isVote && !isCompact {
		vote.Signature = vote.Signature.Compressed()
		inbound.Frames = []xita.Frame{vote}
	}
	for _, peer := range w.validators {
		if peer == l.validator || peer.link.partition != l.partition || w.sampleProbability(l.lossProbability) {
			continue
		}
		w.scheduleAfter(w.drawDuration(w.setup.gossipLatency+l.delay), func() { peer.receiveFrames(inbound) })
		if w.sampleProbability(l.duplicateProbability) {
			// Another peer relays a duplicate to a random validator, which may be the author.
			echo, recipient := inbound, pickRandom(w, w.validators)
			echo.Via, echo.IsDirect = peer.name, false
			w.scheduleAfter(w.drawDuration(maxEchoDelay), func() { recipient.receiveFrames(echo) })
		}
	}
}

const maxEchoDelay = 30 * time.Second

func (l *link) clearFaults() {
	heldFrames := l.heldFrames
	l.linkFaults, l.heldFrames = linkFaults{}, nil
	for _, inbound := range heldFrames {
		l.broadcast(inbound)
	}
}

func (v *validator) receiveFrames(inbound messages.InboundFrames) {
	if v.isRunning() {
		v.worker.Deliver(inbound)
	}
}

// The modes of a Byzantine member. Its worker stays honest; the link alters its outbound frames.
const (
	// byzantineCorrupt sends signatures that do not verify.
	byzantineCorrupt = "garble"
	// byzantineConflict signs another fee as well.
	byzantineConflict = "conflict"
	// byzantineImpersonate also sends its signature under every other member's address.
	byzantineImpersonate = "impersonate"
	// byzantineForge also signs a transfer that was never sent.
	byzantineForge = "invent"
	// byzantineQuorum sends its single signature as a completed quorum.
	byzantineQuorum = "quorum"
)

var byzantineModes = []string{
	byzantineCorrupt, byzantineConflict, byzantineImpersonate, byzantineForge, byzantineQuorum,
}

func (v *validator) signVote(m xita.DirectMessage) xita.Vote {
	return xita.Vote{Message: m, Signer: v.member.Address, Signature: v.signer.Sign(v.world.scheme.Hash(m.Encode()))}
}

// applyByzantineMode broadcasts the extra frames of v's Byzantine mode, and returns inbound with any altered votes.
func (v *validator) applyByzantineMode(inbound messages.InboundFrames) messages.InboundFrames {
	if v.byzantineMode == "" {
		return inbound
	}
	w := v.world
	send := func(frame xita.Frame, sender common.Address) {
		v.link.broadcast(messages.InboundFrames{Frames: []xita.Frame{frame}, Sender: sender})
	}
	inbound.Frames = slices.Clone(inbound.Frames)
	for i, frame := range inbound.Frames {
		vote, isVote := frame.(xita.Vote)
		if !isVote {
			continue
		}
		conflictingMessage := vote.Message
		conflictingMessage.Fee[0]++
		switch v.byzantineMode {
		case byzantineCorrupt:
			vote.Signature = v.signVote(conflictingMessage).Signature
			inbound.Frames[i] = vote
		case byzantineForge:
			conflictingMessage.MessageID = hashName("invented " + conflictingMessage.MessageID.Hex())
			fallthrough
		case byzantineConflict:
			v.hasUnrecordedSignature = true // The worker may receive an echo of this vote.
			send(v.signVote(conflictingMessage), inbound.Sender)
		case byzantineImpersonate:
			for _, impersonated := range w.validators {
				vote.Signer = impersonated.member.Address
				send(vote, common.Address{})
			}
		case byzantineQuorum:
			destination := w.getChain(conflictingMessage.Route.Destination)
			attestation := xita.Attestation{
				Message: vote.Message, Signers: newFullBitmap(destination), Signature: vote.Signature,
			}
			send(xita.CompletedQuorum{Attestation: attestation, Destination: destination.Name}, common.Address{})
		}
	}
	return inbound
}

func newFullBitmap(destination *chain) xita.Bitmap {
	indexes := make([]int, len(destination.sets.latest().Members))
	for index := range indexes {
		indexes[index] = index
	}
	return xita.NewBitmap(indexes)
}
