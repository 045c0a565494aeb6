package store

import (
	"cmp"
	"slices"

	"github.com/trestle/trestle/messages"
)

// PendingRange is a range of final blocks whose logs too few providers have served.
type PendingRange struct {
	Blocks messages.BlockRange
	// ReadBy lists the providers that have served them, sorted. It is empty for an unread range.
	ReadBy []string
}

// PendingRanges lists pending ranges in ascending order. A block that is in none has been read by enough providers. Its
// methods never modify their receiver.
type PendingRanges []PendingRange

// Select returns the blocks whose list of readers satisfies matches.
func (p PendingRanges) Select(matches func(readBy []string) bool) messages.RangeSet {
	var ranges []messages.BlockRange
	for _, pending := range p {
		if matches(pending.ReadBy) {
			ranges = append(ranges, pending.Blocks)
		}
	}
	return messages.NewRangeSet(ranges...)
}

// UnreadBlocks returns the blocks that no provider has served.
func (p PendingRanges) UnreadBlocks() messages.RangeSet {
	return p.Select(func(readBy []string) bool { return len(readBy) == 0 })
}

// Without returns the ranges with blocks removed.
func (p PendingRanges) Without(blocks messages.BlockRange) (rest PendingRanges) {
	for _, pending := range p {
		for _, part := range (messages.RangeSet{pending.Blocks}).Subtract(messages.NewRangeSet(blocks)) {
			rest = append(rest, PendingRange{Blocks: part, ReadBy: pending.ReadBy})
		}
	}
	return rest
}

// WithUnread returns the ranges in which no provider has served blocks.
func (p PendingRanges) WithUnread(blocks messages.BlockRange) PendingRanges {
	return append(p.Without(blocks), PendingRange{Blocks: blocks}).normalize()
}

// WithRead returns the ranges after provider has served blocks. A range is removed once isEnough accepts its readers.
func (p PendingRanges) WithRead(
	blocks messages.BlockRange, provider string, isEnough func([]string) bool,
) PendingRanges {
	next := p.Without(blocks)
	for _, pending := range p {
		overlap := pending.Blocks.Intersect(blocks)
		if overlap.Size() == 0 {
			continue
		}
		readBy := slices.Concat(pending.ReadBy, []string{provider})
		slices.Sort(readBy)
		readBy = slices.Compact(readBy)
		if !isEnough(readBy) {
			next = append(next, PendingRange{Blocks: overlap, ReadBy: readBy})
		}
	}
	return next.normalize()
}

// normalize sorts disjoint ranges in place, drops empty ones, and merges neighbours that have the same readers.
func (p PendingRanges) normalize() (merged PendingRanges) {
	slices.SortFunc(p, func(a, b PendingRange) int { return cmp.Compare(a.Blocks.From, b.Blocks.From) })
	for _, pending := range p {
		switch last := len(merged) - 1; {
		case pending.Blocks.Size() == 0:
		case last >= 0 && merged[last].Blocks.To+1 == pending.Blocks.From &&
			slices.Equal(merged[last].ReadBy, pending.ReadBy):
			merged[last].Blocks.To = pending.Blocks.To
		default:
			merged = append(merged, pending)
		}
	}
	return merged
}
