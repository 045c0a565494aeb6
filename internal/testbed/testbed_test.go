package testbed_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/testbed"
)

func TestObserverServesEveryRoute(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	net, err := devnet.Start(devnet.Options{BlockTime: 100 * time.Millisecond})
	must(err)
	defer net.Close()
	env, err := testbed.New(
		t.TempDir(),
		net,
		testbed.Options{Observers: 1, Log: slog.New(slog.NewTextHandler(t.Output(), nil))},
	)
	must(err)
	defer env.Close()
	observer := env.Observers[0]
	must(observer.Start(ctx))
	must(env.StartAll(ctx))

	for i, route := range net.Routes() {
		recipient := common.Address{0xaa, byte(i)}
		sent, err := route.Send(ctx, recipient, devnet.EtherToWei(2))
		must(err)
		attestation, err := observer.WaitForAttestation(ctx, sent, 0)
		must(err)
		_, err = net.Deliver(ctx, attestation, sent.Message)
		must(err)
		if balance, err := route.FetchDestinationBalance(
			ctx,
			recipient,
		); err != nil ||
			balance.Cmp(devnet.EtherToWei(2)) != 0 {
			t.Errorf("%s paid %v, %v", route.Key, balance, err)
		}
	}
}
