package source

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

const (
	// maxAffectedMessages is how many messages a halt lists.
	maxAffectedMessages = 256
	// checkpointsPerPoll is how many checkpoints one poll starts to verify.
	checkpointsPerPoll = 64
)

// reorgState is what the source needs to detect that a final block was replaced.
type reorgState struct {
	// checkpoints mirrors the store's table as of the last poll. Routes add to that table when they store evidence from
	// above the tip, and the source when it cannot confirm its previous tip.
	checkpoints []messages.BlockID
	// areCheckpointsCurrent is false if the last poll could not read that table.
	areCheckpointsCurrent bool
	// retryAt holds the checkpoints that are being verified, or that could not be, with the time of their next attempt.
	retryAt map[messages.BlockID]time.Duration
	lookups *role.Batcher[*blockLookup]
}

// loadCheckpoints runs before each move of the tip, so that the tip never passes a checkpoint unnoticed.
func (s *source) loadCheckpoints(onDone func()) {
	db, domain := s.env.Store, s.network.Domain
	load := func(context.Context) ([]messages.BlockID, error) { return db.LoadCheckpoints(domain) }
	if len(s.unsaved.writes) > 0 {
		s.saveInBackground() // The read follows it in the same queue.
	}
	effect := supervisor.Effect{Name: "load checkpoints", QueueKey: s.ctx.Path()}
	s.ctx.Do(effect, load, func(stored []messages.BlockID, err error) {
		s.reorgs.areCheckpointsCurrent = err == nil && !s.unsaved.hasFailed
		if s.reorgs.areCheckpointsCurrent {
			s.reorgs.checkpoints = stored
		}
		onDone()
	})
}

// verifyCheckpoints looks up the checkpoints that the tip has reached, newest first. A replaced one halts the source.
func (s *source) verifyCheckpoints() {
	retryAt, startedCount := map[messages.BlockID]time.Duration{}, 0
	for _, checkpoint := range slices.Backward(slices.Clone(s.reorgs.checkpoints)) {
		due, wasTried := s.reorgs.retryAt[checkpoint]
		switch {
		case checkpoint == s.state.Tip:
			s.deleteCheckpoint(checkpoint)
		case checkpoint.Number > s.state.Tip.Number || s.ctx.Now() < due || startedCount == checkpointsPerPoll:
			if wasTried {
				retryAt[checkpoint] = due
			}
		default:
			startedCount++
			retryAt[checkpoint] = s.ctx.Now() + s.env.Intervals.Discovery
			lookup := &blockLookup{BlockID: checkpoint, epoch: s.state.Epoch}
			lookup.onDone = func() {
				if lookup.isConfirmed {
					s.deleteCheckpoint(checkpoint)
				}
			}
			s.reorgs.lookups.Add(lookup)
		}
	}
	s.reorgs.retryAt = retryAt
}

func (s *source) deleteCheckpoint(checkpoint messages.BlockID) {
	s.reorgs.checkpoints = slices.DeleteFunc(
		s.reorgs.checkpoints,
		func(block messages.BlockID) bool { return block == checkpoint },
	)
	s.queueWrite(func(batch *store.Batch) { batch.DeleteCheckpoint(s.network.Domain, checkpoint) })
}

// handleTipReorg reacts to the providers agreeing on another hash for the tip. hashes holds the hash that each one
// reported.
func (s *source) handleTipReorg(hashes []messages.ProviderHash) {
	if !s.state.IsRewinding {
		s.halt(s.state.Tip, hashes)
		return
	}
	s.state = buildRewoundState(s.state, s.getInitialCursor())
	s.clearRewoundBlocks()
	s.saveInBackground()
}

// halt stops the source immediately because a reorg removed the final block replaced, and then makes that durable. Only
// resume ends it.
func (s *source) halt(replaced messages.BlockID, hashes []messages.ProviderHash) {
	halt := &messages.Halt{ReorgedBlock: replaced, ProviderHashes: hashes, Unix: role.UnixMilli(s.ctx) / 1000}
	s.state.Halt = halt
	s.ctx.Log().Error("a final block was replaced: nothing more is signed from this source until it is resumed",
		"block", replaced.Number, "ours", replaced.Hash, "providers", hashes)
	db, domain := s.env.Store, s.network.Domain
	listAffected := func(context.Context) (affected []common.Hash, err error) {
		err = db.VisitTransfers(func(transfer store.Transfer) bool {
			if transfer.Candidate.Route.Source == domain {
				affected = append(affected, transfer.Candidate.MessageID)
			}
			return len(affected) < maxAffectedMessages
		})
		return affected, err
	}
	// A failed save is repeated at each poll, and the list is only shown, so neither error needs handling here.
	s.save(func(error) {
		s.ctx.Do(supervisor.Effect{Name: "list affected"}, listAffected, func(affected []common.Hash, _ error) {
			if updatedHalt := *halt; s.state.Halt == halt {
				updatedHalt.AffectedMessages = affected
				s.state.Halt = &updatedHalt
				s.saveInBackground()
			}
		})
	})
}

// buildResumedState returns state without its pause and halt. Clearing a halt starts a new epoch and a rewind.
func buildResumedState(state store.Source, origin messages.BlockID) store.Source {
	state.PauseReason = ""
	if state.Halt == nil {
		return state
	}
	// Tips from the replaced block on may be of the new branch, and would end the rewind too soon.
	isAfterReorg := func(tip messages.BlockID) bool { return tip.Number >= state.Halt.ReorgedBlock.Number }
	state.EarlierTips = slices.DeleteFunc(slices.Clone(state.EarlierTips), isAfterReorg)
	state.Halt, state.IsRewinding = nil, true
	state.Epoch++
	return buildRewoundState(state, origin)
}

// buildRewoundState returns state rewound to its newest earlier tip, or else to origin. The next poll either
// confirms that tip or rewinds again. This is the only way in which a cursor moves back.
func buildRewoundState(state store.Source, origin messages.BlockID) store.Source {
	state.Tip = origin
	if last := len(state.EarlierTips) - 1; last >= 0 {
		state.Tip, state.EarlierTips = state.EarlierTips[last], state.EarlierTips[:last:last]
	}
	if state.Cursor.Number >= state.Tip.Number {
		state.Cursor = state.Tip
	}
	state.PendingRanges = state.PendingRanges.Without(messages.BlockRange{
		From: state.Tip.Number + 1, To: math.MaxInt64,
	})
	state.Ledgers = slices.Clone(state.Ledgers)
	for i := range state.Ledgers {
		state.Ledgers[i].TruncateAbove(state.Tip.Number)
	}
	return state
}

// clearRewoundBlocks drops the in-memory state of the blocks above the tip.
func (s *source) clearRewoundBlocks() {
	clear(s.reports)
	clear(s.counter.samples)
	for _, endpoint := range s.scanner.endpoints {
		endpoint.search = searchPass{}
	}
	s.counter.isComplete, s.stale.gaps = false, true
	s.unsaved.savedTip, s.head.confirmedTip = min(s.unsaved.savedTip, s.state.Tip.Number), 0
}

// finishRewind deletes the checkpoints above the tip that the rewind has ended at. They may be of the old branch.
func (s *source) finishRewind() {
	s.state.IsRewinding = false
	for _, checkpoint := range slices.Clone(s.reorgs.checkpoints) {
		if checkpoint.Number > s.state.Tip.Number {
			s.deleteCheckpoint(checkpoint)
		}
	}
}
