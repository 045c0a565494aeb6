package devnet

import (
	"context"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet/contracts"
)

// stakeInEther is each validator's stake.
const stakeInEther = 1_000

// SetStaked activates or deactivates validator in the hub's staking contract, which determines its eligibility.
func (n *Net) SetStaked(ctx context.Context, validator common.Address, isActive bool) error {
	return n.Hub.sendCalls(ctx, contracts.Staking.Call(n.Staking, "setActive", validator, isActive))
}

func (n *Net) deployStaking(ctx context.Context) error {
	if err := n.Hub.deployContract(ctx, &n.Staking, contracts.Staking); err != nil {
		return err
	}
	var calls []contracts.Call
	for _, v := range n.listAllValidators() {
		key := v.BLS.PublicKey()
		calls = append(calls,
			withValue(contracts.Staking.Call(n.Staking, "stake", v.Address, key[:]), EtherToWei(stakeInEther)))
	}
	return n.Hub.sendCalls(ctx, calls...)
}

// Locker is a chain's list of relayers. It starts empty, with a threshold of 1.
type Locker struct {
	Address common.Address
	chain   *Chain
}

// Locker returns a chain's locker.
func (n *Net) Locker(c *Chain) Locker { return Locker{Address: n.chainStates[c].locker, chain: c} }

// Add appends relayers to the list.
func (l Locker) Add(ctx context.Context, relayers ...common.Address) error {
	calls := make([]contracts.Call, len(relayers))
	for i, relayer := range relayers {
		calls[i] = contracts.Locker.Call(l.Address, "addRelayer", relayer)
	}
	return l.chain.sendCalls(ctx, calls...)
}

// Revoke removes relayer from the list. It reverts if fewer than the threshold would remain.
func (l Locker) Revoke(ctx context.Context, relayer common.Address) error {
	return l.chain.sendCalls(ctx, contracts.Locker.Call(l.Address, "revokeRelayer", relayer))
}

// SetThreshold sets the number of relayers that must sign, from 1 to the relayer count.
func (l Locker) SetThreshold(ctx context.Context, threshold int) error {
	return l.chain.sendCalls(ctx, contracts.Locker.Call(l.Address, "setThreshold", big.NewInt(int64(threshold))))
}
