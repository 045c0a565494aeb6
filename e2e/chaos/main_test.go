//go:build chaos

// Package chaos injects faults into real `trestle run` processes on the devnet, and checks the result on chain.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/trestle/trestle/internal/testbed"
)

var (
	isLongRun = flag.Bool("long", false, "run the long version of each test")
	seed      = flag.Uint64("seed", rand.Uint64(), "replay the choices of an earlier run")
	binary    = flag.String("binary", "", "the trestle program to test, in place of a fresh build")
)

// waitTimeout bounds every wait. It exceeds the longest backoff of a failing endpoint.
const waitTimeout = 4 * time.Minute

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than cores may run at once.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	flag.Parse()
	fmt.Printf("replay with -seed %d\n", *seed)
	if *binary == "" {
		dir, err := os.MkdirTemp("", "trestle-chaos")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		*binary, err = testbed.BuildBinary(dir)
		if err != nil {
			panic(err)
		}
	}
	m.Run()
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func selectByRunLength[T any](inShort, inLong T) T {
	if *isLongRun {
		return inLong
	}
	return inShort
}

// randomSource is a seeded random stream. Each goroutine has its own, so scheduling does not change its values.
type randomSource struct{ *rand.Rand }

func newRandomSource(name string) randomSource {
	stream := fnv.New64()
	stream.Write([]byte(name))
	return randomSource{rand.New(rand.NewPCG(*seed, stream.Sum64()))}
}

func (rng randomSource) drawDuration(limit time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(limit)))
}

func (rng randomSource) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(rng.Uint32())
	}
	return len(p), nil
}

func (rng randomSource) bytes(n int) []byte {
	p := make([]byte, n)
	_, _ = rng.Read(p) // It cannot fail.
	return p
}

func pickRandom[T any](rng randomSource, options []T) T { return options[rng.IntN(len(options))] }

// runPeriodically runs step in the background, at random intervals that average meanInterval, until stop is called or
// the test ends. An error fails the test. A running step is never cancelled.
func runPeriodically(
	t *testing.T,
	name string,
	meanInterval time.Duration,
	step func(context.Context, randomSource) error,
) (stop func()) {
	rng, stopping := newRandomSource(name), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stopping:
				return
			case <-time.After(rng.drawDuration(2 * meanInterval)):
			}
			ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
			err := step(ctx, rng)
			if cancel(); err != nil {
				t.Errorf("%s: %v", name, err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopping)
		running.Wait()
	})
	t.Cleanup(stop)
	return stop
}
