package devnet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/calls"
	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// changeValidity is the time until a membership change of the Net expires.
const changeValidity = 5 * time.Minute

var scheme = bls.New()

// Validator holds a validator's two keys.
type Validator struct {
	Account
	BLS bls.SecretKey
}

func newValidator() Validator {
	var seed [32]byte
	rand.Read(seed[:])
	return Validator{Account: newAccount(), BLS: bls.GenerateKey(seed[:])}
}

// Sign returns the validator's uncompressed BLS signature.
func (v Validator) Sign(payload []byte) xita.Signature { return v.BLS.Sign(scheme.Hash(payload)) }

// ValidatorSet reads a chain's current set.
func (c *Chain) ValidatorSet(ctx context.Context) (messages.ValidatorSet, error) {
	raw, err := contracts.Read[struct {
		Validators    []common.Address
		BlsPublicKeys [][]byte
		CurrentSetID  uint64 `abi:"currentSetId"`
	}](ctx, c.Client, contracts.ValidatorRegistry, c.ValidatorRegistry, "getValidatorSet")
	set := messages.ValidatorSet{ID: raw.CurrentSetID}
	for i, address := range raw.Validators {
		set.Members = append(set.Members, messages.Member{Address: address, Key: xita.PublicKey(raw.BlsPublicKeys[i])})
	}
	return set, err
}

// Attest signs sent with a minimal quorum of the destination's current set. It does not verify the transfer.
func (n *Net) Attest(ctx context.Context, r Route, sent SentTransfer) (xita.Attestation, error) {
	set, err := r.Destination.ValidatorSet(ctx)
	if err != nil {
		return xita.Attestation{}, err
	}
	a := xita.Attestation{Message: r.Payload(sent, set.ID)}
	a.Signers, a.Signature, err = signAggregate(a.Message.Encode(), set, n.listAllValidators(),
		xita.Threshold(len(set.Members)))
	return a, err
}

// Payload returns the message that the validators of set setID sign for sent.
func (r Route) Payload(sent SentTransfer, setID uint64) xita.DirectMessage {
	return xita.DirectMessage{
		SourceChainID: r.Source.ChainID, Route: r.Key, SetID: setID, SourceBlock: sent.Block,
		SourceRegistry: r.Source.SourceRegistry, Gateway: r.Gateway, SourceRouter: r.Router, SourceMailbox: r.Mailbox,
		DestinationRouter: r.DestinationRouter, Fee: sent.Fee, MessageID: sent.MessageID,
		DestinationISM: r.Destination.ISM, DestinationRegistry: r.Destination.ValidatorRegistry,
	}
}

// RotateSet makes the first member of c's set leave and rejoin. The set then has the same members in another order and
// a new ID, so no earlier attestation is accepted.
func (n *Net) RotateSet(ctx context.Context, c *Chain) error {
	set, err := c.ValidatorSet(ctx)
	if err != nil {
		return err
	}
	v, ok := findKeys(set.Members[0], n.listAllValidators())
	if !ok || len(set.Members) == 1 {
		return errors.New("rotation needs two members or more, the first of them one of the devnet's own")
	}
	if err := n.Leave(ctx, c, v); err != nil {
		return err
	}
	return n.Join(ctx, c, v)
}

// Join submits v's possession proof and adds v to c's set, with a quorum's signature.
func (n *Net) Join(ctx context.Context, c *Chain, v Validator) error {
	b, err := n.buildBootstrap(c, v.Address, v.BLS.PublicKey())
	if err != nil {
		return err
	}
	if err := c.sendCalls(ctx,
		toContractCall(calls.EncodeProvePossession(c.Network, b, v.Sign(b.Encode())))); err != nil {
		return fmt.Errorf("prove possession on %s: %w", c.Name, err)
	}
	return n.changeSet(ctx, c, v, xita.ActionAdd, big.NewInt(Reserve))
}

// Leave removes a validator from a chain's set, with a quorum's signature.
func (n *Net) Leave(ctx context.Context, c *Chain, v Validator) error {
	// The change is simulated at the head's timestamp, which may be stale on a manually mined chain.
	if err := n.Mine(c, 1); err != nil {
		return err
	}
	return n.changeSet(ctx, c, v, xita.ActionRemove, nil)
}

func (n *Net) changeSet(ctx context.Context, c *Chain, v Validator, action xita.Action, reserve *big.Int) error {
	set, err := c.ValidatorSet(ctx)
	if err != nil {
		return err
	}
	change, err := n.buildMembershipChange(c, set.ID, v, action)
	if err != nil {
		return err
	}
	signers, signature, err := signAggregate(change.Encode(), set, n.listAllValidators(),
		xita.Threshold(len(set.Members)))
	if err != nil {
		return err
	}
	if err := c.sendCalls(ctx, withValue(c.newApplyMembershipCall(change, signers, signature), reserve)); err != nil {
		return fmt.Errorf("change the set of %s: %w", c.Name, err)
	}
	return nil
}

func (n *Net) buildMembershipChange(c *Chain, setID uint64, v Validator, action xita.Action) (xita.Membership, error) {
	b, err := n.buildBootstrap(c, v.Address, v.BLS.PublicKey())
	return xita.Membership{
		OriginChainID: b.OriginChainID, DestinationDomain: b.DestinationDomain, SetID: setID,
		ValidUntil: uint64(time.Now().Add(changeValidity).Unix()), Action: action,
		Validator: b.Validator, Key: b.Key, KeyEIP2537: b.KeyEIP2537,
	}, err
}

func (c *Chain) newApplyMembershipCall(
	m xita.Membership, signers xita.Bitmap, signature xita.Signature,
) contracts.Call {
	return toContractCall(calls.EncodeApplyMembership(c.Network, m, signers, signature))
}

// signAggregate signs payload with the first count members of set whose keys are in keys.
func signAggregate(
	payload []byte, set messages.ValidatorSet, keys []Validator, count int,
) (xita.Bitmap, xita.Signature, error) {
	input := bls.VerifyInput{Digest: scheme.Hash(payload)}
	var indexes []int
	for index, member := range set.Members {
		if v, ok := findKeys(member, keys); ok && len(indexes) < count {
			indexes = append(indexes, index)
			input.Keys = append(input.Keys, member.Key)
			input.Signatures = append(input.Signatures, v.BLS.Sign(input.Digest))
		}
	}
	if len(indexes) < count {
		return nil, nil,
			fmt.Errorf("set %d needs %d signers, and the devnet holds the keys of %d", set.ID, count, len(indexes))
	}
	return xita.NewBitmap(indexes), scheme.Verify([]bls.VerifyInput{input})[0], nil
}

func findKeys(member messages.Member, validators []Validator) (Validator, bool) {
	i := slices.IndexFunc(validators, func(v Validator) bool {
		return v.Address == member.Address && v.BLS.PublicKey() == member.Key
	})
	if i < 0 {
		return Validator{}, false
	}
	return validators[i], true
}
