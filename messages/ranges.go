package messages

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// BlockRange is an inclusive range of block numbers. It is empty if To is below From.
type BlockRange struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// Size returns the number of blocks in the range.
func (r BlockRange) Size() uint64 {
	if r.To < r.From {
		return 0
	}
	return r.To - r.From + 1
}

// Contains reports whether block lies in the range.
func (r BlockRange) Contains(block uint64) bool { return r.From <= block && block <= r.To }

// Intersect returns the blocks that lie in both ranges.
func (r BlockRange) Intersect(other BlockRange) BlockRange {
	return BlockRange{From: max(r.From, other.From), To: min(r.To, other.To)}
}

// Newest returns the last count blocks of a range that is not empty. count must be at least 1.
func (r BlockRange) Newest(count uint64) BlockRange {
	return BlockRange{From: r.To - min(count, r.Size()) + 1, To: r.To}
}

func (r BlockRange) String() string { return fmt.Sprintf("%d to %d", r.From, r.To) }

// RangeSet is a set of blocks, as ascending ranges that are neither empty, overlapping nor adjacent. Its methods never
// modify their receiver.
type RangeSet []BlockRange

// NewRangeSet returns the union of ranges, which may be in any order.
func NewRangeSet(ranges ...BlockRange) (set RangeSet) {
	compareStarts := func(a, b BlockRange) int { return cmp.Compare(a.From, b.From) }
	for _, r := range slices.SortedFunc(slices.Values(ranges), compareStarts) {
		switch lastIndex := len(set) - 1; {
		case r.Size() == 0:
		case lastIndex >= 0 && r.From <= set[lastIndex].To+1:
			set[lastIndex].To = max(set[lastIndex].To, r.To)
		default:
			set = append(set, r)
		}
	}
	return set
}

// Union returns the set with ranges added.
func (s RangeSet) Union(ranges ...BlockRange) RangeSet {
	return NewRangeSet(slices.Concat(s, ranges)...)
}

// Subtract returns the blocks of s that are not in removed.
func (s RangeSet) Subtract(removed RangeSet) (difference RangeSet) {
	for _, r := range s {
		for len(removed) > 0 && removed[0].To < r.From {
			removed = removed[1:]
		}
		for _, removedRange := range removed {
			if removedRange.From > r.To {
				break
			}
			if removedRange.From > r.From {
				difference = append(difference, BlockRange{From: r.From, To: removedRange.From - 1})
			}
			r.From = removedRange.To + 1
		}
		if r.Size() > 0 {
			difference = append(difference, r)
		}
	}
	return difference
}

// Intersect returns the blocks of s that lie within bounds.
func (s RangeSet) Intersect(bounds BlockRange) (intersection RangeSet) {
	for _, r := range s {
		if overlap := r.Intersect(bounds); overlap.Size() > 0 {
			intersection = append(intersection, overlap)
		}
	}
	return intersection
}

// Contains reports whether block is in the set.
func (s RangeSet) Contains(block uint64) bool {
	return slices.ContainsFunc(s, func(r BlockRange) bool { return r.Contains(block) })
}

// Size returns the number of blocks in the set.
func (s RangeSet) Size() (blockCount uint64) {
	for _, r := range s {
		blockCount += r.Size()
	}
	return blockCount
}

// maxPrintedRanges bounds the text of a RangeSet.
const maxPrintedRanges = 3

// String lists the oldest ranges, and counts the others.
func (s RangeSet) String() string {
	var parts []string
	for _, r := range s[:min(len(s), maxPrintedRanges)] {
		parts = append(parts, r.String())
	}
	if omitted := len(s) - maxPrintedRanges; omitted > 0 {
		parts = append(parts, fmt.Sprintf("and %d more ranges", omitted))
	}
	return strings.Join(parts, ", ")
}
