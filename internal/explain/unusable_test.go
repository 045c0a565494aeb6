package explain_test

import (
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/explain"
)

func TestUnusableRouteIsExplainedAndNotCounted(t *testing.T) {
	f := startFixture(t, 1, nil)
	route, err := f.RegisterRoute(t.Context(), nil, f.Hub, f.Alpha, common.HexToAddress("0xdead"))
	f.must(err)
	sent, err := route.Send(t.Context(), recipient, big.NewInt(1))
	f.must(err)
	f.must(f.Finalize())
	f.waitForTransferStage(sent, explain.Unusable, route.DestinationRouter.Hex())

	status, err := admin.GetStatus.Call(t.Context(), f.node.Dir, admin.None{})
	f.must(err)
	counts := status.Networks[0].TransferCounts
	if counts.UnusableRoutes != 1 || counts.UnusableTransfers != 1 || counts.Undelivered != 0 ||
		!counts.OldestUnattested.IsZero() {
		t.Errorf("the hub's counts are %+v, expected one unusable route with one transfer and nothing else", counts)
	}
}
