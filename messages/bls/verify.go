package bls

import (
	"crypto/rand"

	blst "github.com/supranational/blst/bindings/go"

	"github.com/trestle/trestle/messages/xita"
)

// weightBits is the width of the random weights: a batch with an invalid input passes with probability 2^-64.
const weightBits = 64

var negatedGenerator = *new(blst.P1).Sub(blst.P1Generator()).ToAffine()

// equation is an input whose points are finite and in their groups. It holds if e(key, hash) = e(generator, signature).
type equation struct {
	inputIndex int
	key        *blst.P1Affine
	hash       blst.P2Affine
	signature  *blst.P2Affine
	weight     [weightBits / 8]byte
}

func (s *scheme) Verify(inputs []VerifyInput) []xita.Signature {
	equations := make([]*equation, 0, len(inputs))
	for i := range inputs {
		input := &inputs[i]
		e := &equation{inputIndex: i, key: s.sumKeys(input.Keys), signature: sumSignatures(input.Signatures)}
		if e.key != nil && e.signature != nil && decodeG2(&e.hash, input.Digest[:]) {
			equations = append(equations, e)
		}
	}
	sums := make([]xita.Signature, len(inputs))
	for _, e := range filterValid(equations) {
		sums[e.inputIndex] = e.signature.Serialize()
	}
	return sums
}

// filterValid returns the equations that hold.
func filterValid(equations []*equation) []*equation {
	switch len(equations) {
	case 0:
		return nil
	case 1:
		e := equations[0]
		product := computePairing(blst.P1Affines{negatedGenerator, *e.key}, blst.P2Affines{*e.signature, e.hash})
		return bisect(equations, product, blst.Fp12One())
	}
	// SECURITY: without unpredictable weights, two invalid signatures could cancel each other.
	for _, e := range equations {
		_, _ = rand.Read(e.weight[:]) // never fails
	}
	return bisect(equations, computeResidue(equations), blst.Fp12One())
}

// bisect returns those of equations that hold, given that their residue is numerator/denominator. The residue of a list
// is the product of its halves' residues, so each split computes one half and derives the other by division.
func bisect(equations []*equation, numerator, denominator blst.Fp12) []*equation {
	if numerator.Equals(&denominator) {
		return equations
	}
	if len(equations) == 1 {
		return nil
	}
	half := len(equations) / 2
	left, right := equations[:half:half], equations[half:]
	leftResidue := computeResidue(left)
	denominator.MulAssign(&leftResidue)
	return append(bisect(left, leftResidue, blst.Fp12One()), bisect(right, numerator, denominator)...)
}

// computeResidue returns the product of (e(key, hash) / e(generator, signature))^weight, which is one if all equations
// hold. Equations with the same key (a stable quorum) or the same hash (the votes of one message) share a Miller loop.
func computeResidue(equations []*equation) blst.Fp12 {
	g1 := blst.P1Affines{negatedGenerator}
	g2 := blst.P2Affines{sumWeightedG2(equations, func(e *equation) blst.P2Affine { return *e.signature })}
	var ungrouped []*equation
	for key, group := range groupBy(equations, func(e *equation) blst.P1Affine { return *e.key }) {
		if len(group) == 1 {
			ungrouped = append(ungrouped, group[0])
			continue
		}
		g1 = append(g1, key)
		g2 = append(g2, sumWeightedG2(group, func(e *equation) blst.P2Affine { return e.hash }))
	}
	for hash, group := range groupBy(ungrouped, func(e *equation) blst.P2Affine { return e.hash }) {
		g1, g2 = append(g1, sumWeightedKeys(group)), append(g2, hash)
	}
	return computePairing(g1, g2)
}

func computePairing(g1 blst.P1Affines, g2 blst.P2Affines) blst.Fp12 {
	product := blst.Fp12MillerLoopN(g2, g1)
	product.FinalExp()
	return *product
}

func sumWeightedG2(equations []*equation, point func(*equation) blst.P2Affine) blst.P2Affine {
	points, weights := collectTerms(equations, point)
	return *blst.P2AffinesMult(points, weights, weightBits).ToAffine()
}

func sumWeightedKeys(equations []*equation) blst.P1Affine {
	points, weights := collectTerms(equations, func(e *equation) blst.P1Affine { return *e.key })
	return *blst.P1AffinesMult(points, weights, weightBits).ToAffine()
}

func collectTerms[P blst.P1Affine | blst.P2Affine](equations []*equation, point func(*equation) P) ([]P, []byte) {
	points, weights := make([]P, len(equations)), make([]byte, 0, len(equations)*weightBits/8)
	for i, e := range equations {
		points[i], weights = point(e), append(weights, e.weight[:]...)
	}
	return points, weights
}

func groupBy[K comparable](equations []*equation, key func(*equation) K) map[K][]*equation {
	groups := map[K][]*equation{}
	for _, e := range equations {
		k := key(e)
		groups[k] = append(groups[k], e)
	}
	return groups
}
