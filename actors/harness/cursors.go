package harness

import (
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

// checkTip checks the source record next, which replaces previous. isRewound is true if a resume allows it to move
// back.
func (l *ledger) checkTip(c *chain, previous *sourceEntry, next store.Source, isRewound bool) {
	tip := next.Tip
	hasHash := tip.Hash != common.Hash{}
	switch {
	case tip.Number > c.finalHeight() || next.Cursor.Number > tip.Number:
		l.reportViolation(invariantSoundCursors, "moved the cursor of %s to %d, beyond the final block %d",
			c.Name, tip.Number, c.finalHeight())
	case hasHash && !c.isOnOneBranch(tip):
		l.reportViolation(invariantSoundCursors, "stored a cursor of %s with a hash that block %d never had", c.Name,
			tip.Number)
	case next.Halt != nil && c.finalReorgAt == 0:
		l.reportViolation(invariantNoFalseAlarm, "halted %s, which has never replaced a final block", c.Name)
	case (tip.Number < previous.Tip.Number || next.Cursor.Number < previous.Cursor.Number) && !isRewound:
		l.reportViolation(invariantSoundCursors, "moved the cursor of %s back from %d to %d",
			c.Name, previous.Cursor.Number, next.Cursor.Number)
	}
	if tip.Number > previous.Tip.Number && previous.Tip.Hash != (common.Hash{}) &&
		!c.isOnOneBranch(previous.Tip, tip) && !isRewound {
		previous.tipsBeforeReorg = append(previous.tipsBeforeReorg, previous.Tip)
	}
	if next.Epoch != previous.Epoch {
		previous.tipsBeforeReorg = nil
	}
}

// checkScan runs after each commit that touches c. It checks that the tip passed no reorg undetected, and that every
// dispatch in the nonce ledger has a durable transfer, since no search would look for it again.
func (l *ledger) checkScan(c *chain) {
	source := l.sources[c]
	var hasReorgedCheckpoint bool
	for checkpoint := range source.checkpoints {
		hasReorgedCheckpoint = hasReorgedCheckpoint || !c.isCanonical(checkpoint)
	}
	if len(source.tipsBeforeReorg) > 0 && source.Halt == nil && !hasReorgedCheckpoint {
		l.reportViolation(invariantSoundCursors, "followed %s across a reorg below block %d without halting",
			c.Name, source.tipsBeforeReorg[0].Number)
	}
	if hasReorgedCheckpoint || source.Halt != nil || source.Tip.Hash != (common.Hash{}) && !c.isCanonical(source.Tip) {
		return // The nonce ledgers describe another branch until the source has halted and been resumed.
	}
	for _, d := range c.listDispatchesIn(activationBlock, source.Tip.Number) {
		index := slices.IndexFunc(source.Ledgers, func(ledger store.NonceLedger) bool {
			return ledger.Mailbox == d.Mailbox
		})
		if t := d.transfer; t.route != nil && index >= 0 && source.Ledgers[index].Has(d.Nonce) && !l.isAccountedFor(t) {
			l.reportViolation(invariantNoLoss,
				"has accounted for nonce %d of %s, but %s is neither stored nor delivered",
				d.Nonce, c.Name, t.name)
		}
	}
}

// isAccountedFor reports whether t is in the store, or is finally delivered.
func (l *ledger) isAccountedFor(t *transfer) bool {
	return l.openTransfers[t.id] || l.watched[t.id] || t.deliveryState() == messages.FinallyDelivered ||
		l.deferred[t.candidate()] ||
		l.journaledTransfers[journalKey{t.route.Key, t.id}].Identity() == t.candidate()
}

// describeUnscanned describes what the validator has not yet scanned up to block target, or returns "".
func (v *validator) describeUnscanned(target uint64) string {
	for _, c := range v.world.chains {
		source := v.ledger.sources[c]
		if source.Cursor.Number < target || !c.isCanonical(source.Cursor) {
			return fmt.Sprintf("has scanned %s only up to block %d", c.Name, source.Cursor.Number)
		}
		if gaps := source.Gaps(activationBlock); len(gaps) > 0 {
			return fmt.Sprintf("has gaps in blocks %s of %s", gaps, c.Name)
		}
		for _, r := range c.routes {
			if v.ledger.routes[r.Key] == nil || v.ledger.getRouteCursor(r) < target {
				return "has not caught up on the route " + r.name
			}
		}
		for _, t := range c.transfers {
			if stored, found := v.ledger.evidence[t.id]; found && stored.epoch == source.Epoch &&
				!c.isCanonical(stored.block) {
				return fmt.Sprintf("has not halted %s, although the block that proved %s was replaced", c.Name, t.name)
			}
		}
	}
	return ""
}
