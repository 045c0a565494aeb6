package bls

import (
	"crypto/sha256"

	blst "github.com/supranational/blst/bindings/go"

	"github.com/trestle/trestle/messages/xita"
)

const (
	flagCompressed = 0x80
	flagInfinity   = 0x40
)

// decodeKey returns a finite point of G1, or nil.
func decodeKey(key xita.PublicKey) *blst.P1Affine {
	point := new(blst.P1Affine).Uncompress(key[:])
	if point == nil || !point.KeyValidate() {
		return nil
	}
	return point
}

// decodeG2 reads a finite point of the curve, in either form. It may lie outside the subgroup.
func decodeG2(point *blst.P2Affine, raw []byte) bool {
	switch {
	case len(raw) == 0 || raw[0]&flagInfinity != 0:
		return false
	case raw[0]&flagCompressed != 0: // Deserialize would also accept this, and ignore the second half of 192 bytes
		return point.Uncompress(raw) != nil
	default:
		return point.Deserialize(raw) != nil
	}
}

// sumSignatures returns the sum of signatures if that is a finite point of G2, and otherwise nil. Only the sum is used,
// so only the sum gets a subgroup check.
func sumSignatures(signatures []xita.Signature) *blst.P2Affine {
	if len(signatures) == 0 {
		return nil
	}
	points := make(blst.P2Affines, len(signatures))
	for i, signature := range signatures {
		if !decodeG2(&points[i], signature) {
			return nil
		}
	}
	sum := points.Add().ToAffine()
	if !sum.SigValidate(true) {
		return nil
	}
	return sum
}

// sumKeys returns a finite point of G1, or nil. The point is shared and must not be changed.
func (s *scheme) sumKeys(keys []xita.PublicKey) *blst.P1Affine {
	id := hashKeyList(keys)
	if sum, ok := s.keySums.Get(id); ok {
		return sum
	}
	var total blst.P1
	for _, key := range keys {
		point, ok := s.keys.Get(key)
		if !ok {
			point = decodeKey(key)
			if point == nil {
				return nil
			}
			s.keys.Add(key, point)
		}
		total.AddAssign(point)
	}
	sum := total.ToAffine()
	if *sum == (blst.P1Affine{}) { // infinity
		return nil
	}
	s.keySums.Add(id, sum)
	return sum
}

func hashKeyList(keys []xita.PublicKey) keyListHash {
	hash := sha256.New()
	for i := range keys {
		hash.Write(keys[i][:])
	}
	return keyListHash(hash.Sum(nil))
}
