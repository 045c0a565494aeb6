package xita

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// AttestationDocument is an attestation as JSON-RPC, gossip and exported archives show it.
type AttestationDocument struct {
	Version             string          `json:"version"`
	Chain               string          `json:"chain"`       // the route's name
	Destination         string          `json:"destination"` // the network's name
	OriginChainID       uint64          `json:"originChainId"`
	OriginDomain        uint32          `json:"originDomain"`
	DestinationDomain   uint32          `json:"destinationDomain"`
	RouteID             common.Hash     `json:"routeId"`
	SetID               uint64          `json:"setId"`
	SourceBlockNumber   uint64          `json:"sourceBlockNumber"`
	Registry            ChecksumAddress `json:"registry"`
	Gateway             ChecksumAddress `json:"gateway"`
	SourceRouter        ChecksumAddress `json:"sourceRouter"`
	Mailbox             ChecksumAddress `json:"mailbox"`
	DestinationRouter   ChecksumAddress `json:"destinationRouter"`
	ValidatorFeeWei     Wei             `json:"validatorFeeWei"`
	AuthorizedMessageID common.Hash     `json:"authorizedMessageId"`
	DestinationISM      ChecksumAddress `json:"destinationIsm"`
	DestinationRegistry ChecksumAddress `json:"destinationRegistry"`
	Proof
}

// FeeQuorumDocument is a fee quorum as JSON-RPC and exported archives show it.
type FeeQuorumDocument struct {
	Version         string          `json:"version"`
	ProposalID      common.Hash     `json:"proposalId"`
	SourceChainID   uint64          `json:"sourceChainId"`
	SourceDomain    uint32          `json:"sourceDomain"`
	Registry        ChecksumAddress `json:"registry"`
	ValidatorFeeWei Wei             `json:"validatorFeeWei"`
	SetID           uint64          `json:"setId"`
	Nonce           uint64          `json:"nonce"`
	ValidUntil      uint64          `json:"validUntil"`
	Proof
}

// Proof is the authoritative part of a document. The other fields only repeat the payload for human readers.
type Proof struct {
	Payload                      hexutil.Bytes `json:"payload"`
	SignerBitmap                 hexutil.Bytes `json:"signerBitmap"`
	AggregateSignature           hexutil.Bytes `json:"aggregateSignature"`
	AggregateSignatureCompressed hexutil.Bytes `json:"aggregateSignatureCompressed"`
}

// Document returns the attestation's JSON form. destination is the name of its destination network.
func (a Attestation) Document(destination string) AttestationDocument {
	m := a.Message
	return AttestationDocument{
		Version:             directMessageTag,
		Chain:               m.Route.String(),
		Destination:         destination,
		OriginChainID:       m.SourceChainID,
		OriginDomain:        m.Route.Source,
		DestinationDomain:   m.Route.Destination,
		RouteID:             m.Route.ID,
		SetID:               m.SetID,
		SourceBlockNumber:   m.SourceBlock,
		Registry:            ChecksumAddress(m.SourceRegistry),
		Gateway:             ChecksumAddress(m.Gateway),
		SourceRouter:        ChecksumAddress(m.SourceRouter),
		Mailbox:             ChecksumAddress(m.SourceMailbox),
		DestinationRouter:   ChecksumAddress(m.DestinationRouter),
		ValidatorFeeWei:     m.Fee,
		AuthorizedMessageID: m.MessageID,
		DestinationISM:      ChecksumAddress(m.DestinationISM),
		DestinationRegistry: ChecksumAddress(m.DestinationRegistry),
		Proof:               newProof(m.Encode(), a.Signers, a.Signature),
	}
}

// Attestation checks every field against the payload, and the signature's forms against each other. A document of the
// ECDSA scheme yields ErrSkipped.
//
// SECURITY: the signature and the destination's name are not verified.
func (d AttestationDocument) Attestation() (Attestation, error) {
	if d.Version == ecdsaTag {
		return Attestation{}, ErrSkipped
	}
	message, err := DecodeDirectMessage(d.Payload)
	if err != nil {
		return Attestation{}, err
	}
	signers, signature, err := d.decodeAggregate()
	if err != nil {
		return Attestation{}, err
	}
	a := Attestation{Message: message, Signers: signers, Signature: signature}
	return a, checkFieldsMatch(d, a.Document(d.Destination))
}

// Document returns the fee quorum's JSON form.
func (q FeeQuorum) Document() FeeQuorumDocument {
	f := q.Fee
	return FeeQuorumDocument{
		Version:         feeLayout.tag,
		ProposalID:      f.ID(),
		SourceChainID:   f.SourceChainID,
		SourceDomain:    f.SourceDomain,
		Registry:        ChecksumAddress(f.Registry),
		ValidatorFeeWei: f.Fee,
		SetID:           f.SetID,
		Nonce:           f.Nonce,
		ValidUntil:      f.ValidUntil,
		Proof:           newProof(f.Encode(), q.Signers, q.Signature),
	}
}

// FeeQuorum checks every field against the payload, and the signature's forms against each other.
//
// SECURITY: the signature is not verified.
func (d FeeQuorumDocument) FeeQuorum() (FeeQuorum, error) {
	fee, err := DecodeSourceFee(d.Payload)
	if err != nil {
		return FeeQuorum{}, err
	}
	signers, signature, err := d.decodeAggregate()
	if err != nil {
		return FeeQuorum{}, err
	}
	q := FeeQuorum{Fee: fee, Signers: signers, Signature: signature}
	return q, checkFieldsMatch(d, q.Document())
}

func newProof(payload []byte, signers Bitmap, signature Signature) Proof {
	return Proof{payload, hexutil.Bytes(signers), signature.EIP2537(), hexutil.Bytes(signature.Compressed())}
}

func (p Proof) decodeAggregate() (Bitmap, Signature, error) {
	signers := Bitmap(p.SignerBitmap)
	if err := signers.validate(); err != nil {
		return nil, nil, err
	}
	signature, err := SignatureFromEIP2537(p.AggregateSignature)
	if err != nil {
		return nil, nil, err
	}
	if !bytes.Equal(signature.Compressed(), p.AggregateSignatureCompressed) {
		return nil, nil, errors.New("aggregateSignature and aggregateSignatureCompressed are not the same point")
	}
	return signers, signature, nil
}

// checkFieldsMatch compares a document with the one that its proof implies. It uses reflection so that no field can be
// left unchecked.
func checkFieldsMatch[D AttestationDocument | FeeQuorumDocument](actual, expected D) error {
	a, b := reflect.ValueOf(actual), reflect.ValueOf(expected)
	for i := range a.NumField() {
		if f := a.Type().Field(i); !f.Anonymous && !a.Field(i).Equal(b.Field(i)) {
			return fmt.Errorf("%s does not match the payload", f.Tag.Get("json"))
		}
	}
	return nil
}
