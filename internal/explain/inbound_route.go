package explain

import (
	"context"
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/evm"
)

var (
	fnVerifyInboundRoute = evm.NewFunction("verifyInboundRoute(uint64,uint32,address,bytes32)", 0)
	fnRouters            = evm.NewFunction("routers(uint32)", 1)
)

// inboundRoute is whether a destination router accepts a route. The zero value means accepted or unknown.
type inboundRoute struct {
	isRejected bool
	// pairedRouter is the router on the source chain whose transfers it accepts, or zero if it names none.
	pairedRouter common.Address
}

// fetchInboundRoute asks the destination router whether it accepts the route of r.attestation. The result is zero
// unless the providers satisfy the agreement rule.
func (r *transferReport) fetchInboundRoute(ctx context.Context) inboundRoute {
	payload, network := r.attestation.Message, *r.resolved.Destination
	read := func(ctx context.Context, reader *evm.Reader) (inboundRoute, error) {
		var plan evm.Plan
		domain := evm.UintWord(uint64(payload.Route.Source))
		acceptedRead := plan.AddRead(payload.DestinationRouter, fnVerifyInboundRoute,
			evm.UintWord(payload.SourceChainID), domain, evm.AddressWord(payload.SourceRouter), payload.Route.ID)
		routerRead := plan.AddRead(payload.DestinationRouter, fnRouters, domain)
		err := reader.Multicall(ctx, evm.Latest, &plan)
		isAccepted, isValid := acceptedRead.Bool()
		pairedRouter, _ := routerRead.Address() // A failed read counts as no router.
		return inboundRoute{isRejected: isValid && !isAccepted, pairedRouter: pairedRouter}, err
	}
	providerByLabel := map[string]string{}
	for _, endpoint := range network.Endpoints {
		providerByLabel[endpoint.Label] = endpoint.Provider
	}
	var responses []agreement.Response[inboundRoute]
	for _, response := range queryAllProviders(ctx, r.worker, network, read, func(inboundRoute) bool { return false }) {
		if response.err == nil {
			responses = append(responses, agreement.Response[inboundRoute]{
				Endpoint: response.endpoint, Provider: providerByLabel[response.endpoint], Value: response.value,
			})
		}
	}
	rule := agreement.NewRule(r.worker.Policy(), network)
	if group := rule.FindGroup(responses, func(a, b inboundRoute) bool { return a == b }); group != nil {
		return group[0].Value
	}
	return inboundRoute{}
}

// describeOneWayRoute describes an attested transfer whose destination router rejects its route.
func (r *transferReport) describeOneWayRoute() {
	payload := r.attestation.Message
	r.addDetail("The router %s on %s rejects the route: verifyInboundRoute is false.",
		payload.DestinationRouter, r.Destination)
	summary := "The transfer is attested, but can never be delivered: its route is one-way."
	if paired := r.inboundRoute.pairedRouter; paired != (common.Address{}) {
		r.addDetail("That router is paired with %s on %s, and the transfer was sent through %s.",
			paired, r.Source, payload.SourceRouter)
	} else {
		summary = "The transfer is attested, but its route is one-way: it can never be delivered unless the " +
			"destination router gets a route back to " + payload.SourceRouter.Hex() + "."
	}
	r.setText(summary, fmt.Sprintf("Anybody can register a route to a router that is not theirs. "+
		"Ask the owner of the source router %s, which took the funds. Send nothing more on this route.",
		payload.SourceRouter))
}
