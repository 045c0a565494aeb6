package xita

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// The sizes of a signature's forms.
const (
	CompressedSize   = 96
	UncompressedSize = 192
	EIP2537Size      = 256
)

const (
	coordinateSize = 48
	// EIP-2537 pads each coordinate with leading zeros.
	paddedSize = 64

	flagCompressed = 0x80
	flagLargerY    = 0x20
)

var (
	modulus = common.FromHex(
		"1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab")
	halfModulus = new(big.Int).Rsh(new(big.Int).SetBytes(modulus), 1).Bytes()

	// zcashIndex maps EIP-2537's order of coordinates (c0 first) to ZCash's (c1 first), and back.
	zcashIndex = [4]int{1, 0, 3, 2}
)

// Compressed returns the 96-byte form of a signature in either form, and nil for any other length.
func (s Signature) Compressed() Signature {
	switch len(s) {
	case CompressedSize:
		return s
	case UncompressedSize:
		x := slices.Clone(s[:CompressedSize])
		x[0] |= flagCompressed
		y := s.getCoordinate(2)
		if isZero(y) {
			y = s.getCoordinate(3)
		}
		if isLargerY(y) {
			x[0] |= flagLargerY
		}
		return x
	}
	return nil
}

// EIP2537 returns the 256-byte form of an uncompressed signature, and nil for any other length.
func (s Signature) EIP2537() []byte {
	if len(s) != UncompressedSize {
		return nil
	}
	out := make([]byte, EIP2537Size)
	for i, index := range zcashIndex {
		copy(out[(i+1)*paddedSize-coordinateSize:], s.getCoordinate(index))
	}
	return out
}

// EncodeAs returns an uncompressed signature in format, the encoding that a chain's verifier accepts.
func (s Signature) EncodeAs(format Format) []byte {
	if format == FormatCompressed {
		return s.Compressed()
	}
	return s.EIP2537()
}

// SignatureFromEIP2537 returns the uncompressed form of padded. It does not check that the point is in the group;
// verification does.
func SignatureFromEIP2537(padded []byte) (Signature, error) {
	if len(padded) != EIP2537Size {
		return nil, fmt.Errorf("an EIP-2537 signature has %d bytes, not %d", EIP2537Size, len(padded))
	}
	if isZero(padded) {
		return nil, errors.New("the signature is the point at infinity")
	}
	s := make(Signature, UncompressedSize)
	for i, index := range zcashIndex {
		value, ok := unpadCoordinate(padded[i*paddedSize : (i+1)*paddedSize])
		if !ok {
			return nil, errors.New("a coordinate of the EIP-2537 signature is outside the field")
		}
		copy(s.getCoordinate(index), value)
	}
	return s, nil
}

func (s Signature) getCoordinate(i int) []byte { return s[i*coordinateSize : (i+1)*coordinateSize] }

// checkKeyFormsMatch checks that key and keyEIP2537 are the same finite point. The curve check is needed because an x
// and a sign determine y only on the curve.
func checkKeyFormsMatch(key PublicKey, keyEIP2537 [128]byte) error {
	x, isXInField := unpadCoordinate(keyEIP2537[:paddedSize])
	y, isYInField := unpadCoordinate(keyEIP2537[paddedSize:])
	compressed := PublicKey(x)
	compressed[0] |= flagCompressed
	if isLargerY(y) {
		compressed[0] |= flagLargerY
	}
	if !isXInField || !isYInField || compressed != key || !isOnCurve(x, y) {
		return errors.New("the compressed and the EIP-2537 key are not the same point")
	}
	return nil
}

// isOnCurve reports whether y² = x³ + 4.
func isOnCurve(x, y []byte) bool {
	p := new(big.Int).SetBytes(modulus)
	left, right := new(big.Int).SetBytes(y), new(big.Int).SetBytes(x)
	left.Exp(left, big.NewInt(2), p)
	right.Exp(right, big.NewInt(3), p).Add(right, big.NewInt(4)).Mod(right, p)
	return left.Cmp(right) == 0
}

func unpadCoordinate(padded []byte) (value []byte, isInField bool) {
	padding, value := padded[:paddedSize-coordinateSize], padded[paddedSize-coordinateSize:]
	return value, isZero(padding) && bytes.Compare(value, modulus) < 0
}

func isLargerY(y []byte) bool { return bytes.Compare(y, halfModulus) > 0 }

func isZero(b []byte) bool { return len(bytes.TrimLeft(b, "\x00")) == 0 }
