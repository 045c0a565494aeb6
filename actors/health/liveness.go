package health

import (
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// maxTrackedPayloads bounds the payloads whose first vote time is kept.
const maxTrackedPayloads = 8192

// LivenessTracker distinguishes a stopped member from one that had nothing to vote on. A member is silent if its vote
// was required a grace period ago, and it has neither voted nor connected since. The caller supplies the time, and
// serializes the calls.
type LivenessTracker struct {
	intervals messages.Intervals
	lastVotes map[common.Address]lastVote
	// lastSignedAt is the time of this validator's last vote.
	lastSignedAt time.Time
	// firstVoteAt holds the time of the first vote that was seen for each recent payload.
	firstVoteAt *simplelru.LRU[payloadKey, time.Time]
	// sets is keyed by destination domain.
	sets map[uint32]*trackedSet
}

type payloadKey struct {
	messageID common.Hash
	setID     uint64
}

type lastVote struct {
	at time.Time
	// isSampled is true for a member that votes in XITA frames. Only one of its late votes per retry interval is
	// verified and reported.
	isSampled bool
}

type trackedSet struct {
	// memberSince holds the time at which this process first saw each current member in the set.
	memberSince map[common.Address]time.Time
	// formerMembers holds the addresses that this process has seen leave the set.
	formerMembers map[common.Address]bool
	// transfers records the payloads that were signed or attested, and pendingTallies those that stayed without a
	// quorum.
	transfers, pendingTallies requirementWindow
	// lastPendingAt is when a tally was last reported to be without a quorum.
	lastPendingAt time.Time
}

// voteRequirement says that each member should have voted at or after from. It is evaluated from dueAt on.
type voteRequirement struct{ from, dueAt time.Time }

// requirementWindow holds the newest requirement that is due, the next one to become due, and the latest one. It
// drops those in between, so its size is constant at any transfer rate.
type requirementWindow struct{ due, next, latest voteRequirement }

func (w *requirementWindow) add(requirement voteRequirement, now time.Time) {
	w.due = w.findDue(now)
	if !w.next.dueAt.After(now) {
		w.next = requirement
		if w.latest.dueAt.After(now) {
			w.next = w.latest
		}
	}
	if !w.latest.dueAt.After(now) || requirement.from.After(w.latest.from) {
		w.latest = requirement
	}
}

// findDue returns the strictest requirement that is due at the time now, or the zero value.
func (w *requirementWindow) findDue(now time.Time) voteRequirement {
	due := w.due
	for _, candidate := range []voteRequirement{w.next, w.latest} {
		if !candidate.dueAt.After(now) && candidate.from.After(due.from) {
			due = candidate
		}
	}
	return due
}

// NewLivenessTracker returns a tracker that has seen no event.
func NewLivenessTracker(intervals messages.Intervals) *LivenessTracker {
	firstVoteAt, _ := simplelru.NewLRU[payloadKey, time.Time](maxTrackedPayloads, nil) // Fails only for a size below 1.
	return &LivenessTracker{
		intervals: intervals, lastVotes: map[common.Address]lastVote{}, firstVoteAt: firstVoteAt,
		sets: map[uint32]*trackedSet{},
	}
}

// gracePeriod allows a member one scan to find a transfer, and one rebroadcast in case its vote is lost.
func (l *LivenessTracker) gracePeriod() time.Duration {
	return max(l.intervals.SpokeScan, l.intervals.HubScan) + l.intervals.Retry
}

// Observe records event, which occurred at the time now.
func (l *LivenessTracker) Observe(event messages.Event, now time.Time) {
	switch e := event.(type) {
	case messages.ValidatorSetChanged:
		l.getSet(e.Destination).replaceMembers(e.Set, now)
	case messages.MemberVoted:
		previous, hasVoted := l.lastVotes[e.Member]
		isSampled := len(e.CompactFrames) == 0 && (!hasVoted || previous.isSampled)
		l.lastVotes[e.Member] = lastVote{at: now, isSampled: isSampled}
		for _, frame := range e.CompactFrames {
			if vote, isVote := frame.(xita.Vote); isVote {
				l.recordPayload(payloadKey{vote.Message.MessageID, vote.Message.SetID}, now)
			}
		}
	case messages.Progress:
		if e.Stage == messages.StageSigned {
			l.lastSignedAt = now
		}
		if e.Stage == messages.StageSigned || e.Stage == messages.StageAttested {
			from := l.recordPayload(payloadKey{e.MessageID, e.SetID}, now)
			l.getSet(e.Route.Destination).transfers.add(voteRequirement{from, now.Add(l.gracePeriod())}, now)
		}
	case messages.QuorumPending:
		set, from := l.getSet(e.Destination), now.Add(-e.Age)
		set.lastPendingAt = now
		set.pendingTallies.add(voteRequirement{from, from.Add(l.gracePeriod())}, now)
	}
}

// recordPayload returns the time of the first vote for key, which is now if there was none.
func (l *LivenessTracker) recordPayload(key payloadKey, now time.Time) time.Time {
	if at, isKnown := l.firstVoteAt.Get(key); isKnown {
		return at
	}
	l.firstVoteAt.Add(key, now)
	return now
}

func (l *LivenessTracker) getSet(destination uint32) *trackedSet {
	if l.sets[destination] == nil {
		l.sets[destination] = &trackedSet{formerMembers: map[common.Address]bool{}}
	}
	return l.sets[destination]
}

func (s *trackedSet) replaceMembers(set messages.ValidatorSet, now time.Time) {
	previous := s.memberSince
	s.memberSince = make(map[common.Address]time.Time, len(set.Members))
	for _, member := range set.Members {
		since, wasMember := previous[member.Address]
		if !wasMember {
			since = now
		}
		s.memberSince[member.Address] = since
		delete(previous, member.Address)
	}
	for address := range previous {
		s.formerMembers[address] = true
	}
}

// isSilent reports whether member of destination's set is silent at the time now. connectedAt is the start of its
// current direct connection, or zero.
func (l *LivenessTracker) isSilent(member common.Address, destination uint32, connectedAt, now time.Time) bool {
	set := l.getSet(destination)
	memberSince, isMember := set.memberSince[member]
	if !isMember {
		return false
	}
	vote := l.lastVotes[member]
	// Members rebroadcast their votes while a tally has no quorum, so it does not matter when they first voted.
	tally := set.pendingTallies.findDue(now)
	hadTimeToVote := connectedAt.Before(tally.from) || set.lastPendingAt.Sub(connectedAt) > l.gracePeriod()
	if vote.at.Before(tally.from) && !tally.from.Before(memberSince) && hadTimeToVote {
		return true
	}
	from := set.transfers.findDue(now).from
	switch {
	case vote.at.IsZero():
		// It may have voted before this process started, or still be reading history after it joined.
		return from.Sub(memberSince) > l.gracePeriod() && connectedAt.Before(from)
	case vote.isSampled:
		from = from.Add(-l.gracePeriod())
	}
	return vote.at.Before(from) && memberSince.Before(from) && connectedAt.Before(from)
}
