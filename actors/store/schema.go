package store

import "github.com/ethereum/go-ethereum/common"

// Format is the version of the keys and records that this program writes.
const Format = 2

// The tables. The first byte of a key selects the table; docs/storage.md describes each.
var (
	formatTable  = newPlainTable[uint64]('f', "format")
	networkTable = newPlainTable[NetworkIdentity]('n', "networks")

	sourceTable     = newTable('S', "cursors", newSourceRecord, sourceRecord.toValue)
	sourceV1Table   = newPlainTable[sourceRecordV1]('s', "cursors")
	checkpointTable = newTable('k', "cursors", newBlockIDRecord, blockIDRecord.toValue)
	routeTable      = newTable('r', "routes", newRouteRecord, routeRecord.toValue)
	usabilityTable  = newTable('u', "routes", newUsabilityCode, usabilityCode.toValue)

	deferredTable   = newTable('q', "retries", newObservationRecord, observationRecord.toValue)
	retryTable      = newTable('j', "retries", newRetryRecord, retryRecord.toValue)
	quarantineTable = newTable('x', "setAside", newRetryListRecord, retryListRecord.toValue)

	transferTable      = newTable('t', "transfers", newTransferRecord, transferRecord.toValue)
	watchTable         = newTable('w', "deliveryWatches", newWatchRecord, watchRecord.toValue)
	signedPayloadTable = newPlainTable[common.Hash]('v', "signingRecord")

	archiveTable   = newTable('a', "attestations", newArchivedRecord, archivedRecord.toValue)
	newestIndex    = newTable('l', "indexes", newArchiveKeyRecord, archiveKeyRecord.toValue)
	ageIndex       = newTable('e', "indexes", newArchiveKeyRecord, archiveKeyRecord.toValue)
	resumeKeyTable = newPlainTable[[]byte]('b', "indexes")

	historyTable     = newTable('H', "history", newHistoryRecord, historyRecord.toValue)
	signatureTable   = newTable('V', "history", newSignatureRecord, signatureRecord.toValue)
	messageIndex     = newPlainTable[Position]('M', "history")
	transactionIndex = newPlainTable[struct{}]('T', "history")
	groupIndex       = newPlainTable[[]byte]('G', "history")
	recipientIndex   = newPlainTable[[]byte]('P', "history")
	sequenceIndex    = newTable('A', "indexes", newArchiveKeyRecord, archiveKeyRecord.toValue)
	tokenTable       = newTable('K', "routes", newTokenRecord, tokenRecord.toValue)
	verifierTable    = newPlainTable[RouteVerifier]('I', "routes")

	commandTable  = newTable('c', "commands", newCommandRecord, commandRecord.toValue)
	proposalTable = newTable('p', "governance", newProposalRecord, proposalRecord.toValue)
	outgoingTable = newTable('o', "transactions", newOutgoingRecord, outgoingRecord.toValue)
	relayerTable  = newPlainTable[RelayerTimestamp]('R', "relayers")
)

// convertSlice applies convert to each of items. It returns nil only if items is nil.
func convertSlice[A, B any](items []A, convert func(A) B) []B {
	if items == nil {
		return nil
	}
	converted := make([]B, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// convertPointer applies convert to *item. It returns nil if item is nil.
func convertPointer[A, B any](item *A, convert func(A) B) *B {
	if item == nil {
		return nil
	}
	return new(convert(*item))
}
