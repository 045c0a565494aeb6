package harness

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The invariants, as a Violation names them.
const (
	invariantTrueVotes         = "true-votes"
	invariantClearance         = "clearance"
	invariantOnePayload        = "one-payload"
	invariantDurability        = "durability"
	invariantNoLoss            = "no-loss"
	invariantSoundCursors      = "sound-cursors"
	invariantValidAttestations = "valid-attestations"
	invariantConsent           = "consent"
	invariantSoundPayments     = "sound-payments"
	invariantBounds            = "bounds"
	invariantNoFalseAlarm      = "no-false-alarm"
	invariantNoPanic           = "no-panic"
	invariantLiveness          = "liveness"
)

// The worker's documented limits. They are duplicated here so that a change to them fails the tests.
const (
	maxJournalRecords    = 4096
	maxMailboxLength     = 4096 + 1024
	maxPendingVotes      = 4096
	maxQueuedFrames      = 16_384
	maxLeases            = 128
	undeliveredRetention = 30 * 24 * time.Hour
)

// A vote that passed its preconditions may be committed after they cease to hold. These grace periods exceed the delay
// of the slowest disk and provider that the harness simulates.
const (
	commitGracePeriod = 2*maxDiskDelay + 8*maxJitter
	readGracePeriod   = commitGracePeriod + callTimeout
	// batchGracePeriod is the duration of a signing batch in which every read waits for a hung endpoint.
	batchGracePeriod = 2 * time.Minute
	// stakeGracePeriod adds the largest lag at which the hub's node still counts as in sync.
	stakeGracePeriod = readGracePeriod + time.Minute
)

func (l *ledger) checkVote(m xita.DirectMessage) {
	name := l.world.getTransferName(m.MessageID)
	t, err := l.world.validatePayload(m)
	if err != nil {
		l.reportViolation(invariantTrueVotes, "voted for %s, but %v", name, err)
		return
	}
	if _, hasVoted := l.votes[newVoteKey(m)]; hasVoted {
		l.reportViolation(invariantOnePayload, "signed a second payload for %s under set %d", name, m.SetID)
	}
	isMember := func(set messages.ValidatorSet) bool {
		return set.ID == m.SetID && slices.Contains(set.Members, l.member)
	}
	source, route, now := l.sources[t.route.source], l.routes[m.Route], l.world.now()
	switch {
	case !slices.ContainsFunc(t.route.destination.sets.allValues, isMember):
		l.reportViolation(invariantClearance, "voted for %s under set %d, of which it is not a member", name, m.SetID)
	case isStopped(source.Source) && now > source.stoppedAt+commitGracePeriod:
		l.reportViolation(invariantClearance, "voted for %s while its source was halted or paused", name)
	case route != nil && route.PauseReason != "" && now > route.pausedAt+commitGracePeriod:
		l.reportViolation(invariantClearance, "voted for %s while its route was paused", name)
	case l.hasSyncingHub(readGracePeriod):
		l.reportViolation(invariantClearance, "voted for %s while the hub's node was syncing", name)
	case l.isUnstakedFor(stakeGracePeriod):
		l.reportViolation(invariantClearance, "voted for %s without a stake", name)
	case t.block != m.SourceBlock:
		l.checkOrphanVote(t, m.SourceBlock)
	}
}

// checkOrphanVote allows a vote for a replaced final block only if the validator could not have detected the reorg.
func (l *ledger) checkOrphanVote(t *transfer, block uint64) {
	reorgTime := t.orphans[len(t.orphans)-1].replacedAt
	resumeTime, now := l.sources[t.route.source].resumedAt, l.world.now()
	switch {
	case reorgTime < resumeTime && now > resumeTime+commitGracePeriod:
		l.reportViolation(invariantTrueVotes, "voted for %s on evidence from before the reorg that it resumed after",
			t.name)
	case t.block != 0 && t.route.source.hasPrunedEndpoint:
		// If the old block is pruned, the validator cannot detect that a transfer has moved to another block.
	case reorgTime < l.startedAt || now > reorgTime+batchGracePeriod:
		l.reportViolation(invariantTrueVotes, "voted for %s in block %d, long after that was replaced", t.name, block)
	}
}

func (v *validator) isUnstakedFor(d time.Duration) bool {
	head := v.world.hub().head()
	for block := head - uint64(d/blockTime); block <= head; block++ {
		if !v.unstaked.valueAt(block) {
			return false
		}
	}
	return true
}

