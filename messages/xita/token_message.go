package xita

import "github.com/ethereum/go-ethereum/common"

// TokenMessage is the body of a token router's Mailbox message.
type TokenMessage struct {
	// Recipient is an address padded on the left, if the destination is an EVM chain.
	Recipient common.Hash
	// Amount is in the token's base units.
	Amount Wei
}

// ParseTokenMessage reads the body of the Mailbox message raw. It returns false if the body is too short: anyone may
// register a route whose router sends other bodies, and those are attested too.
func ParseTokenMessage(raw []byte) (TokenMessage, bool) {
	if len(raw) < mailboxHeaderSize+2*wordSize {
		return TokenMessage{}, false
	}
	r := reader(raw[mailboxHeaderSize:])
	return TokenMessage{Recipient: r.hash(), Amount: Wei(r.hash())}, true
}

// ParseMailboxNonce reads the nonce of the Mailbox message raw. It returns false if raw has no complete header.
func ParseMailboxNonce(raw []byte) (uint32, bool) {
	if len(raw) < mailboxHeaderSize {
		return 0, false
	}
	r := reader(raw[1:])
	return r.uint32(), true
}

// Recipient is the 32-byte recipient of a token message.
type Recipient common.Hash

// String returns r in lower-case hex: as an address if it is one, and otherwise all 32 bytes.
func (r Recipient) String() string {
	const padding = common.HashLength - common.AddressLength
	if [padding]byte(r[:padding]) == [padding]byte{} {
		return "0x" + common.Bytes2Hex(r[padding:])
	}
	return common.Hash(r).Hex()
}

// MarshalText writes what String returns.
func (r Recipient) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads 0x and 40 or 64 hex digits.
func (r *Recipient) UnmarshalText(text []byte) error {
	var address ChecksumAddress
	if address.UnmarshalText(text) == nil {
		*r = Recipient(common.BytesToHash(address[:]))
		return nil
	}
	return (*common.Hash)(r).UnmarshalText(text)
}
