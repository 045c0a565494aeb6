package explain_test

import (
	"math/big"
	"strings"
	"testing"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/explain"
)

func TestOneWayRouteCanNeverBeDelivered(t *testing.T) {
	f := startFixture(t, 1, nil)
	paired := f.ERC20.FromHub
	for source, phrases := range map[*devnet.Chain][]string{
		f.Hub:  {"can never be delivered: its route is one-way", "paired with " + paired.Router.Hex()},
		f.Beta: {"can never be delivered unless"},
	} {
		// The ERC-20 routers on the hub and on alpha are paired with each other.
		destination, destinationRouter := f.Alpha, paired.DestinationRouter
		if source == f.Beta {
			destination, destinationRouter = f.Hub, paired.Router
		}
		route, err := f.RegisterRoute(t.Context(), nil, source, destination, destinationRouter)
		f.must(err)
		sent, err := route.Send(t.Context(), recipient, big.NewInt(1))
		f.must(err)
		f.must(f.Finalize())
		e := f.waitForStage(sent.TxHash, explain.DeliveryReverts, append(phrases, route.Router.Hex())...)
		if strings.Contains(e.Advice, "collateral") {
			t.Errorf("the advice names collateral as the cause: %s", e.Advice)
		}
	}
}