// checkAttestation returns the sets under which an attestation verifies.
func (l *ledger) checkAttestation(a xita.Attestation) (validatingSets []messages.ValidatorSet) {
	name := l.world.getTransferName(a.Message.MessageID)
	t, err := l.world.validatePayload(a.Message)
	if err != nil {
		l.reportViolation(invariantValidAttestations, "archived an attestation of %s, but %v", name, err)
		return nil
	}
	for _, set := range t.route.destination.sets.allValues {
		if l.world.isValidAttestation(a, set) {
			validatingSets = append(validatingSets, set)
		}
	}
	if validatingSets == nil {
		l.reportViolation(invariantValidAttestations, "archived an attestation of %s that does not verify under set %d",
			name, a.Message.SetID)
	}
	return validatingSets
}

func (l *ledger) checkPruning(key archiveKey) {
	a, found := l.archive[key]
	age := simulationStart.Add(l.world.now() + l.maxClockSkew).Sub(a.writtenAt)
	if t := l.world.transferByID[key.id]; found && t.deliveryState() != messages.FinallyDelivered &&
		age < undeliveredRetention {
		l.reportViolation(invariantNoLoss, "pruned the attestation of %s, which is neither old nor finally delivered",
			t.name)
	}
}

// checkTransferDeletion allows a transfer's deletion only after a reorg, or if it was finally delivered and is watched.
func (l *ledger) checkTransferDeletion(id common.Hash) {
	t := l.world.transferByID[id]
	switch {
	case t == nil || len(t.orphans) > 0:
	case t.deliveryState() != messages.FinallyDelivered && !t.hadFinalDelivery:
		l.reportViolation(invariantNoLoss, "closed %s, which is not finally delivered", t.name)
	case t.deliveryState() != messages.FinallyDelivered && !l.watched[id]:
		l.reportViolation(invariantNoLoss, "closed %s without a watch, and its delivery is undone", t.name)
	}
}

// checkRoute checks a verified route against the registry. An announced route that awaits verification is exempt.
func (l *ledger) checkRoute(record store.Route) {
	if r := l.world.routeByKey[record.Route.Key]; record.AnnouncedBlock == 0 && (r == nil || r.Route != record.Route) {
		l.reportViolation(invariantTrueVotes, "registered the route %s, which does not match the source registry",
			record.Route.Key)
	}
}

func (l *ledger) checkJournal(route *routeEntry, record *store.Retry) {
	switch {
	case route.retryCount > maxJournalRecords:
		l.reportViolation(invariantBounds, "holds %d records in one journal", route.retryCount)
	case record != nil && len(record.Observation.Reporters) == 0:
		l.reportViolation(invariantBounds, "stored a hint in a journal")
	}
}

// checkPublished checks a frame that the validator publishes.
func (l *ledger) checkPublished(frame xita.Frame) {
	switch f := frame.(type) {
	case xita.Vote:
		if l.votes[newVoteKey(f.Message)] != f.Message {
			l.reportViolation(invariantDurability, "published a vote for %s that is not on its disk",
				l.world.getTransferName(f.Message.MessageID))
		}
	case xita.CompletedQuorum:
		l.checkAttestation(f.Attestation)
	case xita.RouteNotice:
		if r := l.world.routeByKey[f.Route]; r == nil || r.Gateway != f.Gateway {
			l.reportViolation(invariantTrueVotes, "announced the route %s, which does not match the source registry",
				f.Route)
		}
	}
}

// checkEvent checks an event that the validator reports.
func (v *validator) checkEvent(event messages.Event) {
	switch e := event.(type) {
	case messages.KeyElsewhere:
		if !v.hasUnrecordedSignature {
			v.reportViolation(invariantNoFalseAlarm, "reported KeyElsewhere without a second signer")
		}
	case messages.Contradicted:
		// During a reorg of final blocks, honest providers contradict each other.
		if p := v.findProvider(e.Network, e.Endpoint); !p.chain.wasByzantine(p.Provider) && p.chain.finalReorgAt == 0 {
			v.reportViolation(invariantNoFalseAlarm, "reported the honest endpoint %s of %s as contradicted",
				e.Endpoint, e.Network)
		}
	case messages.Progress:
		if _, isDurable := v.ledger.archive[archiveKey{e.MessageID, e.SetID}]; e.Stage == messages.StageAttested &&
			!isDurable {
			v.reportViolation(invariantDurability, "reported %s as attested before that was on its disk",
				v.world.getTransferName(e.MessageID))
		}
	}
}
