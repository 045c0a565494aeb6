package bls

import (
	blst "github.com/supranational/blst/bindings/go"

	"github.com/trestle/trestle/messages/xita"
)

// IsOnCurve reports whether signature is a finite point of the curve. Only then does the verification result of its
// compressed form hold for the uncompressed one.
func IsOnCurve(signature xita.Signature) bool { return decodeG2(new(blst.P2Affine), signature) }
