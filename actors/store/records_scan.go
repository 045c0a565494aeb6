package store

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

// The disk format of scan state, routes and retries. RLP is positional: never reorder a field.

type blockIDRecord struct {
	Number uint64
	Hash   common.Hash
}

func newBlockIDRecord(v messages.BlockID) blockIDRecord {
	return blockIDRecord{Number: v.Number, Hash: v.Hash}
}

func (r blockIDRecord) toValue() messages.BlockID {
	return messages.BlockID{Number: r.Number, Hash: r.Hash}
}

type blockRangeRecord struct {
	From uint64
	To   uint64
}

func newBlockRangeRecord(v messages.BlockRange) blockRangeRecord {
	return blockRangeRecord{From: v.From, To: v.To}
}

func (r blockRangeRecord) toValue() messages.BlockRange {
	return messages.BlockRange{From: r.From, To: r.To}
}

type pendingRangeRecord struct {
	Blocks blockRangeRecord
	ReadBy []string
}

func newPendingRangeRecord(v PendingRange) pendingRangeRecord {
	return pendingRangeRecord{Blocks: newBlockRangeRecord(v.Blocks), ReadBy: v.ReadBy}
}

func (r pendingRangeRecord) toValue() PendingRange {
	return PendingRange{Blocks: r.Blocks.toValue(), ReadBy: r.ReadBy}
}

type providerHashRecord struct {
	Provider string
	Hash     common.Hash
}

func newProviderHashRecord(v messages.ProviderHash) providerHashRecord {
	return providerHashRecord{Provider: v.Provider, Hash: v.Hash}
}

func (r providerHashRecord) toValue() messages.ProviderHash {
	return messages.ProviderHash{Provider: r.Provider, Hash: r.Hash}
}

type haltRecord struct {
	ReorgedBlock     blockIDRecord
	ProviderHashes   []providerHashRecord
	AffectedMessages []common.Hash
	Unix             uint64
}

func newHaltRecord(v messages.Halt) haltRecord {
	return haltRecord{
		ReorgedBlock:     newBlockIDRecord(v.ReorgedBlock),
		ProviderHashes:   convertSlice(v.ProviderHashes, newProviderHashRecord),
		AffectedMessages: v.AffectedMessages, Unix: v.Unix,
	}
}

func (r haltRecord) toValue() messages.Halt {
	return messages.Halt{
		ReorgedBlock:     r.ReorgedBlock.toValue(),
		ProviderHashes:   convertSlice(r.ProviderHashes, providerHashRecord.toValue),
		AffectedMessages: r.AffectedMessages, Unix: r.Unix,
	}
}

type sourceRecord struct {
	Cursor        blockIDRecord
	Tip           blockIDRecord
	EarlierTips   []blockIDRecord
	PendingRanges []pendingRangeRecord
	Ledgers       []NonceLedger
	Halt          *haltRecord `rlp:"nil"`
	PauseReason   string
	Epoch         uint64
	IsRewinding   bool
}

func newSourceRecord(v Source) sourceRecord {
	return sourceRecord{
		Cursor: newBlockIDRecord(v.Cursor), Tip: newBlockIDRecord(v.Tip),
		EarlierTips:   convertSlice(v.EarlierTips, newBlockIDRecord),
		PendingRanges: convertSlice(v.PendingRanges, newPendingRangeRecord), Ledgers: v.Ledgers,
		Halt: convertPointer(v.Halt, newHaltRecord), PauseReason: v.PauseReason, Epoch: v.Epoch,
		IsRewinding: v.IsRewinding,
	}
}

func (r sourceRecord) toValue() Source {
	return Source{
		Cursor: r.Cursor.toValue(), Tip: r.Tip.toValue(),
		EarlierTips:   convertSlice(r.EarlierTips, blockIDRecord.toValue),
		PendingRanges: convertSlice(r.PendingRanges, pendingRangeRecord.toValue), Ledgers: r.Ledgers,
		Halt: convertPointer(r.Halt, haltRecord.toValue), PauseReason: r.PauseReason, Epoch: r.Epoch,
		IsRewinding: r.IsRewinding,
	}
}

