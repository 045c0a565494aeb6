package harness

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/trestle/trestle/messages"
)

const (
	// defaultConvergenceTimeout exceeds an endpoint's cool-down after any failure except an exhausted quota or a wrong
	// chain ID. longConvergenceTimeout exceeds the cool-down after those two.
	defaultConvergenceTimeout = 10 * time.Minute
	longConvergenceTimeout    = 50 * time.Minute
	convergencePollInterval   = 2 * time.Second
)

// checkConvergence clears all faults and checks liveness: every validator catches up, holds a deliverable attestation
// for every undelivered transfer, and stores no pending transfer after their delivery.
func (w *world) checkConvergence() {
	if w.isDryRun {
		return
	}
	for _, f := range w.features {
		if f.clearFaults != nil {
			f.clearFaults()
		}
	}
	targetBlock := w.hub().head() + 1
	w.waitUntilConverged(func(v *validator) string { return v.describeUnscanned(targetBlock) })
	w.rotateAfterReorgs()
	w.waitUntilConverged((*validator).describeUnattested)
	w.waitUntilConverged((*validator).describeHistoryMismatch)
	for _, t := range w.transfers {
		if t.block != 0 && w.err == nil {
			w.relayTransfer(t)
		}
	}
	w.waitUntilConverged((*validator).describeUnfinished)
	w.waitUntilConverged((*validator).describeHistoryMismatch)
	for _, f := range w.features {
		if f.describePending != nil {
			w.waitUntilConverged(f.describePending)
		}
	}
	w.runFor(0)
}

// waitUntilConverged runs until describePending returns "" for every validator, and reports a liveness violation after
// w.convergenceTimeout. Meanwhile it resumes halted and paused sources and routes, as a node operator would.
func (w *world) waitUntilConverged(describePending func(*validator) string) {
	for deadline := w.now() + w.convergenceTimeout; w.err == nil; w.sim.RunFor(convergencePollInterval) {
		hasConverged := true
		for _, v := range w.validators {
			for _, c := range w.chains {
				if isStopped(v.ledger.sources[c].Source) {
					w.runCommand("resume %s on=%s", c.Name, v.name)
				}
			}
			for _, r := range w.routes {
				if entry := v.ledger.routes[r.Key]; entry != nil && entry.PauseReason != "" {
					w.runCommand("resume %s on=%s", r.name, v.name)
				}
			}
			if pending := describePending(v); pending != "" {
				hasConverged = false
				if w.now() >= deadline {
					v.reportViolation(invariantLiveness, "%s, %s after the faults ended", pending, w.convergenceTimeout)
				}
			}
		}
		if hasConverged {
			return
		}
	}
}

// rotateAfterReorgs rotates the destination's set if a final transfer has moved to another block. A member that signed
// the old payload does not sign a second one under the same set.
func (w *world) rotateAfterReorgs() {
	for _, c := range w.chains {
		hasMoved := func(t *transfer) bool { return t.route.destination == c && t.block != 0 && t.orphans != nil }
		if !slices.ContainsFunc(w.transfers, hasMoved) {
			continue
		}
		// A set ID that a reorg reverted may have votes too.
		maxSetID := slices.MaxFunc(c.sets.allValues, func(a, b messages.ValidatorSet) int {
			return cmp.Compare(a.ID, b.ID)
		}).ID
		for c.sets.latest().ID <= maxSetID && w.err == nil {
			w.runCommand("rotate %s", c.Name)
		}
	}
}

func (v *validator) describeUnattested() string {
	for _, t := range v.world.transfers {
		if _, isDelivered := t.route.destination.deliveries[t.id]; t.block != 0 && !isDelivered &&
			!v.hasDeliverableAttestation(t) {
			return fmt.Sprintf("has no attestation of %s under the current set", t.name)
		}
	}
	return ""
}

func (v *validator) describeUnfinished() string {
	for _, t := range v.world.transfers {
		if t.block != 0 && v.ledger.openTransfers[t.id] {
			return fmt.Sprintf("still holds %s, which is delivered", t.name)
		}
	}
	// Refuting a log takes two other providers, and the hub has none to refute a transfer that a reorg dropped.
	recordCount := 0
	for key := range v.ledger.journaledTransfers {
		if t := v.world.transferByID[key.id]; t != nil && t.block != 0 ||
			t == nil && v.world.setup.countDistinctProviders() > 2 {
			recordCount++
		}
	}
	if recordCount > 0 {
		return fmt.Sprintf("still has %d records in its journals", recordCount)
	}
	return ""
}
