package kv

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Options adjusts Open. The zero value opens a store on disk for writing, and creates it if there is none.
type Options struct {
	// ReadOnly changes nothing on disk. Readers may share a store, but not with a writer.
	ReadOnly bool
	// FS replaces the disk, in tests.
	FS  vfs.FS
	Log *slog.Logger

	memTableSize int
	mergeMemory  int
	tickInterval time.Duration
}

// Pebble is the DB on disk. After a failed write it rejects commits, keeps serving the last synced state, and resumes
// by itself once the disk is writable. After it finds corruption it rejects commits permanently.
type Pebble struct {
	dir     directory
	options Options
	log     *slog.Logger
	lock    io.Closer

	requests    chan commitRequest
	quit        chan struct{}
	stopped     chan struct{}
	close       func() error
	isRestoring bool

	mu       sync.Mutex
	current  *instance // this and its view are changed by the writer alone
	writeErr error
}

// Open opens the store in dir. It rejects a corrupt store with ErrDamaged and leaves it unmodified. It reads no table
// in full, so corruption inside one is found by a later read or by Verify. On a full disk an existing store opens, and
// Err reports the error.
func Open(dir string, o Options) (*Pebble, error) {
	p, err := lockStore(dir, o)
	if err != nil {
		return nil, err
	}
	if err := p.load(); err != nil {
		_ = p.release() // err is the cause to report.
		return nil, err
	}
	go p.runWriter()
	return p, nil
}

func lockStore(dir string, o Options) (*Pebble, error) {
	p := &Pebble{
		dir:      directory{cmp.Or(o.FS, vfs.Default), dir},
		options:  o,
		log:      cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		requests: make(chan commitRequest),
		quit:     make(chan struct{}),
		stopped:  make(chan struct{}),
	}
	p.close = sync.OnceValue(func() error {
		close(p.quit)
		<-p.stopped
		return p.release()
	})
	if !o.ReadOnly {
		if err := p.dir.fs.MkdirAll(dir, 0o700); err != nil {
			return nil, p.dir.newWriteError(err)
		}
	}
	var err error
	p.lock, err = p.dir.lock(o.ReadOnly)
	switch {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return nil, fmt.Errorf("%w: %s; stop that process, or use another data directory for this one", ErrLocked, dir)
	case errors.Is(err, fs.ErrNotExist):
		return nil, p.newMissingError()
	case err != nil:
		return nil, p.dir.newReadError(err)
	}
	return p, nil
}

func (p *Pebble) newMissingError() error {
	return fmt.Errorf("%w in %s; check the data directory, or start the worker once", ErrMissing, p.dir.path)
}

func (p *Pebble) load() error {
	names, err := p.dir.listFiles()
	if err != nil {
		return p.dir.newReadError(err)
	}
	commitCount := commitCountCreating
	if slices.Contains(names, commitCountFile) {
		commitCount, err = p.dir.readCommitCount()
	} else if len(names) > 0 {
		err = errors.New("the file " + commitCountFile + " is missing")
	}
	switch {
	case err != nil:
		return p.dir.newReadError(err)
	case commitCount == commitCountRestoring:
		return p.dir.newReadError(errors.New("a restore into it did not finish"))
	case commitCount == commitCountCreating && p.options.ReadOnly:
		return p.newMissingError()
	case commitCount == commitCountCreating:
		p.log.Info("creating a new store", "dir", p.dir.path)
		return p.create(commitCountCreating)
	}
	if !p.options.ReadOnly {
		if err := p.dir.syncLogs(); err != nil {
			return p.dir.newWriteError(err)
		}
	}
	// Opening for writing would delete the evidence of corruption, so open read-only first.
	p.current, err = p.openInstance(true, commitCount)
	if err != nil || p.options.ReadOnly {
		return err
	}
	if err := p.reopen(); err != nil {
		p.setWriteError(err)
	}
	if err := p.Err(); errors.Is(err, ErrDamaged) || errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// create initializes an empty store, and removes the files of an interrupted creation. It syncs the commit count of its
// first commit, so a store that a caller has written to is never mistaken for an interrupted creation.
func (p *Pebble) create(commitCount uint64) (err error) {
	if err := p.dir.replaceCommitCount(commitCount); err != nil {
		return p.dir.newWriteError(err)
	}
	if err := cmp.Or(p.dir.removeFiles(), p.dir.syncParents()); err != nil {
		return p.dir.newWriteError(err)
	}
	p.current, err = p.openInstance(false, 0)
	if err != nil {
		return err
	}
	if err := p.commit(nil); err != nil {
		return err
	}
	_ = p.current.countFile.Sync() // latchFS keeps the error, and Err returns it.
	return p.Err()
}

// Err returns the error with which commits currently fail, or nil.
func (p *Pebble) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.current == nil:
		return ErrClosed
	case p.writeErr == nil && p.current.latchFS.err() != nil:
		return p.dir.newWriteError(p.current.latchFS.err())
	}
	return p.writeErr
}

// setWriteError makes commits fail with err. It never replaces ErrDamaged.
func (p *Pebble) setWriteError(err error) {
	p.mu.Lock()
	previousErr := p.writeErr
	if !errors.Is(previousErr, ErrDamaged) {
		p.writeErr = err
	}
	p.mu.Unlock()
	if previousErr == nil || errors.Is(err, ErrDamaged) && !errors.Is(previousErr, ErrDamaged) {
		p.log.Error("the store is not writable", "error", err)
	}
}

// Close waits for the commits and scans in progress. Later calls of any method fail with ErrClosed.
func (p *Pebble) Close() error { return p.close() }

func (p *Pebble) release() (err error) {
	p.mu.Lock()
	last := p.current
	p.current = nil
	p.mu.Unlock()
	if last != nil {
		err = last.closeAfterPredecessors()
	}
	return cmp.Or(err, p.lock.Close())
}
