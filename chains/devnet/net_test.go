package devnet

import (
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/chains/devnet/embedded"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

func TestFinalityTags(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	for r, depth := range map[Route]int{n.ERC20.FromHub: 0, n.ERC20.ToHub: SafeDepth} {
		c := r.Source
		sent := must(r.Send(ctx, newRandomAddress(), big.NewInt(1)))
		for minedCount := range depth + 1 {
			for _, tag := range []rpc.BlockNumber{rpc.SafeBlockNumber, rpc.FinalizedBlockNumber} {
				tagNumber, isFinal := big.NewInt(tag.Int64()), minedCount == depth
				requireEqual(t, "height",
					must(c.Client.HeaderByNumber(ctx, tagNumber)).Number.Uint64(), sent.Block+uint64(minedCount-depth))
				logs := must(c.Client.FilterLogs(ctx,
					ethereum.FilterQuery{
						FromBlock: common.Big1, ToBlock: tagNumber, Addresses: []common.Address{r.Gateway},
					}))
				requireEqual(t, "in the logs", len(logs) == 1, isFinal)
				requireEqual(t, "in the state",
					must(c.Client.BalanceAt(ctx, r.FeeVault, tagNumber)).Sign() > 0, isFinal)
			}
			requireNoError(t, n.Mine(c, 1))
		}
	}
}

func TestMiningPreservesClockAndHistory(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	r, c := n.ERC20.FromHub, n.Hub
	sent := must(r.Send(ctx, newRandomAddress(), big.NewInt(1)))
	requireNoError(t, n.Mine(c, 300))
	before := time.Now().Unix()
	requireNoError(t, n.Mine(c, 1))
	if blockTime := int64(must(c.Client.HeaderByNumber(ctx, nil)).Time); blockTime < before ||
		blockTime > time.Now().Unix() {
		t.Fatalf("the head's time is %d s from the clock's", blockTime-before)
	}
	requireEqual(t, "syncing", must(c.Client.SyncProgress(ctx)), nil)

	receipt, block := must(c.Client.TransactionReceipt(ctx, sent.TxHash)), new(big.Int).SetUint64(sent.Block)
	requireEqual(t, "block hash", receipt.BlockHash, must(c.Client.BlockByNumber(ctx, block)).Hash())
	requireEqualWei(t, "old state", must(c.Client.BalanceAt(ctx, r.FeeVault, block.Sub(block, common.Big1))), 0)
}

func TestSendByURLAndGateway(t *testing.T) {
	n, ctx := startNet(t, Options{BlockTime: 20 * time.Millisecond}), t.Context()
	r, user := n.ERC20.ToHub, n.Accounts[0]
	client := must(Dial(ctx, n.Alpha.URL))
	defer client.Close()
	requireEqual(t, "nonce of an unused account", must(client.NonceAt(ctx, user.Address, nil)), 0)

	sent := must(client.Send(ctx, Transfer{Gateway: r.Gateway, From: user.Key, To: user.Address, Amount: EtherToWei(5)},
		1))[0]
	must(n.Deliver(ctx, must(n.Attest(ctx, r, sent)), sent.Message))
	requireEqual(t, "sender balance", must(client.Balance(ctx, r.Token, user.Address)).String(),
		EtherToWei(initialBalance-5).String())
	requireEqual(
		t,
		"recipient balance",
		must(r.FetchDestinationBalance(ctx, user.Address)).String(),
		EtherToWei(initialBalance+5).String(),
	)

	requireError(t, "balance too low",
		extractError(client.Send(ctx,
			Transfer{Gateway: r.Gateway, From: user.Key, To: user.Address, Amount: EtherToWei(initialBalance)}, 1)))
}

func TestBulkRoutesAndTransfers(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	pairs := must(n.AddRoutes(ctx, RoutePairSpec{Spoke: "alpha"}, 3))
	r := pairs[2].ToHub
	requireEqual(t, "vault", r.FeeVault, must(contracts.Read[common.Address](
		ctx, n.Alpha.Client, contracts.Gateway, r.Gateway, "feeVault")))

	sent := must(r.SendMany(ctx, newRandomAddress(), big.NewInt(1), 100))
	requireEqual(t, "block of the last transfer", sent[99].Block, sent[0].Block)
	must(n.Deliver(ctx, must(n.Attest(ctx, r, sent[99])), sent[99].Message))
	requireEqual(t, "transfer 98 is delivered", must(n.Delivered(ctx, sent[98])), false)

	register := contracts.SourceRegistry.Call(n.Alpha.SourceRegistry, "registerRouteInstance",
		xita.AssetID(n.Alpha.ChainID, r.Token), n.Hub.ChainID, n.Hub.Domain, r.Token, r.DestinationToken,
		newRandomAddress(), r.Router, r.Mailbox, r.DispatchHook, r.DestinationRouter)
	requireError(t, "NotFactory", n.Alpha.sendCalls(ctx, register))
	requireError(t, "NotFactory", extractError(n.Alpha.Client.Transact(ctx, n.Accounts[0].Key, register)))
	requireError(t, "no spoke", extractError(n.AddRoute(ctx, RoutePairSpec{Spoke: "hub"})))
}

func TestAnyAccountRegistersRoutesAndDispatches(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	key, remoteRouter := n.Accounts[0].Key, newRandomAddress()
	route := must(n.RegisterRoute(ctx, key, n.Alpha, n.Hub, remoteRouter))
	requireEqual(t, "route ID", route.Key.ID, xita.RouteID(xita.AssetID(n.Hub.ChainID, common.Address{}),
		xita.RouteEnd{ChainID: n.Alpha.ChainID, Domain: n.Alpha.Domain, Router: route.Router},
		xita.RouteEnd{ChainID: n.Hub.ChainID, Domain: n.Hub.Domain, Router: remoteRouter}))
	transfer := Transfer{Gateway: route.Gateway, From: key, To: newRandomAddress(), Amount: common.Big1}
	sent := must(n.Alpha.Client.Send(ctx, transfer, 1))
	requireEqual(t, "route of the transfer", sent[0].Route, route.Key)

	createRoute := func(router common.Address) error {
		return extractError(n.Alpha.Client.Transact(ctx, key,
			contracts.RouteFactory.Call(n.Alpha.RouteFactory, "createRoute",
				router, n.Hub.ChainID, n.Hub.Domain, newRandomAddress(), common.Address{})))
	}
	requireError(t, "AlreadyConnected", createRoute(route.Router))
	requireError(t, "NotRouterCreator", createRoute(n.ERC20.ToHub.Router))
	requireError(t, "NotRouterCreator", createRoute(newRandomAddress()))
	requireError(t, "InvalidRoute", extractError(n.RegisterRoute(ctx, key, n.Alpha, n.Hub, common.Address{})))

	requireNoError(t, n.Alpha.DispatchUnrelated(ctx, key, 5))
	requireEqual(t, "nonce",
		must(contracts.Read[uint32](ctx, n.Alpha.Client, contracts.Mailbox, n.Alpha.Mailbox, "nonce")), 6)
}

func TestDeployOnExternalChains(t *testing.T) {
	ctx, deployer, v := t.Context(), newAccount(), newValidator()
	genesisValidator := GenesisValidator{
		Address: v.Address, Key: v.BLS.PublicKey(), Proofs: map[string]xita.Signature{},
	}
	var targets []DeploymentTarget
	for i, name := range []string{"hub", "spoke"} {
		engine := must(embedded.Start(embedded.Config{
			ChainID:  firstChainID + uint64(i),
			Balances: map[common.Address]*big.Int{deployer.Address: EtherToWei(10_000)},
		}))
		defer engine.Close()
		engine.MineEvery(10 * time.Millisecond)
		target := DeploymentTarget{Name: name, URL: engine.URL(), Key: deployer.Key, Domain: 70 + uint32(i)}
		targets = append(targets, target)
		genesisValidator.Proofs[name] = v.Sign(xita.Bootstrap{
			OriginChainID:     firstChainID,
			DestinationDomain: target.Domain,
			Validator:         v.Address,
			Key:               genesisValidator.Key,
			KeyEIP2537:        must(bls.EncodeKeyEIP2537(genesisValidator.Key)),
		}.Encode()).Compressed()
	}
	requireError(t, "no valid possession proof",
		extractError(Deploy(ctx, targets, []GenesisValidator{{Address: v.Address, Key: genesisValidator.Key}})))
	requireError(t, "must differ",
		extractError(Deploy(ctx, []DeploymentTarget{targets[0], targets[0]}, []GenesisValidator{genesisValidator})))

	d := must(Deploy(ctx, targets, []GenesisValidator{genesisValidator}))
	defer d.Close()
	r, to := must(d.AddRoute(ctx, RoutePairSpec{Spoke: "spoke", Native: true})).ToHub, newRandomAddress()
	sent := must(r.Send(ctx, to, big.NewInt(9)))
	payload := r.Payload(sent, 1)
	a := xita.Attestation{Message: payload, Signers: xita.Bitmap{1}, Signature: v.Sign(payload.Encode())}
	must(d.Deliver(ctx, a, sent.Message))
	requireEqualWei(t, "recipient balance", must(r.FetchDestinationBalance(ctx, to)), 9)
}

func TestDeliveryWithMultiByteBitmap(t *testing.T) {
	deliverWithAllSigners(t, 9)
	requireError(t, "expected 1 to 128", extractError(Start(Options{Validators: MaxValidators + 1})))
}

func BenchmarkDeliverWithMaxCommittee(b *testing.B) {
	for b.Loop() {
		deliverWithAllSigners(b, MaxValidators)
	}
}

// deliverWithAllSigners runs the delivery that costs the most gas: the hub must decompress every member's key.
func deliverWithAllSigners(t testing.TB, validatorCount int) {
	n, ctx := startNet(t, Options{Manual: true, Validators: validatorCount}), t.Context()
	sent := must(n.Native.ToHub.Send(ctx, newRandomAddress(), big.NewInt(1)))
	set := must(n.Hub.ValidatorSet(ctx))
	payload := n.Native.ToHub.Payload(sent, set.ID)
	signers, signature, err := signAggregate(payload.Encode(), set, n.Validators, validatorCount)
	requireNoError(t, err)
	must(n.Deliver(ctx, xita.Attestation{Message: payload, Signers: signers, Signature: signature}, sent.Message))
}

func BenchmarkStartAndClose(b *testing.B) {
	for b.Loop() {
		requireNoError(b, must(Start(Options{})).Close())
	}
}

func BenchmarkSend2000(b *testing.B) {
	n := startManualNet(b)
	for b.Loop() {
		must(n.ERC20.ToHub.SendMany(b.Context(), newRandomAddress(), common.Big1, 2000))
	}
}

func BenchmarkAdd250RoutePairs(b *testing.B) {
	n := startManualNet(b)
	for b.Loop() {
		must(n.AddRoutes(b.Context(), RoutePairSpec{Spoke: "alpha"}, 250))
	}
}

func BenchmarkGetLogsOneHour(b *testing.B) {
	n := startManualNet(b)
	requireNoError(b, n.Mine(n.Alpha, 7200))
	query := ethereum.FilterQuery{FromBlock: common.Big1, Addresses: []common.Address{n.Alpha.SourceRegistry}}
	for b.Loop() {
		must(n.Alpha.Client.FilterLogs(b.Context(), query))
	}
}
