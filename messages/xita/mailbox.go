package xita

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

const (
	// MaxMailboxMessage is the size of the largest message that validators attest.
	MaxMailboxMessage = 16384

	mailboxHeaderSize = 77
	mailboxVersion    = 3
)

// MailboxMessage is a Hyperlane message. On EVM chains Sender and Recipient are routers, padded on the left.
type MailboxMessage struct {
	ID          common.Hash
	Nonce       uint32
	Origin      uint32
	Sender      common.Hash
	Destination uint32
	Recipient   common.Hash
	Body        []byte
}

// ParseMailboxMessage reads the message of a Dispatch event. Body shares raw's memory.
func ParseMailboxMessage(raw []byte) (MailboxMessage, error) {
	if len(raw) < mailboxHeaderSize || len(raw) > MaxMailboxMessage {
		return MailboxMessage{}, fmt.Errorf("a Mailbox message has %d to %d bytes, not %d",
			mailboxHeaderSize, MaxMailboxMessage, len(raw))
	}
	if raw[0] != mailboxVersion {
		return MailboxMessage{}, fmt.Errorf("the Mailbox message has version %d, expected %d", raw[0], mailboxVersion)
	}
	r := reader(raw[1:])
	return MailboxMessage{
		ID:          crypto.Keccak256Hash(raw),
		Nonce:       r.uint32(),
		Origin:      r.uint32(),
		Sender:      r.hash(),
		Destination: r.uint32(),
		Recipient:   r.hash(),
		Body:        raw[mailboxHeaderSize:],
	}, nil
}
