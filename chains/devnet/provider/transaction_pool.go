package provider

import (
	"encoding/json"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

// gasPriceOracle is the OP stack's predeployed contract that quotes the L1 data fee.
var gasPriceOracle = common.HexToAddress("0x420000000000000000000000000000000000000F")

// PoolFaults holds the faults that concern sending a transaction.
type PoolFaults struct {
	// SendError rejects every transaction with this message.
	SendError string `json:"sendError,omitzero"`
	// MinTip rejects a transaction whose tip is below this many wei.
	MinTip uint64 `json:"minTip,omitzero"`
	// MinGas rejects a transaction whose gas limit is below this, without stating it.
	MinGas uint64 `json:"minGas,omitzero"`
	// DropTransactions accepts every transaction, and does not pass it on.
	DropTransactions bool `json:"dropTransactions,omitzero"`
	// StallAt, if not zero, hides the blocks above this height.
	StallAt uint64 `json:"stallAt,omitzero"`
	// L1Fee, if not zero, is the result in wei of every call to the OP stack's gas price oracle.
	L1Fee uint64 `json:"l1Fee,omitzero"`
	// NoOptionalReads rejects eth_gasPrice and the pending nonce.
	NoOptionalReads bool `json:"noOptionalReads,omitzero"`
	// FalseRevert answers every gas estimate with a revert.
	FalseRevert bool `json:"falseRevert,omitzero"`
}

// servePoolCall answers c if one of the PoolFaults applies to it. Otherwise both results are nil.
func (v *chainView) servePoolCall(c call) (json.RawMessage, error) {
	isPendingNonce := c.Method == "eth_getTransactionCount" && decode[string](c.getParam(1)) == "pending"
	switch {
	case c.Method == "eth_sendRawTransaction":
		return v.serveSend(c)
	case v.NoOptionalReads && (isPendingNonce || c.Method == "eth_gasPrice"):
		return nil, &rpcError{Code: -32601, Message: "the method is not available"}
	case v.FalseRevert && c.Method == "eth_estimateGas":
		return nil, &rpcError{Code: 3, Message: "execution reverted"}
	case v.L1Fee != 0 && c.Method == "eth_call" &&
		decode[common.Address](decode[object](c.getParam(0))["to"]) == gasPriceOracle:
		return encode(common.BigToHash(new(big.Int).SetUint64(v.L1Fee))), nil
	}
	return nil, nil
}

func (v *chainView) serveSend(c call) (json.RawMessage, error) {
	var tx types.Transaction
	if err := tx.UnmarshalBinary(decode[hexutil.Bytes](c.getParam(0))); err != nil {
		return nil, err
	}
	switch {
	case v.SendError != "":
		return nil, &rpcError{Code: -32000, Message: v.SendError}
	case tx.Gas() < v.MinGas:
		return nil, &rpcError{Code: -32000, Message: "intrinsic gas too low"}
	case tx.GasTipCap().Cmp(new(big.Int).SetUint64(v.MinTip)) < 0:
		message := fmt.Sprintf("transaction underpriced: gas tip cap %s, minimum needed %d", tx.GasTipCap(), v.MinTip)
		return nil, &rpcError{Code: -32000, Message: message}
	case v.DropTransactions:
		return encode(tx.Hash()), nil
	}
	return nil, nil
}
