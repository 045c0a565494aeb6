package source

import (
	"context"
	"slices"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
)

// blocksPerInspection bounds the blocks whose receipts one query reads. A head scan makes one such query and leaves the
// rest to the backfill, so that dispatches which are not transfers cannot delay those that are.
const blocksPerInspection = 8

type receiptResults = []chains.DispatchInspection

// inspectDispatches reads the receipts of dispatches that the logs did not account for: those of an unknown router, or
// of no router at all. It completes each one that the providers agree on, and passes the operations that were found to
// onDone.
func (s *source) inspectDispatches(
	dispatches []*foundDispatch,
	priority rpc.Priority,
	onDone func([]*operationReport),
) {
	batches := splitByBlocks(dispatches, func(d *foundDispatch) uint64 { return d.Block }, blocksPerInspection)
	if priority == rpc.PrioritySigning {
		batches = batches[:min(len(batches), 1)]
	}
	var found []*operationReport
	runInSequence(batches, func(batch []*foundDispatch, next func()) {
		s.queryReceipts(batch, priority, func(responses []agreement.Response[receiptResults]) {
			hasProgress := false
			for i, dispatch := range batch {
				if group := findAgreedReceipt(s.client.Rule, responses, i); group != nil {
					hasProgress = true
					found = append(found, s.applyAgreedReceipt(dispatch, group, i)...)
				}
			}
			if !hasProgress {
				onDone(found) // Receipts are unavailable. The search for missing dispatches tries again.
				return
			}
			next()
		})
	}, func() { onDone(found) })
}

func (s *source) queryReceipts(
	batch []*foundDispatch,
	priority rpc.Priority,
	onResult func([]agreement.Response[receiptResults]),
) {
	dispatches := make([]chains.Dispatch, len(batch))
	for i, dispatch := range batch {
		dispatches[i] = dispatch.Dispatch
	}
	query := providers.Query[receiptResults]{
		Name: "receipts", Priority: priority,
		Read: func(ctx context.Context, reader chains.Reader, _ string) (receiptResults, error) {
			return reader.InspectDispatches(ctx, dispatches)
		},
		IsSufficient: func(all []agreement.Response[receiptResults]) bool {
			for i := range dispatches {
				if s.client.Rule.FindGroup(all, hasSameReceipt(i)) == nil {
					return false
				}
			}
			return true
		},
	}
	s.client.Query(query, func(result providers.Result[receiptResults]) { onResult(result.Responses) })
}

func hasSameReceipt(index int) func(a, b receiptResults) bool {
	return func(a, b receiptResults) bool {
		x, y := a[index], b[index]
		return x.Status == chains.DispatchConfirmed && y.Status == chains.DispatchConfirmed &&
			x.BlockHash == y.BlockHash && slices.Equal(x.Operations, y.Operations)
	}
}

// findAgreedReceipt returns the responses that agree on the receipt of the dispatch at index, or nil. A provider
// that has pruned the receipt counts if it lists the transaction in the same block, but only where no provider
// dissents.
func findAgreedReceipt(
	rule agreement.Rule, responses []agreement.Response[receiptResults], index int,
) []agreement.Response[receiptResults] {
	isSame := hasSameReceipt(index)
	if group := rule.FindGroup(responses, isSame); group != nil {
		return group
	}
	group := rule.FindCorroboratedGroup(responses, isSame, func(complete, partial receiptResults) bool {
		return partial[index].Status == chains.DispatchWithoutReceipt &&
			partial[index].BlockHash == complete[index].BlockHash
	})
	isDissenting := func(response agreement.Response[receiptResults]) bool {
		status := response.Value[index].Status
		return status == chains.DispatchAbsent ||
			status == chains.DispatchConfirmed && !isSame(response.Value, group[0].Value)
	}
	if group == nil || slices.ContainsFunc(responses, isDissenting) {
		return nil
	}
	return group
}

// applyAgreedReceipt replaces the operations of dispatch with those that group agrees on at index, and returns them.
func (s *source) applyAgreedReceipt(
	dispatch *foundDispatch,
	group []agreement.Response[receiptResults],
	index int,
) []*operationReport {
	var reporters []string
	for _, response := range group {
		if response.Value[index].Status == chains.DispatchConfirmed {
			reporters = append(reporters, response.Provider)
		}
	}
	dispatch.receipt, dispatch.operations = receiptCorroborated, nil
	// SECURITY: a colluding pair can put a fabricated dispatch in a block whose receipts the others have pruned. So its
	// report of a receipt's logs is accepted only after every endpoint was asked for the real dispatch of that nonce.
	if s.client.Rule.IsSatisfiedBy(reporters) || s.isSearchedByAll(dispatch.Dispatch) {
		dispatch.receipt = receiptAgreed
	}
	if dispatch.Block < s.network.Activation {
		return nil
	}
	for _, operation := range group[0].Value[index].Operations {
		report := s.recordReport(operation, reporters...)
		report.isInReceipt = true
		if dispatch.receipt == receiptCorroborated && report.state == operationPersisted && !report.hasMessageEvidence {
			report.state = operationUnprocessed // Its route may have verified it since.
		}
		dispatch.operations = append(dispatch.operations, report)
	}
	return slices.Clone(dispatch.operations)
}
