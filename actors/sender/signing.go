package sender

import (
	"crypto/ecdsa"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/core/types"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

// signTransaction sets record.Raw to a new signed version, unless it is already set. A cancellation is an empty
// transaction that only consumes the nonce. Its hash is not added to record.Hashes, so its receipt is never reported as
// the request's: the request fails as if another transaction had used the nonce.
func signTransaction(
	record *store.OutgoingTransaction, isCancellation bool, chainID uint64, key *ecdsa.PrivateKey,
) error {
	if record.Raw != nil {
		return nil
	}
	chain, call := new(big.Int).SetUint64(chainID), record.Call
	if isCancellation {
		call = messages.Call{To: record.From}
	}
	price, tip := new(big.Int).SetUint64(record.Price), new(big.Int).SetUint64(record.Tip)
	var data types.TxData = &types.DynamicFeeTx{
		ChainID: chain, Nonce: record.Nonce, Gas: record.Gas, GasFeeCap: price, GasTipCap: tip,
		To: &call.To, Value: call.Value.Big(), Data: call.Data,
	}
	if record.Legacy {
		data = &types.LegacyTx{
			Nonce: record.Nonce, Gas: record.Gas, GasPrice: price, To: &call.To, Value: call.Value.Big(),
			Data: call.Data,
		}
	}
	signed, err := types.SignNewTx(key, types.LatestSignerForChainID(chain), data)
	if err != nil {
		return err
	}
	if !isCancellation && !slices.Contains(record.Hashes, signed.Hash()) {
		record.Hashes = append(slices.Clip(record.Hashes), signed.Hash())
	}
	record.Raw, err = signed.MarshalBinary()
	return err
}
