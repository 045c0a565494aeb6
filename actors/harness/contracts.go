package harness

import (
	"bytes"
	"context"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/calls"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

var memberReserve = xita.WeiFromBig(big.NewInt(10 * gasPerCall * defaultGasPrice))

// stateChange applies a call to a contract's state in the given block.
type stateChange func(block uint64)

// executeCall runs call against the latest state, and returns its state change or its revert reason.
func (c *chain) executeCall(call messages.Call) (stateChange, string) {
	if len(call.Data) == 0 {
		return func(uint64) {}, ""
	}
	method, err := calls.ABI.MethodById(call.Data)
	if err != nil {
		return nil, err.Error()
	}
	args, err := method.Inputs.Unpack(call.Data[4:])
	if err != nil {
		return nil, err.Error()
	}
	switch {
	case call.To == c.mailboxAddress() && method.Name == "process":
		return c.processMessage(args[0].([]byte), args[1].([]byte))
	case call.To == c.ValidatorRegistry && method.Name == "provePossession":
		return func(uint64) {
			c.validatorsWithKeyProof = append(c.validatorsWithKeyProof, args[0].(common.Address))
		}, ""
	case call.To == c.ValidatorRegistry && method.Name == "applyMembership":
		return c.applyMembership(*abi.ConvertType(args[0], new(calls.Transition)).(*calls.Transition), args[1].([]byte),
			args[2].([]byte), call.Value)
	case call.To == c.SourceRegistry && method.Name == "applySourceFee":
		return c.applyFee(*abi.ConvertType(args[0], new(calls.FeeChange)).(*calls.FeeChange), args[1].([]byte),
			args[2].([]byte))
	}
	return nil, "no such function"
}

func (c *chain) processMessage(metadata, message []byte) (stateChange, string) {
	t := c.world.transferByID[common.BytesToHash(message)]
	if t == nil || t.route.destination != c || c.deliveries[t.id] != 0 {
		return nil, "unknown, or already delivered"
	}
	if reason := c.pool.revertReasons[t.id]; reason != "" {
		return nil, reason
	}
	isAccepted := slices.ContainsFunc(c.world.validators, func(v *validator) bool {
		return v.hasDeliverableAttestation(t) &&
			bytes.Equal(v.ledger.archive[archiveKey{t.id, c.sets.latest().ID}].Metadata(c.Format), metadata)
	})
	if !isAccepted {
		return nil, "ISM verification failed"
	}
	return func(block uint64) { c.deliveries[t.id] = block }, ""
}

// isAuthorized applies the checks common to both registries: the set ID, the expiry and the quorum.
func (c *chain) isAuthorized(payload []byte, setID, validUntil uint64, signers, paddedSignature []byte) bool {
	signature, _ := xita.SignatureFromEIP2537(paddedSignature)
	set, now := c.sets.latest(), c.getBlock(c.head()+1).Time
	return setID == set.ID && now <= validUntil && validUntil <= now+600 &&
		c.world.isQuorum(payload, signers, signature, set)
}

func (c *chain) applyMembership(t calls.Transition, signers, signature []byte, value xita.Wei) (stateChange, string) {
	change := xita.Membership{
		OriginChainID:     c.world.hub().ChainID,
		DestinationDomain: c.Domain,
		SetID:             t.Set,
		ValidUntil:        t.ValidUntil,
		Action:            xita.Action(t.Action),
		Validator:         t.Validator,
		Key:               xita.PublicKey(t.Key),
		KeyEIP2537:        [128]byte(t.ExpandedKey),
	}
	set := c.sets.latest()
	memberIndex := set.Index(t.Validator)
	next := messages.ValidatorSet{ID: set.ID + 1, Members: slices.Clone(set.Members)}
	// In a randomized run, a set of one would make a Byzantine member a quorum.
	isAtMinimumSize := len(set.Members) == 1 || len(set.Members) == 2 && !c.world.isScripted
	switch isJoin := change.Action == xita.ActionAdd; {
	case !c.isAuthorized(change.Encode(), t.Set, t.ValidUntil, signers, signature):
		return nil, "stale, expired or without a quorum"
	case isJoin && memberIndex < 0 && value == memberReserve && slices.Contains(c.validatorsWithKeyProof, t.Validator):
		next.Members = append(next.Members, messages.Member{Address: t.Validator, Key: change.Key})
	case !isJoin && memberIndex >= 0 && !isAtMinimumSize:
		next.Members = slices.Delete(next.Members, memberIndex, memberIndex+1)
	default:
		return nil, "invalid transition"
	}
	return func(block uint64) { c.sets.set(block, next) }, ""
}

func (c *chain) applyFee(f calls.FeeChange, signers, signature []byte) (stateChange, string) {
	fee := xita.SourceFee{
		SourceChainID: c.ChainID, SourceDomain: c.Domain, Registry: c.SourceRegistry,
		SetID: f.Set, Nonce: uint64(len(c.fees.values)) + 1, ValidUntil: f.ValidUntil, Fee: xita.WeiFromBig(f.Fee),
	}
	if !c.isAuthorized(fee.Encode(), f.Set, f.ValidUntil, signers, signature) {
		return nil, "stale, expired or without a quorum"
	}
	return func(block uint64) { c.fees.set(block, fee.Fee) }, ""
}

func (p *provider) FetchRegistryParams(ctx context.Context, subject xita.Bootstrap) (messages.RegistryParams, error) {
	if err := p.simulateRequest(ctx, methodCall); err != nil {
		return messages.RegistryParams{}, err
	}
	c := p.chain
	return messages.RegistryParams{
		IsKeyProven: slices.Contains(c.validatorsWithKeyProof, subject.Validator), Reserve: memberReserve,
		Reimbursement: memberReserve, FeeNonce: uint64(len(c.fees.values)),
	}, nil
}
