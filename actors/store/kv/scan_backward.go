package kv

import (
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// ScanBackward implements DB.
func (p *Pebble) ScanBackward(from, to []byte, visit func(key, value []byte) bool) error {
	return p.read(from, to, func(_ *instance, iter *pebble.Iterator) error {
		for iter.Last(); iter.Valid(); iter.Prev() {
			value, err := iter.ValueAndErr()
			if err != nil || !visit(iter.Key()[1:], value) {
				return err
			}
		}
		return nil
	})
}

// ScanBackward implements DB.
func (m *Memory) ScanBackward(from, to []byte, visit func(key, value []byte) bool) error {
	m.mu.RLock()
	view := slices.Clone(m.listEntriesInRange(from, to))
	m.mu.RUnlock()
	for _, entry := range slices.Backward(view) {
		if !visit(entry.Key, entry.Value) {
			break
		}
	}
	return nil
}
