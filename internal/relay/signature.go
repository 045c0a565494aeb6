// Package relay is the protocol between validators and relayers: the signature scheme, the server side of
// POST /message, and the client. docs/relayers.md describes it for other implementations.
package relay

import (
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/accounts"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
)

// MaxSkew is the maximum absolute difference between a message's time and the recipient's clock.
const MaxSkew = 30 * time.Second

// Authentication headers. The signer is explicit because any signature recovers to some address, so an invalid
// signature could not otherwise be distinguished from an unlisted signer.
const (
	headerSigner    = "X-Trestle-Signer"
	headerTime      = "X-Trestle-Time"
	headerNonce     = "X-Trestle-Nonce"
	headerSignature = "X-Trestle-Signature"
)

// MessageAuth authenticates one message to one recipient.
type MessageAuth struct {
	Signer common.Address
	// Time is in Unix milliseconds.
	Time      uint64
	Nonce     common.Hash
	Signature []byte
}

// SignMessage signs body for recipient with key, using the current time and a random nonce.
func SignMessage(key *ecdsa.PrivateKey, recipient common.Address, body []byte) MessageAuth {
	auth := MessageAuth{Time: uint64(time.Now().UnixMilli()), Nonce: newRandomNonce()}
	return auth.withSignature(key, recipient, body)
}

func (a MessageAuth) withSignature(key *ecdsa.PrivateKey, recipient common.Address, body []byte) MessageAuth {
	a.Signer, a.Signature = crypto.PubkeyToAddress(key.PublicKey), signText(key, a.formatSignedText(recipient, body))
	return a
}

func (a MessageAuth) formatSignedText(recipient common.Address, body []byte) string {
	return fmt.Sprintf("Trestle message v1\nrecipient: %#x\ntime: %d\nnonce: %#x\nbody: %#x",
		recipient[:], a.Time, a.Nonce[:], crypto.Keccak256(body))
}

// WriteHeaders sets the authentication headers in header.
func (a MessageAuth) WriteHeaders(header http.Header) {
	header.Set(headerSigner, a.Signer.Hex())
	header.Set(headerTime, strconv.FormatUint(a.Time, 10))
	header.Set(headerNonce, a.Nonce.Hex())
	header.Set(headerSignature, hexutil.Encode(a.Signature))
}

// VerifyMessage checks that header authenticates body for recipient, with a time within MaxSkew of now.
//
// SECURITY: header and body are untrusted. The caller must check the nonce for replay and authorize the signer.
func VerifyMessage(header http.Header, recipient common.Address, body []byte, now time.Time) (MessageAuth, error) {
	a := MessageAuth{Signature: make([]byte, crypto.SignatureLength)}
	for _, field := range []struct {
		name   string
		target []byte
	}{{headerSigner, a.Signer[:]}, {headerNonce, a.Nonce[:]}, {headerSignature, a.Signature}} {
		raw, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(header.Get(field.name)), "0x"))
		if err != nil || len(raw) != len(field.target) {
			return MessageAuth{}, fmt.Errorf("the header %s must hold %d bytes in hex", field.name, len(field.target))
		}
		copy(field.target, raw)
	}
	var err error
	a.Time, err = strconv.ParseUint(header.Get(headerTime), 10, 48)
	if err != nil {
		return MessageAuth{}, fmt.Errorf("the header %s must hold the Unix time in milliseconds", headerTime)
	}
	if now.Sub(time.UnixMilli(int64(a.Time))).Abs() > MaxSkew {
		return MessageAuth{}, fmt.Errorf("message time %d is more than %s from local time %d: check the clock, and "+
			"sign it again", a.Time, MaxSkew, now.UnixMilli())
	}
	if !isSignedBy(a.Signer, a.formatSignedText(recipient, body), a.Signature) {
		return MessageAuth{},
			fmt.Errorf("the signature is not the signer's, over this body and the recipient %#x", recipient[:])
	}
	return a, nil
}

// Challenge is the body of POST /identity, with which a validator requests proof of the address behind an endpoint.
type Challenge struct {
	Validator common.Address `json:"validator"`
	Nonce     common.Hash    `json:"nonce"`
}

// Proof is the response to a Challenge.
type Proof struct {
	Address   common.Address `json:"address"`
	Signature hexutil.Bytes  `json:"signature"`
}

// formatSignedText returns the text that a Proof signs.
//
// SECURITY: anyone can request a proof, so its prefix must differ from that of a message's text.
func (c Challenge) formatSignedText() string {
	return fmt.Sprintf("Trestle identity v1\nvalidator: %#x\nnonce: %#x", c.Validator[:], c.Nonce[:])
}

// Sign returns the relayer's Proof for c, signed with key.
func (c Challenge) Sign(key *ecdsa.PrivateKey) Proof {
	return Proof{crypto.PubkeyToAddress(key.PublicKey), signText(key, c.formatSignedText())}
}

func (c Challenge) verifyProof(proof Proof) error {
	if !isSignedBy(proof.Address, c.formatSignedText(), proof.Signature) {
		return errors.New("identity proof is not signed by the address that it claims")
	}
	return nil
}

func newRandomNonce() (nonce common.Hash) {
	_, _ = rand.Read(nonce[:]) // It never fails.
	return nonce
}

// recoveryIDBase is the offset that wallets add to the recovery ID.
const recoveryIDBase = 27

// signText returns the EIP-191 personal_sign signature of text.
func signText(key *ecdsa.PrivateKey, text string) []byte {
	signature, err := crypto.Sign(accounts.TextHash([]byte(text)), key)
	if err != nil {
		panic(err) // only for a key that is not on the curve
	}
	signature[crypto.RecoveryIDOffset] += recoveryIDBase
	return signature
}

func isSignedBy(signer common.Address, text string, signature []byte) bool {
	if len(signature) != crypto.SignatureLength {
		return false
	}
	normalized := [crypto.SignatureLength]byte(signature)
	if normalized[crypto.RecoveryIDOffset] >= recoveryIDBase {
		normalized[crypto.RecoveryIDOffset] -= recoveryIDBase
	}
	key, err := crypto.SigToPub(accounts.TextHash([]byte(text)), normalized[:])
	return err == nil && crypto.PubkeyToAddress(*key) == signer
}
