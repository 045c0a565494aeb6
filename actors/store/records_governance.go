package store

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The disk format of commands, fee proposals and transactions. RLP is positional: never reorder a field.

type membershipRecord struct {
	OriginChainID     uint64
	DestinationDomain uint32
	SetID             uint64
	ValidUntil        uint64
	Action            uint8
	Validator         common.Address
	Key               [48]byte
	KeyEIP2537        [128]byte
}

func newMembershipRecord(v xita.Membership) membershipRecord {
	return membershipRecord{
		OriginChainID: v.OriginChainID, DestinationDomain: v.DestinationDomain, SetID: v.SetID,
		ValidUntil: v.ValidUntil, Action: uint8(v.Action), Validator: v.Validator, Key: v.Key, KeyEIP2537: v.KeyEIP2537,
	}
}

func (r membershipRecord) toValue() xita.Membership {
	return xita.Membership{
		OriginChainID: r.OriginChainID, DestinationDomain: r.DestinationDomain, SetID: r.SetID,
		ValidUntil: r.ValidUntil, Action: xita.Action(r.Action), Validator: r.Validator, Key: r.Key,
		KeyEIP2537: r.KeyEIP2537,
	}
}

type feeRecord struct {
	SourceChainID uint64
	SourceDomain  uint32
	Registry      common.Address
	SetID         uint64
	Nonce         uint64
	ValidUntil    uint64
	Fee           [32]byte
}

func newFeeRecord(v xita.SourceFee) feeRecord {
	return feeRecord{
		SourceChainID: v.SourceChainID, SourceDomain: v.SourceDomain, Registry: v.Registry, SetID: v.SetID,
		Nonce: v.Nonce, ValidUntil: v.ValidUntil, Fee: v.Fee,
	}
}

func (r feeRecord) toValue() xita.SourceFee {
	return xita.SourceFee{
		SourceChainID: r.SourceChainID, SourceDomain: r.SourceDomain, Registry: r.Registry, SetID: r.SetID,
		Nonce: r.Nonce, ValidUntil: r.ValidUntil, Fee: r.Fee,
	}
}

type feeQuorumRecord struct {
	Fee       feeRecord
	Signers   []byte
	Signature []byte
}

func newFeeQuorumRecord(v xita.FeeQuorum) feeQuorumRecord {
	return feeQuorumRecord{Fee: newFeeRecord(v.Fee), Signers: v.Signers, Signature: v.Signature}
}

func (r feeQuorumRecord) toValue() xita.FeeQuorum {
	return xita.FeeQuorum{Fee: r.Fee.toValue(), Signers: r.Signers, Signature: r.Signature}
}

type proposalRecord struct {
	Fee      feeRecord
	IsLocal  bool
	Approval []byte
	Quorum   *feeQuorumRecord `rlp:"nil"`
}

func newProposalRecord(v Proposal) proposalRecord {
	return proposalRecord{
		Fee: newFeeRecord(v.Fee), IsLocal: v.IsLocal, Approval: v.Approval,
		Quorum: convertPointer(v.Quorum, newFeeQuorumRecord),
	}
}

func (r proposalRecord) toValue() Proposal {
	return Proposal{
		Fee: r.Fee.toValue(), IsLocal: r.IsLocal, Approval: r.Approval,
		Quorum: convertPointer(r.Quorum, feeQuorumRecord.toValue),
	}
}

type commandRecord struct {
	ID         common.Hash
	Action     actionCode
	Network    string
	Stage      commandStageCode
	Change     *membershipRecord `rlp:"nil"`
	Fee        *feeRecord        `rlp:"nil"`
	LastError  string
	HasChanged bool
	SetID      uint64
	TxHash     common.Hash
	Updated    uint64
}

func newCommandRecord(v messages.Command) commandRecord {
	return commandRecord{
		ID: v.ID, Action: actionCode{value: v.Action}, Network: v.Network, Stage: commandStageCode{value: v.Stage},
		Change: convertPointer(v.Change, newMembershipRecord), Fee: convertPointer(v.Fee, newFeeRecord),
		LastError: v.LastError, HasChanged: v.HasChanged, SetID: v.SetID, TxHash: v.TxHash, Updated: v.Updated,
	}
}

func (r commandRecord) toValue() messages.Command {
	return messages.Command{
		ID: r.ID, Action: r.Action.toValue(), Network: r.Network, Stage: r.Stage.toValue(),
		Change: convertPointer(r.Change, membershipRecord.toValue), Fee: convertPointer(r.Fee, feeRecord.toValue),
		LastError: r.LastError, HasChanged: r.HasChanged, SetID: r.SetID, TxHash: r.TxHash, Updated: r.Updated,
	}
}

type callRecord struct {
	To    common.Address
	Value [32]byte
	Data  []byte
}

func newCallRecord(v messages.Call) callRecord {
	return callRecord{To: v.To, Value: v.Value, Data: v.Data}
}

func (r callRecord) toValue() messages.Call {
	return messages.Call{To: r.To, Value: r.Value, Data: r.Data}
}

type inclusionRecord struct {
	Hash      common.Hash
	Block     uint64
	Succeeded bool
}

func newInclusionRecord(v messages.Inclusion) inclusionRecord {
	return inclusionRecord{Hash: v.Hash, Block: v.Block, Succeeded: v.Succeeded}
}

func (r inclusionRecord) toValue() messages.Inclusion {
	return messages.Inclusion{Hash: r.Hash, Block: r.Block, Succeeded: r.Succeeded}
}

type outgoingRecord struct {
	Domain             uint32
	From               common.Address
	Nonce              uint64
	ID                 common.Hash
	RetainOutcome      bool
	Call               callRecord
	Gas                uint64
	Price              uint64
	Tip                uint64
	Legacy             bool
	Raw                []byte
	Hashes             []common.Hash
	Mined              inclusionRecord
	FinalizedUnixMilli uint64
}

func newOutgoingRecord(v OutgoingTransaction) outgoingRecord {
	return outgoingRecord{
		Domain: v.Domain, From: v.From, Nonce: v.Nonce, ID: v.ID, RetainOutcome: v.RetainOutcome,
		Call: newCallRecord(v.Call),
		Gas:  v.Gas, Price: v.Price, Tip: v.Tip, Legacy: v.Legacy, Raw: v.Raw, Hashes: v.Hashes,
		Mined: newInclusionRecord(v.Mined), FinalizedUnixMilli: v.FinalizedUnixMilli,
	}
}

func (r outgoingRecord) toValue() OutgoingTransaction {
	return OutgoingTransaction{
		Domain: r.Domain, From: r.From, Nonce: r.Nonce, ID: r.ID, RetainOutcome: r.RetainOutcome,
		Call: r.Call.toValue(),
		Gas:  r.Gas, Price: r.Price, Tip: r.Tip, Legacy: r.Legacy, Raw: r.Raw, Hashes: r.Hashes,
		Mined: r.Mined.toValue(), FinalizedUnixMilli: r.FinalizedUnixMilli,
	}
}
