package xgrpeer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	blst "github.com/supranational/blst/bindings/go"
)

var cipherSuite = []byte("BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_")

// Quorum is the attestation object.
type Quorum struct {
	Version                      string        `json:"version"`
	Chain                        string        `json:"chain"`
	Destination                  string        `json:"destination"`
	OriginChainID                uint64        `json:"originChainId"`
	OriginDomain                 uint32        `json:"originDomain"`
	DestinationDomain            uint32        `json:"destinationDomain"`
	RouteID                      common.Hash   `json:"routeId"`
	SetID                        uint64        `json:"setId"`
	SourceBlockNumber            uint64        `json:"sourceBlockNumber"`
	Registry                     address       `json:"registry"`
	Gateway                      address       `json:"gateway"`
	SourceRouter                 address       `json:"sourceRouter"`
	Mailbox                      address       `json:"mailbox"`
	DestinationRouter            address       `json:"destinationRouter"`
	ValidatorFeeWei              string        `json:"validatorFeeWei"`
	AuthorizedMessageID          common.Hash   `json:"authorizedMessageId"`
	DestinationISM               address       `json:"destinationIsm"`
	DestinationRegistry          address       `json:"destinationRegistry"`
	Payload                      hexutil.Bytes `json:"payload"`
	SignerBitmap                 hexutil.Bytes `json:"signerBitmap"`
	AggregateSignature           hexutil.Bytes `json:"aggregateSignature"`
	AggregateSignatureCompressed hexutil.Bytes `json:"aggregateSignatureCompressed"`
}

func (t transfer) buildQuorum(signers *big.Int, aggregate *blst.P2Affine) Quorum {
	// blst writes x.c1, x.c0, y.c1, y.c0; the precompiles take c0 first, and each value after 16 zero bytes.
	raw, pad := aggregate.Serialize(), make([]byte, 16)
	return Quorum{
		directTag,
		t.name(),
		t.destination.Name,
		t.source.ChainID,
		t.source.Domain,
		t.destination.Domain,
		t.id,
		t.set.id,
		t.block,
		address(
			t.source.SourceRegistry,
		),
		address(t.gateway),
		address(t.router),
		address(t.mailbox),
		address(t.destinationRouter),
		t.fee.Big().String(),
		t.message,
		address(t.ism),
		address(t.destination.ValidatorRegistry),
		t.encodePayload(),
		signers.Bytes(),
		slices.Concat(pad, raw[48:96], pad, raw[:48], pad, raw[144:], pad, raw[96:144]),
		aggregate.Compress(),
	}
}

// verifySignature decompresses signature, and verifies it for payload under the aggregate of keys.
func verifySignature(payload, signature []byte, keys ...*blst.P1Affine) (*blst.P2Affine, error) {
	point := new(blst.P2Affine).Uncompress(signature)
	if point == nil || !point.FastAggregateVerify(true, keys, payload, cipherSuite) {
		return nil, errors.New("the signature does not verify")
	}
	return point, nil
}

// verifyVote verifies a member's vote, and returns its validator index and signature.
func (s validatorSet) verifyVote(v signedPayload) (int, *blst.P2Affine, error) {
	validatorIndex := slices.Index(s.addresses, common.Address(v.Signer))
	if validatorIndex < 0 {
		return 0, nil, fmt.Errorf("signer %s is not in set %d", common.Address(v.Signer), s.id)
	}
	point, err := verifySignature(v.Payload, v.Signature, s.keys[validatorIndex])
	return validatorIndex, point, err
}

func (p *Peer) signTransfer(ctx context.Context, t transfer) error {
	validatorIndex, payload := slices.Index(t.set.addresses, p.Address), t.encodePayload()
	if validatorIndex < 0 || p.votes[string(payload)][validatorIndex] != nil {
		return nil
	}
	signature := new(blst.P2Affine).Sign(p.secret, payload, cipherSuite)
	p.updateLog(func(log *Log) { log.Signed = append(log.Signed, t.message) })
	if err := p.addVote(ctx, t, validatorIndex, signature); err != nil || p.WithholdVotes {
		return err
	}
	return p.send(
		ctx,
		envelope{
			Type: "iln_checkpoint_vote",
			Vote: &vote{t.name(), signedPayload{payload, address(p.Address), signature.Compress()}, t.txHash.Hex()},
		},
	)
}

func (p *Peer) addVote(ctx context.Context, t transfer, validatorIndex int, signature *blst.P2Affine) error {
	payload := string(t.encodePayload())
	if p.votes[payload] == nil {
		p.votes[payload] = map[int]*blst.P2Affine{}
	}
	votes := p.votes[payload]
	isDuplicate := votes[validatorIndex] != nil
	votes[validatorIndex] = signature
	if isDuplicate || len(votes) != t.set.threshold() {
		return nil
	}
	var aggregate blst.P2Aggregate
	aggregate.Aggregate(slices.Collect(maps.Values(votes)), false)
	signers := new(big.Int)
	for validatorIndex := range votes {
		signers.SetBit(signers, validatorIndex, 1)
	}
	quorum := t.buildQuorum(signers, aggregate.ToAffine())
	p.updateLog(func(log *Log) { log.Quorums[t.message] = quorum })
	if !p.WithholdVotes { // Not sent, so a worker's attestation proves that it aggregated the votes.
		return nil
	}
	return p.send(ctx, envelope{Type: "iln_completed_quorum", Quorum: &quorum})
}
