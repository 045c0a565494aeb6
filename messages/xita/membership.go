package xita

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// ecdsaMembershipTag marks the membership changes of XITA's ECDSA scheme.
const ecdsaMembershipTag = "XITA_ECDSA_MEMBERSHIP_V2"

var (
	membershipLayout = layout{"membership change", "XGR_INTERCHAIN_V2", 246}
	bootstrapLayout  = layout{"bootstrap payload", "XGR_INTERCHAIN_BOOTSTRAP_V1", 239}
)

// Action is what a membership change does.
type Action uint8

// The values are those of the validator registry.
const (
	ActionAdd    Action = 1
	ActionRemove Action = 2
)

// Membership is what validators sign to add a member to the set of one chain, or to remove one.
type Membership struct {
	OriginChainID     uint64 // the hub's
	DestinationDomain uint32 // the chain whose set changes
	SetID             uint64 // the set being replaced
	ValidUntil        uint64 // Unix seconds
	Action            Action
	Validator         common.Address
	Key               PublicKey
	KeyEIP2537        [128]byte
}

// Bootstrap is what a candidate validator signs as proof of possession of its key.
type Bootstrap struct {
	OriginChainID     uint64
	DestinationDomain uint32
	Validator         common.Address
	Key               PublicKey
	KeyEIP2537        [128]byte
}

// Encode returns the bytes that are signed.
func (m Membership) Encode() []byte {
	return membershipLayout.newWriter().uint64(m.OriginChainID).uint32(m.DestinationDomain).
		uint64(m.SetID).uint64(m.ValidUntil).bytes([]byte{byte(m.Action)}).
		bytes(m.Validator[:]).writeKeys(m.Key, m.KeyEIP2537)
}

// ID is the hash of the payload. It keys requests and votes, and is never signed.
func (m Membership) ID() common.Hash { return crypto.Keccak256Hash(m.Encode()) }

// Validate rejects a zero field other than SetID, an unknown action, and key forms that differ.
func (m Membership) Validate() error {
	if m.Action != ActionAdd && m.Action != ActionRemove {
		return fmt.Errorf("the membership change has action %d, neither 1 (add) nor 2 (remove)", m.Action)
	}
	return cmp.Or(membershipLayout.requireNonzero(
		newField("origin chain ID", m.OriginChainID),
		newField("destination domain", m.DestinationDomain),
		newField("expiry", m.ValidUntil),
		newField("validator", m.Validator),
	), checkKeyFormsMatch(m.Key, m.KeyEIP2537))
}

// DecodeMembership reads and validates a payload. One of the ECDSA scheme yields ErrSkipped.
func DecodeMembership(payload []byte) (Membership, error) {
	if bytes.HasPrefix(payload, []byte(ecdsaMembershipTag)) {
		return Membership{}, ErrSkipped
	}
	r, err := membershipLayout.newReader(payload)
	if err != nil {
		return Membership{}, err
	}
	m := Membership{
		OriginChainID:     r.uint64(),
		DestinationDomain: r.uint32(),
		SetID:             r.uint64(),
		ValidUntil:        r.uint64(),
		Action:            Action(r.readBytes(1)[0]),
		Validator:         r.address(),
	}
	m.Key, m.KeyEIP2537, err = r.readKeys()
	return m, cmp.Or(err, m.Validate())
}

// Encode returns the bytes that are signed.
func (b Bootstrap) Encode() []byte {
	return bootstrapLayout.newWriter().uint64(b.OriginChainID).uint32(b.DestinationDomain).
		bytes(b.Validator[:]).writeKeys(b.Key, b.KeyEIP2537)
}

// ID is the hash of the payload.
func (b Bootstrap) ID() common.Hash { return crypto.Keccak256Hash(b.Encode()) }

// Validate rejects a zero field, and key forms that differ.
func (b Bootstrap) Validate() error {
	return cmp.Or(bootstrapLayout.requireNonzero(
		newField("origin chain ID", b.OriginChainID),
		newField("destination domain", b.DestinationDomain),
		newField("validator", b.Validator),
	), checkKeyFormsMatch(b.Key, b.KeyEIP2537))
}

// DecodeBootstrap reads and validates a payload.
func DecodeBootstrap(payload []byte) (Bootstrap, error) {
	r, err := bootstrapLayout.newReader(payload)
	if err != nil {
		return Bootstrap{}, err
	}
	b := Bootstrap{OriginChainID: r.uint64(), DestinationDomain: r.uint32(), Validator: r.address()}
	b.Key, b.KeyEIP2537, err = r.readKeys()
	return b, cmp.Or(err, b.Validate())
}

func (w writer) writeKeys(key PublicKey, keyEIP2537 [128]byte) writer {
	return w.uint16(uint16(len(key))).bytes(key[:]).uint16(uint16(len(keyEIP2537))).bytes(keyEIP2537[:])
}

func (r *reader) readKeys() (key PublicKey, keyEIP2537 [128]byte, err error) {
	keySize := int(r.uint16())
	copy(key[:], r.readBytes(len(key)))
	expandedSize := int(r.uint16())
	copy(keyEIP2537[:], r.readBytes(len(keyEIP2537)))
	if keySize != len(key) || expandedSize != len(keyEIP2537) {
		err = fmt.Errorf("the payload's key lengths are %d and %d, expected 48 and 128", keySize, expandedSize)
	}
	return key, keyEIP2537, err
}
