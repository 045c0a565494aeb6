package kv

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A dump is dumpMagic; then each record in order, as the lengths of its key and value (4 bytes each, big-endian), the
// key and the value; then two zero lengths; then the SHA-256 of all that.
const (
	dumpMagic        = "trestle dump 1\n"
	restoreBatchSize = 512 << 10
)

// ErrBadDump means that a backup failed its format or checksum check.
var ErrBadDump = errors.New("the backup is truncated, altered, or not a backup of this version of Trestle")

// Dump streams one consistent state of db, while commits go on, and returns the number of records.
func Dump(db DB, w io.Writer) (records int, err error) {
	hash := sha256.New()
	out := bufio.NewWriter(io.MultiWriter(w, hash)) // Flush returns the first error of any write.
	writeRecord := func(key, value []byte) bool {
		_, _ = out.Write(encodeUint64(uint64(len(key))<<32 | uint64(len(value))))
		_, _ = out.Write(key)
		_, err := out.Write(value)
		return err == nil
	}
	_, _ = out.WriteString(dumpMagic)
	err = db.Scan(nil, nil, func(key, value []byte) bool {
		records++
		return writeRecord(key, value)
	})
	if err != nil {
		return 0, err
	}
	writeRecord(nil, nil)
	if err := out.Flush(); err != nil {
		return 0, err
	}
	_, err = w.Write(hash.Sum(nil))
	return records, err
}

// Restore builds a store from a dump, in a directory that holds none, and returns the number of records. The store
// cannot be opened unless the whole dump was read and matched its checksum.
func Restore(dir string, r io.Reader, o Options) (records int, err error) {
	p, err := lockStore(dir, o)
	if err != nil {
		return 0, err
	}
	defer p.lock.Close()
	if names, err := p.dir.listFiles(); err != nil {
		return 0, p.dir.newReadError(err)
	} else if len(names) > 0 {
		return 0, fmt.Errorf("%s already holds a store, which is never overwritten; move it aside first", dir)
	}
	p.isRestoring = true
	err = p.create(commitCountRestoring)
	if err == nil {
		records, err = readDump(r, func(ops []Op) error { return p.commit([]commitRequest{{ops: ops}}) })
	}
	if p.current != nil {
		err = cmp.Or(err, p.current.closeAfterPredecessors())
	}
	if err == nil {
		err = p.dir.replaceCommitCount(p.current.commits)
	} else if p.dir.removeFiles() == nil {
		_ = p.dir.fs.Remove(p.dir.joinPath(commitCountFile)) // If it stays, it marks an unfinished restore.
	}
	return records, err
}

// CheckDump reads a dump to its end, and returns the number of records if it matches its checksum.
func CheckDump(r io.Reader) (records int, err error) {
	return readDump(r, func([]Op) error { return nil })
}

// readDump passes the records of r to load in batches.
//
// SECURITY: the records are unverified until readDump returns nil, because the checksum comes last.
func readDump(r io.Reader, load func([]Op) error) (records int, err error) {
	buffered, hash := bufio.NewReader(r), sha256.New()
	readField := func(size int) []byte {
		if err != nil {
			return nil
		}
		field := make([]byte, size)
		_, err = io.ReadFull(buffered, field)
		hash.Write(field)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = ErrBadDump
		}
		return field
	}
	if string(readField(len(dumpMagic))) != dumpMagic {
		return 0, cmp.Or(err, ErrBadDump)
	}
	var batch []Op
	for size := 0; ; records++ {
		lengths := readField(8)
		if err != nil {
			return 0, err
		}
		keySize, valueSize := binary.BigEndian.Uint32(lengths), binary.BigEndian.Uint32(lengths[4:])
		if keySize > MaxKeySize || valueSize > MaxValueSize {
			return 0, ErrBadDump
		}
		if keySize == 0 {
			break
		}
		batch = append(batch, Op{readField(int(keySize)), readField(int(valueSize))})
		size += int(keySize + valueSize)
		if size >= restoreBatchSize && err == nil {
			err, batch, size = load(batch), nil, 0
		}
	}
	expected := hash.Sum(nil)
	if !bytes.Equal(readField(sha256.Size), expected) {
		return 0, cmp.Or(err, ErrBadDump)
	}
	if _, err := buffered.ReadByte(); !errors.Is(err, io.EOF) {
		return 0, cmp.Or(err, ErrBadDump)
	}
	return records, load(batch)
}
