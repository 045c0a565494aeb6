package xgrpeer_test

import (
	"errors"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/e2e/xgrpeer"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

func newRequest(sent devnet.SentTransfer) xgrpeer.Request {
	return xgrpeer.Request{
		SourceDomain: sent.Route.Source, DestinationDomain: sent.Route.Destination, RouteID: sent.Route.ID,
		MessageID: sent.MessageID, SourceBlock: sent.Block, SourceTx: sent.TxHash,
	}
}

// countCalls returns the calls of the first worker at the providers of chain since the last count.
func (c *committee) countCalls(chain *devnet.Chain) provider.Calls {
	calls := provider.Calls{}
	for _, p := range chain.Providers {
		for method, count := range p.Calls(c.workers[0].Name) {
			calls[method] += count
		}
		p.ResetCalls()
	}
	return calls
}

func (c *committee) waitForAttestations(transfers ...devnet.SentTransfer) {
	c.t.Helper()
	for _, sent := range transfers {
		_, err := c.workers[0].WaitForAttestation(c.ctx, sent, 0)
		c.requireNoError(err)
	}
}

// The workers' own polls are an hour apart, so each transfer is found through a request.
func TestRequestsWithSourceTx(t *testing.T) {
	t.Parallel()
	intervals := messages.DefaultIntervals()
	intervals.SpokeScan = time.Hour
	c := startCommittee(t, committeeOptions{intervals: intervals})
	for _, worker := range c.workers {
		c.requireNoError(testbed.WaitUntilReady(c.ctx, worker))
	}
	route := c.ERC20.ToHub
	sendFinal := func(count int) []devnet.SentTransfer {
		sent, err := route.SendMany(c.ctx, common.Address{1}, big.NewInt(1), count)
		c.requireNoError(errors.Join(err, c.Finalize()))
		return sent
	}

	// A backlog in two blocks, which an XGR node forwards one request at a time.
	var backlog []devnet.SentTransfer
	var requests []xgrpeer.Request
	for range 2 {
		for _, sent := range sendFinal(25) {
			backlog, requests = append(backlog, sent), append(requests, newRequest(sent))
		}
	}
	c.countCalls(route.Source)
	// A real node makes over 100 calls per request, and so is slower than the worker. The first pass models that by
	// waiting for each attestation, so these requests cannot share an RPC call.
	const firstPassSize = 8
	for i := range firstPassSize {
		c.requireNoError(c.peers[0].ServeRequests(c.ctx, requests[i:i+1], time.Second))
		c.waitForAttestations(backlog[i])
	}
	c.requireNoError(c.peers[0].ServeRequests(c.ctx, requests[firstPassSize:], 100*time.Millisecond))
	c.waitForAttestations(backlog...)
	calls := c.countCalls(route.Source)
	t.Logf("%d requests took %d calls: %v", len(backlog), calls.Total(), calls)
	if calls.Total() > 2*len(backlog) {
		t.Error("that is more than 2 calls per transfer")
	}

	// A peer's hash replaces the log query.
	sent := sendFinal(1)[0]
	c.requireNoError(c.peers[0].ServeRequests(c.ctx, []xgrpeer.Request{newRequest(sent)}, time.Second))
	c.waitForAttestations(sent)
	if calls := c.countCalls(route.Source); calls["eth_getLogs"] != 0 {
		t.Errorf("a peer's request with a hash took %v, expected no eth_getLogs", calls)
	}

	// A client's wrong hash does not reach the peers, which would back off.
	sent = sendFinal(1)[0]
	c.requireNoError(c.workers[0].Call(c.ctx, nil, "xgr_requestILNQuorumWithSourceTx",
		sent.Route, sent.MessageID, sent.Block, backlog[0].TxHash))
	c.waitForAttestations(sent)
	c.waitForFrames("iln_checkpoint_vote", "iln_quorum_request")
}

func TestRequestForNonFinalBlockStartsBackoff(t *testing.T) {
	t.Parallel()
	net, err := devnet.Start(devnet.Options{Manual: true})
	c := &committee{Net: net, t: t, ctx: t.Context()}
	c.requireNoError(err)
	t.Cleanup(func() { c.requireNoError(net.Close()) })
	p := c.startPeer(xgrpeer.Config{Networks: listNetworks(net)})
	sent, err := net.ERC20.ToHub.Send(c.ctx, common.Address{1}, big.NewInt(1))
	c.requireNoError(err)
	for _, expected := range []string{"not final", "back-off"} {
		err := p.ServeRequests(c.ctx, []xgrpeer.Request{newRequest(sent)}, time.Second)
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
		c.requireNoError(net.Finalize())
	}
}
