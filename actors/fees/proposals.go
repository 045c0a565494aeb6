package fees

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const maxProposals = 256

type proposal struct {
	store.Proposal
	network chains.Network
	// votes is nil until the validator set has been read.
	votes      *governance.VoteSet
	receivedAt time.Duration
	// pendingWrites counts the updates that are not yet stored.
	pendingWrites int
}

// isApproved reports whether this validator has signed the proposal.
func (p *proposal) isApproved() bool { return len(p.Approval) > 0 }

// isPinned reports whether the proposal is exempt from eviction.
func (p *proposal) isPinned() bool { return p.IsLocal || p.isApproved() || p.Quorum != nil }

// hasSupporter reports whether this node's operator or any member supports the proposal.
func (p *proposal) hasSupporter() bool {
	return p.isPinned() || p.votes != nil && p.votes.VoteCount() > 0
}

// updateProposal applies update to the stored proposal for fee, creating it if necessary. The read and the write are
// one effect on the actor's queue, so concurrent updates cannot overwrite each other.
func (f *fees) updateProposal(fee xita.SourceFee, update func(*store.Proposal), onResult func(*proposal, error)) {
	id, db := fee.ID(), f.env.Store
	existing := cmp.Or(f.proposals[id], new(proposal))
	existing.pendingWrites++
	work := func(context.Context) (store.Proposal, error) {
		record, _, err := db.LoadProposal(id)
		if err != nil {
			return record, err
		}
		record.Fee = fee
		update(&record)
		var batch store.Batch
		batch.PutProposal(record)
		return record, db.Commit(batch)
	}
	effect := supervisor.Effect{Name: "store proposal", QueueKey: f.ctx.Path()}
	f.ctx.Do(effect, work, func(record store.Proposal, err error) {
		existing.pendingWrites--
		if err != nil {
			f.ctx.Log().Error("cannot store a fee proposal", "proposal", id, "error", err)
			onResult(nil, err)
			return
		}
		if f.proposals[id] == nil {
			network, _ := findSource(f.env.Policy, fee) // checked by the caller
			f.evictProposals()
			f.proposals[id] = &proposal{network: network, receivedAt: f.ctx.Now()}
			f.scheduleRebroadcast()
		}
		f.proposals[id].Proposal = record
		onResult(f.proposals[id], nil)
	})
}

// evictProposals frees one entry of a full table.
func (f *fees) evictProposals() {
	if len(f.proposals) < maxProposals {
		return
	}
	evictable := sortForEviction(f.proposals, f.service.UnixSeconds())
	for _, p := range evictable[:min(len(f.proposals)+1-maxProposals, len(evictable))] {
		var batch store.Batch
		batch.DeleteProposal(p.Fee.ID())
		delete(f.proposals, p.Fee.ID())
		f.env.Commit(f.ctx, batch, func(error) {}) // If the delete fails, the next start reloads the proposal.
	}
}

// sortForEviction returns the evictable proposals at the Unix second now: first the expired, then those without a
// supporter, then the rest, each oldest first. A new proposal therefore stays long enough to receive a vote.
func sortForEviction(proposals map[common.Hash]*proposal, now uint64) []*proposal {
	getEvictionPriority := func(p *proposal) int {
		switch {
		case p.Fee.ValidUntil < now:
			return 0
		case p.hasSupporter():
			return 2
		}
		return 1
	}
	evictable := filterProposals(proposals, func(p *proposal) bool { return !p.isPinned() && p.pendingWrites == 0 })
	slices.SortStableFunc(evictable, func(a, b *proposal) int {
		return cmp.Or(cmp.Compare(getEvictionPriority(a), getEvictionPriority(b)),
			cmp.Compare(a.receivedAt, b.receivedAt))
	})
	return evictable
}

// filterProposals returns the proposals that satisfy isMatch, ordered by ID.
func filterProposals(proposals map[common.Hash]*proposal, isMatch func(*proposal) bool) (matches []*proposal) {
	for _, id := range role.SortedHashes(proposals) {
		if p := proposals[id]; isMatch(p) {
			matches = append(matches, p)
		}
	}
	return matches
}

// pruneRecords deletes the proposals that expired, and the commands of any action that finished, more than
// messages.RetentionPeriod ago.
func (f *fees) pruneRecords() {
	var batch store.Batch
	cutoff, db, hasDeletes := f.ctx.WallTime().Add(-messages.RetentionPeriod), f.env.Store, false
	for _, id := range role.SortedHashes(f.proposals) {
		if f.commands[id] == nil && role.Time(1000*f.proposals[id].Fee.ValidUntil).Before(cutoff) {
			batch.DeleteProposal(id)
			delete(f.proposals, id)
			hasDeletes = true
		}
	}
	work := func(context.Context) error {
		commands, err := db.LoadCommands()
		for _, command := range commands {
			if command.Stage == messages.CommandDone && role.Time(command.Updated).Before(cutoff) {
				batch.DeleteCommand(command.ID)
				hasDeletes = true
			}
		}
		if err != nil || !hasDeletes {
			return err
		}
		return db.Commit(batch)
	}
	f.ctx.Run(supervisor.Effect{Name: "prune", QueueKey: f.ctx.Path()}, work, func(err error) {
		if err != nil {
			f.ctx.Log().Error("cannot prune proposals and commands", "error", err)
		}
	})
}
