// Package harness runs a committee of validators on one goroutine, in virtual time. The actors are the production ones;
// the chains, providers, network and disks are models with injectable faults.
//
// A seed determines the faults and the order of all events, so it replays a run exactly. Invariant checkers, which see
// only disk commits, published frames and the model chains, check every step. At the end the faults are cleared, and
// every transfer must be attested. A run can also follow a scenario, in the language of docs/simulation.md.
package harness

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// The limits of Options.
const (
	MaxValidators = 64
	MaxTransfers  = 100_000
)

// Options describes a run. The seed chooses whatever is left zero.
type Options struct {
	Seed       uint64
	Validators int
	Transfers  int
	// Duration is the virtual time during which transfers are sent and faults are injected.
	Duration time.Duration
	// RealBLS signs with BLS12-381. Otherwise most seeds use a fast, insecure fake scheme.
	RealBLS bool
	// Calm runs without faults, on the default schedule.
	Calm bool
	// Scenario is a script to run instead of a randomized run. Of the fields above only Seed and RealBLS then apply.
	// The script is validated first: after a syntax error or an unknown name, no validator is started.
	Scenario string
	// Trace receives the event log as it is produced: faults, votes, attestations and the validators' logs.
	Trace io.Writer
}

// Result is the outcome of a run.
type Result struct {
	Seed uint64 `json:"seed"`
	// Digest is a hash of every step. Equal options give equal digests, on any machine.
	Digest string `json:"digest"`
	// Err is a *Violation if an invariant was violated. Any other error is an invalid option or a failed scenario line.
	Err error `json:"-"`

	Validators int `json:"validators"`
	Transfers  int `json:"transfers"`
	Faults     int `json:"faults"`
	// Turns counts the messages that the actors handled.
	Turns int `json:"turns"`
	// Elapsed is virtual time.
	Elapsed time.Duration `json:"elapsedNanos"`
	// MeanWait is the mean time from the finality of a spoke's transfer to a validator's attestation of it.
	MeanWait time.Duration `json:"meanWaitNanos"`

	replayCommand, trace string
}

// Violation is a broken invariant.
type Violation struct {
	// Invariant is one of the names in docs/simulation.md.
	Invariant string
	Validator string
	Detail    string
}

func (v *Violation) Error() string {
	return fmt.Sprintf("%s: %s %s", v.Invariant, v.Validator, v.Detail)
}

// Check returns an error if an option is out of range.
func (o Options) Check() error {
	switch {
	case o.Validators < 0 || o.Validators > MaxValidators:
		return fmt.Errorf("invalid validator count %d: expected 1 to %d", o.Validators, MaxValidators)
	case o.Transfers < 0 || o.Transfers > MaxTransfers:
		return fmt.Errorf("invalid transfer count %d: expected 1 to %d", o.Transfers, MaxTransfers)
	case o.Duration < 0:
		return fmt.Errorf("invalid duration %s: must not be negative", o.Duration)
	}
	return nil
}

// Run simulates one committee. Runs share no state, so Run is safe for concurrent use.
func Run(options Options) Result {
	w := newWorld(options)
	err := options.Check()
	if err == nil && options.Scenario != "" {
		err = validateScenario(options.Scenario)
	}
	switch {
	case err != nil:
		w.fail(err)
	case options.Scenario != "":
		w.runScenario(options.Scenario)
	default:
		w.runRandomized(options)
	}
	result := Result{
		Seed:       options.Seed,
		Digest:     fmt.Sprintf("%016x", w.sim.Digest()),
		Err:        w.err,
		Validators: len(w.validators),
		Transfers:  len(w.transfers),
		Faults:     w.faultCount,
		Turns:      w.turnCount,
		Elapsed:    w.now(),
		MeanWait:   w.latency.mean(),
	}
	if w.err != nil && len(w.eventLog) > 0 {
		result.replayCommand, result.trace = options.formatReplayCommand(), w.formatTrace()
	}
	return result
}

func (o Options) formatReplayCommand() string {
	o.Trace = nil
	switch {
	case o == Options{Seed: o.Seed}:
		return fmt.Sprintf("trestle-devnet sim --seed %d", o.Seed)
	case o.Scenario != "":
		return fmt.Sprintf("the same scenario, with seed %d", o.Seed)
	}
	return fmt.Sprintf("harness.Run(%#v)", o)
}

// Report returns one line for a run that passed. For one that failed it returns the trace, the error, the seed and the
// replay command.
func (r Result) Report() string {
	if r.Err == nil {
		return fmt.Sprintf("seed %d: %d validators, %d transfers, %d faults, %s, digest %s",
			r.Seed, r.Validators, r.Transfers, r.Faults, r.Elapsed.Round(time.Second), r.Digest)
	}
	if r.trace == "" {
		return fmt.Sprintf("the run did not start: %v", r.Err)
	}
	return fmt.Sprintf("%s\nseed %d failed at %s: %v\nreplay: %s",
		r.trace, r.Seed, r.Elapsed.Round(time.Millisecond), r.Err, r.replayCommand)
}

// The number of events and of actor turns in a failure report.
const (
	tracedEventCount = 60
	tracedTurnCount  = 20
)

// formatTrace lists all commands and the last tracedEventCount events, followed by the last actor turns.
func (w *world) formatTrace() string {
	var text strings.Builder
	for i, line := range w.eventLog {
		if line.isCommand || i >= len(w.eventLog)-tracedEventCount {
			text.WriteString(w.formatLogEntry(line))
		}
	}
	text.WriteString("the last steps:\n")
	text.WriteString(w.abbreviateRoutes(strings.Join(w.sim.Tail(tracedTurnCount), "\n")))
	return text.String()
}
