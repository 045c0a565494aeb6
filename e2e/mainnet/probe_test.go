package mainnet

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/rpc"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/testbed"
)

// pollInterval is the resolution of a latency measurement.
const pollInterval = 100 * time.Millisecond

// pollUntil is testbed.WaitUntil at pollInterval, since many probes poll at once.
func pollUntil(ctx context.Context, description string, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("timed out waiting for %s: %w", description, err)
		case <-time.After(pollInterval):
		}
	}
}

// measureLatency sends a transfer on route, and measures the time from its block becoming final on the chain itself
// until the first validator serves its attestation.
func measureLatency(ctx context.Context, env *testbed.Environment, route devnet.Route) sample {
	sent, err := route.Send(ctx, recipient, devnet.EtherToWei(1))
	if err != nil {
		return sample{err: err}
	}
	err = pollUntil(ctx, "a final block", func() error {
		safe, err := route.Source.Client.HeaderByNumber(ctx, big.NewInt(rpc.SafeBlockNumber.Int64()))
		if err == nil && safe.Number.Uint64() < sent.Block {
			return fmt.Errorf("safe block is %d, expected %d", safe.Number, sent.Block)
		}
		return err
	})
	if err != nil {
		return sample{err: err}
	}
	finalAt := time.Now()
	err = pollUntil(ctx, "the attestation of a new transfer from "+route.Source.Name, func() error {
		_, err := env.Validators[0].FetchAttestation(ctx, sent, 0)
		return err
	})
	return sample{latency: time.Since(finalAt), finalAt: finalAt, err: err}
}

// sample is the result of one call of measureLatency.
type sample struct {
	latency time.Duration
	finalAt time.Time
	err     error
}

// probeSeries holds concurrent measurements on one route, in the order of their start.
type probeSeries struct {
	env     *testbed.Environment
	route   devnet.Route
	pending []chan sample
}

// startProbe starts one measurement, and does not wait for it.
func (s *probeSeries) startProbe(ctx context.Context) {
	result := make(chan sample, 1)
	s.pending = append(s.pending, result)
	go func() { result <- measureLatency(ctx, s.env, s.route) }()
}

// collectSamples waits for the measurements that were started since its last call.
func (s *probeSeries) collectSamples() (samples []sample, err error) {
	for _, pending := range s.pending {
		measured := <-pending
		samples, err = append(samples, measured), errors.Join(err, measured.err)
	}
	s.pending = nil
	return samples, err
}

// latencies is a list of at least one duration.
type latencies []time.Duration

func (l latencies) median() time.Duration {
	sorted := slices.Sorted(slices.Values(l))
	return (sorted[(len(l)-1)/2] + sorted[len(l)/2]) / 2
}

func (l latencies) String() string {
	return fmt.Sprintf("median %.1f s, maximum %.1f s (%d transfers)",
		l.median().Seconds(), slices.Max(l).Seconds(), len(l))
}

// runProbes calls startProbes at once and then at each interval, until isDone is true after one of those calls.
func runProbes(ctx context.Context, interval time.Duration, startProbes func(), isDone func() bool) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		startProbes()
		if isDone() {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
	}
}
