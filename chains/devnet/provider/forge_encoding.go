package provider

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

// indexedForgery is a forgery with its indexes in its block, after the real transactions and the earlier forgeries.
type indexedForgery struct {
	*forgery
	block             header
	txIndex, logIndex uint
}

// listForgeries returns the forgeries in block number.
func (v *chainView) listForgeries(ctx context.Context, number uint64) ([]indexedForgery, error) {
	var forgeries []indexedForgery
	for _, f := range v.forgeries {
		if f.Block == number && number <= v.head {
			forgeries = append(forgeries, indexedForgery{forgery: f})
		}
	}
	if len(forgeries) == 0 {
		return nil, nil
	}
	var block header
	if err := v.chain.CallContext(ctx, &block, "eth_getBlockByNumber", hexutil.Uint64(number), false); err != nil {
		return nil, err
	}
	var logs []struct{}
	if err := v.chain.CallContext(ctx, &logs, "eth_getLogs", object{"blockHash": encode(block.Hash)}); err != nil {
		return nil, err
	}
	for i, f := range forgeries {
		forgeries[i] = indexedForgery{
			f.forgery, block, uint(len(block.Transactions) + i), uint(len(logs) + i*len(f.events)),
		}
	}
	return forgeries, nil
}

// findForgedTransaction returns the forged transaction or receipt that a call asks for, or nil.
func (v *chainView) findForgedTransaction(ctx context.Context, c call) (object, error) {
	hash := decode[common.Hash](c.getParam(0))
	i := slices.IndexFunc(v.forgeries, func(f *forgery) bool { return f.TxHash == hash })
	if i < 0 {
		return nil, nil
	}
	sameBlock, err := v.listForgeries(ctx, v.forgeries[i].Block)
	for _, f := range sameBlock {
		if f.TxHash == hash && c.Method == "eth_getTransactionReceipt" {
			return f.buildReceipt(), nil
		} else if f.TxHash == hash {
			return f.buildTransaction(), nil
		}
	}
	return nil, err
}

func (f indexedForgery) buildLogs() []*types.Log {
	logs := make([]*types.Log, len(f.events))
	for i, l := range f.events {
		l.BlockNumber, l.BlockHash, l.BlockTimestamp = f.Block, f.block.Hash, uint64(f.block.Time)
		l.TxHash, l.TxIndex, l.Index = f.TxHash, f.txIndex, f.logIndex+uint(i)
		logs[i] = &l
	}
	return logs
}

func (f indexedForgery) computeBloom() types.Bloom {
	return types.CreateBloom(&types.Receipt{Logs: f.buildLogs()})
}

func (f indexedForgery) buildReceipt() object {
	return f.addCommonFields(object{
		"transactionHash":   encode(f.TxHash),
		"status":            encodeQuantity(types.ReceiptStatusSuccessful),
		"logs":              encode(f.buildLogs()),
		"logsBloom":         encode(f.computeBloom()),
		"gasUsed":           encodeQuantity(forgedGas),
		"cumulativeGasUsed": encodeQuantity(uint64(f.block.GasUsed) + forgedGas),
		"effectiveGasPrice": encodeQuantity(1),
		"contractAddress":   null,
	})
}

func (f indexedForgery) buildTransaction() object {
	return f.addCommonFields(object{
		"hash":     encode(f.TxHash),
		"gas":      encodeQuantity(forgedGas),
		"gasPrice": encodeQuantity(1),
		"input":    encode("0x"),
		"nonce":    encodeQuantity(0),
		"value":    encodeQuantity(0),
		"v":        encodeQuantity(27),
		"r":        encodeQuantity(1),
		"s":        encodeQuantity(1),
	})
}

// addCommonFields adds to o the fields that a transaction and its receipt share.
func (f indexedForgery) addCommonFields(o object) object {
	o["type"], o["from"], o["to"] = encodeQuantity(types.LegacyTxType), encode(f.from), encode(f.gateway)
	o["blockHash"], o["blockNumber"] = encode(f.block.Hash), encodeQuantity(f.Block)
	o["transactionIndex"] = encodeQuantity(uint64(f.txIndex))
	return o
}
