package readertest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func (f Fixture) checkFinality(t *testing.T) {
	reader := f.NewReader(t, NoFault)
	final, err := reader.FetchFinalBlock(t.Context())
	requireNoError(t, err)
	assertEqual(t, "final height", final.Number, f.FinalHeight)

	byNumber, err := reader.FetchBlock(t.Context(), f.FinalHeight)
	requireNoError(t, err)
	assertEqual(t, "final block by number", byNumber, final)

	head, err := reader.FetchTaggedBlock(t.Context(), "latest")
	requireNoError(t, err)
	assertEqual(t, "head height", head.Number, f.HeadHeight)
}

func (f Fixture) checkMissingBlocks(t *testing.T) {
	for name, tc := range map[string]struct {
		fault    Fault
		number   uint64
		expected rpc.Class
	}{
		"the head":                      {NoFault, f.HeadHeight, ""},
		"above the head":                {NoFault, f.HeadHeight + 1, rpc.Behind},
		"the newest pruned block":       {PrunedBlocks, f.Recent.Block - 1, rpc.Pruned},
		"the oldest retained block":     {PrunedBlocks, f.Recent.Block, ""},
		"a header without its receipts": {PrunedReceipts, f.Old.Block, ""},
	} {
		_, err := f.NewReader(t, tc.fault).FetchBlock(t.Context(), tc.number)
		assertErrorClass(t, name, err, tc.expected)
	}
}

func (f Fixture) newLogQuery(from, to uint64) chains.LogQuery {
	return chains.LogQuery{
		Blocks:    messages.BlockRange{From: from, To: to},
		Gateways:  map[common.Address]xita.RouteKey{f.Route.Gateway: f.Route.Key},
		Mailboxes: []common.Address{f.Route.Mailbox},
	}
}

func (f Fixture) newDispatch(transfer Transfer) chains.Dispatch {
	return chains.Dispatch{
		Mailbox: f.Route.Mailbox, Nonce: transfer.Nonce, MessageID: transfer.MessageID,
		Block: transfer.Block, TxHash: transfer.TxHash, Destination: f.Route.Key.Destination,
		Sender: common.BytesToHash(f.Route.Router[:]), Recipient: common.BytesToHash(f.Route.DestinationRouter[:]),
	}
}

// newLogs returns the operations and dispatches of transfers.
func (f Fixture) newLogs(transfers ...Transfer) (logs chains.Logs) {
	for _, transfer := range transfers {
		operation := chains.Operation{Candidate: transfer.Identity(), Gateway: f.Route.Gateway}
		logs.Operations = append(logs.Operations, operation)
		logs.Dispatches = append(logs.Dispatches, f.newDispatch(transfer))
	}
	return logs
}

// scanLogs returns the logs of query without their log indexes, on which honest providers differ.
func scanLogs(t *testing.T, reader chains.LogReader, query chains.LogQuery) chains.Logs {
	t.Helper()
	logs, err := reader.ScanLogs(t.Context(), query)
	requireNoError(t, err)
	for i := range logs.Operations {
		logs.Operations[i].LogIndex = 0
	}
	return logs
}

func (f Fixture) checkLogs(t *testing.T) {
	reader := f.NewReader(t, NoFault)
	query := f.newLogQuery(f.Old.Block, f.Recent.Block)
	assertEqual(t, "inclusive range", scanLogs(t, reader, query), f.newLogs(f.Old, f.Recent))
	assertEqual(t, "lower bound", scanLogs(t, reader, f.newLogQuery(f.Old.Block+1, f.FinalHeight)), f.newLogs(f.Recent))
	assertEqual(t, "upper bound", scanLogs(t, reader, f.newLogQuery(f.Old.Block, f.Recent.Block-1)), f.newLogs(f.Old))

	fromReceipts := f.newLogQuery(f.Old.Block, f.Old.Block)
	fromReceipts.FromReceipts = true
	assertEqual(t, "FromReceipts", scanLogs(t, reader, fromReceipts), f.newLogs(f.Old))

	query.Gateways = nil
	assertEqual(t, "operations without Gateways", scanLogs(t, reader, query).Operations, nil)
	query.IncludeUnknownGateways = true
	assertEqual(t, "IncludeUnknownGateways", scanLogs(t, reader, query), f.newLogs(f.Old, f.Recent))

	query = f.newLogQuery(f.RouteBlock, f.FinalHeight)
	query.IncludeNewRoutes, query.IncludeDeliveries = true, true
	logs := scanLogs(t, reader, query)
	route := messages.RouteCandidate{Key: f.Route.Key, Gateway: f.Route.Gateway, Block: f.RouteBlock}
	if !slices.Contains(logs.NewRoutes, route) {
		t.Errorf("IncludeNewRoutes: got %+v, expected it to contain %+v", logs.NewRoutes, route)
	}
	hasDelivery := func(id common.Hash) bool {
		return slices.ContainsFunc(logs.Deliveries, func(log messages.DeliveryLog) bool {
			return log.MessageID == id && log.Mailbox == f.Route.Mailbox
		})
	}
	assertEqual(t, "has the delivery in the range", hasDelivery(f.FinalDelivery), true)
	assertEqual(t, "has the delivery above the range", hasDelivery(f.PendingDelivery), false)
}

