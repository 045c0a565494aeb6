package xgrpeer_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/e2e/xgrpeer"
	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

// assertCommandSucceeds waits for command id to finish, and fails unless it changed the chain.
func (c *committee) assertCommandSucceeds(worker *testbed.Node, id common.Hash) {
	c.t.Helper()
	var command admin.Command
	c.waitUntil("the command", func() bool {
		command, _ = admin.GetCommand.Call(c.ctx, worker.Dir, id)
		return command.Stage == messages.CommandDone
	})
	if !command.HasChanged {
		c.t.Fatalf("the command returned %+v", command)
	}
}

// Every quorum here requires a peer's vote, and the contracts verify each one.
func TestMixedCommitteeGovernance(t *testing.T) {
	t.Parallel()
	c := startCommittee(t, committeeOptions{})
	peer, worker := c.peers[0], c.workers[0]
	hub, beta := peer.Networks[0], peer.Networks[2]

	// A peer cannot send its own removal, so the workers do.
	c.requireNoError(peer.RequestRemoval(c.ctx, hub))
	accepted, err := admin.SetActive.Call(c.ctx, worker.Dir, admin.SetActiveRequest{Network: "alpha"})
	c.requireNoError(err)

	payload, err := xgrpeer.BuildFeePayload(c.ctx, beta, 7)
	c.requireNoError(err)
	id := crypto.Keccak256Hash(payload)
	for _, w := range c.workers {
		c.requireNoError(testbed.WaitUntil(c.ctx, "the proposal", func() error {
			publishErr := peer.ApproveFee(c.ctx, payload)
			_, err := admin.ApproveFee.Call(c.ctx, w.Dir, id)
			return errors.Join(publishErr, err)
		}))
	}
	c.requireNoError(testbed.WaitUntil(c.ctx, "the quorum", func() error {
		publishErr := peer.ApproveFee(c.ctx, payload)
		_, err := admin.ExecuteFee.Call(c.ctx, worker.Dir, id)
		return errors.Join(publishErr, err)
	}))

	c.assertCommandSucceeds(worker, id)
	c.assertCommandSucceeds(worker, accepted.Command.ID)
	retryTicker := time.Tick(10 * time.Second)
	c.waitUntil("the peer's removal", func() bool {
		select {
		case <-retryTicker: // A node repeats its request too.
			c.requireNoError(peer.RequestRemoval(c.ctx, hub))
		default:
		}
		set, err := c.Hub.ValidatorSet(c.ctx)
		return err == nil && set.Index(peer.Address) < 0
	})
	c.waitForFrames("request", "vote", "governance_proposal", "governance_vote")
}
