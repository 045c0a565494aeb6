package harness

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// finalizedDepth is the number of blocks by which a spoke's `finalized` tag is behind its final block.
const finalizedDepth = 300

// logFaults are the limitations of an honest endpoint in serving logs and counters.
type logFaults struct {
	// maxLogs truncates each response to that many logs, without an error.
	maxLogs int
	// emptyAboveRange answers a query of more blocks with an empty list.
	emptyAboveRange uint64
	// prunedErrorClass, if set, replaces rpc.Pruned as the class of the error for a pruned block.
	prunedErrorClass rpc.Class
	// hasNoOldState rejects calls at any block but the newest.
	hasNoOldState bool
	// needsAddress rejects a log query without addresses.
	needsAddress bool
}

// setLogFault reports whether name is that of a fault in logFaults, and sets it.
func (l *scenarioLine) setLogFault(p *provider, name, value string) bool {
	switch name {
	case "cap":
		p.maxLogs = l.parseCount(value)
	case "empty-over":
		p.emptyAboveRange = uint64(l.parseCount(value))
	case "wording":
		p.prunedErrorClass = rpc.Class(parseChoice(value, string(rpc.Transient), string(rpc.Behind), string(rpc.Auth)))
	case "no-state":
		p.hasNoOldState = true
	case "needs-address":
		p.needsAddress = true
	default:
		return false
	}
	return true
}

func (p *provider) newPrunedError(method string) error {
	if p.prunedErrorClass != "" {
		return p.newError(method, rpc.Error{Class: p.prunedErrorClass, Kind: rpc.KindRPC, HTTPStatus: http.StatusOK})
	}
	return p.newError(method, rpc.Error{Class: rpc.Pruned, Kind: rpc.KindRPC})
}

// checkLogQuery returns the endpoint's error for query, or nil.
func (p *provider) checkLogQuery(query chains.LogQuery) error {
	head, _ := p.getVisibleHeights()
	switch size := query.Blocks.Size(); {
	case query.Blocks.To > head && p.chain != p.chain.world.hub():
		// The hub's node returns partial results for such a range instead.
		return p.newError(methodLogs, rpc.Error{Class: rpc.Behind, Kind: rpc.KindRPC})
	case p.declaredLogRange != 0 && size > p.declaredLogRange:
		return p.newError(methodLogs,
			rpc.Error{Class: rpc.RangeTooLarge, Kind: rpc.KindRPC, Hint: rpc.LimitHint{MaxBlocks: p.declaredLogRange}})
	case p.undeclaredLogRange != 0 && size > p.undeclaredLogRange:
		return p.newError(methodLogs, rpc.Error{Class: rpc.Transient, Kind: rpc.KindRPC})
	case query.RequireUnprunedLogs &&
		(query.Blocks.From < p.oldestReceiptBlock || query.Blocks.From < p.oldestBlock && p.prunesSilently):
		return p.newError(methodLogs, rpc.Error{Class: rpc.Pruned, Kind: rpc.KindUnusableResult})
	case query.Blocks.From < p.oldestBlock && !p.prunesSilently:
		return p.newPrunedError(methodLogs)
	}
	return nil
}