func (f Fixture) checkPrunedLogs(t *testing.T) {
	query := f.newLogQuery(f.Old.Block, f.FinalHeight)
	_, err := f.NewReader(t, PrunedBlocks).ScanLogs(t.Context(), query)
	assertErrorClass(t, "pruned blocks", err, rpc.Pruned)

	reader := f.NewReader(t, PrunedReceipts)
	assertEqual(t, "pruned receipts", scanLogs(t, reader, query), f.newLogs(f.Recent))
	query.RequireUnprunedLogs = true
	_, err = reader.ScanLogs(t.Context(), query)
	assertErrorClass(t, "pruned receipts with RequireUnprunedLogs", err, rpc.Pruned)
	query.Blocks.From = f.Recent.Block
	assertEqual(t, "retained range with RequireUnprunedLogs", scanLogs(t, reader, query), f.newLogs(f.Recent))
}

func (f Fixture) checkDispatchCounter(t *testing.T) {
	reader, mailboxes := f.NewReader(t, NoFault), []common.Address{f.Route.Mailbox}
	for block, expected := range map[uint64]uint64{
		f.Old.Block - 1:    f.Old.Nonce,
		f.Old.Block:        f.Old.Nonce + 1,
		f.FinalHeight:      f.Recent.Nonce + 1,
		chains.LatestBlock: f.Pending.Nonce + 1,
	} {
		counts, err := reader.FetchDispatchCounts(t.Context(), mailboxes, block)
		requireNoError(t, err)
		assertEqual(t, fmt.Sprint("block ", block), counts, chains.DispatchCounts{f.Route.Mailbox: expected})
	}
	_, err := reader.FetchDispatchCounts(t.Context(), mailboxes, f.HeadHeight+1)
	assertErrorClass(t, "above the head", err, rpc.Behind)
	for _, fault := range []Fault{PrunedBlocks, PrunedReceipts} {
		_, err := f.NewReader(t, fault).FetchDispatchCounts(t.Context(), mailboxes, f.Old.Block)
		assertErrorClass(t, "pruned state", err, rpc.Pruned)
	}
}

func (f Fixture) checkDispatchInspection(t *testing.T) {
	dispatch := f.newDispatch(f.Old)
	wrongNonce, wrongTransaction, aboveHead := dispatch, dispatch, dispatch
	wrongNonce.Nonce++
	wrongTransaction.TxHash = unknownHash
	aboveHead.Block = f.HeadHeight + 1
	confirmed := chains.DispatchInspection{
		Status: chains.DispatchConfirmed, BlockHash: f.Old.BlockHash, Operations: f.newLogs(f.Old).Operations,
	}
	absent := chains.DispatchInspection{Status: chains.DispatchAbsent, BlockHash: f.Old.BlockHash}
	withoutReceipt := chains.DispatchInspection{Status: chains.DispatchWithoutReceipt, BlockHash: f.Old.BlockHash}
	unknown := chains.DispatchInspection{Status: chains.DispatchUnknown}
	for name, tc := range map[string]struct {
		fault    Fault
		dispatch chains.Dispatch
		expected chains.DispatchInspection
	}{
		"valid":             {NoFault, dispatch, confirmed},
		"wrong nonce":       {NoFault, wrongNonce, absent},
		"wrong transaction": {NoFault, wrongTransaction, absent},
		"above the head":    {NoFault, aboveHead, unknown},
		"pruned block":      {PrunedBlocks, dispatch, unknown},
		"pruned receipt":    {PrunedReceipts, dispatch, withoutReceipt},
	} {
		inspections, err := f.NewReader(t, tc.fault).InspectDispatches(t.Context(), []chains.Dispatch{tc.dispatch})
		requireNoError(t, err)
		assertEqual(t, name, inspections, []chains.DispatchInspection{tc.expected})
	}
}