type routeContractsRecord struct {
	Key               routeKeyRecord
	Gateway           common.Address
	Router            common.Address
	Mailbox           common.Address
	DispatchHook      common.Address
	FeeVault          common.Address
	DestinationRouter common.Address
}

func newRouteContractsRecord(v messages.Route) routeContractsRecord {
	return routeContractsRecord{
		Key: newRouteKeyRecord(v.Key), Gateway: v.Gateway, Router: v.Router, Mailbox: v.Mailbox,
		DispatchHook: v.DispatchHook, FeeVault: v.FeeVault, DestinationRouter: v.DestinationRouter,
	}
}

func (r routeContractsRecord) toValue() messages.Route {
	return messages.Route{
		Key: r.Key.toValue(), Gateway: r.Gateway, Router: r.Router, Mailbox: r.Mailbox, DispatchHook: r.DispatchHook,
		FeeVault: r.FeeVault, DestinationRouter: r.DestinationRouter,
	}
}

type routeRecord struct {
	Route          routeContractsRecord
	LaggingCursor  *blockIDRecord `rlp:"nil"`
	PauseReason    string
	AnnouncedBlock uint64
}

func newRouteRecord(v Route) routeRecord {
	return routeRecord{
		Route: newRouteContractsRecord(v.Route), LaggingCursor: convertPointer(v.LaggingCursor, newBlockIDRecord),
		PauseReason: v.PauseReason, AnnouncedBlock: v.AnnouncedBlock,
	}
}

func (r routeRecord) toValue() Route {
	return Route{
		Route: r.Route.toValue(), LaggingCursor: convertPointer(r.LaggingCursor, blockIDRecord.toValue),
		PauseReason: r.PauseReason, AnnouncedBlock: r.AnnouncedBlock,
	}
}

type candidateRecord struct {
	Route     routeKeyRecord
	MessageID common.Hash
	Block     uint64
	TxHash    common.Hash
	LogIndex  uint64
}

func newCandidateRecord(v messages.Candidate) candidateRecord {
	return candidateRecord{
		Route: newRouteKeyRecord(v.Route), MessageID: v.MessageID, Block: v.Block, TxHash: v.TxHash,
		LogIndex: v.LogIndex,
	}
}

func (r candidateRecord) toValue() messages.Candidate {
	return messages.Candidate{
		Route: r.Route.toValue(), MessageID: r.MessageID, Block: r.Block, TxHash: r.TxHash, LogIndex: r.LogIndex,
	}
}

type observationRecord struct {
	Candidate candidateRecord
	Reporters []string
}

func newObservationRecord(v messages.Observation) observationRecord {
	return observationRecord{Candidate: newCandidateRecord(v.Candidate), Reporters: v.Reporters}
}

func (r observationRecord) toValue() messages.Observation {
	return messages.Observation{Candidate: r.Candidate.toValue(), Reporters: r.Reporters}
}

type retryRecord struct {
	Observation observationRecord
	Reason      reasonCode
	Attempts    uint64
	Recorded    uint64
	LastAttempt uint64
}

func newRetryRecord(v Retry) retryRecord {
	return retryRecord{
		Observation: newObservationRecord(v.Observation), Reason: newReasonCode(v.Reason), Attempts: v.Attempts,
		Recorded: v.Recorded, LastAttempt: v.LastAttempt,
	}
}

func (r retryRecord) toValue() Retry {
	return Retry{
		Observation: r.Observation.toValue(), Reason: r.Reason.toValue(), Attempts: r.Attempts, Recorded: r.Recorded,
		LastAttempt: r.LastAttempt,
	}
}

type retryListRecord []retryRecord

func newRetryListRecord(v []Retry) retryListRecord { return convertSlice(v, newRetryRecord) }

func (r retryListRecord) toValue() []Retry { return convertSlice(r, retryRecord.toValue) }