func (p *provider) ScanLogs(ctx context.Context, query chains.LogQuery) (logs chains.Logs, err error) {
	if err := p.simulateRequest(ctx, methodLogs); err != nil {
		return logs, err
	}
	if err := p.checkLogQuery(query); err != nil {
		return logs, err
	}
	query.IncludeUnknownGateways = query.IncludeUnknownGateways && !p.needsAddress
	if query.IncludeUnknownGateways {
		p.calls[methodLogs]++
	}
	head, _ := p.getVisibleHeights()
	availableBlocks := query.Blocks.Intersect(
		messages.BlockRange{From: max(p.oldestBlock, p.oldestReceiptBlock), To: head})
	if p.emptyAboveRange != 0 && query.Blocks.Size() > p.emptyAboveRange {
		return logs, nil
	}
	logCount := 0
	reserveLogSlot := func() bool {
		logCount++
		return p.maxLogs == 0 || query.FromReceipts || logCount <= p.maxLogs
	}
	for _, r := range p.chain.routes {
		if query.IncludeNewRoutes && availableBlocks.Contains(r.block) && !p.omittedTransfers.isAll &&
			reserveLogSlot() {
			logs.NewRoutes = append(logs.NewRoutes,
				messages.RouteCandidate{Key: r.Key, Gateway: r.Gateway, Block: r.block})
		}
	}
	for _, d := range p.chain.listDispatchesIn(availableBlocks.From, availableBlocks.To) {
		if !p.omittedTransfers.contains(d.transfer) {
			p.appendDispatch(&logs, query, d, reserveLogSlot)
		}
	}
	if query.IncludeDeliveries && slices.Contains(query.Mailboxes, p.chain.mailboxAddress()) &&
		!p.omittedTransfers.isAll {
		logs.Deliveries = slices.DeleteFunc(p.listDeliveries(availableBlocks), func(messages.DeliveryLog) bool {
			return !reserveLogSlot()
		})
	}
	p.forgeLogs(query, &logs)
	return logs, nil
}

// appendDispatch adds to logs the Dispatch log of d and its operation, as far as query selects them.
func (p *provider) appendDispatch(logs *chains.Logs, query chains.LogQuery, d dispatch, reserveLogSlot func() bool) {
	t, reportedDispatch := d.transfer, p.falsifyDispatch(d)
	if slices.Contains(query.Mailboxes, d.Mailbox) && reserveLogSlot() {
		logs.Dispatches = append(logs.Dispatches, reportedDispatch)
	}
	if t.route == nil || p.substitutesDispatch {
		return
	}
	if (query.Gateways[t.route.Gateway] == t.route.Key || query.IncludeUnknownGateways) && reserveLogSlot() {
		candidate := t.candidate()
		candidate.TxHash = reportedDispatch.TxHash
		candidate.LogIndex = uint64(p.Label[0]) // Honest providers differ on the index.
		logs.Operations = append(logs.Operations, chains.Operation{Candidate: candidate, Gateway: t.route.Gateway})
	}
}

func (p *provider) listDeliveries(blocks messages.BlockRange) (logs []messages.DeliveryLog) {
	c := p.chain
	for id := range maps.Keys(c.deliveries) {
		if block := c.deliveries[id]; blocks.Contains(block) {
			logs = append(logs, messages.DeliveryLog{
				Mailbox:   c.mailboxAddress(),
				MessageID: id,
				Block:     block,
				BlockHash: p.getReportedBlock(block).Hash,
				TxHash:    hashName("delivery " + id.Hex()),
			})
		}
	}
	slices.SortFunc(logs, func(a, b messages.DeliveryLog) int { return bytes.Compare(a.MessageID[:], b.MessageID[:]) })
	return logs
}

// falsifyDispatch returns the Dispatch log of d as the endpoint reports it.
func (p *provider) falsifyDispatch(d dispatch) chains.Dispatch {
	switch {
	case p.substitutesDispatch:
		d.MessageID, d.Sender = hashName("substitute for "+d.MessageID.Hex()), hashName("junk sender")
	case p.reportsWrongTxHash:
		d.TxHash = hashName(d.transfer.name + " misplaced")
	}
	return d.Dispatch
}

// forgeLogs adds the endpoint's forged routes and transfers to logs. Each transfer takes the Mailbox's next nonce.
func (p *provider) forgeLogs(query chains.LogQuery, logs *chains.Logs) {
	block := query.Blocks.To
	if p.forgesRoute && query.IncludeNewRoutes {
		r := p.newForgedRoute()
		logs.NewRoutes = append(logs.NewRoutes, messages.RouteCandidate{Key: r.Key, Gateway: r.Gateway, Block: block})
	}
	index := slices.IndexFunc(p.chain.routes, func(r *route) bool { return query.Gateways[r.Gateway] == r.Key })
	for i := 0; i < p.forgedTransferCount && index >= 0; i++ {
		r := p.chain.routes[index]
		t := newTransfer(fmt.Sprintf("forged %d in block %d", i, block), r)
		t.block = block
		logs.Operations = append(logs.Operations, chains.Operation{Candidate: t.candidate(), Gateway: r.Gateway})
		logs.Dispatches = append(logs.Dispatches, chains.Dispatch{
			Mailbox:     r.Mailbox,
			Nonce:       uint64(len(p.chain.listDispatchesIn(0, block)) + i),
			MessageID:   t.id,
			Block:       block,
			TxHash:      t.tx,
			Sender:      common.BytesToHash(r.Router[:]),
			Recipient:   common.BytesToHash(r.DestinationRouter[:]),
			Destination: r.Key.Destination,
		})
	}
}

