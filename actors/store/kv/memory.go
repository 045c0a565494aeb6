package kv

import (
	"bytes"
	"slices"
	"sync"
)

// Memory is a deterministic DB for simulations. Its zero value is empty and ready.
type Memory struct {
	mu      sync.RWMutex
	entries []*Op // sorted by key; an entry never changes, so a scan may hold on to it
}

// Get implements DB.
func (m *Memory) Get(key []byte) ([]byte, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if i, found := m.search(key); found {
		return clone(m.entries[i].Value), nil
	}
	return nil, nil
}

// Scan implements DB.
func (m *Memory) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	m.mu.RLock()
	view := slices.Clone(m.listEntriesInRange(from, to))
	m.mu.RUnlock()
	for _, entry := range view {
		if !visit(entry.Key, entry.Value) {
			break
		}
	}
	return nil
}

// Last implements DB.
func (m *Memory) Last(from, to []byte) (key, value []byte, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	entries := m.listEntriesInRange(from, to)
	if len(entries) == 0 {
		return nil, nil, nil
	}
	last := entries[len(entries)-1]
	return clone(last.Key), clone(last.Value), nil
}

// Commit implements DB.
func (m *Memory) Commit(ops []Op) error {
	if err := checkOps(ops); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, op := range ops {
		i, found := m.search(op.Key)
		switch {
		case op.Value != nil && found:
			m.entries[i] = &Op{m.entries[i].Key, clone(op.Value)}
		case op.Value != nil:
			m.entries = slices.Insert(m.entries, i, &Op{clone(op.Key), clone(op.Value)})
		case found:
			m.entries = slices.Delete(m.entries, i, i+1)
		}
	}
	return nil
}

func (m *Memory) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(m.entries, key, func(e *Op, key []byte) int { return bytes.Compare(e.Key, key) })
}

func (m *Memory) listEntriesInRange(from, to []byte) []*Op {
	start, _ := m.search(from)
	end := len(m.entries)
	if to != nil {
		end, _ = m.search(to)
	}
	return m.entries[start:max(start, end)]
}
