package main

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

// Under CPU starvation, an actor may not finish handling a message within the stop timeout.
func TestStopWithBlockedActorLosesNoTransfer(t *testing.T) {
	t.Parallel()
	net, err := devnet.Start(devnet.Options{Validators: 1})
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, net.Close()) })
	var isBlocked atomic.Bool
	env, err := testbed.New(t.TempDir(), net, testbed.Options{Observe: func(_ *testbed.Node, event messages.Event) {
		if progress, _ := event.(messages.Progress); progress.Stage == messages.StageVerified && !isBlocked.Swap(true) {
			<-t.Context().Done()
		}
	}})
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, env.Close()) })
	requireNoError(t, env.StartAll(t.Context()))

	sent, err := net.Native.FromHub.Send(t.Context(), net.Accounts[0].Address, devnet.EtherToWei(1))
	requireNoError(t, err)
	requireNoError(t, testbed.WaitUntil(t.Context(), "an actor to block", func() error {
		if !isBlocked.Load() {
			return errors.New("the transfer is not verified")
		}
		return nil
	}))
	requireNoError(t, testbed.WaitUntil(t.Context(), "the liveness check to fail", func() error {
		result := fmt.Sprint(env.Validators[0].Daemon.CheckLiveness(200 * time.Millisecond))
		if !strings.Contains(result, "/route has handled one message") {
			return fmt.Errorf("it returned %s", result)
		}
		return nil
	}))
	requireNoError(t, env.Validators[0].Stop())
	requireNoError(t, env.StartAll(t.Context()))
	_, err = env.Validators[0].WaitForAttestation(t.Context(), sent, 0)
	requireNoError(t, err)
}
