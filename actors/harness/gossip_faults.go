package harness

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

var floodKinds = []string{"votes", "quorums", "requests", "notices", "hints", "routes"}

// newGossipFeature injects network faults and Byzantine peers.
func newGossipFeature(w *world) feature {
	return feature{
		commands: map[string]command{
			"gossip":    injectLinkFaults,
			"partition": partitionNetwork,
			"betray":    setByzantineMode,
			"twin":      voteFromSecondHost,
			"flood":     floodValidators,
			"replay":    replayFrames,
		},
		facts: map[string]factParser{
			"published": func(l *scenarioLine) observer {
				types := map[string]string{
					"votes": xita.TypeVote, "quorums": xita.TypeCompletedQuorum,
					"requests": xita.TypeQuorumRequest, "notices": xita.TypeRouteNotice,
				}
				kind := types[parseChoice(l.takeWord("a kind of frame"), floodKinds[:4]...)]
				return observeValidators(l, func(v *validator) int { return v.link.published[kind] })
			},
		},
		faults: []faultGenerator{
			func(time.Duration) (string, string) {
				faultName := pickRandom(w, []string{"loss=30", "loss=90", "repeat=50", "delay=40s", "hold", "refuse"})
				onOption := w.drawTargets()
				return "gossip " + faultName + onOption, "gossip heal" + onOption
			},
			func(time.Duration) (string, string) {
				return "partition " + joinNames(w.pickSigners((w.setup.validatorCount+1)/2)), "partition none"
			},
			func(time.Duration) (string, string) { return "betray " + pickRandom(w, byzantineModes) + " on=v0", "" },
			func(time.Duration) (string, string) {
				return fmt.Sprintf("flood %s %s count=%d%s", pickRandom(w, floodKinds), pickRandom(w, w.routes).name,
					pickRandom(w, []int{20, 140, 140}), w.drawSingleTarget()), ""
			},
		},
		clearFaults: func() {
			for _, v := range w.validators {
				v.byzantineMode, v.link.partition = "", 0
			}
			for _, v := range w.validators {
				v.link.clearFaults()
			}
		},
	}
}

func injectLinkFaults(l *scenarioLine) {
	clearsFaults := l.takeFlag("heal")
	faults := linkFaults{
		lossProbability:      l.parsePercent(l.takeOption("loss", "0")),
		duplicateProbability: l.parsePercent(l.takeOption("repeat", "0")),
		delay:                l.parseDuration(l.takeOption("delay", "0s")),
		holdsFrames:          l.takeFlag("hold"),
		failsPublish:         l.takeFlag("refuse"),
	}
	for _, v := range l.takeValidators() {
		if clearsFaults {
			v.link.clearFaults()
		}
		v.link.linkFaults = faults
	}
}

// partitionNetwork puts each list of validators in its own partition, and the rest in partition 0.
func partitionNetwork(l *scenarioLine) {
	for _, v := range l.validators {
		v.link.partition = 0
	}
	for index := 1; !l.takeFlag("none") && len(l.words) > 0; index++ {
		for _, v := range l.findValidators(l.takeWord("a list of validators")) {
			v.link.partition = index
		}
	}
}

func setByzantineMode(l *scenarioLine) {
	mode := parseChoice(l.takeWord("a Byzantine mode"), slices.Concat(byzantineModes, []string{"none"})...)
	if mode == "none" {
		mode = ""
	}
	for _, v := range l.takeValidators() {
		v.byzantineMode = mode
	}
}

// voteFromSecondHost is the `twin` command: a second host with a validator's key sends a vote to all validators. With
// `forged` the vote has the validator's address and an invalid signature.
func voteFromSecondHost(l *scenarioLine) {
	isForged, transfers := l.takeFlag("forged"), l.takeTransfers()
	for _, v := range l.takeSigners("as") {
		v.hasUnrecordedSignature = v.hasUnrecordedSignature || !isForged
		for _, t := range transfers {
			vote := v.signVote(t.buildCurrentPayload())
			if isForged {
				vote.Signature = encodeSignature(l.rand.Uint64())
			}
			for _, peer := range l.validators {
				peer.receiveFrames(messages.InboundFrames{Frames: []xita.Frame{vote}, Via: "twin", IsDirect: true})
			}
		}
	}
}

