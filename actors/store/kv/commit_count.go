package kv

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble reads a log or a manifest up to its first invalid record and treats the rest as a torn write, so corruption
// can lose acknowledged commits without an error. Three numbers detect that. Each commit sets lastKey to its sequence
// number and adds one to countKey: they differ if a commit is lost from the middle. The commit count, a separate file,
// is written after each commit is synced: it may be below lastKey, but is above it only if commits are lost from the
// end.
const (
	countKey   = "c"
	lastKey    = "l"
	dataPrefix = 'r' // the prefix of every caller's key

	commitCountFile = "COMMITS"
	commitCountSize = 12

	commitCountCreating  uint64 = 0 // no caller has written yet
	commitCountRestoring uint64 = math.MaxUint64
)

func encodeUint64(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func encodeCommitCount(commits uint64) []byte {
	return binary.BigEndian.AppendUint32(encodeUint64(commits), crc32.ChecksumIEEE(encodeUint64(commits)))
}

func (d directory) readCommitCount() (uint64, error) {
	file, err := d.fs.Open(d.joinPath(commitCountFile))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	commitCount, err := io.ReadAll(io.LimitReader(file, commitCountSize+1))
	if err != nil {
		return 0, err
	}
	if len(commitCount) != commitCountSize ||
		string(commitCount) != string(encodeCommitCount(binary.BigEndian.Uint64(commitCount))) {
		return 0, errors.New("the file " + commitCountFile + " fails its checksum")
	}
	return binary.BigEndian.Uint64(commitCount), nil
}

// replaceCommitCount writes the commit count atomically and durably.
func (d directory) replaceCommitCount(commits uint64) error {
	if err := d.writeScratch(encodeCommitCount(commits)); err != nil {
		return err
	}
	if err := d.fs.Rename(d.joinPath(scratchFile), d.joinPath(commitCountFile)); err != nil {
		return err
	}
	return syncFile(d.fs.OpenDir(d.path))
}

func syncFile(file vfs.File, err error) error {
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// verifyCommitCount returns the sequence number of the last commit. It fails if a commit is missing, or if db has fewer
// than acknowledged.
func verifyCommitCount(db *pebble.DB, acknowledged uint64) (uint64, error) {
	var count, last counterMerger
	for key, counter := range map[string]*counterMerger{countKey: &count, lastKey: &last} {
		value, closer, err := db.Get([]byte(key))
		if err == nil {
			err = errors.Join(counter.MergeNewer(value), closer.Close())
		}
		if err != nil && !errors.Is(err, pebble.ErrNotFound) {
			return 0, err
		}
	}
	if expected := max(acknowledged, uint64(last)); uint64(count) != expected {
		return 0, fmt.Errorf("it holds %d of %d commits, so a log or the manifest is missing, truncated or altered",
			count, expected)
	}
	return uint64(last), nil
}

// counterMerger is the pebble.ValueMerger of countKey.
type counterMerger uint64

var sumMerger = &pebble.Merger{Name: "trestle.sum", Merge: func(_, value []byte) (pebble.ValueMerger, error) {
	m := new(counterMerger)
	return m, m.MergeNewer(value)
}}

func (m *counterMerger) MergeNewer(value []byte) error {
	if len(value) != 8 {
		return fmt.Errorf("commit counter has %d bytes, expected 8", len(value))
	}
	*m += counterMerger(binary.BigEndian.Uint64(value))
	return nil
}

func (m *counterMerger) MergeOlder(value []byte) error { return m.MergeNewer(value) }

func (m *counterMerger) Finish(bool) ([]byte, io.Closer, error) {
	return encodeUint64(uint64(*m)), nil, nil
}
