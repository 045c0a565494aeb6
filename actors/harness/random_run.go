package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// faultGenerator returns the scenario command that injects a fault, and the one that clears it after duration. Either
// may be empty, or be several commands separated by semicolons.
type faultGenerator func(duration time.Duration) (injectCommand, clearCommand string)

type scheduledAction struct {
	startTime time.Duration
	run       func()
}

// runRandomized sends transfers and injects faults at random times, and then checks convergence.
func (w *world) runRandomized(options Options) {
	w.runCommand("%s", w.generateCommitteeCommand(options))
	runDuration := cmp.Or(options.Duration, 2*time.Minute+w.drawDuration(3*time.Minute))
	w.hasFixedTransferCount = options.Transfers > 0
	var queue []scheduledAction
	schedule := func(offset time.Duration, run func()) {
		i, _ := slices.BinarySearchFunc(queue, offset+1, func(c scheduledAction, offset time.Duration) int {
			return cmp.Compare(c.startTime, offset)
		})
		queue = slices.Insert(queue, i, scheduledAction{offset, run})
	}
	runCommands := func(lines string) {
		for text := range strings.SplitSeq(lines, ";") {
			if text != "" {
				w.runCommand("%s", strings.TrimSpace(text))
			}
		}
	}

	// Most transfers are scheduled during a fault; uniformly random times would seldom overlap one.
	var faultTimes []time.Duration
	for _, generate := range w.chooseFaults(options.Calm, runDuration) {
		offset := w.drawDuration(runDuration)
		faultDuration := w.drawDuration(
			pickRandom(w, []time.Duration{10 * time.Second, time.Minute, runDuration, runDuration}))
		faultTimes = append(faultTimes, offset+w.drawDuration(min(faultDuration, runDuration-offset)))
		schedule(offset, func() {
			injectCommand, clearCommand := generate(faultDuration)
			runCommands(injectCommand)
			if injectCommand != "" {
				w.faultCount++
			}
			schedule(offset+faultDuration, func() { runCommands(clearCommand) })
		})
	}
	relayProbability := percent(100)
	if !options.Calm {
		relayProbability = pickRandom(w, []percent{0, 50, 50, 100})
	}
	for i := range cmp.Or(options.Transfers, 4+w.rand.IntN(10)) {
		offset := w.drawDuration(runDuration)
		if len(faultTimes) > 0 && w.sampleProbability(60) {
			offset = pickRandom(w, faultTimes)
		}
		schedule(offset, func() {
			w.runCommand("send t%d %s", i+1, pickRandom(w, w.routes).name)
			if w.sampleProbability(relayProbability) {
				schedule(w.now()+w.drawDuration(90*time.Second), func() {
					w.runCommand("deliver t%d if-attested", i+1)
				})
			}
		})
	}

	for len(queue) > 0 && queue[0].startTime <= runDuration && w.err == nil {
		next := queue[0]
		queue = queue[1:]
		w.sim.RunFor(max(next.startTime-w.now(), 0))
		next.run()
	}
	w.runFor(max(runDuration-w.now(), 0))
	w.runCommand("settle")
}

// chooseFaults enables a random subset of the fault kinds, so that those occur often enough to overlap.
func (w *world) chooseFaults(isFaultFree bool, runDuration time.Duration) (faults []faultGenerator) {
	if isFaultFree {
		return nil
	}
	var kinds []faultGenerator
	enableProbability := pickRandom(w, []percent{10, 25, 50, 100})
	for _, f := range w.features {
		for _, kind := range f.faults {
			if w.sampleProbability(enableProbability) {
				kinds = append(kinds, slices.Repeat([]faultGenerator{kind}, 1+w.rand.IntN(4))...)
			}
		}
	}
	meanInterval := pickRandom(w, []time.Duration{4 * time.Second, 10 * time.Second, 30 * time.Second})
	for n := runDuration / meanInterval; n > 0 && len(kinds) > 0; n-- {
		faults = append(faults, pickRandom(w, kinds))
	}
	return faults
}

func joinNames(validators []*validator) string {
	var names []string
	for _, v := range validators {
		names = append(names, v.name)
	}
	return strings.Join(names, ",")
}

// pickSigners returns n random validators that have a key.
func (w *world) pickSigners(n int) (signers []*validator) {
	for _, i := range w.rand.Perm(w.setup.validatorCount)[:n] {
		signers = append(signers, w.validators[i])
	}
	return signers
}

// drawSingleTarget returns the on= option for one random validator.
func (w *world) drawSingleTarget() string { return " on=" + pickRandom(w, w.validators).name }

// drawTargets returns the on= option for a random subset of the validators, or "" for all.
func (w *world) drawTargets() string {
	if w.sampleProbability(40) {
		return ""
	}
	return " on=" + joinNames(w.pickSigners(1+w.rand.IntN(w.setup.validatorCount)))
}

// drawCount returns a number from 1 to n, as text.
func (w *world) drawCount(n int) string { return fmt.Sprint(1 + w.rand.IntN(n)) }
