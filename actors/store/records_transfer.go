package store

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The disk format of transfers, votes and attestations. RLP is positional: never reorder a field.

type routeKeyRecord struct {
	Source      uint32
	Destination uint32
	ID          common.Hash
}

func newRouteKeyRecord(v xita.RouteKey) routeKeyRecord {
	return routeKeyRecord{Source: v.Source, Destination: v.Destination, ID: v.ID}
}

func (r routeKeyRecord) toValue() xita.RouteKey {
	return xita.RouteKey{Source: r.Source, Destination: r.Destination, ID: r.ID}
}

type payloadRecord struct {
	SourceChainID       uint64
	Route               routeKeyRecord
	SetID               uint64
	SourceBlock         uint64
	SourceRegistry      common.Address
	Gateway             common.Address
	SourceRouter        common.Address
	SourceMailbox       common.Address
	DestinationRouter   common.Address
	Fee                 [32]byte
	MessageID           common.Hash
	DestinationISM      common.Address
	DestinationRegistry common.Address
}

func newPayloadRecord(v xita.DirectMessage) payloadRecord {
	return payloadRecord{
		SourceChainID: v.SourceChainID, Route: newRouteKeyRecord(v.Route), SetID: v.SetID,
		SourceBlock: v.SourceBlock, SourceRegistry: v.SourceRegistry, Gateway: v.Gateway,
		SourceRouter: v.SourceRouter, SourceMailbox: v.SourceMailbox, DestinationRouter: v.DestinationRouter,
		Fee: v.Fee, MessageID: v.MessageID, DestinationISM: v.DestinationISM,
		DestinationRegistry: v.DestinationRegistry,
	}
}

func (r payloadRecord) toValue() xita.DirectMessage {
	return xita.DirectMessage{
		SourceChainID: r.SourceChainID, Route: r.Route.toValue(), SetID: r.SetID, SourceBlock: r.SourceBlock,
		SourceRegistry: r.SourceRegistry, Gateway: r.Gateway, SourceRouter: r.SourceRouter,
		SourceMailbox: r.SourceMailbox, DestinationRouter: r.DestinationRouter, Fee: r.Fee, MessageID: r.MessageID,
		DestinationISM: r.DestinationISM, DestinationRegistry: r.DestinationRegistry,
	}
}

type voteRecord struct {
	Message   payloadRecord
	Signer    common.Address
	Signature []byte
}

func newVoteRecord(v xita.Vote) voteRecord {
	return voteRecord{Message: newPayloadRecord(v.Message), Signer: v.Signer, Signature: v.Signature}
}

func (r voteRecord) toValue() xita.Vote {
	return xita.Vote{Message: r.Message.toValue(), Signer: r.Signer, Signature: r.Signature}
}

type evidenceRecord struct {
	Route     routeContractsRecord
	MessageID common.Hash
	Block     uint64
	BlockHash common.Hash
	TxHash    common.Hash
	Fee       [32]byte
	Message   string
}

func newEvidenceRecord(v messages.Evidence) evidenceRecord {
	return evidenceRecord{
		Route: newRouteContractsRecord(v.Route), MessageID: v.MessageID, Block: v.Block, BlockHash: v.BlockHash,
		TxHash: v.TxHash, Fee: v.Fee, Message: v.Message,
	}
}

func (r evidenceRecord) toValue() messages.Evidence {
	return messages.Evidence{
		Route: r.Route.toValue(), MessageID: r.MessageID, Block: r.Block, BlockHash: r.BlockHash, TxHash: r.TxHash,
		Fee: r.Fee, Message: r.Message,
	}
}

type transferRecord struct {
	Candidate         candidateRecord
	Evidence          *evidenceRecord `rlp:"nil"`
	Epoch             uint64
	VerifiedUnixMilli uint64
	Votes             []voteRecord
}

func newTransferRecord(v Transfer) transferRecord {
	return transferRecord{
		Candidate: newCandidateRecord(v.Candidate), Evidence: convertPointer(v.Evidence, newEvidenceRecord),
		Epoch: v.Epoch, VerifiedUnixMilli: v.VerifiedUnixMilli, Votes: convertSlice(v.Votes, newVoteRecord),
	}
}

func (r transferRecord) toValue() Transfer {
	return Transfer{
		Candidate: r.Candidate.toValue(), Evidence: convertPointer(r.Evidence, evidenceRecord.toValue),
		Epoch: r.Epoch, VerifiedUnixMilli: r.VerifiedUnixMilli, Votes: convertSlice(r.Votes, voteRecord.toValue),
	}
}

type deliveryLogRecord struct {
	Mailbox   common.Address
	MessageID common.Hash
	Block     uint64
	BlockHash common.Hash
	TxHash    common.Hash
}

func newDeliveryLogRecord(v messages.DeliveryLog) deliveryLogRecord {
	return deliveryLogRecord{
		Mailbox: v.Mailbox, MessageID: v.MessageID, Block: v.Block, BlockHash: v.BlockHash, TxHash: v.TxHash,
	}
}

func (r deliveryLogRecord) toValue() messages.DeliveryLog {
	return messages.DeliveryLog{
		Mailbox: r.Mailbox, MessageID: r.MessageID, Block: r.Block, BlockHash: r.BlockHash, TxHash: r.TxHash,
	}
}

type watchRecord struct {
	Transfer transferRecord
	State    WatchState
	Log      deliveryLogRecord
}

func newWatchRecord(v Watch) watchRecord {
	return watchRecord{Transfer: newTransferRecord(v.Transfer), State: v.State, Log: newDeliveryLogRecord(v.Log)}
}

func (r watchRecord) toValue() Watch {
	return Watch{Transfer: r.Transfer.toValue(), State: r.State, Log: r.Log.toValue()}
}

type attestationRecord struct {
	Message   payloadRecord
	Signers   []byte
	Signature []byte
}

func newAttestationRecord(v xita.Attestation) attestationRecord {
	return attestationRecord{Message: newPayloadRecord(v.Message), Signers: v.Signers, Signature: v.Signature}
}

func (r attestationRecord) toValue() xita.Attestation {
	return xita.Attestation{Message: r.Message.toValue(), Signers: r.Signers, Signature: r.Signature}
}

type archivedRecord struct {
	Attestation attestationRecord
	UnixMilli   uint64
	Generation  uint64
	Sequence    uint64 `rlp:"optional"`
}

func newArchivedRecord(v ArchivedAttestation) archivedRecord {
	return archivedRecord{
		Attestation: newAttestationRecord(v.Attestation), UnixMilli: v.UnixMilli, Generation: v.Generation,
		Sequence: v.Sequence,
	}
}

func (r archivedRecord) toValue() ArchivedAttestation {
	return ArchivedAttestation{
		Attestation: r.Attestation.toValue(), UnixMilli: r.UnixMilli, Generation: r.Generation, Sequence: r.Sequence,
	}
}

type archiveKeyRecord struct {
	MessageID common.Hash
	Route     routeKeyRecord
	SetID     uint64
}

func newArchiveKeyRecord(v ArchiveKey) archiveKeyRecord {
	return archiveKeyRecord{MessageID: v.MessageID, Route: newRouteKeyRecord(v.Route), SetID: v.SetID}
}

func (r archiveKeyRecord) toValue() ArchiveKey {
	return ArchiveKey{MessageID: r.MessageID, Route: r.Route.toValue(), SetID: r.SetID}
}
