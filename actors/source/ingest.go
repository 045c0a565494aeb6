package source

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// maxReports bounds source.reports. Evicting a report only costs a repeated read.
const maxReports = 16_384

// ingestRequest is logs from one provider, to be sent to the routes and recorded in the nonce ledgers.
type ingestRequest struct {
	result   scanResult
	epoch    uint64
	priority rpc.Priority
	// skipAccounted omits the operations whose dispatch is already accounted for.
	skipAccounted bool
}

// operationState is the processing state of an operation.
type operationState uint8

const (
	// operationUnprocessed has not been sent to its route, or the route could not accept it.
	operationUnprocessed operationState = iota
	// operationRefuted is no transfer: the providers refuted it or its route.
	operationRefuted
	// operationPersisted is in a journal, deferred or finally delivered, but is not proven to be in its block.
	operationPersisted
	// operationVerified is stored with evidence from its block.
	operationVerified
)

// operationReport is an operation, and what is known of it across the replies that have shown it.
type operationReport struct {
	chains.Operation
	providers []string
	// isInReceipt is true if enough providers showed it in the receipt of a dispatch.
	isInReceipt bool
	state       operationState
	// hasMessageEvidence is true if its route has evidence for its message, or has seen it finally delivered.
	hasMessageEvidence bool
}

// receiptState is what the providers have shown of a dispatch's receipt.
type receiptState uint8

const (
	receiptUnknown receiptState = iota
	// receiptCorroborated is served by too few providers, while enough others list its transaction. That says nothing
	// of its logs, so only a verified operation accounts for the dispatch.
	receiptCorroborated
	// receiptAgreed is served by enough providers, or is corroborated and no endpoint has another dispatch with its
	// nonce. The dispatch's list of operations is complete.
	receiptAgreed
)

// foundDispatch is a dispatch that is not accounted for, and the operations that share its message and transaction.
type foundDispatch struct {
	chains.Dispatch
	operations []*operationReport
	receipt    receiptState
}

// isAccountedFor decides whether a dispatch's nonce may enter the ledger, after which no search looks for it.
// isAgreed reports whether a list of providers satisfies the agreement rule.
//
// SECURITY: a nonce is never accounted for on one provider's report. A provider could fabricate a dispatch with the
// nonce of a transfer that it hides, or put a real one in another block to misdirect the search for its neighbour.
func isAccountedFor(dispatch *foundDispatch, isAgreed func(providers []string) bool) bool {
	if dispatch.receipt == receiptAgreed {
		isUnprocessed := func(o *operationReport) bool { return o.state == operationUnprocessed }
		return !slices.ContainsFunc(dispatch.operations, isUnprocessed)
	}
	return slices.ContainsFunc(dispatch.operations, func(o *operationReport) bool {
		isConfirmed := isAgreed(o.providers) || dispatch.receipt == receiptCorroborated && o.hasMessageEvidence
		return o.state == operationVerified || o.state == operationPersisted && isConfirmed
	})
}

// ingestLogs sends the logs of request to the routes and to the destination, and records their dispatches in the
// ledgers. After an error the blocks must be read again. Without one a dispatch may still be unaccounted for, which
// leaves a hole.
func (s *source) ingestLogs(request ingestRequest, onDone func(error)) {
	logs := request.result.logs
	if len(logs.Deliveries) > 0 {
		s.ctx.Send(messages.DestinationPath(s.network.Name), messages.DeliveriesObserved{Logs: logs.Deliveries})
	}
	operations, dispatches := s.matchLogs(request)
	s.processOperations(request, logs.NewRoutes, operations, func(err error) {
		dispatches = s.recordAccounted(request.epoch, dispatches)
		if err != nil {
			onDone(err)
			return
		}
		s.inspectDispatches(dispatches, request.priority, func(inReceipts []*operationReport) {
			s.processOperations(request, nil, inReceipts, func(err error) {
				s.recordAccounted(request.epoch, dispatches)
				for _, operation := range slices.Concat(operations, inReceipts) {
					if operation.state == operationVerified {
						delete(s.reports, getOperationIdentity(operation.Operation))
					}
				}
				onDone(err)
			})
		})
	})
}

