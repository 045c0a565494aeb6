package xita

import (
	"errors"
	"fmt"
	"math/big"
)

// Threshold returns the quorum size of a set of n members: two thirds, rounded up.
func Threshold(n int) int { return (2*n + 2) / 3 }

// NewBitmap returns the bitmap of the members at indexes in a validator set.
func NewBitmap(indexes []int) Bitmap {
	var bits big.Int
	for _, i := range indexes {
		bits.SetBit(&bits, i, 1)
	}
	return bits.Bytes()
}

// Indexes returns the indexes that b marks in a set of n members, in ascending order. It rejects the bitmaps that a
// validator registry rejects, but does not check the threshold.
func (b Bitmap) Indexes(n int) ([]int, error) {
	if err := b.validate(); err != nil {
		return nil, err
	}
	bits := new(big.Int).SetBytes(b)
	if bits.BitLen() > n {
		return nil, fmt.Errorf("the signer bitmap marks index %d of a set of %d", bits.BitLen()-1, n)
	}
	var indexes []int
	for i := range bits.BitLen() {
		if bits.Bit(i) == 1 {
			indexes = append(indexes, i)
		}
	}
	return indexes, nil
}

func (b Bitmap) validate() error {
	if len(b) == 0 || b[0] == 0 {
		return errors.New("the signer bitmap is empty or starts with a zero byte")
	}
	return nil
}
