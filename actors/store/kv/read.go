package kv

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func encodeDataKey(key []byte) []byte { return append([]byte{dataPrefix}, key...) }

// read calls use with an iterator over [from, to) of the last synced state. The iterator is valid only during the call.
func (p *Pebble) read(from, to []byte, use func(*instance, *pebble.Iterator) error) error {
	bounds := pebble.IterOptions{
		LowerBound: encodeDataKey(from), UpperBound: []byte{dataPrefix + 1}, UseL6Filters: true,
	}
	if to != nil {
		bounds.UpperBound = encodeDataKey(to)
	}
	if bytes.Compare(bounds.LowerBound, bounds.UpperBound) > 0 {
		bounds.UpperBound = bounds.LowerBound
	}
	p.mu.Lock()
	inst := p.current
	if inst == nil {
		p.mu.Unlock()
		return ErrClosed
	}
	inst.readers.Add(1)
	defer inst.readers.Done()
	iter, err := inst.view.Clone(pebble.CloneOptions{IterOptions: &bounds})
	p.mu.Unlock()
	if err == nil {
		defer iter.Close()
		err = cmp.Or(use(inst, iter), iter.Error())
	}
	if err == nil {
		return nil
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		err = fmt.Errorf("%s: %w", p.dir.fs.PathBase(info.Path), err)
	}
	err = p.dir.newReadError(err)
	if errors.Is(err, ErrDamaged) {
		p.setWriteError(err)
	}
	return err
}

// Get implements DB.
func (p *Pebble) Get(key []byte) (value []byte, err error) {
	err = p.read(nil, nil, func(_ *instance, iter *pebble.Iterator) error {
		if !iter.SeekPrefixGE(encodeDataKey(key)) { // The prefix is the whole key; this seek uses the bloom filters.
			return nil
		}
		found, err := iter.ValueAndErr()
		value = clone(found)
		return err
	})
	return value, err
}

// Scan implements DB.
func (p *Pebble) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	return p.read(from, to, func(_ *instance, iter *pebble.Iterator) error {
		for iter.First(); iter.Valid(); iter.Next() {
			value, err := iter.ValueAndErr()
			if value == nil {
				value = []byte{}
			}
			if err != nil || !visit(iter.Key()[1:], value) {
				return err
			}
		}
		return nil
	})
}

// Last implements DB.
func (p *Pebble) Last(from, to []byte) (key, value []byte, err error) {
	err = p.read(from, to, func(_ *instance, iter *pebble.Iterator) error {
		if !iter.Last() {
			return nil
		}
		found, err := iter.ValueAndErr()
		key, value = clone(iter.Key()[1:]), clone(found)
		return err
	})
	return key, value, err
}

// Verify reads every record, and checks every block of every table on disk, bypassing the cache. Open has checked the
// logs.
func (p *Pebble) Verify() error {
	if err := p.Scan(nil, nil, func(_, _ []byte) bool { return true }); err != nil {
		return err
	}
	var latchedErr error
	err := p.read(nil, nil, func(inst *instance, _ *pebble.Iterator) error {
		names, err := inst.listTables()
		latchedErr = inst.latchFS.err()
		if err != nil || latchedErr != nil { // The list may name tables whose writes were dropped.
			return err
		}
		for _, name := range names {
			err := p.verifyTable(name, inst.options)
			if errors.Is(err, fs.ErrNotExist) {
				if live, listErr := inst.listTables(); listErr == nil && !slices.Contains(live, name) {
					continue // a compaction has replaced it
				}
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return nil
	})
	if writeErr := p.Err(); err == nil && errors.Is(writeErr, ErrDamaged) {
		return writeErr
	}
	if err == nil && latchedErr != nil {
		return fmt.Errorf("the tables cannot be checked now: %w", p.dir.newWriteError(latchedErr))
	}
	return err
}

func (inst *instance) listTables() (names []string, err error) {
	levels, err := inst.db.SSTables()
	for _, table := range slices.Concat(levels...) {
		names = append(names, table.BackingSSTNum.String()+".sst")
	}
	return names, err
}

func (p *Pebble) verifyTable(name string, options *pebble.Options) error {
	file, err := p.dir.fs.Open(p.dir.joinPath(name))
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		_ = file.Close() // Nothing was written.
		return err
	}
	reader, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err != nil {
		_ = readable.Close() // Nothing was written.
		return err
	}
	defer reader.Close()
	return reader.ValidateBlockChecksums()
}

// Usage is the size of a store's files and the free space of their disk, in bytes.
type Usage struct{ Store, Free uint64 }

// DiskUsage measures the store's files, and the free space of their disk.
func (p *Pebble) DiskUsage() (Usage, error) {
	names, err := p.dir.listFiles()
	if err != nil {
		return Usage{}, err
	}
	var usage Usage
	for _, name := range names {
		if info, err := p.dir.fs.Stat(p.dir.joinPath(name)); err == nil {
			usage.Store += uint64(info.Size())
		} else if !errors.Is(err, fs.ErrNotExist) {
			return Usage{}, err
		}
	}
	disk, err := p.dir.fs.GetDiskUsage(p.dir.path)
	if errors.Is(err, vfs.ErrUnsupported) {
		err = nil
	}
	usage.Free = disk.AvailBytes
	return usage, err
}
