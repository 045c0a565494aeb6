package evm

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// ScanLogs implements chains.LogReader. A single block whose logs exceed the endpoint's limit is read from its
// receipts.
func (r *Reader) ScanLogs(ctx context.Context, query chains.LogQuery) (chains.Logs, error) {
	if query.Blocks.Size() == 0 {
		return chains.Logs{}, r.client.NewResultError(methodLogs, rpc.Unsupported, "empty range "+query.Blocks.String())
	}
	if query.RequireUnprunedLogs {
		if err := r.checkLogsNotPruned(ctx, query.Blocks.From); err != nil {
			return chains.Logs{}, err
		}
	}
	filter := r.buildFilter(query)
	var logs []Log
	var err error
	if !query.FromReceipts {
		logs, err = r.fetchLogsInAddressChunks(ctx, filter)
	}
	class := rpc.ClassOf(err)
	if query.Blocks.Size() == 1 && (query.FromReceipts || class == rpc.TooManyResults || class == rpc.RangeTooLarge) {
		logs, err = r.fetchLogsFromReceipts(ctx, filter)
	}
	if err != nil {
		return chains.Logs{}, err
	}
	if query.IncludeUnknownGateways {
		// Without this query the routes are still found, by the backfill.
		anyEmitterLogs, _ := r.tryFetchLogsOfAnyEmitter(ctx,
			Filter{From: filter.From, To: filter.To, Events: []common.Hash{topicOperation}})
		logs = append(logs, anyEmitterLogs...)
	}
	return r.parseLogs(query, logs), nil
}

func (r *Reader) buildFilter(query chains.LogQuery) Filter {
	filter := Filter{
		From: query.Blocks.From, To: query.Blocks.To,
		Addresses: append(slices.SortedFunc(maps.Keys(query.Gateways), common.Address.Cmp), query.Mailboxes...),
		Events:    []common.Hash{topicOperation, topicDispatch},
	}
	if query.IncludeDeliveries {
		filter.Events = append(filter.Events, topicProcessID)
	}
	if query.IncludeNewRoutes {
		filter.Addresses = append(filter.Addresses, r.network.SourceRegistry)
		filter.Events = append(filter.Events, topicRouteAdded)
	}
	return filter
}

// parseLogs keeps the logs that query selects and that have the shape of their event, sorted and without repeats.
func (r *Reader) parseLogs(query chains.LogQuery, logs []Log) (result chains.Logs) {
	for i := range logs {
		switch log := &logs[i]; {
		case log.hasTopic(topicOperation):
			key, isGateway := query.Gateways[log.Address]
			found, ok := parseOperation(log, r.network.Domain)
			if ok && (isGateway && found.Route == key || !isGateway && query.IncludeUnknownGateways) {
				result.Operations = append(result.Operations,
					chains.Operation{Candidate: found.Candidate, Gateway: log.Address})
			}
		case log.hasTopic(topicRouteAdded):
			if found, ok := parseRouteAdded(log, r.network.Domain); ok && log.Address == r.network.SourceRegistry {
				result.NewRoutes = append(result.NewRoutes, found)
			}
		case !slices.Contains(query.Mailboxes, log.Address):
		case log.hasTopic(topicDispatch):
			if found, ok := parseDispatch(log); ok {
				result.Dispatches = append(result.Dispatches, found)
			}
		case log.hasTopic(topicProcessID) && len(log.Topics) == 2:
			result.Deliveries = append(result.Deliveries, messages.DeliveryLog{
				Mailbox: log.Address, MessageID: log.Topics[1],
				Block: uint64(log.Block), BlockHash: log.BlockHash, TxHash: log.TxHash,
			})
		}
	}
	result.Operations = sortOperations(result.Operations)
	result.Dispatches = sortUnique(result.Dispatches, func(a, b chains.Dispatch) int {
		return cmp.Or(a.Mailbox.Cmp(b.Mailbox), cmp.Compare(a.Nonce, b.Nonce), a.MessageID.Cmp(b.MessageID),
			cmp.Compare(a.Block, b.Block), a.TxHash.Cmp(b.TxHash))
	})
	result.NewRoutes = sortUnique(result.NewRoutes, func(a, b messages.RouteCandidate) int {
		return cmp.Or(cmp.Compare(a.Block, b.Block), a.Key.Compare(b.Key), a.Gateway.Cmp(b.Gateway))
	})
	result.Deliveries = sortUnique(result.Deliveries, func(a, b messages.DeliveryLog) int {
		return cmp.Or(cmp.Compare(a.Block, b.Block), a.MessageID.Cmp(b.MessageID), a.Mailbox.Cmp(b.Mailbox))
	})
	return result
}

// sortUnique sorts items in place, and keeps the first of those that compare equal.
func sortUnique[T any](items []T, compare func(a, b T) int) []T {
	slices.SortStableFunc(items, compare)
	return slices.CompactFunc(items, func(a, b T) bool { return compare(a, b) == 0 })
}

func sortOperations(operations []chains.Operation) []chains.Operation {
	return sortUnique(operations, func(a, b chains.Operation) int {
		return cmp.Or(compareCandidates(a.Candidate, b.Candidate), a.Gateway.Cmp(b.Gateway))
	})
}

// compareCandidates ignores the log index, on which honest providers differ.
func compareCandidates(a, b messages.Candidate) int {
	return cmp.Or(cmp.Compare(a.Block, b.Block), a.TxHash.Cmp(b.TxHash), a.Route.Compare(b.Route),
		a.MessageID.Cmp(b.MessageID))
}
