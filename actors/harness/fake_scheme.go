package harness

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// fakeScheme has the algebra of BLS and none of its security: a signature is key × hash modulo 2⁶⁴, and the public key
// is the secret key. Aggregates verify, and one invalid signature invalidates an aggregate, at 1/10,000 of the cost.
type fakeScheme struct{}

// fakeSigner is a secret key of fakeScheme.
type fakeSigner uint64

// valueOffset is the byte offset of the value in a key, digest or signature: after the flags, and inside the compressed
// form.
const valueOffset = 8

func decodeValue(point []byte) uint64 { return binary.BigEndian.Uint64(point[valueOffset:]) }

func encodeSignature(value uint64) xita.Signature {
	signature := make(xita.Signature, xita.UncompressedSize)
	binary.BigEndian.PutUint64(signature[valueOffset:], value)
	return signature
}

func (s fakeSigner) PublicKey() xita.PublicKey { return xita.PublicKey(encodeSignature(uint64(s))) }

func (s fakeSigner) Sign(digest bls.Digest) xita.Signature {
	return encodeSignature(uint64(s) * decodeValue(digest[:]))
}

func (fakeScheme) Hash(payload []byte) bls.Digest {
	hash := sha256.Sum256(payload)
	return bls.Digest(encodeSignature(decodeValue(hash[:]) | 1))
}

func (fakeScheme) EncodeKeyEIP2537(key xita.PublicKey) (keyEIP2537 [128]byte, _ error) {
	copy(keyEIP2537[:], key[:])
	return keyEIP2537, nil
}

func (fakeScheme) Verify(inputs []bls.VerifyInput) []xita.Signature {
	aggregates := make([]xita.Signature, len(inputs))
	for i, input := range inputs {
		var key, sum uint64
		isWellFormed := len(input.Keys) > 0 && decodeValue(input.Digest[:]) != 0
		for _, k := range input.Keys {
			key += decodeValue(k[:])
		}
		for _, signature := range input.Signatures {
			isWellFormed = isWellFormed &&
				(len(signature) == xita.CompressedSize || len(signature) == xita.UncompressedSize)
			if isWellFormed {
				sum += decodeValue(signature)
			}
		}
		if isWellFormed && sum == key*decodeValue(input.Digest[:]) {
			aggregates[i] = encodeSignature(sum)
		}
	}
	return aggregates
}

func (w *world) newSigner(name string) bls.Signer {
	secret := hashName(name + " key")
	if w.setup.usesRealBLS {
		return bls.GenerateKey(secret[:])
	}
	return fakeSigner(decodeValue(secret[:]))
}
