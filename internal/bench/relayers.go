package bench

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/casper"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/testbed"
)

// measureRelayerRefresh times a forced refresh for each of relayerCounts. The Casper call budget is raised so that it
// does not dominate the time.
func measureRelayerRefresh(r *suiteRun, relayerCounts ...int) {
	const refreshCommand = "relayers list --force"
	for _, count := range relayerCounts {
		addresses := make([]common.Address, count)
		for i := range addresses {
			addresses[i] = common.BytesToAddress(fmt.Append(nil, "relayer ", i))
		}
		node := must(casper.Start(casper.Options{Relayers: addresses, Threshold: 1}))
		r.cleanups = append(r.cleanups, node.Close)
		f := r.newFixture(devnet.Options{Validators: 1}, testbed.Options{Intervals: newDisabledIntervals()})
		locker, validator := f.Net.Locker(f.Net.Hub), f.Validators[0]
		abortOnError(locker.Add(f.ctx, addresses...))
		validator.File.Relayers = &config.RelayersSection{Registries: []config.RegistrySection{{
			Locker:       locker.Address.Hex(),
			CasperURL:    node.URL,
			CasperBudget: 1000,
			ChainName:    casper.ChainName,
			Package:      node.Package(),
		}}}
		abortOnError(validator.Save())
		f.spawnWorkersAndWait()

		// Complete any refresh in flight first: the timed refresh would join it, and count only its remaining calls.
		f.runCommand(validator, refreshCommand)
		label := fmt.Sprint(count, " relayers")
		node.TakeCalls()
		calls := f.countCalls(func() { f.timeCommand(label, refreshCommand) })
		// The listing command reads the balances; the refresh does not.
		calls += float64(len(node.TakeCalls()) - f.Net.Calls()["eth_getBalance"])
		r.report(Measurement{Description: "calls per refresh, both chains, " + label, Value: calls, Unit: "calls"})
		r.runCleanups()
	}
}