func getOperationIdentity(operation chains.Operation) chains.Operation {
	operation.Candidate = operation.Identity()
	return operation
}

// recordReport returns the report of operation, with providers added to those that have shown it.
func (s *source) recordReport(operation chains.Operation, providers ...string) *operationReport {
	report := s.reports[getOperationIdentity(operation)]
	if report == nil {
		if len(s.reports) >= maxReports {
			clear(s.reports)
		}
		report = &operationReport{Operation: operation}
		s.reports[getOperationIdentity(operation)] = report
	}
	for _, provider := range providers {
		if !slices.Contains(report.providers, provider) {
			report.providers = append(slices.Clip(report.providers), provider)
		}
	}
	return report
}

// matchLogs returns the operations to process, and the dispatches that are not accounted for with their operations.
func (s *source) matchLogs(request ingestRequest) (operations []*operationReport, dispatches []*foundDispatch) {
	type logKey struct{ messageID, txHash common.Hash }
	byKey, isAccounted := map[logKey]*foundDispatch{}, map[logKey]bool{}
	for _, dispatch := range request.result.logs.Dispatches {
		key := logKey{dispatch.MessageID, dispatch.TxHash}
		switch ledger := s.findLedger(dispatch.Mailbox); {
		case ledger == nil:
		case ledger.Has(dispatch.Nonce):
			isAccounted[key] = true
		default:
			byKey[key] = &foundDispatch{Dispatch: dispatch}
			dispatches = append(dispatches, byKey[key])
		}
	}
	for _, operation := range request.result.logs.Operations {
		key := logKey{operation.MessageID, operation.TxHash}
		if operation.Block < s.network.Activation || isAccounted[key] && request.skipAccounted {
			continue
		}
		report := s.recordReport(operation, request.result.endpoint.provider)
		if report.state != operationPersisted {
			report.state = operationUnprocessed
		}
		operations = append(operations, report)
		if dispatch := byKey[key]; dispatch != nil && s.isDispatchOf(dispatch, operation) {
			dispatch.operations = append(dispatch.operations, report)
		}
	}
	return operations, dispatches
}

// isDispatchOf reports whether dispatch is in the block of operation, and belongs to its known route.
func (s *source) isDispatchOf(dispatch *foundDispatch, operation chains.Operation) bool {
	route := s.routes[operation.Route]
	return route != nil && dispatch.Block == operation.Block && dispatch.BelongsTo(route.record.Route)
}

// recordAccounted records in the ledgers those of dispatches that are accounted for, and returns the others.
func (s *source) recordAccounted(epoch uint64, dispatches []*foundDispatch) (remaining []*foundDispatch) {
	hasChanged := false
	for _, dispatch := range dispatches {
		if dispatch.receipt == receiptCorroborated {
			isOfOtherRoute := func(o *operationReport) bool { return !s.isDispatchOf(dispatch, o.Operation) }
			dispatch.operations = slices.DeleteFunc(dispatch.operations, isOfOtherRoute)
		}
		if s.isInterrupted(epoch) || !isAccountedFor(dispatch, s.client.Rule.IsSatisfiedBy) {
			remaining = append(remaining, dispatch)
			continue
		}
		if s.findLedger(dispatch.Mailbox).Add(dispatch.Nonce, dispatch.Block, s.state.Tip.Number) {
			hasChanged = true
			s.backfill.accountedCount++
		}
		for _, operation := range dispatch.operations {
			delete(s.reports, getOperationIdentity(operation.Operation))
		}
	}
	if hasChanged {
		s.markLedgerChanged()
	}
	return remaining
}
