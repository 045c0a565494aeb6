package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/eth/filters"

	"github.com/trestle/trestle/chains/devnet/contracts"
)

var (
	operationEvent = contracts.Gateway.ABI.Events["ILNOperation"]
	dispatchEvent  = contracts.Mailbox.ABI.Events["Dispatch"]
	allocatedEvent = contracts.FeeVault.ABI.Events["FeeAllocated"]
)

func (v *chainView) tamperWithBlock(c call, forged []indexedForgery, result json.RawMessage) json.RawMessage {
	if len(forged) == 0 {
		return result
	}
	block := decode[object](result)
	txs, bloom := decode[[]json.RawMessage](block["transactions"]), decode[types.Bloom](block["logsBloom"])
	for _, f := range forged {
		if hasFullTransactions := decode[bool](c.getParam(1)); hasFullTransactions {
			txs = append(txs, encode(f.buildTransaction()))
		} else {
			txs = append(txs, encode(f.TxHash))
		}
		for i, bits := range f.computeBloom() {
			bloom[i] |= bits
		}
	}
	block["transactions"], block["logsBloom"] = encode(txs), encode(bloom)
	return encode(block)
}

func (v *chainView) tamperWithReceipts(_ call, forged []indexedForgery, result json.RawMessage) json.RawMessage {
	receipts := decode[[]object](result)
	for _, receipt := range receipts {
		v.alterReceipt(receipt)
	}
	for _, f := range forged {
		receipts = append(receipts, f.buildReceipt())
	}
	return encode(receipts)
}

func (v *chainView) tamperWithLogs(
	ctx context.Context, filter json.RawMessage, from, to uint64, result json.RawMessage,
) (json.RawMessage, error) {
	logs, criteria := v.alterLogs(result), decode[filters.FilterCriteria](filter)
	seen := map[uint64]bool{}
	for _, f := range v.forgeries {
		if f.Block < from || f.Block > to || seen[f.Block] {
			continue
		}
		seen[f.Block] = true
		forged, err := v.listForgeries(ctx, f.Block)
		if err != nil {
			return nil, err
		}
		for _, p := range forged {
			logs = append(logs,
				slices.DeleteFunc(p.buildLogs(), func(l *types.Log) bool { return !isFilterMatch(criteria, l) })...)
		}
	}
	slices.SortStableFunc(logs, func(a, b *types.Log) int { return cmp.Compare(a.BlockNumber, b.BlockNumber) })
	return v.encodeLogs(logs), nil
}

func (v *chainView) alterReceipt(receipt object) {
	if v.Alter == AlterStatus {
		receipt["status"] = encodeQuantity(types.ReceiptStatusFailed)
	} else if v.Alter != "" {
		receipt["logs"] = encode(v.alterLogs(receipt["logs"]))
	}
}

func (v *chainView) alterLogs(text json.RawMessage) []*types.Log {
	logs := decode[[]*types.Log](text)
	for _, l := range logs {
		switch {
		case len(l.Topics) == 0 || len(l.Data) < common.HashLength:
		case v.Alter == AlterFee && (l.Topics[0] == operationEvent.ID || l.Topics[0] == allocatedEvent.ID):
			l.Data = common.BigToHash(new(big.Int).Add(new(big.Int).SetBytes(l.Data), common.Big1)).Bytes()
		case v.Alter == AlterAmount && l.Topics[0] == dispatchEvent.ID:
			// The message is padded to whole words, and its amount reaches into the last of them.
			l.Data[len(l.Data)-common.HashLength] ^= 1
		}
	}
	return logs
}

func isFilterMatch(criteria filters.FilterCriteria, l *types.Log) bool {
	if len(criteria.Addresses) > 0 && !slices.Contains(criteria.Addresses, l.Address) {
		return false
	}
	for i, allowed := range criteria.Topics {
		if i >= len(l.Topics) || len(allowed) > 0 && !slices.Contains(allowed, l.Topics[i]) {
			return false
		}
	}
	return true
}
