package xita

import "github.com/ethereum/go-ethereum/common"

// Topic is the gossipsub topic of XITA frames.
const Topic = "/xgr/interchain/direct-bls/1.0.0"

// SignatureScheme is XITA's name for the only signature scheme that Trestle supports.
const SignatureScheme = "bls"

// The types of frame, as envelopes name them.
const (
	TypeVote              = "iln_checkpoint_vote"
	TypeCompletedQuorum   = "iln_completed_quorum"
	TypeQuorumRequest     = "iln_quorum_request"
	TypeRouteNotice       = "iln_route_notice"
	TypeMembershipRequest = "request"
	TypeMembershipVote    = "vote"
	TypeFeeProposal       = "governance_proposal"
	TypeFeeVote           = "governance_vote"
)

// Frame is one gossip message: a Vote, or a value of one of the types in this file.
//
// SECURITY: a decoded frame is well formed, but none of its content is verified.
type Frame interface {
	FrameType() string
}

// CompletedQuorum carries an attestation to peers that missed its votes.
type CompletedQuorum struct {
	Attestation
	Destination string // the network's name
}

// QuorumRequest asks validators to verify one transfer now.
type QuorumRequest struct {
	Route       RouteKey
	MessageID   common.Hash
	SourceBlock uint64
	SourceTx    common.Hash // zero if unknown
}

// RouteNotice announces a route that its author found in a source registry.
type RouteNotice struct {
	Network string // the source's name
	Route   RouteKey
	Gateway common.Address
}

// MembershipRequest asks the members of a chain's set to vote for a change.
type MembershipRequest struct {
	Chain              string
	Change             Membership
	CandidateSignature Signature // the subject's own signature of Change; nil in a forced removal
	Forced             bool
}

// MembershipVote is one member's signature of a membership change.
type MembershipVote struct {
	Chain     string
	Change    Membership
	Signer    common.Address
	Signature Signature
}

// FeeProposal proposes a fee change for node operators to approve.
type FeeProposal struct {
	Fee SourceFee
}

// FeeVote is one member's signature of a fee change.
type FeeVote struct {
	Fee       SourceFee
	Signer    common.Address
	Signature Signature
}

// FrameType implements Frame.
func (Vote) FrameType() string { return TypeVote }

// FrameType implements Frame.
func (CompletedQuorum) FrameType() string { return TypeCompletedQuorum }

// FrameType implements Frame.
func (QuorumRequest) FrameType() string { return TypeQuorumRequest }

// FrameType implements Frame.
func (RouteNotice) FrameType() string { return TypeRouteNotice }

// FrameType implements Frame.
func (MembershipRequest) FrameType() string { return TypeMembershipRequest }

// FrameType implements Frame.
func (MembershipVote) FrameType() string { return TypeMembershipVote }

// FrameType implements Frame.
func (FeeProposal) FrameType() string { return TypeFeeProposal }

// FrameType implements Frame.
func (FeeVote) FrameType() string { return TypeFeeVote }
