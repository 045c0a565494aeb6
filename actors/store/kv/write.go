package kv

import (
	"cmp"
	"errors"
	"time"
)

const (
	maxGroupCommits = 256 // commits that share one sync
	// tickInterval is the period of commit count syncs, and of attempts to resume after a failed write.
	tickInterval = time.Second
)

type commitRequest struct {
	ops  []Op
	done chan error
}

// Commit implements DB. A failed commit may still become visible when the store resumes, but before any later commit.
func (p *Pebble) Commit(ops []Op) error {
	if p.options.ReadOnly {
		return ErrReadOnly
	}
	if err := checkOps(ops); err != nil {
		return err
	}
	r := commitRequest{ops, make(chan error, 1)}
	select {
	case p.requests <- r:
		return <-r.done
	case <-p.quit:
		return ErrClosed
	}
}

// runWriter is the only goroutine that writes.
func (p *Pebble) runWriter() {
	defer close(p.stopped)
	if p.options.ReadOnly {
		return
	}
	ticker := time.NewTicker(cmp.Or(p.options.tickInterval, tickInterval))
	defer ticker.Stop()
	for syncedCommits := p.current.commits; ; {
		select {
		case first := <-p.requests:
			group := p.collectGroup(first)
			err := p.commit(group)
			for _, r := range group {
				r.done <- err
			}
		case <-ticker.C:
			if err := p.Err(); err != nil {
				p.resumeWrites(err)
			} else if syncedCommits != p.current.commits {
				syncedCommits, _ = p.current.commits, p.current.countFile.Sync() // latchFS keeps the error.
			}
		case <-p.quit:
			return
		}
	}
}

// collectGroup returns first and the commits that queued up during the last sync. It never waits for more.
func (p *Pebble) collectGroup(first commitRequest) []commitRequest {
	group := []commitRequest{first}
	for len(group) < maxGroupCommits {
		select {
		case next := <-p.requests:
			group = append(group, next)
		default:
			return group
		}
	}
	return group
}

func (p *Pebble) commit(group []commitRequest) error {
	if err := p.Err(); err != nil {
		return err
	}
	inst := p.current
	view, err := inst.apply(group)
	if err != nil {
		inst.latchFS.latchError(err)
		return p.dir.newWriteError(err)
	}
	if !p.isRestoring {
		// A failure is latched, and fails the next commit.
		_, _ = inst.countFile.WriteAt(encodeCommitCount(inst.commits), 0)
	}
	p.mu.Lock()
	view, inst.view = inst.view, view
	p.mu.Unlock()
	return view.Close()
}

func (p *Pebble) resumeWrites(writeErr error) {
	if errors.Is(writeErr, ErrDamaged) {
		return
	}
	p.setWriteError(writeErr)
	if err := p.dir.probeFreeSpace(2 * int(p.current.options.MemTableSize)); err != nil {
		p.setWriteError(p.dir.newWriteError(err))
	} else if err := p.reopen(); err != nil {
		p.setWriteError(err)
	} else {
		p.log.Info("the store is writable again")
	}
}

// reopen replaces the current instance, which serves readers until then, with a new writable one. A failed sync is
// never retried: the new instance copies whatever the log still holds into a table, and syncs that.
func (p *Pebble) reopen() error {
	old := p.current
	if !old.options.ReadOnly {
		old.latchFS.stopWrites()
	}
	replacement, err := p.openInstance(false, old.commits)
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.current = replacement
	if !errors.Is(p.writeErr, ErrDamaged) {
		p.writeErr = nil
	}
	p.mu.Unlock()
	go func() { _ = old.closeAfterPredecessors() }() // The old instance has nothing left to write.
	return nil
}
