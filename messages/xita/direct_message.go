package xita

import (
	"bytes"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

const (
	directMessageTag  = "XITA_DIRECT_MESSAGE_V1"
	directMessageSize = 290
	// ecdsaTag marks the payloads and archives of XITA's ECDSA scheme, which Trestle does not support.
	ecdsaTag = "XITA_DIRECT_MESSAGE_ECDSA_V1"
)

var directMessageLayout = layout{"direct message", directMessageTag, directMessageSize}

// Encode returns the bytes that are signed.
func (m DirectMessage) Encode() []byte { return m.write(directMessageLayout.newWriter()) }

// ID is the hash of the payload. It keys votes and is never signed.
func (m DirectMessage) ID() common.Hash { return crypto.Keccak256Hash(m.Encode()) }

// Validate rejects a zero field, and a route whose source and destination are the same domain.
func (m DirectMessage) Validate() error {
	err := directMessageLayout.requireNonzero(
		newField("source chain ID", m.SourceChainID),
		newField("source domain", m.Route.Source),
		newField("destination domain", m.Route.Destination),
		newField("route ID", m.Route.ID),
		newField("set ID", m.SetID),
		newField("source block", m.SourceBlock),
		newField("source registry", m.SourceRegistry),
		newField("gateway", m.Gateway),
		newField("source router", m.SourceRouter),
		newField("source mailbox", m.SourceMailbox),
		newField("destination router", m.DestinationRouter),
		newField("fee", m.Fee),
		newField("message ID", m.MessageID),
		newField("destination ISM", m.DestinationISM),
		newField("destination registry", m.DestinationRegistry),
	)
	if err == nil && m.Route.Source == m.Route.Destination {
		return errors.New("the direct message has the same source and destination domain")
	}
	return err
}

// DecodeDirectMessage reads and validates a payload. One of the ECDSA scheme yields ErrSkipped.
func DecodeDirectMessage(payload []byte) (DirectMessage, error) {
	if bytes.HasPrefix(payload, []byte(ecdsaTag)) {
		return DirectMessage{}, ErrSkipped
	}
	r, err := directMessageLayout.newReader(payload)
	if err != nil {
		return DirectMessage{}, err
	}
	m := r.readDirectMessage()
	return m, m.Validate()
}

func (m DirectMessage) write(w writer) writer {
	return w.uint64(m.SourceChainID).uint32(m.Route.Source).uint32(m.Route.Destination).bytes(m.Route.ID[:]).
		uint64(m.SetID).uint64(m.SourceBlock).
		bytes(m.SourceRegistry[:]).bytes(m.Gateway[:]).bytes(m.SourceRouter[:]).bytes(m.SourceMailbox[:]).
		bytes(m.DestinationRouter[:]).bytes(m.Fee[:]).bytes(m.MessageID[:]).
		bytes(m.DestinationISM[:]).bytes(m.DestinationRegistry[:])
}

func (r *reader) readDirectMessage() DirectMessage {
	return DirectMessage{
		SourceChainID:       r.uint64(),
		Route:               RouteKey{Source: r.uint32(), Destination: r.uint32(), ID: r.hash()},
		SetID:               r.uint64(),
		SourceBlock:         r.uint64(),
		SourceRegistry:      r.address(),
		Gateway:             r.address(),
		SourceRouter:        r.address(),
		SourceMailbox:       r.address(),
		DestinationRouter:   r.address(),
		Fee:                 Wei(r.hash()),
		MessageID:           r.hash(),
		DestinationISM:      r.address(),
		DestinationRegistry: r.address(),
	}
}