func (p *provider) FetchDispatchCounts(
	ctx context.Context, mailboxes []common.Address, block uint64,
) (chains.DispatchCounts, error) {
	p.counterCallCount++
	if err := p.simulateRequest(ctx, methodCall); err != nil {
		return nil, err
	}
	head, _ := p.getVisibleHeights()
	switch {
	case block == chains.LatestBlock:
		block = head
	case block > head:
		return nil, p.newError(methodCall, rpc.Error{Class: rpc.Behind, Kind: rpc.KindRPC})
	case block < max(p.oldestBlock, p.oldestReceiptBlock) || p.hasNoOldState && block+1 < head:
		return nil, p.newPrunedError(methodCall)
	}
	counts := chains.DispatchCounts{}
	for _, mailbox := range mailboxes {
		counts[mailbox] = 0
		if p.overcounts {
			counts[mailbox] = 3
		}
	}
	for _, d := range p.chain.listDispatchesIn(0, block) {
		if _, isRequested := counts[d.Mailbox]; isRequested && !p.undercounts {
			counts[d.Mailbox]++
		}
	}
	return counts, nil
}

func (p *provider) InspectDispatches(
	ctx context.Context, dispatches []chains.Dispatch,
) ([]chains.DispatchInspection, error) {
	if err := p.simulateRequest(ctx, methodBlock); err != nil {
		return nil, err
	}
	inspections, blocks := make([]chains.DispatchInspection, len(dispatches)), map[uint64]bool{}
	for i, requested := range dispatches {
		inspections[i], blocks[requested.Block] = p.inspectDispatch(requested), true
	}
	p.calls[methodBlock] += len(blocks) - 1
	p.calls[methodReceipt] += len(blocks)
	return inspections, nil
}

func (p *provider) inspectDispatch(requested chains.Dispatch) chains.DispatchInspection {
	if head, _ := p.getVisibleHeights(); requested.Block < p.oldestBlock || requested.Block > head {
		return chains.DispatchInspection{}
	}
	inspection := chains.DispatchInspection{
		Status: chains.DispatchAbsent, BlockHash: p.getReportedBlock(requested.Block).Hash,
	}
	blockDispatches := p.chain.listDispatchesIn(requested.Block, requested.Block)
	index := slices.IndexFunc(blockDispatches, func(d dispatch) bool { return d.TxHash == requested.TxHash })
	switch {
	case p.substitutesDispatch:
		inspection.Status = chains.DispatchConfirmed
	case index < 0 || p.deniesTransfers:
	case p.missingReceipts.contains(blockDispatches[index].transfer) || requested.Block < p.oldestReceiptBlock:
		inspection.Status = chains.DispatchWithoutReceipt
	case blockDispatches[index].Dispatch == requested:
		inspection.Status = chains.DispatchConfirmed
		if t := blockDispatches[index].transfer; t.route != nil {
			inspection.Operations = []chains.Operation{{Candidate: t.candidate(), Gateway: t.route.Gateway}}
		}
	}
	return inspection
}

func (p *provider) FetchTaggedBlock(ctx context.Context, tag string) (messages.Block, error) {
	if err := p.simulateRequest(ctx, methodBlock); err != nil {
		return messages.Block{}, err
	}
	head, final := p.getVisibleHeights()
	switch {
	case tag == "latest":
		return p.getReportedBlock(head), nil
	case p.chain == p.chain.world.hub():
		return messages.Block{}, p.newError(methodBlock, rpc.Error{Class: rpc.Unsupported, Kind: rpc.KindRPC})
	}
	return p.getReportedBlock(final - min(finalizedDepth, final)), nil
}
