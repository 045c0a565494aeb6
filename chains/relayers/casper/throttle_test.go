package casper

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	fakenode "github.com/trestle/trestle/chains/devnet/casper"
	"github.com/trestle/trestle/chains/rpc"
)

func TestThrottledRefreshKeepsItsStateRoot(t *testing.T) {
	t.Parallel()
	const relayerCount = 8
	node, reader := startNode(t, fakenode.Options{}, func(c *Config) {
		c.Endpoint.Budget, c.Limits.MaxRelayers = 0, relayerCount
	})
	for index := len(fiveRelayers); index < relayerCount; index++ {
		node.SetRelayer(common.Address{1, byte(index)}, true)
	}
	node.SetFaults(fakenode.Faults{RefillMillis: 1000})
	list, err := reader.FetchRelayers(t.Context())
	if err != nil || len(list.Relayers) != relayerCount {
		t.Fatalf("%d relayers and error %v, expected %d relayers", len(list.Relayers), err, relayerCount)
	}
	calls := node.TakeCalls()
	if len(calls) <= 4+2*relayerCount {
		t.Errorf("%d calls, expected some to be throttled and repeated", len(calls))
	}
	for _, call := range calls[1:] {
		if call.Root != list.StateRoot {
			t.Errorf("%s at root %q, expected %s", call.Method, call.Root, list.StateRoot)
		}
	}
}

func TestThrottledCallIsRetriedWhileOthersSucceed(t *testing.T) {
	t.Parallel()
	const firstAddress = `"dictionary_item_key":"0"`
	var node *fakenode.Node
	var throttledCount atomic.Int32
	node, reader := startNode(t, fakenode.Options{OnCall: func(call fakenode.Call) {
		if strings.Contains(string(call.Params), firstAddress) && throttledCount.Add(1) == rpc.MaxAttempts {
			node.SetFaults(fakenode.Faults{})
		}
	}})
	node.SetFaults(fakenode.Faults{Fail: fakenode.Throttled, Matching: firstAddress})
	if list, err := reader.FetchRelayers(t.Context()); err != nil || len(list.Relayers) != len(fiveRelayers) {
		t.Errorf("%d relayers and error %v, expected %d relayers", len(list.Relayers), err, len(fiveRelayers))
	}
}
