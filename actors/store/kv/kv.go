// Package kv is the ordered key-value engine under the store: Pebble on disk, or a sorted slice in memory.
package kv

import (
	"errors"
	"fmt"
)

// Limits of one write.
const (
	MaxKeySize   = 4 << 10
	MaxValueSize = 16 << 20
)

// Op is one write. A nil Value deletes the key.
type Op struct{ Key, Value []byte }

// DB is an ordered map of byte strings, safe for concurrent use. A reader never sees a write that is not yet durable.
type DB interface {
	// Get returns a copy of a key's value, or nil if it is absent.
	Get(key []byte) ([]byte, error)
	// Scan visits [from, to) in ascending order, in one consistent view, until visit returns false. A nil to has no
	// end. The slices are valid only during the visit.
	Scan(from, to []byte, visit func(key, value []byte) bool) error
	// ScanBackward is like Scan, in descending order.
	ScanBackward(from, to []byte, visit func(key, value []byte) bool) error
	// Last returns a copy of the greatest entry of [from, to), or a nil key if there is none.
	Last(from, to []byte) (key, value []byte, err error)
	// Commit applies all of ops or none, in order, and returns once they are synced. After an error they may or may
	// not be durable.
	Commit(ops []Op) error
}

// Sentinel errors, for errors.Is.
var (
	ErrLocked   = errors.New("the store is in use by another process")
	ErrDamaged  = errors.New("the store is damaged")
	ErrMissing  = errors.New("there is no store")
	ErrReadOnly = errors.New("the store is open for reading only")
	ErrClosed   = errors.New("the store is closed")
	ErrLimit    = errors.New("a key is empty, or a key or value is over the size limit")
)

func checkOps(ops []Op) error {
	for _, op := range ops {
		if len(op.Key) == 0 || len(op.Key) > MaxKeySize || len(op.Value) > MaxValueSize {
			return fmt.Errorf("%w: key has %d bytes, value has %d", ErrLimit, len(op.Key), len(op.Value))
		}
	}
	return nil
}

// clone copies b. It never returns nil, which would mean an absent value.
func clone(b []byte) []byte { return append([]byte{}, b...) }