func (l *scenarioLine) takeSigners(option string) []*validator {
	signers := l.findValidators(l.takeOption(option, "v0"))
	if slices.ContainsFunc(signers, func(v *validator) bool { return v.signer == nil }) {
		failLine("%s= names an observer, which has no key", option)
	}
	return signers
}

// floodValidators is the `flood` command: a burst of forged input. Its votes carry a member's address, and with
// `signed` also that member's signature.
func floodValidators(l *scenarioLine) {
	isSigned, isDirect := l.takeFlag("signed"), !l.takeFlag("relayed")
	kind, r, member := parseChoice(l.takeWord("a kind of input"), floodKinds...), l.takeRoute(), l.takeSigners("as")[0]
	count := l.parseCount(l.takeOption("count", "1000"))
	peerCount := l.parseCount(l.takeOption("peers", "1"))
	targets := l.takeValidators()
	member.hasUnrecordedSignature = member.hasUnrecordedSignature || isSigned
	for i := range count {
		name := "junk " + strconv.FormatUint(l.rand.Uint64(), 16)
		t, forgedRoute := newTransfer(name, r), newRoute(name, r.source, r.destination)
		t.block = r.source.finalHeight()
		vote := xita.Vote{
			Message: t.buildCurrentPayload(), Signer: member.member.Address,
			Signature: encodeSignature(l.rand.Uint64()),
		}
		if isSigned {
			vote = member.signVote(vote.Message)
		}
		hint, frame := messages.Candidate{Route: r.Key, MessageID: t.id, Block: t.block}, xita.Frame(vote)
		switch kind {
		case "quorums":
			attestation := xita.Attestation{
				Message: vote.Message, Signers: newFullBitmap(r.destination), Signature: vote.Signature,
			}
			frame = xita.CompletedQuorum{Attestation: attestation, Destination: r.destination.Name}
		case "requests":
			frame = xita.QuorumRequest{Route: r.Key, MessageID: t.id, SourceBlock: t.block}
		case "notices":
			frame = xita.RouteNotice{Network: r.source.Name, Route: forgedRoute.Key, Gateway: forgedRoute.Gateway}
		case "routes":
			hint.Route = forgedRoute.Key
			fallthrough
		case "hints":
			frame = nil
		}
		for _, v := range targets {
			v.receiveFrameOrHint(frame, "peer "+strconv.Itoa(i%peerCount), isDirect, hint)
		}
	}
}

// replayInterval lets each frame be processed before the next arrives.
const replayInterval = 200 * time.Millisecond

// replayFrames is the `replay` command. It sends valid but redundant input, one frame per replayInterval: a non-member
// repeats a member's frames about the transfers, or a client requests them.
func replayFrames(l *scenarioLine) {
	kind := parseChoice(l.takeWord("a kind of frame"), "votes", "quorums", "requests", "hints")
	transfers, member, targets := l.takeTransfers(), l.takeSigners("as")[0], l.takeValidators()
	if l.isDryRun {
		return
	}
	for _, t := range transfers {
		payload := t.buildCurrentPayload()
		archived, found := member.ledger.archive[archiveKey{t.id, payload.SetID}]
		if !found {
			failLine("%s has no attestation of %s to replay", member.name, t.name)
		}
		frame := map[string]xita.Frame{
			"votes":    member.signVote(payload),
			"quorums":  xita.CompletedQuorum{Attestation: archived.Attestation, Destination: t.route.destination.Name},
			"requests": xita.QuorumRequest{Route: t.route.Key, MessageID: t.id, SourceBlock: t.block},
		}[kind]
		for _, v := range targets {
			v.receiveFrameOrHint(frame, "peer",
				true, messages.Candidate{Route: t.route.Key, MessageID: t.id, Block: t.block})
		}
		l.sim.RunFor(replayInterval)
	}
}

// receiveFrameOrHint delivers frame from the non-member peerName, or the client's hint if frame is nil.
func (v *validator) receiveFrameOrHint(frame xita.Frame, peerName string, isDirect bool, hint messages.Candidate) {
	if frame != nil {
		v.receiveFrames(messages.InboundFrames{Frames: []xita.Frame{frame}, Via: peerName, IsDirect: isDirect})
	} else if v.isRunning() {
		supervisor.SendRequest(v.worker.System(), messages.RequestsPath, messages.RequestQuorum{Candidate: hint},
			v.recordReply)
	}
}
