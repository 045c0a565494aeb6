package devnet

import (
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/messages/xita"
)

func TestMembershipRules(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	c, v, nonMember := n.Alpha, n.Validators, n.NonMembers[0]
	applyChange := func(validator Validator, action xita.Action, value int64, signerCount int,
		edit func(*xita.Membership)) error {
		set := must(c.ValidatorSet(ctx))
		change := must(n.buildMembershipChange(c, set.ID, validator, action))
		edit(&change)
		bitmap, signature, err := signAggregate(change.Encode(), set, n.listAllValidators(), signerCount)
		requireNoError(t, err)
		return c.sendCalls(ctx, withValue(c.newApplyMembershipCall(change, bitmap, signature), big.NewInt(value)))
	}
	provePossession := func(validator Validator, signer Validator, edit func(*xita.Bootstrap)) error {
		b := must(n.buildBootstrap(c, validator.Address, validator.BLS.PublicKey()))
		edit(&b)
		return c.sendCalls(ctx, contracts.ValidatorRegistry.Call(c.ValidatorRegistry, "provePossession",
			b.Validator, b.Key[:], b.KeyEIP2537[:], signer.Sign(b.Encode()).EncodeAs(c.Format)))
	}
	keepMembership, keepBootstrap := func(*xita.Membership) {}, func(*xita.Bootstrap) {}

	requireError(t, "InvalidTransition", applyChange(nonMember, xita.ActionAdd, Reserve, 3, keepMembership))
	requireError(t, "InvalidPossessionProof", provePossession(nonMember, v[0], keepBootstrap))
	requireError(t, "InvalidPossessionProof",
		provePossession(nonMember, nonMember, func(b *xita.Bootstrap) { b.DestinationDomain++ }))
	requireError(t, "InvalidPossessionProof",
		provePossession(nonMember, nonMember, func(b *xita.Bootstrap) { b.Key[0] ^= 0x20 }))
	requireNoError(t, provePossession(nonMember, nonMember, keepBootstrap))

	requireError(t, "InsufficientQuorum", applyChange(nonMember, xita.ActionAdd, Reserve, 2, keepMembership))
	requireError(t, "InsufficientReserve", applyChange(nonMember, xita.ActionAdd, Reserve-1, 3, keepMembership))
	requireError(t, "StaleSetId[1 2]",
		applyChange(nonMember, xita.ActionAdd, Reserve, 3, func(m *xita.Membership) { m.SetID++ }))
	for _, offset := range []time.Duration{-time.Hour, 11 * time.Minute} {
		requireError(
			t,
			"InvalidTransition",
			applyChange(nonMember, xita.ActionAdd, Reserve, 3, func(m *xita.Membership) {
				m.ValidUntil = uint64(time.Now().Add(offset).Unix())
			}),
		)
	}
	requireError(t, "InvalidTransition", n.Leave(ctx, c, nonMember))
	requireError(t, "InvalidTransition", n.Join(ctx, c, Validator{Account: v[0].Account, BLS: nonMember.BLS}))
	requireError(t, "InvalidTransition", n.Join(ctx, c, Validator{Account: nonMember.Account, BLS: v[0].BLS}))
	requireError(t, "InvalidTransition", applyChange(v[1], xita.ActionRemove, 1, 3, keepMembership))
	requireError(t, "InvalidTransition",
		c.sendCalls(ctx, contracts.ValidatorRegistry.Call(c.ValidatorRegistry, "activateFirstSet")))

	requireNoError(t, n.Join(ctx, c, nonMember))
	requireNoError(t, n.Leave(ctx, c, v[1]))
	set := must(c.ValidatorSet(ctx))
	requireEqual(t, "set ID", set.ID, 3)
	var members []common.Address
	var keys []xita.PublicKey
	for _, m := range set.Members {
		members, keys = append(members, m.Address), append(keys, m.Key)
	}
	if expected := []common.Address{v[0].Address, nonMember.Address, v[2].Address, v[3].Address}; !slices.Equal(members,
		expected) {
		t.Fatalf("got the order %v, expected the last member at the freed index: %v", members, expected)
	}
	requireEqual(t, "commitment", xita.SetCommitment(members, keys), must(contracts.Read[[32]byte](
		ctx, c.Client, contracts.ValidatorRegistry, c.ValidatorRegistry, "validatorSetCommitment", set.ID)))

	for _, removed := range []Validator{nonMember, v[2], v[3]} {
		requireNoError(t, n.Leave(ctx, c, removed))
	}
	requireError(t, "InvalidTransition", n.Leave(ctx, c, v[0]))
}

func TestReserveReimbursesRemoval(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	c, removed := n.Hub, n.Validators[2]
	fetchCredit := func(account common.Address) int64 {
		return must(contracts.Read[*big.Int](
			ctx, c.Client, contracts.ValidatorRegistry, c.ValidatorRegistry, "claimable", account)).Int64()
	}
	requireNoError(t, n.Leave(ctx, c, removed))
	reimbursed := fetchCredit(deriveAddress(c.key))
	if reimbursed <= 0 || reimbursed > MaxReimbursement {
		t.Fatalf("the sender was credited %d wei", reimbursed)
	}
	requireEqual(t, "the removed validator's credit", fetchCredit(removed.Address), Reserve-reimbursed)

	claim := contracts.ValidatorRegistry.Call(c.ValidatorRegistry, "claim")
	must(c.Client.Transact(ctx, removed.Key, claim, claim))
	requireEqualWei(t, "registry balance",
		must(c.Client.BalanceAt(ctx, c.ValidatorRegistry, nil)), 3*Reserve+reimbursed)
}

