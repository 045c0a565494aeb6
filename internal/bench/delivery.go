package bench

import (
	"fmt"
	"math/big"
	"path/filepath"
	"slices"
	"time"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/ops"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

const (
	deliveryBacklogSize = 2000
	// deliveryBlockTime is the block time of XGR, Base and Optimism.
	deliveryBlockTime = 2 * time.Second
)

// newDeliveryFixture returns one validator at the default intervals.
func (r *suiteRun) newDeliveryFixture() *fixture {
	return r.newFixture(devnet.Options{Validators: 1, BlockTime: deliveryBlockTime},
		testbed.Options{Intervals: messages.DefaultIntervals()})
}

// enableDelivery makes the validator deliver automatically from f.Net.Accounts[0], from its next start.
func (f *fixture) enableDelivery() {
	node := f.Validators[0]
	node.File.Delivery = &config.DeliverySection{KeyFile: filepath.Join(node.Dir, "delivery.key")}
	abortOnError(keys.WriteAccount(node.File.Delivery.KeyFile, "", f.Net.Accounts[0].Key))
	abortOnError(node.Save())
}

// pollUntil checks isMet every second, and aborts the suite if it does not hold within ten minutes.
func (f *fixture) pollUntil(description string, isMet func() bool) {
	for startedAt := time.Now(); !isMet(); f.sleep(time.Second) {
		if time.Since(startedAt) > 10*time.Minute {
			abortOnError(fmt.Errorf("timeout waiting for %s", description))
		}
	}
}

// waitForDeliveries waits until the delivery account has count mined transactions on chain.
func (f *fixture) waitForDeliveries(chain *devnet.Chain, count uint64) {
	f.pollUntil(fmt.Sprintf("%d deliveries", count), func() bool {
		return must(chain.Client.NonceAt(f.ctx, f.Net.Accounts[0].Address, nil)) >= count
	})
}

// requireDelivered aborts the suite unless every transfer in sent is delivered.
func (f *fixture) requireDelivered(sent []devnet.SentTransfer) {
	for _, transfer := range sent {
		if !must(f.Net.Delivered(f.ctx, transfer)) {
			abortOnError(fmt.Errorf("message %s is not delivered", transfer.MessageID))
		}
	}
}

// measureDeliveryRate counts the deliveries in each block, from the first of an attested backlog to the last.
func measureDeliveryRate(r *suiteRun) {
	f := r.newDeliveryFixture()
	route := f.Net.ERC20.FromHub
	sent := f.sendInBlocks(deliveryBacklogSize, route)
	client, blockNumber := route.Destination.Client, must(route.Destination.Client.BlockNumber(f.ctx))
	f.spawnWorkers()
	f.waitUntilAttested(deliveryBacklogSize)
	f.killWorkers()
	f.enableDelivery()
	f.spawnWorkers()
	f.waitForDeliveries(route.Destination, deliveryBacklogSize)
	f.requireDelivered(sent)
	var counts []int
	for total := 0; total < deliveryBacklogSize; {
		blockNumber++
		count := len(must(client.BlockByNumber(f.ctx, new(big.Int).SetUint64(blockNumber))).Transactions())
		total += count
		if total > 0 {
			counts = append(counts, count)
		}
	}
	f.report(Measurement{
		Description: "deliveries per block in a backlog of 2,000, mean", Unit: "deliveries",
		Value: deliveryBacklogSize / float64(len(counts)),
	})
	f.report(Measurement{Description: "in the fullest block", Value: float64(slices.Max(counts)), Unit: "deliveries"})
}

// waitForSecondFailures waits until the whole backlog is failing, and no attempt is in progress although every second
// attempt has become due.
func (f *fixture) waitForSecondFailures() {
	isIdle := func() bool {
		status, _ := f.Validators[0].FetchStatus(f.ctx) // After an error, status lists no networks.
		return slices.ContainsFunc(status.Networks, func(network ops.Network) bool {
			return network.Delivery.Failing == deliveryBacklogSize && network.Delivery.InFlight == 0
		})
	}
	f.pollUntil("the first failure of each transfer", isIdle)
	f.sleep(messages.DefaultIntervals().Retry)
	f.pollUntil("the second failure of each transfer", isIdle)
}

// measureRevertingDeliveries counts the calls for transfers that exceed their router's collateral, and then times
// their delivery after the router is funded.
func measureRevertingDeliveries(r *suiteRun) {
	const countedMinutes = 2
	f := r.newDeliveryFixture()
	spec := devnet.RoutePairSpec{Spoke: f.Net.Beta.Name, Native: true, Collateral: big.NewInt(1)}
	route := must(f.Net.AddRoute(f.ctx, spec)).FromHub
	f.finalizeBlocks()
	f.enableDelivery()
	f.spawnWorkersAndWait()
	countCallsPerMinute := func() float64 {
		f.sleep(10 * time.Second) // Let the previous step's calls finish.
		return f.countCalls(func() { f.sleep(countedMinutes * time.Minute) }) / countedMinutes
	}
	idleCalls := countCallsPerMinute()
	f.report(Measurement{Description: "calls per minute with no transfer", Value: idleCalls, Unit: "calls"})

	sent := must(route.SendMany(f.ctx, recipient, big.NewInt(2), deliveryBacklogSize))
	f.waitForSecondFailures()
	f.report(Measurement{
		Description: "further calls per minute for 2,000 transfers that have reverted twice",
		Value:       countCallsPerMinute() - idleCalls, Unit: "calls", Target: 100,
	})

	funding := contracts.Call{To: &route.DestinationRouter, Value: devnet.EtherToWei(1)}
	must(route.Destination.Client.Transact(f.ctx, f.Net.Accounts[1].Key, funding))
	fundedAt := time.Now()
	f.waitForDeliveries(route.Destination, 1)
	f.report(Measurement{
		Description: "from funding the router to the first delivery", Value: time.Since(fundedAt).Seconds(), Unit: "s",
	})
	f.waitForDeliveries(route.Destination, deliveryBacklogSize)
	f.report(Measurement{Description: "to the last", Value: time.Since(fundedAt).Seconds(), Unit: "s", Target: 300})
	f.requireDelivered(sent)
}
