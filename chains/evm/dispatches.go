package evm

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
)

var (
	fnNonce        = NewFunction("nonce()", 1)
	topicProcessID = crypto.Keccak256Hash([]byte("ProcessId(bytes32)"))
)

// parseDispatch reads a log that has the topic of a dispatch. It accepts any size, version and destination, because
// every dispatch takes a nonce.
func parseDispatch(log *Log) (chains.Dispatch, bool) {
	const nonceStart, nonceEnd = 1, 5
	message, ok := parseDispatchedMessage(log)
	if !ok || len(message) < nonceEnd || log.TxHash == (common.Hash{}) {
		return chains.Dispatch{}, false
	}
	return chains.Dispatch{
		Mailbox: log.Address, Nonce: uint64(binary.BigEndian.Uint32(message[nonceStart:nonceEnd])),
		MessageID: crypto.Keccak256Hash(message), Block: uint64(log.Block), TxHash: log.TxHash,
		Sender: log.Topics[1], Recipient: log.Topics[3],
		Destination: binary.BigEndian.Uint32(log.Topics[2][wordSize-4:]),
	}, true
}

// FetchTaggedBlock implements chains.BlockReader.
func (r *Reader) FetchTaggedBlock(ctx context.Context, tag string) (messages.Block, error) {
	header, err := r.FetchHeader(ctx, BlockRef(tag))
	if err != nil {
		return messages.Block{}, err
	}
	return header.Block(), nil
}

// FetchDispatchCounts implements chains.LogReader, in one call where there is one Mailbox or a multicall.
func (r *Reader) FetchDispatchCounts(
	ctx context.Context, mailboxes []common.Address, block uint64,
) (chains.DispatchCounts, error) {
	blockRef := NewBlockRef(block)
	if block == chains.LatestBlock {
		blockRef = Latest
	}
	var plan Plan
	for _, mailbox := range mailboxes {
		plan.AddRead(mailbox, fnNonce)
	}
	var err error
	if len(plan.reads) == 1 {
		err = r.readIndividually(ctx, blockRef, plan.reads)
	} else {
		err = r.Multicall(ctx, blockRef, &plan)
	}
	if err != nil {
		return nil, err
	}
	counts := chains.DispatchCounts{}
	for _, read := range plan.reads {
		if count, ok := read.Uint64(); ok && count <= math.MaxUint32 {
			counts[read.to] = count
		}
	}
	return counts, nil
}

// InspectDispatches implements chains.LogReader.
func (r *Reader) InspectDispatches(
	ctx context.Context, dispatches []chains.Dispatch,
) ([]chains.DispatchInspection, error) {
	var blocks []*blockFetch
	byNumber, isRequested := map[uint64]*blockFetch{}, map[transactionInBlock]bool{}
	for _, dispatch := range dispatches {
		block := byNumber[dispatch.Block]
		if block == nil {
			block = &blockFetch{number: dispatch.Block}
			byNumber[dispatch.Block], blocks = block, append(blocks, block)
		}
		if key := (transactionInBlock{dispatch.Block, dispatch.TxHash}); !isRequested[key] {
			isRequested[key] = true
			block.requestedHashes = append(block.requestedHashes, dispatch.TxHash)
		}
	}
	if err := r.fetchBlocks(ctx, blocks); err != nil {
		return nil, err
	}
	indexes := map[*Receipt]receiptIndex{}
	inspections := make([]chains.DispatchInspection, len(dispatches))
	for i, dispatch := range dispatches {
		block := byNumber[dispatch.Block]
		if block.header == nil || !block.header.hasTransactionList() {
			continue
		}
		inspection := &inspections[i]
		inspection.Status, inspection.BlockHash = chains.DispatchAbsent, block.header.Hash
		switch receipt := block.receipts[dispatch.TxHash]; {
		case !block.isListed[dispatch.TxHash]:
		case receipt == nil || receipt.isPartial || receipt.Succeeded() && len(receipt.Logs) == 0:
			// Some nodes prune only the logs.
			inspection.Status = chains.DispatchWithoutReceipt
		default:
			if _, isIndexed := indexes[receipt]; !isIndexed {
				indexes[receipt] = indexReceipt(receipt, r.network.Domain)
			}
			if index := indexes[receipt]; index.dispatches[dispatch] {
				inspection.Status = chains.DispatchConfirmed
				inspection.Operations = sortOperations(slices.Clone(index.operations[dispatch.MessageID]))
			}
		}
	}
	return inspections, nil
}

type transactionInBlock struct {
	block uint64
	hash  common.Hash
}

// receiptIndex holds a receipt's dispatches, and its operations by message ID.
type receiptIndex struct {
	dispatches map[chains.Dispatch]bool
	operations map[common.Hash][]chains.Operation
}

func indexReceipt(receipt *Receipt, domain uint32) receiptIndex {
	index := receiptIndex{dispatches: map[chains.Dispatch]bool{}, operations: map[common.Hash][]chains.Operation{}}
	for i := range receipt.Logs {
		switch log := &receipt.Logs[i]; {
		case log.hasTopic(topicDispatch):
			if found, ok := parseDispatch(log); ok {
				index.dispatches[found] = true
			}
		case log.hasTopic(topicOperation):
			if found, ok := parseOperation(log, domain); ok {
				operation := chains.Operation{Candidate: found.Identity(), Gateway: log.Address}
				index.operations[found.MessageID] = append(index.operations[found.MessageID], operation)
			}
		}
	}
	return index
}