func TestFeeChangeQuorumAndSplit(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	c, r, v := n.Beta, n.Native.ToHub, n.Validators
	applyFee := func(signerCount int, edit func(*xita.SourceFee)) error {
		f := xita.SourceFee{
			SourceChainID: c.ChainID, SourceDomain: c.Domain, Registry: c.SourceRegistry, SetID: 1, Nonce: 1,
			ValidUntil: uint64(time.Now().Add(time.Hour).Unix()), Fee: xita.WeiFromBig(big.NewInt(10)),
		}
		edit(&f)
		bitmap, signature, err := signAggregate(f.Encode(), must(c.ValidatorSet(ctx)), v, signerCount)
		requireNoError(t, err)
		return c.sendCalls(ctx, contracts.SourceRegistry.Call(c.SourceRegistry, "applySourceFee", struct {
			SourceChainId            uint64
			SourceDomain             uint32
			Registry                 common.Address
			SetId, Nonce, ValidUntil uint64
			ValidatorFeeWei          *big.Int
		}{f.SourceChainID, f.SourceDomain, f.Registry, f.SetID, f.Nonce, f.ValidUntil, f.Fee.Big()},
			[]byte(bitmap), signature.EncodeAs(c.Format)))
	}
	keepFee := func(*xita.SourceFee) {}
	requireError(t, "InvalidFeeQuorum", applyFee(2, keepFee))
	requireError(t, "InvalidFeeQuorum", applyFee(3, func(f *xita.SourceFee) { f.Registry[0]++ }))
	requireError(t, "InvalidFeeQuorum", applyFee(3, func(f *xita.SourceFee) { f.SourceChainID++ }))
	requireError(t, "InvalidFeeQuorum", applyFee(3, func(f *xita.SourceFee) { f.SetID++ }))
	requireError(t, "ExpiredFeeProposal", applyFee(3, func(f *xita.SourceFee) { f.ValidUntil = 1 }))
	requireNoError(t, applyFee(3, keepFee))
	requireError(t, "InvalidFeeNonce", applyFee(3, keepFee))

	sendFeePayingTransfer := func() SentTransfer { return must(r.Send(ctx, newRandomAddress(), big.NewInt(1))) }
	assertFeeBalances := func(expected ...int64) {
		t.Helper()
		for i := range expected {
			requireEqualWei(t, "claimable", must(contracts.Read[*big.Int](
				ctx, c.Client, contracts.FeeVault, r.FeeVault, "claimable", v[i].Address)), expected[i])
		}
	}
	claim := contracts.FeeVault.Call(r.FeeVault, "claim")
	requireEqualWei(t, "fee", sendFeePayingTransfer().Fee.Big(), 10)
	assertFeeBalances(3, 3, 2, 2)
	must(c.Client.Transact(ctx, v[0].Key, claim, claim))
	sendFeePayingTransfer()
	assertFeeBalances(2, 5, 5, 5)

	requireNoError(t, n.Leave(ctx, c, v[0]))
	requireEqual(t, "allocated set", must(contracts.Read[uint64](
		ctx, c.Client, contracts.FeeVault, r.FeeVault, "allocatedSetId", sendFeePayingTransfer().MessageID)), 2)
	assertFeeBalances(2, 8, 8, 9)
	for _, validator := range v {
		must(c.Client.Transact(ctx, validator.Key, claim))
	}
	assertFeeBalances(0, 0, 0, 0)
	requireEqualWei(t, "vault balance", must(c.Client.BalanceAt(ctx, r.FeeVault, nil)), 0)
}

func TestStakingAndLockerUpdates(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	v := n.NonMembers[0]
	for _, isActive := range []bool{false, true} {
		requireNoError(t, n.SetStaked(ctx, v.Address, isActive))
		info := must(contracts.Read[struct {
			Exists, Active                   bool
			StakedAmount, DeactivatedAtBlock *big.Int
			BlsPubKey                        []byte
		}](ctx, n.Hub.Client, contracts.Staking, n.Policy().Staking, "validatorInfo", v.Address))
		requireEqual(t, "active", info.Active, isActive)
		requireEqual(t, "key", xita.PublicKey(info.BlsPubKey), v.BLS.PublicKey())
	}

	locker, a, b, c := n.Locker(n.Alpha), newRandomAddress(), newRandomAddress(), newRandomAddress()
	requireNoError(t, locker.Add(ctx, a, b, c))
	requireError(t, "already a relayer", locker.Add(ctx, b))
	requireError(t, "out of range", locker.SetThreshold(ctx, 4))
	requireNoError(t, locker.SetThreshold(ctx, 2))
	requireNoError(t, locker.Revoke(ctx, a))
	requireError(t, "lower the threshold", locker.Revoke(ctx, b))
	listed := must(contracts.Read[[]common.Address](ctx, n.Alpha.Client, contracts.Locker, locker.Address,
		"getRelayers"))
	requireEqual(t, "relayers", slices.Equal(listed, []common.Address{c, b}), true)
	requireEqual(t, "revoked", must(contracts.Read[bool](
		ctx, n.Alpha.Client, contracts.Locker, locker.Address, "isRelayer", a)), false)
	requireError(t, "NotOwner",
		extractError(n.Alpha.Client.Transact(ctx, v.Key, contracts.Locker.Call(locker.Address, "addRelayer", a))))
}
