package provider

import (
	"encoding/json"
	"regexp"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
)

// quantityFieldPattern matches the start of each quantity in a block, transaction, receipt or log.
var quantityFieldPattern = regexp.MustCompile(`("(?:number|timestamp|gasUsed|gasLimit|baseFeePerGas|size|difficulty|` +
	`blockNumber|blockTimestamp|transactionIndex|logIndex|status|type|cumulativeGasUsed|effectiveGasPrice|` +
	`gas|gasPrice|value|chainId)":"0x)`)

// quantityMethods holds the methods whose whole result is a quantity.
var quantityMethods = map[string]bool{
	"eth_blockNumber": true, "eth_chainId": true, "eth_getBalance": true, "eth_getTransactionCount": true,
	"eth_gasPrice": true, "eth_maxPriorityFeePerGas": true, "eth_estimateGas": true,
}

// padQuantities puts leading zeros into the quantities of a result of method.
func padQuantities(method string, result json.RawMessage) json.RawMessage {
	if text := decode[string](result); quantityMethods[method] && len(text) > len("0x") {
		return encode("0x0000" + text[len("0x"):])
	}
	return quantityFieldPattern.ReplaceAll(result, []byte("${1}0000"))
}

// encodeLogs returns the result of eth_getLogs after MaxLogs, RemovedCopies and NullLogs.
func (v *chainView) encodeLogs(logs []*types.Log) json.RawMessage {
	if v.MaxLogs > 0 && uint64(len(logs)) > v.MaxLogs {
		logs = logs[:v.MaxLogs]
	}
	resultLogs := []*types.Log{}
	for _, log := range logs {
		if v.RemovedCopies {
			removed := *log
			removed.Removed, removed.BlockHash = true, crypto.Keccak256Hash(log.BlockHash[:])
			resultLogs = append(resultLogs, &removed)
		}
		resultLogs = append(resultLogs, log)
	}
	if v.NullLogs && len(resultLogs) == 0 {
		return null
	}
	return encode(resultLogs)
}
