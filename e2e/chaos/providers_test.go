//go:build chaos

package chaos

import (
	"context"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
)

// outages may affect any provider, including the hub's.
var outages = []provider.Faults{
	{Dead: true}, {Hang: true}, {Throttle: true}, {RateLimit: 10}, {LatencyMillis: 400}, {NoBatches: true},
	{ResponseFaults: provider.ResponseFaults{MaxRange: 10}},
	{ResponseFaults: provider.ResponseFaults{NoBlockReceipts: true, NoDeployless: true}},
}

// byzantineFaults affect one provider per spoke, which the worker must tolerate.
var byzantineFaults = []provider.ResponseFaults{
	{OmitLogs: true}, {Lag: 20}, {PruneBelow: 1 << 40},
	{Alter: provider.AlterFee}, {Alter: provider.AlterAmount}, {Alter: provider.AlterStatus},
}

// injectProviderFaults changes a random provider's faults at intervals that average meanInterval. clearFaults removes
// all faults.
func (fx *fixture) injectProviderFaults(meanInterval time.Duration) (clearFaults func()) {
	byzantineRoutes := map[*provider.Provider]devnet.Route{}
	for _, route := range []devnet.Route{fx.Net.ERC20.ToHub, fx.Net.Native.ToHub} {
		byzantineRoutes[pickRandom(newRandomSource(route.Source.Name), route.Source.Providers)] = route
	}
	var all []*provider.Provider
	for _, chain := range fx.Net.Chains {
		all = append(all, chain.Providers...)
	}
	var faultCount, forgeryCount int
	// An honest provider's fault lasts one step. A byzantine provider's lasts until it is selected again.
	target := all[0]
	stop := runPeriodically(fx.t, "providers", meanInterval, func(ctx context.Context, rng randomSource) error {
		if _, isByzantine := byzantineRoutes[target]; !isByzantine {
			target.ResetFaults()
		}
		target = pickRandom(rng, all)
		faultCount++
		route, isByzantine := byzantineRoutes[target]
		switch kind := rng.IntN(4); {
		case !isByzantine || kind == 0:
			target.Set(pickRandom(rng, outages))
		case kind == 1:
			target.ResetFaults()
			forgeryCount++
			_, err := target.Forge(
				ctx,
				provider.ForgeRequest{
					Gateway:   route.Gateway,
					Recipient: common.Address{0xba, 0xd},
					Amount:    big.NewInt(1 + rng.Int64N(1e18)),
				},
			)
			return err
		default:
			target.Set(provider.Faults{ResponseFaults: pickRandom(rng, byzantineFaults)})
		}
		return nil
	})
	return func() {
		stop()
		for _, p := range all {
			p.ResetFaults()
		}
		fx.t.Logf("%d faults of providers, %d of them forged transfers", faultCount, forgeryCount)
	}
}

func (fx *fixture) setFaults(faults provider.Faults) {
	for _, chain := range fx.Net.Chains {
		for _, p := range chain.Providers {
			p.Set(faults)
		}
	}
}
