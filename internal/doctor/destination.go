package doctor

import (
	"context"
	"fmt"
	"math/big"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func (n *networkChecker) checkAsDestination(ctx context.Context, sources []*networkChecker) {
	if n.selected == nil {
		return
	}
	var inbound []xita.RouteKey
	var queries []chains.DeliveryQuery
	for _, source := range sources {
		for _, route := range source.routes {
			if route.Key.Destination == n.Domain {
				inbound, queries = append(inbound, route.Key), append(queries,
					chains.DeliveryQuery{Router: route.DestinationRouter})
			}
		}
	}
	state, err := queryUntilAgreed(n, func(reader *evm.Reader) (chains.DestinationState, error) {
		return reader.FetchDestinationState(ctx, queries)
	})
	if err != nil {
		n.add(Fail, "validator set", "cannot be read: "+err.Error(),
			"Check validator_registry in the policy, and the endpoints above.")
		return
	}
	n.set = state.Set
	n.addOK("validator set", "set %d, where %d of %d members make a quorum", n.set.ID,
		xita.Threshold(len(n.set.Members)), len(n.set.Members))

	n.checkISMs(inbound, state.Routers)
	n.checkMembership()
	n.checkGas(ctx)
}

// checkISMs reports on routers, the destination router of each of inbound. Anyone can register a route, so an unusable
// one is not a failure.
func (n *networkChecker) checkISMs(inbound []xita.RouteKey, routers []chains.RouterState) {
	var unusableRoutes, unansweredRoutes []string
	for i, router := range routers {
		if router.IsUnbound {
			unusableRoutes = append(unusableRoutes, inbound[i].String())
		} else if router.ISM == (common.Address{}) {
			unansweredRoutes = append(unansweredRoutes, inbound[i].String())
		}
	}
	if usableCount := len(inbound) - len(unusableRoutes) - len(unansweredRoutes); usableCount > 0 {
		n.addOK("ISM", "bound to the validator registry, for %d inbound routes of %d", usableCount, len(inbound))
	}
	if len(unusableRoutes) > 0 {
		n.add(Info, "unusable routes",
			"the destination router has no code, or no Mailbox and ISM of this committee: "+
				formatRoutes(unusableRoutes),
			"Anybody can register such a route, and no action is needed. If it is one that should work, tell its "+
				"owners.")
	}
	if len(unansweredRoutes) > 0 {
		n.add(Warn, "ISM",
			"the providers left calls to the destination router unanswered: "+formatRoutes(unansweredRoutes),
			"Check the endpoints above, and run `trestle doctor` again.")
	}
}

// formatRoutes lists at most maxListedRoutes of routes.
func formatRoutes(routes []string) string {
	text := strings.Join(routes[:min(len(routes), maxListedRoutes)], ", ")
	if len(routes) > maxListedRoutes {
		text += fmt.Sprintf(" and %d more", len(routes)-maxListedRoutes)
	}
	return text
}

func (n *networkChecker) checkMembership() {
	self := n.host.self
	switch index := n.set.Index(self.Address); {
	case self == messages.Member{}:
	case index < 0:
		n.add(Fail, "membership", self.Address.Hex()+" is not in the set",
			"Join it with `trestle set-active`, or set observer = true.")
	case n.set.Members[index].Key != self.Key:
		n.add(Fail, "membership", "the set holds another BLS key for "+self.Address.Hex(),
			"Point keys.bls at the key that was registered.")
	default:
		n.addOK("membership", "member %d of %d", index+1, len(n.set.Members))
	}
}

func (n *networkChecker) checkGas(ctx context.Context) {
	if account := n.host.self.Address; account != (common.Address{}) {
		n.checkBalance(ctx, "gas", account, big.NewInt(1),
			"Fund the account before `trestle set-active` or `trestle fee`. Signing needs none.")
	}
	if account := n.host.deliveryAccount; account != (common.Address{}) {
		n.checkBalance(ctx, "delivery gas", account, n.host.config.Delivery.LowBalance.Big(),
			"Fund the account, or automatic delivery will stop.")
	}
}

func (n *networkChecker) checkBalance(
	ctx context.Context, name string, account common.Address, minBalance *big.Int, advice string,
) {
	var balance evm.BigQuantity
	if err := n.selected[0].reader.Client().Call(ctx, &balance, "eth_getBalance",
		[]string{account.Hex(), string(evm.Latest)}); err != nil {
		n.add(Warn, name, err.Error(), "Look up the balance of "+account.Hex()+" elsewhere.")
		return
	}
	wei, _ := balance.ToInt().Float64() // Rounding is acceptable for display.
	detail := fmt.Sprintf("%s holds %.4f coins", account, wei/params.Ether)
	if balance.ToInt().Cmp(minBalance) < 0 {
		n.add(Warn, name, detail, advice)
		return
	}
	n.addOK(name, "%s", detail)
}
