package store

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/messages/xita"
)

// historyKey identifies a HistoryEntry.
type historyKey struct {
	route   xita.RouteKey
	message common.Hash
}

// bytes puts the message ID first, so that an entry can be found by that ID alone.
func (k historyKey) bytes() []byte { return slices.Concat(k.message[:], encodeRouteKey(k.route)) }

// historyUpdate is a change of one entry. Commit applies it to the stored entry.
type historyUpdate struct {
	key historyKey
	// createdUnixMilli is the time of the entry's Position if it is new. If it is nil, no entry is created.
	createdUnixMilli *uint64
	// apply may add related writes to its batch. It returns false to delete the entry.
	apply func(*Batch, *HistoryEntry) bool
}

// PutHistory makes Commit call update with the entry of a message, and store the result. If there is no entry, it is
// created as first seen at unixMilli. No other commit changes the entry meanwhile. update runs in Commit's goroutine.
func (b *Batch) PutHistory(route xita.RouteKey, message common.Hash, unixMilli uint64, update func(*HistoryEntry)) {
	b.UpdateHistory(route, message, update)
	b.historyUpdates[len(b.historyUpdates)-1].createdUnixMilli = &unixMilli
}

// UpdateHistory is like PutHistory, but does nothing if the message has no entry.
func (b *Batch) UpdateHistory(route xita.RouteKey, message common.Hash, update func(*HistoryEntry)) {
	apply := func(_ *Batch, entry *HistoryEntry) bool {
		update(entry)
		return true
	}
	b.historyUpdates = append(b.historyUpdates, historyUpdate{key: historyKey{route, message}, apply: apply})
}

// entryLocks serializes the commits that change the same entry. Other commits still share their syncs.
type entryLocks struct {
	mu sync.Mutex
	// released holds, for each locked key, a channel that is closed at its release.
	released map[historyKey]chan struct{}
}

// lock acquires the keys of all updates at once, so that two callers cannot deadlock.
func (l *entryLocks) lock(updates []historyUpdate) (unlock func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		i := slices.IndexFunc(updates, func(u historyUpdate) bool { return l.released[u.key] != nil })
		if i < 0 {
			break
		}
		released := l.released[updates[i].key]
		l.mu.Unlock()
		<-released
		l.mu.Lock()
	}
	if l.released == nil {
		l.released = map[historyKey]chan struct{}{}
	}
	released := make(chan struct{})
	for _, u := range updates {
		l.released[u.key] = released
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, u := range updates {
			delete(l.released, u.key)
		}
		close(released)
	}
}

// applyHistoryUpdates adds to b the writes of its history updates. The caller must hold their locks.
func (s *Store) applyHistoryUpdates(b *Batch) error {
	var keys []historyKey
	updatesByKey := make(map[historyKey][]historyUpdate, len(b.historyUpdates))
	for _, u := range b.historyUpdates {
		if updatesByKey[u.key] == nil {
			keys = append(keys, u.key)
		}
		updatesByKey[u.key] = append(updatesByKey[u.key], u)
	}
	for _, key := range keys {
		entry, exists, err := s.LoadHistoryEntry(key.route, key.message)
		if errors.Is(err, errUndecodable) {
			exists = false // The history must not block a vote. VerifyRecords reports the record.
		} else if err != nil {
			return err
		}
		var before, after Batch
		if exists {
			before.putEntryRecords(&entry)
		}
		for _, u := range updatesByKey[key] {
			switch {
			case exists:
				exists = u.apply(b, &entry)
			case u.createdUnixMilli != nil:
				entry = HistoryEntry{Route: key.route, MessageID: key.message}
				exists = u.apply(b, &entry)
				entry.Position = NewPosition(*u.createdUnixMilli, entry.Nonce, key.route, key.message)
				// After a read error the entry is only listed later than its journal record was.
				if retry, isJournaled, _ := s.LoadRetry(key.route, key.message); isJournaled {
					entry.Position = retry.Position()
				}
			}
		}
		if exists {
			after.putEntryRecords(&entry)
		}
		b.err = cmp.Or(b.err, after.err)
		b.appendDifference(before.ops, after.ops)
	}
	return nil
}

// putEntryRecords writes entry and all its index records.
func (b *Batch) putEntryRecords(entry *HistoryEntry) {
	position, group := entry.Position[:], entry.Group().bytes()
	historyTable.put(b, position, *entry)
	messageIndex.put(b, historyKey{entry.Route, entry.MessageID}.bytes(), entry.Position)
	if entry.TxHash != (common.Hash{}) {
		transactionIndex.put(b, slices.Concat(entry.TxHash[:], position), struct{}{})
	}
	var amount []byte
	if entry.Body != nil {
		// An amount has at least one byte, and an unknown one none.
		digits := entry.Body.Amount[:]
		amount = digits[len(digits)-max(len(bytes.TrimLeft(digits, "\x00")), 1):]
		recipientIndex.put(b, slices.Concat(entry.Body.Recipient[:], group, position), amount)
	}
	groupIndex.put(b, slices.Concat(group, position), amount)
}

// appendDifference adds the writes that turn the records before into the records after.
func (b *Batch) appendDifference(before, after []kv.Op) {
	for _, old := range before {
		if !slices.ContainsFunc(after, func(op kv.Op) bool { return bytes.Equal(op.Key, old.Key) }) {
			b.ops = append(b.ops, kv.Op{Key: old.Key})
		}
	}
	for _, op := range after {
		isSame := func(old kv.Op) bool { return bytes.Equal(op.Key, old.Key) && bytes.Equal(op.Value, old.Value) }
		if !slices.ContainsFunc(before, isSame) {
			b.ops = append(b.ops, op)
		}
	}
}
