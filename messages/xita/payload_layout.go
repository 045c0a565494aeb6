package xita

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
)

// layout describes a signed payload: an ASCII tag, then packed big-endian fields.
type layout struct {
	name string
	tag  string
	size int
}

func (l layout) newWriter() writer { return append(make(writer, 0, l.size), l.tag...) }

// newReader checks the tag and size of payload, and returns a reader of its fields.
func (l layout) newReader(payload []byte) (reader, error) {
	if !bytes.HasPrefix(payload, []byte(l.tag)) {
		return nil, fmt.Errorf("a %s starts with %s", l.name, l.tag)
	}
	if len(payload) != l.size {
		return nil, fmt.Errorf("a %s has %d bytes, not %d", l.name, l.size, len(payload))
	}
	return payload[len(l.tag):], nil
}

// requireNonzero returns an error that names the first of fields that is zero.
func (l layout) requireNonzero(fields ...field) error {
	for _, f := range fields {
		if f.isZero {
			return fmt.Errorf("the %s has no %s", l.name, f.name)
		}
	}
	return nil
}

type field struct {
	name   string
	isZero bool
}

func newField[T comparable](name string, value T) field {
	var zero T
	return field{name, value == zero}
}

type writer []byte

func (w writer) uint16(n uint16) writer { return binary.BigEndian.AppendUint16(w, n) }
func (w writer) uint32(n uint32) writer { return binary.BigEndian.AppendUint32(w, n) }
func (w writer) uint64(n uint64) writer { return binary.BigEndian.AppendUint64(w, n) }
func (w writer) bytes(b []byte) writer  { return append(w, b...) }

// reader consumes bytes whose length the caller has checked.
type reader []byte

func (r *reader) readBytes(n int) []byte {
	head := (*r)[:n:n]
	*r = (*r)[n:]
	return head
}

func (r *reader) uint16() uint16          { return binary.BigEndian.Uint16(r.readBytes(2)) }
func (r *reader) uint32() uint32          { return binary.BigEndian.Uint32(r.readBytes(4)) }
func (r *reader) uint64() uint64          { return binary.BigEndian.Uint64(r.readBytes(8)) }
func (r *reader) address() common.Address { return common.Address(r.readBytes(common.AddressLength)) }
func (r *reader) hash() common.Hash       { return common.Hash(r.readBytes(common.HashLength)) }
