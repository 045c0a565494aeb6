package readertest

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
)

type (
	evidenceResult = messages.CheckResult[messages.Evidence]
	routeResult    = messages.CheckResult[messages.Route]
)

func (f Fixture) checkEvidence(t *testing.T) {
	evidence := messages.Evidence{
		Route: f.Route, MessageID: f.Old.MessageID, Block: f.Old.Block, BlockHash: f.Old.BlockHash,
		TxHash: f.Old.TxHash, Fee: f.Old.Fee, Message: string(f.Old.Message),
	}
	verified := evidenceResult{Verdict: messages.Verified, Value: evidence}
	partial := evidenceResult{Reason: messages.ReasonNoReceipt, Value: evidence.WithoutReceipt()}
	pruned := evidenceResult{Reason: messages.ReasonPruned, IsFeeAllocated: true}
	newUnknownResult := func(reason messages.Reason) evidenceResult { return evidenceResult{Reason: reason} }
	newRefutedResult := func(reason messages.Reason) evidenceResult {
		return evidenceResult{Verdict: messages.Refuted, Reason: reason}
	}

	// Each edit changes the request for f.Old.
	type edits = []func(*chains.EvidenceRequest)
	clearTxHash := func(r *chains.EvidenceRequest) { r.Candidate.TxHash = common.Hash{} }
	usePendingTransfer := func(r *chains.EvidenceRequest) { r.Candidate = f.Pending.Candidate }
	setWrongTransaction := func(r *chains.EvidenceRequest) { r.Candidate.TxHash = unknownHash }
	setWrongMessage := func(r *chains.EvidenceRequest) { r.Candidate.MessageID = unknownHash }
	setWrongBlock := func(r *chains.EvidenceRequest) { r.Candidate.Block = f.Recent.Block }
	setWrongVault := func(r *chains.EvidenceRequest) { r.Route.FeeVault = common.Address{1} }

	for name, tc := range map[string]struct {
		fault    Fault
		edits    edits
		expected evidenceResult
	}{
		"valid":     {NoFault, nil, verified},
		"hint":      {NoFault, edits{clearTxHash}, verified},
		"not final": {NoFault, edits{usePendingTransfer}, newUnknownResult(messages.ReasonNotFinal)},
		"fabricated, not final": {
			NoFault, edits{usePendingTransfer, setWrongTransaction}, newUnknownResult(messages.ReasonNotFinal),
		},
		"wrong transaction": {NoFault, edits{setWrongTransaction}, newRefutedResult(messages.ReasonNotInBlock)},
		"wrong message":     {NoFault, edits{setWrongMessage}, newRefutedResult(messages.ReasonBadReceipt)},
		"wrong block":       {NoFault, edits{setWrongBlock}, newRefutedResult(messages.ReasonNotInBlock)},
		"wrong vault":       {NoFault, edits{setWrongVault}, newUnknownResult(messages.ReasonBadBinding)},
		"fabricated hint": {
			NoFault, edits{clearTxHash, setWrongMessage}, newUnknownResult(messages.ReasonFeeMissing),
		},
		"hint in wrong block": {
			NoFault, edits{clearTxHash, setWrongBlock}, newUnknownResult(messages.ReasonNoOperation),
		},

		"pruned block":             {PrunedBlocks, nil, pruned},
		"pruned block, hint":       {PrunedBlocks, edits{clearTxHash}, pruned},
		"pruned block, fabricated": {PrunedBlocks, edits{setWrongMessage}, newUnknownResult(messages.ReasonPruned)},
		"pruned block, bad vault":  {PrunedBlocks, edits{setWrongVault}, newUnknownResult(messages.ReasonPruned)},

		"pruned receipt":       {PrunedReceipts, nil, partial},
		"pruned receipt, hint": {PrunedReceipts, edits{clearTxHash}, partial},
		"pruned receipt, wrong message": {
			PrunedReceipts, edits{setWrongMessage}, newUnknownResult(messages.ReasonNoReceipt),
		},
	} {
		request := chains.EvidenceRequest{Route: f.Route, Candidate: f.Old.Candidate}
		for _, edit := range tc.edits {
			edit(&request)
		}
		results, err := f.NewReader(t, tc.fault).VerifyTransfers(t.Context(), []chains.EvidenceRequest{request})
		requireNoError(t, err)
		metadata := results[0].Metadata
		isComplete := metadata.Sender != common.Address{} && metadata.BlockTime != 0
		assertEqual(t, name+": has an metadata", isComplete, tc.expected.Verdict == messages.Verified)
		results[0].Metadata = messages.TransferMetadata{}
		assertEqual(t, name, results, []evidenceResult{tc.expected})
	}
}

func (f Fixture) checkRoutes(t *testing.T) {
	key, unknownKey := f.Route.Key, f.Route.Key
	unknownKey.ID = unknownHash
	results, err := f.NewReader(t, NoFault).VerifyRoutes(t.Context(), []messages.RouteCandidate{
		{Key: key},
		{Key: key, Gateway: f.Route.Gateway, Block: f.RouteBlock},
		{Key: key, Gateway: common.Address{1}, Block: f.RouteBlock},
		{Key: unknownKey, Block: f.FinalHeight},
		{Key: unknownKey, Block: f.FinalHeight + 1},
	})
	requireNoError(t, err)
	assertEqual(t, "results", results, []routeResult{
		{Verdict: messages.Verified, Value: f.Route},
		{Verdict: messages.Verified, Value: f.Route},
		{Verdict: messages.Refuted, Reason: messages.ReasonBadBinding},
		{Verdict: messages.Refuted, Reason: messages.ReasonNoRoute},
		{Verdict: messages.Unknown, Reason: messages.ReasonNotFinal},
	})
}

func (f Fixture) checkOperations(t *testing.T) {
	for name, tc := range map[string]struct {
		fault    Fault
		hash     common.Hash
		expected []messages.Candidate
	}{
		"final":          {NoFault, f.Old.TxHash, []messages.Candidate{f.Old.Identity()}},
		"not final":      {NoFault, f.Pending.TxHash, []messages.Candidate{f.Pending.Identity()}},
		"unknown":        {NoFault, unknownHash, nil},
		"pruned receipt": {PrunedReceipts, f.Old.TxHash, nil},
	} {
		candidates, err := f.NewReader(t, tc.fault).FetchOperations(t.Context(), tc.hash)
		requireNoError(t, err)
		for i := range candidates {
			candidates[i] = candidates[i].Identity()
		}
		assertEqual(t, name, candidates, tc.expected)
	}
}

func (f Fixture) checkDestinationState(t *testing.T) {
	state, err := f.NewReader(t, NoFault).FetchDestinationState(t.Context(), []chains.DeliveryQuery{
		{Router: f.Router, Messages: []common.Hash{unknownHash, f.PendingDelivery, f.FinalDelivery}},
		{Router: f.MissingRouter, Messages: []common.Hash{f.FinalDelivery}},
	})
	requireNoError(t, err)
	assertEqual(t, "validator set", state.Set, f.Set)
	assertEqual(t, "routers", state.Routers, []chains.RouterState{
		{
			Mailbox: f.Route.Mailbox, ISM: f.ISM,
			Deliveries: []messages.Delivery{messages.Undelivered, messages.Delivered, messages.FinallyDelivered},
		},
		{IsUnbound: true, Deliveries: make([]messages.Delivery, 1)},
	})
}
