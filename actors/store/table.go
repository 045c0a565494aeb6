package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/messages/xita"
)

// Batch collects writes for one Commit. The zero value is empty.
type Batch struct {
	ops            []kv.Op
	historyUpdates []historyUpdate
	err            error
}

// table stores values of type T under the keys that start with prefix.
type table[T any] struct {
	prefix byte
	// category is the table's name in usage reports. Tables may share one.
	category string
	// recordType is the type whose RLP encoding is on disk.
	recordType reflect.Type
	marshal    func(T) ([]byte, error)
	unmarshal  func([]byte) (T, error)
}

// untypedTable is the part of a table that does not depend on its value type.
type untypedTable interface {
	describe() (category string, recordType reflect.Type)
	measure(*Store) (Usage, error)
	verify(*Store) error
}

// tablesByPrefix holds every table. It is complete after package initialization.
var tablesByPrefix = map[byte]untypedTable{}

// newTable registers a table whose values are stored as records of type R. It panics if prefix is taken.
func newTable[T, R any](prefix byte, category string, toRecord func(T) R, toValue func(R) T) table[T] {
	if tablesByPrefix[prefix] != nil {
		panic(fmt.Sprintf("store: duplicate table prefix %q", prefix))
	}
	t := table[T]{
		prefix:     prefix,
		category:   category,
		recordType: reflect.TypeFor[R](),
		marshal:    func(value T) ([]byte, error) { return rlp.EncodeToBytes(new(toRecord(value))) },
		unmarshal: func(data []byte) (value T, err error) {
			var record R
			if err := rlp.DecodeBytes(data, &record); err != nil {
				return value, err
			}
			return toValue(record), nil
		},
	}
	tablesByPrefix[prefix] = t
	return t
}

// newPlainTable registers a table whose value type is also its record type.
func newPlainTable[T any](prefix byte, category string) table[T] {
	identity := func(value T) T { return value }
	return newTable(prefix, category, identity, identity)
}

// DecodeOp returns the value that op writes, for code that observes raw commits. T must be the value type of the table
// that op.Key belongs to, and op must not be a deletion.
func DecodeOp[T any](op kv.Op) (value T, err error) {
	t, ok := tablesByPrefix[op.Key[0]].(table[T])
	if !ok {
		return value, fmt.Errorf("key %x is not in a table of %T", op.Key, value)
	}
	return t.decode(op.Key[1:], op.Value)
}

func (t table[T]) describe() (string, reflect.Type) { return t.category, t.recordType }

func (t table[T]) prefixKey(key []byte) []byte { return append([]byte{t.prefix}, key...) }

func (t table[T]) put(b *Batch, key []byte, value T) {
	data, err := t.marshal(value)
	b.err = errors.Join(b.err, err)
	b.ops = append(b.ops, kv.Op{Key: t.prefixKey(key), Value: data})
}

func (t table[T]) delete(b *Batch, key []byte) { b.ops = append(b.ops, kv.Op{Key: t.prefixKey(key)}) }

// errUndecodable is wrapped by the error for a record that was read and cannot be decoded.
var errUndecodable = errors.New("damaged")

func (t table[T]) decode(key, data []byte) (T, error) {
	value, err := t.unmarshal(data)
	if err != nil {
		err = fmt.Errorf("the store's record %x in %s is %w: restore a backup: %w",
			key, t.category, errUndecodable, err)
	}
	return value, err
}

func (t table[T]) get(s *Store, key []byte) (value T, found bool, err error) {
	data, err := s.db.Get(t.prefixKey(key))
	if err != nil || data == nil {
		return value, false, err
	}
	value, err = t.decode(key, data)
	return value, err == nil, err
}

// scan visits the entries whose keys start with keyPrefix and are not below from, until visit returns false. The key
// passed to visit is valid only during the call.
func (t table[T]) scan(s *Store, keyPrefix, from []byte, visit func(key []byte, value T) bool) error {
	if from == nil {
		from = keyPrefix
	}
	var decodeErr error
	err := s.db.Scan(t.prefixKey(from), t.upperBound(keyPrefix), func(key, data []byte) bool {
		var value T
		value, decodeErr = t.decode(key[1:], data)
		return decodeErr == nil && visit(key[1:], value)
	})
	return errors.Join(err, decodeErr)
}

func (t table[T]) visit(s *Store, keyPrefix []byte, visit func(T) bool) error {
	return t.scan(s, keyPrefix, nil, func(_ []byte, value T) bool { return visit(value) })
}

func (t table[T]) list(s *Store, keyPrefix []byte) (values []T, err error) {
	err = t.visit(s, keyPrefix, func(value T) bool {
		values = append(values, value)
		return true
	})
	return values, err
}

// rewrite adds to b every entry of the table, encoded in the current format.
func (t table[T]) rewrite(s *Store, b *Batch) error {
	return t.scan(s, nil, nil, func(key []byte, value T) bool {
		t.put(b, key, value)
		return true
	})
}

// upperBound returns the first database key above all of the table's keys that start with keyPrefix. No table has the
// prefix 0xff, so there always is one.
func (t table[T]) upperBound(keyPrefix []byte) []byte {
	bound := t.prefixKey(keyPrefix)
	for bound[len(bound)-1] == 0xff {
		bound = bound[:len(bound)-1]
	}
	bound[len(bound)-1]++
	return bound
}

func encodeDomainKey(domain uint32) []byte { return binary.BigEndian.AppendUint32(nil, domain) }

func encodeRouteKey(route xita.RouteKey) []byte {
	return append(binary.BigEndian.AppendUint32(encodeDomainKey(route.Source), route.Destination), route.ID[:]...)
}

func encodeMessageKey(route xita.RouteKey, messageID common.Hash) []byte {
	return append(encodeRouteKey(route), messageID[:]...)
}
