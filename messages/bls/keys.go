package bls

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	blst "github.com/supranational/blst/bindings/go"

	"github.com/trestle/trestle/messages/xita"
)

const minSeedSize = 32

// SecretKey is a Signer. Printing, logging or marshalling it never reveals the scalar.
type SecretKey struct {
	scalar func() *blst.SecretKey // a closure, which reflection cannot inspect
	public xita.PublicKey
}

// ParseSecretKey reads a 32-byte big-endian scalar.
func ParseSecretKey(raw []byte) (SecretKey, error) {
	scalar := new(blst.SecretKey).Deserialize(raw)
	if scalar == nil {
		return SecretKey{}, errors.New(
			"a BLS secret key is 32 big-endian bytes, above zero and below the group's order")
	}
	return newSecretKey(scalar), nil
}

// GenerateKey derives a key by the IETF's KeyGen. A real key needs a seed of 32 random bytes; a shorter one, as tests
// use, is padded with zeros.
func GenerateKey(seed []byte) SecretKey {
	return newSecretKey(blst.KeyGen(common.RightPadBytes(seed, minSeedSize)))
}

func newSecretKey(scalar *blst.SecretKey) SecretKey {
	return SecretKey{
		scalar: func() *blst.SecretKey { return scalar },
		public: xita.PublicKey(new(blst.P1Affine).From(scalar).Compress()),
	}
}

// Bytes returns what ParseSecretKey reads.
func (k SecretKey) Bytes() []byte { return k.scalar().Serialize() }

// PublicKey implements Signer.
func (k SecretKey) PublicKey() xita.PublicKey { return k.public }

// Sign implements Signer. It returns nil if digest is not a curve point, as with the zero value.
func (k SecretKey) Sign(digest Digest) xita.Signature {
	var hash blst.P2Affine
	if !decodeG2(&hash, digest[:]) {
		return nil
	}
	var point blst.P2
	point.FromAffine(&hash)
	// For a full-width scalar this is the constant-time multiplication that blst's own signing uses.
	return point.MultAssign(k.scalar()).Serialize()
}

// Format implements fmt.Formatter for every verb.
func (SecretKey) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "[redacted]") }

func (*scheme) EncodeKeyEIP2537(key xita.PublicKey) ([128]byte, error) { return EncodeKeyEIP2537(key) }

// EncodeKeyEIP2537 validates a public key and returns its EIP-2537 form.
func EncodeKeyEIP2537(key xita.PublicKey) ([128]byte, error) {
	point := decodeKey(key)
	if point == nil {
		return [128]byte{}, fmt.Errorf("%s is not a BLS public key", key)
	}
	xy := point.Serialize()
	return [128]byte(slices.Concat(common.LeftPadBytes(xy[:48], 64), common.LeftPadBytes(xy[48:], 64))), nil
}
