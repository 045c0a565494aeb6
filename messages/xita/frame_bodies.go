package xita

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

const (
	// MaxNetworkName is the length of the longest network name in a frame.
	MaxNetworkName = 64
	// xdcChainID is the chain that XITA secures with its ECDSA scheme.
	xdcChainID = 50
)

// signedPayload holds the fields that the three kinds of vote share.
type signedPayload struct {
	Payload   []byte          `json:"payload"`
	Signer    ChecksumAddress `json:"signer"`
	Signature []byte          `json:"signature"`
}

func newSignedPayload(payload []byte, signer common.Address, signature Signature) signedPayload {
	return signedPayload{payload, ChecksumAddress(signer), signature.Compressed()}
}

func (p signedPayload) validate() error {
	if p.Signer == (ChecksumAddress{}) {
		return errors.New("the vote has no signer")
	}
	return checkCompressed(p.Signature)
}

// txHashHint is an optional transaction hash. A malformed one decodes as zero, so that it cannot invalidate its frame.
type txHashHint common.Hash

func (h txHashHint) MarshalText() ([]byte, error) { return common.Hash(h).MarshalText() }

func (h *txHashHint) UnmarshalJSON(data []byte) error {
	if (*common.Hash)(h).UnmarshalJSON(data) != nil {
		*h = txHashHint{}
	}
	return nil
}

type voteBody struct {
	Route string `json:"route"` // never read: the payload names the route
	signedPayload
	SourceTxHash txHashHint `json:"sourceTxHash,omitzero"`
}

func (b voteBody) toFrame() (Frame, error) {
	message, err := DecodeDirectMessage(b.Payload)
	vote := Vote{message, common.Address(b.Signer), b.Signature, common.Hash(b.SourceTxHash)}
	return vote, cmp.Or(err, b.validate())
}

func (d AttestationDocument) toFrame() (Frame, error) {
	attestation, err := d.Attestation()
	return CompletedQuorum{attestation, d.Destination}, cmp.Or(err, checkNetworkName(d.Destination))
}

type quorumRequestBody struct {
	Route             string      `json:"route"`
	MessageID         common.Hash `json:"messageId"`
	SourceBlockNumber uint64      `json:"sourceBlockNumber"`
	RouteID           common.Hash `json:"routeId,omitzero"`
	SourceDomain      uint32      `json:"sourceDomain,omitzero"`
	DestinationDomain uint32      `json:"destinationDomain,omitzero"`
	SourceTxHash      txHashHint  `json:"sourceTxHash,omitzero"`
}

func (b quorumRequestBody) toFrame() (Frame, error) {
	route, err := ParseRouteKey(b.Route)
	if err != nil { // the sender may know the route by an alias
		route = RouteKey{b.SourceDomain, b.DestinationDomain, b.RouteID}
	}
	if !route.isComplete() || b.MessageID == (common.Hash{}) || b.SourceBlockNumber == 0 {
		return nil, errors.New("the route, the message ID or the source block is missing")
	}
	return QuorumRequest{route, b.MessageID, b.SourceBlockNumber, common.Hash(b.SourceTxHash)}, nil
}

type routeNoticeBody struct {
	SourceNetwork     string          `json:"sourceNetwork"`
	SourceDomain      uint32          `json:"sourceDomain"`
	DestinationDomain uint32          `json:"destinationDomain"`
	RouteID           common.Hash     `json:"routeId"`
	Gateway           ChecksumAddress `json:"gateway"`
}

func (b routeNoticeBody) toFrame() (Frame, error) {
	route := RouteKey{b.SourceDomain, b.DestinationDomain, b.RouteID}
	if !route.isComplete() || b.Gateway == (ChecksumAddress{}) {
		return nil, errors.New("a domain, the route ID or the gateway is missing")
	}
	return RouteNotice{b.SourceNetwork, route, common.Address(b.Gateway)}, checkNetworkName(b.SourceNetwork)
}

type membershipRequestBody struct {
	Chain              string `json:"chain"`
	Payload            []byte `json:"payload"`
	CandidateSignature []byte `json:"candidateSignature,omitempty"`
	Forced             bool   `json:"forced,omitempty"`
}

func (b membershipRequestBody) toFrame() (Frame, error) {
	change, err := DecodeMembership(b.Payload)
	request := MembershipRequest{Chain: b.Chain, Change: change, Forced: b.Forced}
	if len(b.CandidateSignature) > 0 {
		request.CandidateSignature = b.CandidateSignature
		err = cmp.Or(err, checkCompressed(b.CandidateSignature))
	}
	return request, cmp.Or(err, checkNetworkName(b.Chain))
}

type membershipVoteBody struct {
	Chain string `json:"chain"`
	signedPayload
}

func (b membershipVoteBody) toFrame() (Frame, error) {
	change, err := DecodeMembership(b.Payload)
	vote := MembershipVote{b.Chain, change, common.Address(b.Signer), b.Signature}
	return vote, cmp.Or(err, b.validate(), checkNetworkName(b.Chain))
}

type feeProposalBody struct {
	Payload []byte `json:"payload"`
}

func (b feeProposalBody) toFrame() (Frame, error) {
	fee, err := decodeGossipedFee(b.Payload)
	return FeeProposal{fee}, err
}

type feeVoteBody struct {
	signedPayload
}

func (b feeVoteBody) toFrame() (Frame, error) {
	fee, err := decodeGossipedFee(b.Payload)
	return FeeVote{fee, common.Address(b.Signer), b.Signature}, cmp.Or(err, b.validate())
}

// decodeGossipedFee is DecodeSourceFee, but returns ErrSkipped for a fee of XDC. Such a payload has the BLS tag,
// although its votes are ECDSA signatures.
func decodeGossipedFee(payload []byte) (SourceFee, error) {
	fee, err := DecodeSourceFee(payload)
	if err == nil && fee.SourceChainID == xdcChainID {
		return SourceFee{}, ErrSkipped
	}
	return fee, err
}

func checkCompressed(signature []byte) error {
	if len(signature) != CompressedSize {
		return fmt.Errorf("signature has %d bytes, expected %d", len(signature), CompressedSize)
	}
	return nil
}

func checkNetworkName(name string) error {
	if name == "" || len(name) > MaxNetworkName || strings.ContainsAny(name, `/\`) {
		return fmt.Errorf("a network name has 1 to %d characters and no slash", MaxNetworkName)
	}
	return nil
}
