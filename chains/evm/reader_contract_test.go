package evm_test

import (
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/chains/readertest"
	"github.com/trestle/trestle/messages/xita"
)

func TestReaderContract(t *testing.T) {
	ctx, spoke := t.Context(), net.Alpha
	pair := must(net.AddRoute(ctx, devnet.RoutePairSpec{Spoke: spoke.Name, Native: true}))
	sendTransfer := func() readertest.Transfer {
		sent := must(pair.ToHub.Send(ctx, common.Address{1}, big.NewInt(5)))
		return readertest.Transfer{
			Candidate: sent.Candidate, Fee: sent.Fee, Message: sent.Message,
			BlockHash: must(spoke.Client.TransactionReceipt(ctx, sent.TxHash)).BlockHash,
			Nonce:     uint64(must(xita.ParseMailboxMessage(sent.Message)).Nonce),
		}
	}
	fixture := readertest.Fixture{
		Route: pair.ToHub.Route, Set: must(spoke.ValidatorSet(ctx)), ISM: spoke.ISM,
		Router: pair.FromHub.DestinationRouter, MissingRouter: common.Address{1},
	}
	// The registry's newest log is that of the route just added.
	logs := must(spoke.Client.FilterLogs(ctx, ethereum.FilterQuery{Addresses: []common.Address{spoke.SourceRegistry}}))
	fixture.RouteBlock = logs[len(logs)-1].BlockNumber
	fixture.Old, fixture.Recent = sendTransfer(), sendTransfer()
	fixture.FinalDelivery = deliverTransfer(t, pair.FromHub)[0].Messages[0]
	requireNoError(t, net.Mine(spoke, devnet.SafeDepth))
	fixture.Pending, fixture.PendingDelivery = sendTransfer(), deliverTransfer(t, pair.FromHub)[0].Messages[0]
	fixture.HeadHeight = must(spoke.Client.BlockNumber(ctx))
	fixture.FinalHeight = fixture.HeadHeight - devnet.SafeDepth

	faults := map[readertest.Fault]provider.Faults{
		readertest.PrunedBlocks:   {PruneBelow: fixture.Recent.Block},
		readertest.PrunedReceipts: {PruneBelow: fixture.Recent.Block, PruneMode: provider.PruneSilent},
		readertest.Unreachable:    {Dead: true},
	}
	fixture.NewReader = func(t *testing.T, fault readertest.Fault) chains.Reader {
		reader, _ := startProvider(t, spoke, faults[fault])
		return reader
	}
	readertest.Run(t, fixture)
}
