package api

import (
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// GetILNGovernanceQuorum returns the stored quorum of a fee proposal.
func (x *xgrService) GetILNGovernanceQuorum(proposal string) (*xita.FeeQuorumDocument, error) {
	id, err := parseHash(proposal, "ILN governance proposal id")
	if err != nil {
		return nil, err
	}
	record, found, err := x.worker.Store().LoadProposal(id)
	switch {
	case err != nil:
		return nil, errStorage
	case !found:
		return nil, rpcError("ILN governance quorum not found")
	case record.Quorum == nil:
		return nil, rpcError(messages.ErrNoFeeQuorum.Error())
	default:
		return new(record.Quorum.Document()), nil
	}
}
