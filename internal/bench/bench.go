// Package bench measures real workers on the devnet, and reports each measurement with its baseline and its target. CPU
// time is in units of one plain BLS verification timed in the same run, and RPC cost in calls as providers bill them.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	blst "github.com/supranational/blst/bindings/go"

	"github.com/trestle/trestle/actors/harness/votecost"
	"github.com/trestle/trestle/chains/devnet/provider"
)

// Measurement is one result. Baseline and Target are zero where there is none.
type Measurement struct {
	Description string  `json:"what"`
	Value       float64 `json:"value"`
	Unit        string  `json:"unit"`
	Baseline    float64 `json:"baseline,omitempty"`
	Target      float64 `json:"target,omitempty"`
	// IsHigherBetter makes Target a minimum instead of a maximum.
	IsHigherBetter bool `json:"moreIsBetter,omitempty"`
}

// Ratio returns the factor by which the measurement is better than its baseline.
func (m Measurement) Ratio() float64 {
	if m.IsHigherBetter {
		return m.Value / m.Baseline
	}
	return m.Baseline / m.Value
}

// IsMissed reports whether the measurement has a target and does not meet it.
func (m Measurement) IsMissed() bool {
	return m.Target != 0 && (m.IsHigherBetter && m.Value < m.Target || !m.IsHigherBetter && m.Value > m.Target)
}

// Suite is a group of measurements that share a set-up.
type Suite struct {
	Name string
	// IsLong marks a suite that measures scaling. It runs only when named.
	IsLong bool
	run    func(*suiteRun)
}

// Suites lists all suites.
var Suites = []Suite{
	{Name: "votes", run: measureVotes},
	{Name: "lone", run: measureSingleTransfers},
	{Name: "backlog", run: measureBacklogs},
	{Name: "waiting", run: measureUndeliveredCalls},
	{Name: "idle", run: func(r *suiteRun) { measureIdle(r, 1, 100, 500) }},
	{Name: "upkeep", run: measureMaintenanceCalls},
	{Name: "latency", run: measureLatency},
	{Name: "catch-up", run: measureCatchUp},
	{Name: "relayers", run: func(r *suiteRun) { measureRelayerRefresh(r, 5, 64) }},
	{Name: "delivery-rate", IsLong: true, run: measureDeliveryRate},
	{Name: "delivery-reverts", IsLong: true, run: measureRevertingDeliveries},
	{Name: "committee-100", IsLong: true, run: func(r *suiteRun) {
		r.measureVoteCost("100 validators", votecost.Options{Validators: 100, Frames: 4}, Measurement{})
	}},
	{Name: "routes-10000", IsLong: true, run: func(r *suiteRun) { measureIdle(r, 10_000) }},
	{Name: "backlog-20000", IsLong: true, run: func(r *suiteRun) {
		measureBacklog(r, "backlog of 20,000", 20_000, provider.Faults{})
	}},
}

// suiteRun is the state of one running suite. abortOnError aborts it with a panic that Suite.Run recovers.
type suiteRun struct {
	ctx      context.Context
	binary   string
	report   func(Measurement)
	cleanups []func()
}

type suiteError struct{ error }

// abortOnError aborts the suite if err is not nil.
func abortOnError(err error) {
	if err != nil {
		panic(suiteError{err})
	}
}

func must[T any](value T, err error) T {
	abortOnError(err)
	return value
}

// Run runs the suite against the trestle executable at binary, and calls report for each measurement.
func (s Suite) Run(ctx context.Context, binary string, report func(Measurement)) (err error) {
	r := &suiteRun{ctx: ctx, binary: binary, report: report}
	defer func() {
		r.runCleanups()
		if value := recover(); value != nil {
			failure, isSuiteError := value.(suiteError)
			if !isSuiteError {
				panic(value)
			}
			err = fmt.Errorf("%s: %w", s.Name, failure.error)
		}
	}()
	s.run(r)
	return nil
}

func (r *suiteRun) runCleanups() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	r.cleanups = nil
}

func (r *suiteRun) sleep(d time.Duration) {
	select {
	case <-r.ctx.Done():
		abortOnError(r.ctx.Err())
	case <-time.After(d):
	}
}

// MeasureUnit returns the CPU time of one blst signature verification. It reads the whole process's CPU time, so no
// devnet may be running. It takes the minimum of several rounds, since an overestimate would understate every CPU
// measurement.
func MeasureUnit() time.Duration {
	const verifications = 50
	tag, message := []byte("BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_"), make([]byte, 290)
	secret := blst.KeyGen(make([]byte, 32))
	key, signature := new(blst.P1Affine).From(secret), new(blst.P2Affine).Sign(secret, message, tag)
	rounds := make([]time.Duration, 4)
	for i := range rounds {
		before := votecost.CPU()
		for range verifications {
			if !signature.Verify(true, key, false, message, tag) {
				panic("blst rejected a valid signature")
			}
		}
		rounds[i] = votecost.CPU() - before
	}
	return slices.Min(rounds) / verifications
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func toMebibytes(bytes uint64) float64 { return float64(bytes) / (1 << 20) }

func toMilliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
