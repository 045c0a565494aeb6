package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/trestle/trestle/chains/evm"
)

// maxFinalBlockAge is the age of a final block beyond which a missing contract is attributed to an unsynced node. No
// supported finality rule lags the head by that much.
const maxFinalBlockAge = 2 * time.Hour

const unsyncedAdvice = "Wait until the node has synced, and run `trestle doctor` again. Nothing is signed meanwhile."

// checkSync reports false if the endpoint's head is below the activation height, where the bridge's contracts do not
// exist. eth_syncing cannot show that, because a node without peers answers false.
func (e *endpointChecker) checkSync(ctx context.Context) bool {
	activation := max(e.network.Activation, 1)
	if e.final.Number >= activation {
		return true
	}
	head, err := e.reader.FetchTaggedBlock(ctx, string(evm.Latest))
	if err != nil || head.Number >= activation {
		return true // The later checks report an endpoint that fails.
	}
	e.isUnsynced = true
	e.add(Warn, "sync", fmt.Sprintf("the node has not synced yet: it is at block %d, and the activation height is %d",
		head.Number, e.network.Activation),
		unsyncedAdvice+" If it is at the chain's head, correct activation in the policy.")
	return false
}

func (n *networkChecker) hasUnsyncedEndpoint() bool {
	return slices.ContainsFunc(n.endpoints, func(e *endpointChecker) bool { return e.isUnsynced })
}

// reportMissingRegistry reports that the source registry has no code. An activation height may precede the registry's
// deployment, so an old final block means that the node, not the policy, is at fault.
func (n *networkChecker) reportMissingRegistry() {
	detail := "no contract at the source registry's address, " + n.SourceRegistry.Hex()
	age := time.Since(time.Unix(int64(n.final.Time), 0)).Round(time.Minute)
	if n.final.Time == 0 || age <= maxFinalBlockAge { // zero: the header had no valid timestamp
		n.add(Fail, "routes", detail, "Correct source_registry in the policy.")
		return
	}
	n.add(Fail, "routes", fmt.Sprintf("the node has not synced yet: its final block %d is %s old, and has %s",
		n.final.Number, age, detail), unsyncedAdvice)
}
