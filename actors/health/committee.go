package health

import (
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// Membership is this validator's state in one validator set.
type Membership string

// The membership states. Only MembershipActive can sign.
const (
	// MembershipUnknown holds for an observer, and until the set is read.
	MembershipUnknown Membership = ""
	MembershipActive  Membership = "active"
	// MembershipNone means that the set has not listed this validator since the process started.
	MembershipNone Membership = "not-member"
	// MembershipRemoved means that the set listed it earlier.
	MembershipRemoved Membership = "removed"
	// MembershipWrongKey means that the set lists its address with another BLS key.
	MembershipWrongKey Membership = "wrong-key"
	// MembershipUnstaked means that the hub's staking contract does not list its address with its BLS key.
	MembershipUnstaked Membership = "unstaked"
)

// Member is a member of a validator set, with the time of its last verified vote.
type Member struct {
	Address  common.Address `json:"address"`
	LastVote time.Time      `json:"lastVote,omitzero"`
	// IsSilent is true if the member missed a transfer, and has neither voted nor connected since. It is never true
	// for this validator, whose state is a Membership.
	IsSilent bool `json:"silent,omitempty"`
}

// Committee is the state of one destination's validator set.
type Committee struct {
	SetID      uint64     `json:"setId"`
	Threshold  int        `json:"threshold"`
	Members    []Member   `json:"members"`
	Membership Membership `json:"membership,omitempty"`
	// AbsentCount counts the silent members, and this validator if it is listed and cannot sign.
	AbsentCount int `json:"absent"`
	// QuorumMargin is the number of further absences that leave a quorum. It is negative if none can form.
	QuorumMargin int `json:"quorumMargin"`
}

// CommitteeInputs holds the arguments of EvaluateCommittee.
type CommitteeInputs struct {
	Destination uint32
	// Set is zero until it has been read.
	Set messages.ValidatorSet
	// Self is zero for an observer.
	Self       messages.Member
	IsUnstaked bool
	// ConnectedAt holds the start of the current direct connection to each member that has one.
	ConnectedAt map[common.Address]time.Time
	Now         time.Time
}

// EvaluateCommittee returns the state of inputs.Set at inputs.Now.
func (l *LivenessTracker) EvaluateCommittee(inputs CommitteeInputs) Committee {
	committee := Committee{
		SetID: inputs.Set.ID, Threshold: xita.Threshold(len(inputs.Set.Members)), Members: []Member{},
		Membership: l.decideMembership(inputs),
	}
	if inputs.Set.ID == 0 {
		return committee
	}
	for _, listed := range inputs.Set.Members {
		member := Member{Address: listed.Address, LastVote: l.lastVotes[listed.Address].at}
		isSelf := listed.Address == inputs.Self.Address
		if isSelf {
			member.LastVote = l.lastSignedAt
		} else {
			connectedAt := inputs.ConnectedAt[listed.Address]
			member.IsSilent = l.isSilent(listed.Address, inputs.Destination, connectedAt, inputs.Now)
		}
		if member.IsSilent || isSelf && committee.Membership != MembershipActive {
			committee.AbsentCount++
		}
		committee.Members = append(committee.Members, member)
	}
	committee.QuorumMargin = len(committee.Members) - committee.AbsentCount - committee.Threshold
	return committee
}

func (l *LivenessTracker) decideMembership(inputs CommitteeInputs) Membership {
	index := inputs.Set.Index(inputs.Self.Address)
	switch {
	case inputs.Set.ID == 0 || inputs.Self == messages.Member{}:
		return MembershipUnknown
	case index < 0 && l.getSet(inputs.Destination).formerMembers[inputs.Self.Address]:
		return MembershipRemoved
	case index < 0:
		return MembershipNone
	case inputs.Set.Members[index].Key != inputs.Self.Key:
		return MembershipWrongKey
	case inputs.IsUnstaked:
		return MembershipUnstaked
	}
	return MembershipActive
}
