package xgrpeer

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	blst "github.com/supranational/blst/bindings/go"
)

// The peer votes for every correctly signed membership request, without checking stakes. It sends no transactions.

const (
	maxValiditySeconds = 600
	validitySeconds    = 300
	feeTag             = "XITA_SOURCE_FEE_V315"
)

func computeExpiry() uint64 { return uint64(time.Now().Unix()) + validitySeconds }

func (p *Peer) signPayload(payload []byte) signedPayload {
	return signedPayload{
		payload,
		address(p.Address),
		new(blst.P2Affine).Sign(p.secret, payload, cipherSuite).Compress(),
	}
}

func (p *Peer) encodeMembershipPrefix(network Network) []byte {
	return binary.BigEndian.AppendUint32(
		binary.BigEndian.AppendUint64([]byte("XGR_INTERCHAIN_V2"), p.Networks[0].ChainID),
		network.Domain,
	)
}

func encodeKeyFormats(key *blst.P1Affine) []byte {
	raw, pad := key.Serialize(), make([]byte, 16)
	return slices.Concat([]byte{0, 48}, key.Compress(), []byte{0, 128}, pad, raw[:48], pad, raw[48:])
}

// RequestRemoval publishes a request to remove the peer from the set of network, and a vote for it.
func (p *Peer) RequestRemoval(ctx context.Context, network Network) error {
	set, err := network.fetchValidatorSet(ctx)
	if err != nil || !slices.Contains(set.addresses, p.Address) {
		return err
	}
	u64 := binary.BigEndian.AppendUint64
	ownVote := p.signPayload(
		slices.Concat(
			p.encodeMembershipPrefix(network),
			u64(nil, set.id),
			u64(nil, computeExpiry()),
			[]byte{2},
			p.Address[:],
			encodeKeyFormats(new(blst.P1Affine).From(p.secret)),
		),
	)
	return errors.Join(
		p.send(
			ctx,
			envelope{
				Type: "request",
				Membership: &membership{
					Chain:              network.Name,
					Payload:            ownVote.Payload,
					CandidateSignature: ownVote.Signature,
				},
			},
		),
		p.send(ctx, envelope{Type: "vote", MembershipVote: &membershipVote{network.Name, ownVote}}),
	)
}

// BuildFeePayload returns the payload of a network's next fee.
func BuildFeePayload(ctx context.Context, network Network, wei uint64) ([]byte, error) {
	set, setErr := network.fetchValidatorSet(ctx)
	last, err := network.call(ctx, network.SourceRegistry, "sourceFeeNonce()")
	if err := errors.Join(setErr, err); err != nil {
		return nil, err
	}
	u64 := binary.BigEndian.AppendUint64
	return slices.Concat(
		[]byte(feeTag),
		u64(nil, network.ChainID),
		binary.BigEndian.AppendUint32(nil, network.Domain),
		network.SourceRegistry[:],
		u64(
			nil,
			set.id,
		),
		u64(nil, uint64(last.uintAt(0))+1),
		u64(nil, computeExpiry()),
		u64(make([]byte, 24), wei),
	), nil
}

// ApproveFee publishes a fee proposal and the peer's vote for it, once.
func (p *Peer) ApproveFee(ctx context.Context, payload []byte) error {
	return errors.Join(
		p.send(ctx, envelope{Type: "governance_proposal", Proposal: &proposal{payload}}),
		p.send(ctx, envelope{Type: "governance_vote", ProposalVote: new(p.signPayload(payload))}),
	)
}

// fetchMembershipSet validates a membership payload and returns the set that may sign it.
func (p *Peer) fetchMembershipSet(ctx context.Context, chain string, payload []byte) (set validatorSet, err error) {
	network, err := p.findNetwork(func(n Network) bool { return n.Name == chain })
	if err != nil {
		return set, err
	}
	if len(payload) != 246 || !bytes.HasPrefix(payload, p.encodeMembershipPrefix(network)) ||
		payload[45] != 1 && payload[45] != 2 ||
		binary.BigEndian.Uint64(payload[37:]) > uint64(time.Now().Unix())+maxValiditySeconds {
		return set, errors.New("the payload is not a membership change of this chain")
	}
	key := new(blst.P1Affine).Uncompress(payload[68:116])
	if key == nil {
		return set, errors.New("key is not a valid G1 point")
	}
	if !bytes.Equal(payload[66:], encodeKeyFormats(key)) {
		return set, errors.New("compressed and EIP-2537 keys differ")
	}
	return network.fetchValidatorSet(ctx)
}

func (p *Peer) onMembership(ctx context.Context, m membership) error {
	set, err := p.fetchMembershipSet(ctx, m.Chain, m.Payload)
	if err == nil && !m.Forced {
		_, err = verifySignature(m.Payload, m.CandidateSignature, new(blst.P1Affine).Uncompress(m.Payload[68:116]))
	}
	if err != nil || set.id != decodeSetID(m.Payload) || !slices.Contains(set.addresses, p.Address) {
		return err
	}
	return p.send(ctx, envelope{Type: "vote", MembershipVote: &membershipVote{m.Chain, p.signPayload(m.Payload)}})
}

func decodeSetID(membershipPayload []byte) uint64 {
	return binary.BigEndian.Uint64(membershipPayload[29:])
}

func (p *Peer) onMembershipVote(ctx context.Context, v membershipVote) error {
	set, err := p.fetchMembershipSet(ctx, v.Chain, v.Payload)
	if err == nil && decodeSetID(v.Payload) >= set.id { // A vote may arrive after its change was applied.
		_, _, err = set.verifyVote(v.signedPayload)
	}
	return err
}

// fetchProposalSet returns the set that may sign a fee payload.
func (p *Peer) fetchProposalSet(ctx context.Context, payload []byte) (set validatorSet, err error) {
	if len(payload) != 108 || !bytes.HasPrefix(payload, []byte(feeTag)) {
		return set, errors.New("the payload is not a source fee")
	}
	network, err := p.findNetwork(func(n Network) bool {
		return n.ChainID == binary.BigEndian.Uint64(payload[20:]) &&
			n.Domain == binary.BigEndian.Uint32(payload[28:]) &&
			n.SourceRegistry == common.Address(payload[32:])
	})
	if err != nil {
		return set, err
	}
	set, err = network.fetchValidatorSet(ctx)
	if err == nil && set.id != binary.BigEndian.Uint64(payload[52:]) {
		err = errors.New("the set is not the current one")
	}
	return set, err
}

func (p *Peer) onProposalVote(ctx context.Context, v signedPayload) error {
	set, err := p.fetchProposalSet(ctx, v.Payload)
	if err == nil {
		_, _, err = set.verifyVote(v)
	}
	return err
}
