// Package readertest checks that a chains.Reader behaves as the actors assume. The EVM reader and the harness's
// provider model both run it, so a simulation result also holds for the real reader in the cases that it tests.
package readertest

import (
	"reflect"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// Fault selects the condition of the endpoint behind a reader.
type Fault uint8

const (
	// NoFault is a healthy archive node.
	NoFault Fault = iota
	// PrunedBlocks returns errors for the blocks, logs and state below Fixture.Recent.Block, and has no such receipts.
	PrunedBlocks
	// PrunedReceipts keeps the headers below Fixture.Recent.Block, and omits their receipts and logs without an error.
	PrunedReceipts
	// Unreachable drops every connection.
	Unreachable
)

// Transfer is a transfer on Fixture.Route, as the chain recorded it.
type Transfer struct {
	messages.Candidate
	BlockHash common.Hash
	Fee       xita.Wei
	Message   []byte
	// Nonce is the Mailbox's nonce of the transfer's dispatch.
	Nonce uint64
}

// Fixture describes a spoke that does not change during the test.
type Fixture struct {
	// NewReader returns a new reader of the spoke, behind an endpoint with fault.
	NewReader func(t *testing.T, fault Fault) chains.Reader
	// FinalHeight is below HeadHeight.
	FinalHeight, HeadHeight uint64

	// Route has the spoke as its source, and was registered in RouteBlock.
	Route      messages.Route
	RouteBlock uint64
	// Old, Recent and Pending are in ascending, distinct blocks, and only Pending is not final. The Mailbox has no
	// other dispatch from Old.Block on.
	Old, Recent, Pending Transfer

	// Set and ISM are the spoke's current validator set and default ISM.
	Set messages.ValidatorSet
	ISM common.Address
	// Router is a destination router on the spoke, and MissingRouter an address without code.
	Router, MissingRouter common.Address
	// FinalDelivery and PendingDelivery are the IDs of messages that were delivered at or below FinalHeight, and above.
	FinalDelivery, PendingDelivery common.Hash
}

// Run checks every part of the contract against fixture, each in a subtest of t.
func Run(t *testing.T, fixture Fixture) {
	t.Run("finality", fixture.checkFinality)
	t.Run("missing blocks", fixture.checkMissingBlocks)
	t.Run("logs", fixture.checkLogs)
	t.Run("pruned logs", fixture.checkPrunedLogs)
	t.Run("dispatch counter", fixture.checkDispatchCounter)
	t.Run("dispatch inspection", fixture.checkDispatchInspection)
	t.Run("evidence", fixture.checkEvidence)
	t.Run("routes", fixture.checkRoutes)
	t.Run("operations", fixture.checkOperations)
	t.Run("destination state", fixture.checkDestinationState)
	t.Run("unreachable endpoint", fixture.checkUnreachableEndpoint)
}

// unknownHash is no message ID, route ID or transaction hash of any fixture.
var unknownHash = common.Hash{0xde, 0xad}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s:\n     got %+v\nexpected %+v", name, actual, expected)
	}
}

func assertErrorClass(t *testing.T, name string, err error, expected rpc.Class) {
	t.Helper()
	if rpc.ClassOf(err) != expected {
		t.Errorf("%s: got error %v, expected class %q", name, err, expected)
	}
}

func (f Fixture) checkUnreachableEndpoint(t *testing.T) {
	reader, ctx := f.NewReader(t, Unreachable), t.Context()
	assertDown := func(_ any, err error) {
		t.Helper()
		if !rpc.IsEndpointDown(err) {
			t.Errorf("got error %v, expected one for which IsEndpointDown holds", err)
		}
	}
	assertDown(reader.FetchFinalBlock(ctx))
	assertDown(reader.FetchBlock(ctx, f.Old.Block))
	assertDown(reader.ScanLogs(ctx, f.newLogQuery(f.Old.Block, f.FinalHeight)))
	assertDown(reader.FetchDispatchCounts(ctx, []common.Address{f.Route.Mailbox}, chains.LatestBlock))
	assertDown(reader.InspectDispatches(ctx, []chains.Dispatch{f.newDispatch(f.Old)}))
	assertDown(reader.VerifyRoutes(ctx, []messages.RouteCandidate{{Key: f.Route.Key}}))
	assertDown(reader.VerifyTransfers(ctx, []chains.EvidenceRequest{{Route: f.Route, Candidate: f.Old.Candidate}}))
	assertDown(reader.FetchOperations(ctx, f.Old.TxHash))
	assertDown(reader.FetchDestinationState(ctx, nil))
}
