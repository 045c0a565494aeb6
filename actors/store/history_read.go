package store

import (
	"errors"
	"math"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

const (
	// denseScanFactor times a page's size is how many entries a query reads in order before it turns to the indexes.
	denseScanFactor = 3
	// maxSeekedRoutes is the number of routes up to which a query seeks each, rather than visiting every group.
	maxSeekedRoutes = 128
)

// HistoryQuery selects history entries.
type HistoryQuery struct {
	// From is inclusive and To exclusive. A zero To has no limit.
	From, To Position
	// Routes is nil for all routes.
	Routes map[xita.RouteKey]bool
	// Recipient is nil for all recipients.
	Recipient *common.Hash
	// MatchGroup is nil for all groups. It may read the store.
	MatchGroup func(HistoryGroup) bool
	// SkipsDelivered tells that MatchGroup accepts no group in the state HistoryDelivered.
	SkipsDelivered bool
	IsNewestFirst  bool
}

// Contains reports whether position is within the bounds of q.
func (q *HistoryQuery) Contains(position Position) bool {
	return position.Compare(q.From) >= 0 && position.Compare(q.upperBound()) < 0
}

// Compare orders two positions in the direction of q.
func (q *HistoryQuery) Compare(a, b Position) int {
	if q.IsNewestFirst {
		return b.Compare(a)
	}
	return a.Compare(b)
}

func (q *HistoryQuery) upperBound() Position {
	if q.To == (Position{}) {
		return FirstPositionAt(math.MaxUint64)
	}
	return q.To
}

func (q *HistoryQuery) matchesGroup(group HistoryGroup) bool {
	return (q.Routes == nil || q.Routes[group.Route]) && (q.MatchGroup == nil || q.MatchGroup(group))
}

func (q *HistoryQuery) matchesEntry(entry *HistoryEntry) bool {
	return (q.Recipient == nil || entry.Body != nil && entry.Body.Recipient == *q.Recipient) &&
		q.matchesGroup(entry.Group())
}

// LoadHistoryEntry returns the entry of one message on one route.
func (s *Store) LoadHistoryEntry(route xita.RouteKey, message common.Hash) (HistoryEntry, bool, error) {
	position, found, err := messageIndex.get(s, historyKey{route, message}.bytes())
	if !found {
		return HistoryEntry{}, false, err
	}
	return historyTable.get(s, position[:])
}

// FindHistoryEntries returns up to limit entries whose message ID or source transaction hash is id, oldest first.
func (s *Store) FindHistoryEntries(id common.Hash, limit int) ([]HistoryEntry, error) {
	positions, err := messageIndex.list(s, id[:])
	if err == nil && len(positions) == 0 {
		err = transactionIndex.scan(s, id[:], nil, func(key []byte, _ struct{}) bool {
			positions = append(positions, Position(key[len(id):]))
			return len(positions) < limit
		})
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(positions, Position.Compare)
	return s.loadEntries(positions[:min(limit, len(positions))], &HistoryQuery{})
}

// loadEntries returns the entries at positions that still exist and match q.
func (s *Store) loadEntries(positions []Position, q *HistoryQuery) ([]HistoryEntry, error) {
	entries := make([]HistoryEntry, 0, len(positions))
	for _, position := range positions {
		entry, found, err := historyTable.get(s, position[:])
		if err != nil {
			return nil, err
		}
		if found && q.matchesEntry(&entry) {
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// ListHistory returns the first limit entries of q, or all if there are fewer. Its cost depends on limit and on the
// number of groups, and not on the number of entries.
func (s *Store) ListHistory(q HistoryQuery, limit int) ([]HistoryEntry, error) {
	var entries []HistoryEntry
	budget, to := denseScanFactor*limit, q.upperBound()
	err := historyTable.scanRange(s, q.From[:], to[:], q.IsNewestFirst, func(_ []byte, entry HistoryEntry) bool {
		if q.matchesEntry(&entry) {
			entries = append(entries, entry)
		}
		q.skipThrough(entry.Position)
		budget--
		return len(entries) < limit && budget > 0
	})
	// An entry may leave q between the reads of its index record and of itself, so the indexes may be read again.
	for isExhausted := budget > 0; err == nil && !isExhausted && len(entries) < limit; {
		var positions []Position
		positions, err = s.selectPositions(q, limit-len(entries))
		if err != nil || len(positions) == 0 {
			break
		}
		isExhausted = len(positions) < limit-len(entries)
		var loaded []HistoryEntry
		loaded, err = s.loadEntries(positions, &q)
		entries = append(entries, loaded...)
		q.skipThrough(positions[len(positions)-1])
	}
	return entries, err
}

// skipThrough narrows q to the positions that follow position in its direction.
func (q *HistoryQuery) skipThrough(position Position) {
	if q.IsNewestFirst {
		q.To = position
	} else {
		q.From = position.Next()
	}
}

// selectPositions returns the first limit positions of q, from the indexes.
func (s *Store) selectPositions(q HistoryQuery, limit int) (selected []Position, err error) {
	err = s.visitIndex(q, func(_ HistoryGroup, position Position, _ []byte) bool {
		index, isDuplicate := slices.BinarySearchFunc(selected, position, q.Compare)
		if index < limit && !isDuplicate {
			selected = slices.Insert(selected[:min(len(selected), limit-1)], index, position)
		}
		return index < limit
	})
	return selected, err
}

// HistoryTotal counts the entries of one group, and sums their amounts.
type HistoryTotal struct {
	Group HistoryGroup
	Count uint64
	// UnknownAmountCount of them have no amount, and add nothing to Amount.
	UnknownAmountCount uint64
	Amount             *big.Int
	Oldest             Position
}

// SumHistory returns the total of each group that has an entry of q. It reads one index record per entry.
func (s *Store) SumHistory(q HistoryQuery) (totals []HistoryTotal, err error) {
	q.IsNewestFirst = false
	var addend big.Int
	err = s.visitIndex(q, func(group HistoryGroup, position Position, amount []byte) bool {
		if len(totals) == 0 || totals[len(totals)-1].Group != group {
			totals = append(totals, HistoryTotal{Group: group, Amount: new(big.Int), Oldest: position})
		}
		total := &totals[len(totals)-1]
		total.Count++
		if len(amount) == 0 {
			total.UnknownAmountCount++
		}
		total.Amount.Add(total.Amount, addend.SetBytes(amount))
		return true
	})
	return totals, err
}

// visitIndex visits the index records of q, group by group, and within a group in the direction of q. When visit
// returns false, it continues with the next group.
func (s *Store) visitIndex(q HistoryQuery, visit func(HistoryGroup, Position, []byte) bool) error {
	index, keyPrefix := groupIndex, []byte{}
	if q.Recipient != nil {
		index, keyPrefix = recipientIndex, q.Recipient[:]
	}
	to := q.upperBound()
	for _, section := range q.listSections() {
		section = slices.Concat(keyPrefix, section)
		for next := section; ; {
			var groupKey []byte
			err := index.scan(s, section, next, func(key, _ []byte) bool {
				groupKey = slices.Clone(key[:len(keyPrefix)+groupKeySize])
				return false
			})
			if err != nil {
				return err
			}
			if groupKey == nil {
				break
			}
			next = append(slices.Clip(groupKey), 0xff) // No position starts with 0xff.
			group := parseGroup(groupKey[len(keyPrefix):])
			if !q.matchesGroup(group) {
				continue
			}
			err = index.scanRange(s, slices.Concat(groupKey, q.From[:]), slices.Concat(groupKey, to[:]),
				q.IsNewestFirst, func(key, amount []byte) bool {
					return visit(group, Position(key[len(groupKey):]), amount)
				})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// listSections returns, in ascending order, the key prefixes that cover the groups of q.
func (q *HistoryQuery) listSections() (prefixes [][]byte) {
	for _, section := range []byte{undeliveredSection, deliveredSection} {
		switch {
		case section == deliveredSection && q.SkipsDelivered:
		case q.Routes == nil || len(q.Routes) > maxSeekedRoutes || q.Recipient != nil:
			prefixes = append(prefixes, []byte{section})
		default:
			for route := range q.Routes {
				prefixes = append(prefixes, append([]byte{section}, encodeRouteKey(route)...))
			}
		}
	}
	slices.SortFunc(prefixes, slices.Compare)
	return prefixes
}

// scanRange visits the entries with keys in [from, to), in descending order if isBackward, until visit returns false.
func (t table[T]) scanRange(s *Store, from, to []byte, isBackward bool, visit func(key []byte, value T) bool) error {
	scan := s.db.Scan
	if isBackward {
		scan = s.db.ScanBackward
	}
	var decodeErr error
	err := scan(t.prefixKey(from), t.prefixKey(to), func(key, data []byte) bool {
		var value T
		value, decodeErr = t.decode(key[1:], data)
		return decodeErr == nil && visit(key[1:], value)
	})
	return errors.Join(err, decodeErr)
}
