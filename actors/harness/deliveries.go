package harness

import (
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// setRouter removes or deploys the destination router of routes.
func setRouter(l *scenarioLine) {
	isMissing := l.takeFlag("missing")
	for _, r := range l.findRoutes(l.takeWord("a route")) {
		r.hasNoRouter = isMissing
	}
}

// hasNoCode reports whether router is the missing destination router of a route.
func (w *world) hasNoCode(router common.Address) bool {
	return slices.ContainsFunc(w.routes, func(r *route) bool { return r.hasNoRouter && r.DestinationRouter == router })
}

// injectUnusableRoute is a randomized fault: a new route, and a transfer on it, precede the route's destination router.
func (w *world) injectUnusableRoute(time.Duration) (injectCommand, clearCommand string) {
	if w.hasFixedTransferCount {
		return "", ""
	}
	chainOrder, name := w.rand.Perm(len(w.chains)), fmt.Sprintf("r%d", len(w.routes))
	source, destination := w.chains[chainOrder[0]].Name, w.chains[chainOrder[1]].Name
	injectCommand = fmt.Sprintf("route %[1]s %s %s; router %[1]s missing; send %[1]st %[1]s", name, source, destination)
	return injectCommand, "router " + name
}

// injectUndoneDelivery is a randomized fault: a transfer is delivered, and after duration a reorg undoes the delivery,
// final or not. Some validators may restart just before.
func (w *world) injectUndoneDelivery(duration time.Duration) (injectCommand, clearCommand string) {
	if len(w.transfers) == 0 {
		return "", ""
	}
	t := pickRandom(w, w.transfers)
	clearCommand = fmt.Sprintf("reorg %s depth=%d undeliver", t.route.destination.Name, duration/blockTime+2)
	if w.sampleProbability(50) {
		clearCommand = "restart" + w.drawTargets() + ";" + clearCommand
	}
	return "deliver " + t.name + " if-attested", clearCommand
}

// parseDeliveryReadsFact parses `delivery-reads`: the number of delivery states requested from a network's providers.
func parseDeliveryReadsFact(l *scenarioLine) observer {
	c := l.takeChain()
	return observeValidators(l, func(v *validator) (sum int) {
		for _, p := range v.findProviders(c, "all") {
			sum += p.deliveryReadCount
		}
		return sum
	})
}
