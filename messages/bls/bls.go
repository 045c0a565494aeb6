// Package bls signs and verifies with BLS12-381, keys in G1 and signatures in G2, on blst.
package bls

import (
	"crypto/sha256"

	lru "github.com/hashicorp/golang-lru/v2"
	blst "github.com/supranational/blst/bindings/go"

	_ "github.com/trestle/trestle/messages/bls/cpucheck" // runs before blst's constructor
	"github.com/trestle/trestle/messages/xita"
)

const (
	cipherSuite = "BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_"

	keyCacheSize    = 1024
	keySumCacheSize = 4096
)

// Callers spread their work over the cores. blst splitting each call again would only add to its cost.
func init() { blst.SetMaxProcs(1) }

// Digest is a payload hashed to the curve. Hashing is half the cost of signing, so the digest that was signed is kept
// for verification.
//
// SECURITY: a Digest must come from Hash, never from outside the process.
type Digest [xita.UncompressedSize]byte

// VerifyInput asks whether the sum of Signatures verifies against the sum of Keys. Signatures is one aggregate or one
// signature per key, in either form.
//
// SECURITY: each key needs a proof of possession, which registered members have given.
type VerifyInput struct {
	Digest     Digest
	Keys       []xita.PublicKey
	Signatures []xita.Signature
}

// Scheme hashes and verifies. It is safe for concurrent use.
type Scheme interface {
	Hash(payload []byte) Digest
	// Verify returns, for each input, the uncompressed sum of its signatures if that verifies, and otherwise nil. A
	// valid sum does not imply that each signature is valid. A batch costs far less than separate calls, especially for
	// inputs with equal Keys.
	Verify(inputs []VerifyInput) []xita.Signature
	// EncodeKeyEIP2537 validates a public key and returns its EIP-2537 form.
	EncodeKeyEIP2537(key xita.PublicKey) ([128]byte, error)
}

// Signer holds a validator's key.
type Signer interface {
	PublicKey() xita.PublicKey
	// Sign returns an uncompressed signature, in time that does not depend on the key.
	Sign(Digest) xita.Signature
}

// keyListHash is the hash of a list of keys.
type keyListHash [sha256.Size]byte

type scheme struct {
	keys    *lru.Cache[xita.PublicKey, *blst.P1Affine]
	keySums *lru.Cache[keyListHash, *blst.P1Affine]
}

// New returns the scheme, with empty caches.
func New() Scheme {
	keys, _ := lru.New[xita.PublicKey, *blst.P1Affine](keyCacheSize) // fails only for a size below one
	keySums, _ := lru.New[keyListHash, *blst.P1Affine](keySumCacheSize)
	return &scheme{keys: keys, keySums: keySums}
}

func (*scheme) Hash(payload []byte) Digest {
	return Digest(blst.HashToG2(payload, []byte(cipherSuite)).ToAffine().Serialize())
}
