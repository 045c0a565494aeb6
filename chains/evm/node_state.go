package evm

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages/xita"
)

// FetchNodeState implements chains.HubReader, in three concurrent calls.
func (r *Reader) FetchNodeState(ctx context.Context, members []common.Address) (chains.NodeState, error) {
	var state chains.NodeState
	var head *Header
	if err := runParallel(
		func() (err error) { state.Syncing, err = r.fetchSyncing(ctx); return err },
		func() (err error) { head, err = r.FetchHeader(ctx, Latest); return err },
		func() (err error) { state.Staked, err = r.fetchStakedKeys(ctx, members); return err },
	); err != nil {
		return chains.NodeState{}, err
	}
	state.Head = head.Block()
	return state, nil
}

// fetchSyncing treats any result but false as syncing. It returns false if the node lacks eth_syncing; the caller then
// relies on the head's age.
func (r *Reader) fetchSyncing(ctx context.Context) (bool, error) {
	const method = "eth_syncing"
	var isSyncing optional[lenientBool]
	err := r.call(ctx, &rpc.Request{Method: method, Result: &isSyncing})
	if rpc.ClassOf(err) == rpc.Unsupported && isPossibleRejection(err) {
		return false, nil
	}
	return !isSyncing.isValid || bool(isSyncing.value), err
}

func (r *Reader) fetchStakedKeys(
	ctx context.Context, members []common.Address,
) (map[common.Address]xita.PublicKey, error) {
	if r.staking == (common.Address{}) {
		return nil, nil
	}
	var plan Plan
	reads := make([]*Read, len(members))
	for i, member := range members {
		reads[i] = plan.AddRead(r.staking, fnValidatorInfo, AddressWord(member))
	}
	if err := r.Multicall(ctx, Latest, &plan); err != nil {
		return nil, err
	}
	staked := make(map[common.Address]xita.PublicKey, len(members))
	for i, read := range reads {
		if read.isReverted {
			continue
		}
		info, err := validatorInfoResult.Unpack(read.Bytes())
		if err != nil {
			return nil, r.client.NewResultError(methodCall, rpc.Transient,
				"the staking contract returned no valid record")
		}
		if exists, isActive, key := info[0].(bool), info[1].(bool), info[4].([]byte); exists && isActive &&
			len(key) == len(xita.PublicKey{}) {
			staked[members[i]] = xita.PublicKey(key)
		}
	}
	return staked, nil
}
