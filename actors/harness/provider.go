package harness

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// The limits that the model shares with the EVM reader.
const (
	callTimeout        = 10 * time.Second
	chainCheckInterval = 10 * time.Minute
	maxLogRange        = 10_000
)

// The JSON-RPC methods whose calls are counted.
const (
	methodChainID = "eth_chainId"
	methodBlock   = "eth_getBlockByNumber"
	methodLogs    = "eth_getLogs"
	methodCall    = "eth_call"
	methodReceipt = "eth_getTransactionReceipt"
	methodSyncing = "eth_syncing"
)

// provider implements chains.Reader for one endpoint of one validator. It models both the endpoint and the EVM reader.
type provider struct {
	chains.Endpoint
	providerFaults
	validator *validator
	chain     *chain

	calls map[string]int
	// deliveryReadCount counts the messages whose delivery state was read. Without multicall each is a call.
	deliveryReadCount int
	// counterCallCount is how many of calls read the Mailbox's counter.
	counterCallCount int
	// rateLimitedCallCount is the number of calls already charged to the rate limit. nextAllowedAt holds when the limit
	// next allows a signing read and a background read.
	rateLimitedCallCount int
	nextAllowedAt        struct{ signing, background time.Duration }
	// nextChainCheckAt is when the reader next asks for the chain ID.
	nextChainCheckAt time.Duration
}

// providerFaults holds an endpoint's active faults. The zero value is healthy.
type providerFaults struct {
	isDown, isHung, isThrottled, isQuotaExhausted, hasWrongChainID bool
	// panics simulates a bug in the reader.
	panics             bool
	failureProbability percent
	delay              time.Duration
	// rate is the limit in calls per second; zero means none.
	rate int

	lag uint64
	// halfSpeedFrom is the height since which the endpoint has advanced at half speed.
	halfSpeedFrom uint64
	// oldestBlock is the first block that is not pruned.
	oldestBlock uint64
	// prunesSilently makes a log query omit the pruned blocks and succeed.
	prunesSilently bool
	// declaredLogRange is a range limit that the endpoint reports. Above undeclaredLogRange it fails without naming a
	// limit.
	declaredLogRange, undeclaredLogRange uint64
	missingReceipts                      transferSelection
	// oldestReceiptBlock is the first block whose receipts are not pruned. Older headers are kept.
	oldestReceiptBlock uint64

	isSyncing    bool
	syncingSince time.Duration

	logFaults
	byzantineFaults
}

// transferSelection selects no transfer, all transfers, or the listed ones.
type transferSelection struct {
	isAll  bool
	listed []*transfer
}

func (s transferSelection) contains(t *transfer) bool { return s.isAll || slices.Contains(s.listed, t) }

// getVisibleHeights returns the head and the final height that the endpoint reports.
func (p *provider) getVisibleHeights() (head, final uint64) {
	head = p.chain.head()
	if p.halfSpeedFrom != 0 {
		head -= (head - p.halfSpeedFrom) / 2
	}
	head -= min(p.lag, head-activationBlock-p.chain.finalityDepth)
	if p.reportsEarlyFinality {
		return head, head
	}
	return head, min(p.chain.finalHeight(), head-p.chain.finalityDepth)
}

// simulateRequest counts the first call of a read, adds its latency, and returns the error of any active fault.
func (p *provider) simulateRequest(ctx context.Context, method string) error {
	w := p.validator.world
	if w.now() >= p.nextChainCheckAt {
		p.calls[methodChainID]++
		p.nextChainCheckAt = w.now() + chainCheckInterval
	}
	p.calls[method]++
	if p.panics {
		panic(injectedPanic{})
	}
	if p.isHung {
		w.addLatency(ctx, callTimeout)
		return p.newError(method, rpc.Error{Class: rpc.Transient, Kind: rpc.KindTimeout, Timeout: callTimeout})
	}
	w.addLatency(ctx, p.reserveRateLimit(ctx)+p.delay+w.drawDuration(w.setup.rpcLatency))
	switch {
	case p.isDown:
		return p.newError(method, rpc.Error{Class: rpc.Transient, Kind: rpc.KindTransport})
	case p.hasWrongChainID:
		p.nextChainCheckAt = 0
		return p.newError(methodChainID, rpc.Error{Class: rpc.WrongChain, Kind: rpc.KindUnusableResult})
	case p.isThrottled || p.isQuotaExhausted:
		return p.newError(method, rpc.Error{
			Class:      rpc.RateLimited,
			Kind:       rpc.KindHTTP,
			HTTPStatus: http.StatusTooManyRequests,
			Quota:      p.isQuotaExhausted,
		})
	case w.sampleProbability(p.failureProbability):
		return p.newError(method, rpc.Error{Class: rpc.Transient, Kind: rpc.KindRPC})
	}
	return nil
}

// reserveRateLimit returns the delay that the client's rate limit imposes on a read. It charges the calls made since
// the last read.
func (p *provider) reserveRateLimit(ctx context.Context) time.Duration {
	total, now := 0, p.validator.world.now()
	for _, count := range p.calls {
		total += count
	}
	newCallCount := max(total-p.rateLimitedCallCount, 1)
	p.rateLimitedCallCount = total
	if p.rate == 0 {
		return 0
	}
	interval := time.Second / time.Duration(p.rate)
	p.nextAllowedAt.background = max(p.nextAllowedAt.background, now) + time.Duration(newCallCount)*interval
	if rpc.PriorityOf(ctx) != rpc.PrioritySigning {
		return p.nextAllowedAt.background - now
	}
	p.nextAllowedAt.signing = max(p.nextAllowedAt.signing, now) + interval
	return min(p.nextAllowedAt.signing-now, callTimeout/2)
}

func (p *provider) newError(method string, failure rpc.Error) error {
	failure.Method, failure.Endpoint = method, p.Label
	return &failure
}

func (p *provider) FetchFinalBlock(ctx context.Context) (messages.Block, error) {
	if err := p.simulateRequest(ctx, methodBlock); err != nil {
		return messages.Block{}, err
	}
	_, final := p.getVisibleHeights()
	return p.getReportedBlock(final), nil
}

func (p *provider) FetchBlock(ctx context.Context, number uint64) (messages.Block, error) {
	if err := p.simulateRequest(ctx, methodBlock); err != nil {
		return messages.Block{}, err
	}
	switch head, _ := p.getVisibleHeights(); {
	case number > head:
		return messages.Block{}, p.newError(methodBlock, rpc.Error{Class: rpc.Behind, Kind: rpc.KindUnusableResult})
	case number < p.oldestBlock:
		return messages.Block{}, p.newPrunedError(methodBlock)
	}
	return p.getReportedBlock(number), nil
}

func (p *provider) VerifyRoutes(
	ctx context.Context, candidates []messages.RouteCandidate,
) ([]messages.CheckResult[messages.Route], error) {
	if err := p.simulateRequest(ctx, methodCall); err != nil {
		return nil, err
	}
	p.calls[methodCall] += 2
	head, final := p.getVisibleHeights()
	results := make([]messages.CheckResult[messages.Route], len(candidates))
	for i, candidate := range candidates {
		result := &results[i]
		switch r := p.getReportedRoute(candidate.Key, head); {
		case r != nil && (candidate.Gateway == r.Gateway || candidate.Gateway == common.Address{}):
			result.Verdict, result.Value = messages.Verified, r.Route
		case candidate.Block > final:
			result.Reason = messages.ReasonNotFinal
		case r != nil:
			result.Verdict, result.Reason = messages.Refuted, messages.ReasonBadBinding
		default:
			result.Verdict, result.Reason = messages.Refuted, messages.ReasonNoRoute
		}
	}
	return results, nil
}

type evidenceResult = messages.CheckResult[messages.Evidence]

func (p *provider) VerifyTransfers(ctx context.Context, requests []chains.EvidenceRequest) ([]evidenceResult, error) {
	if err := p.simulateRequest(ctx, methodBlock); err != nil {
		return nil, err
	}
	p.calls[methodCall]++
	results, fetchedBlocks := make([]evidenceResult, len(requests)), map[uint64]bool{}
	for i, request := range requests {
		results[i] = p.checkTransfer(request)
		block, reason := request.Candidate.Block, results[i].Reason
		if !fetchedBlocks[block] && reason != messages.ReasonNotFinal && reason != messages.ReasonFeeMissing {
			fetchedBlocks[block] = true
			p.calls[methodBlock]++
			p.calls[methodReceipt]++
			if request.Candidate.TxHash == (common.Hash{}) {
				p.countHintCalls(request.TxHashHint, results[i])
			}
		}
		p.falsifyEvidence(request, &results[i])
	}
	return results, nil
}

// countHintCalls counts the further calls that locate a hint with result: none if txHashHint is correct.
func (p *provider) countHintCalls(txHashHint common.Hash, result evidenceResult) {
	if txHashHint != (common.Hash{}) {
		if txHashHint == result.Value.TxHash {
			return
		}
		p.calls[methodBlock]++
		p.calls[methodReceipt]++
	}
	p.calls[methodLogs]++
}

// checkTransfer mirrors the EVM reader: only a block's contents can refute a candidate, and a hint is never refuted.
func (p *provider) checkTransfer(request chains.EvidenceRequest) evidenceResult {
	candidate := request.Candidate
	head, final := p.getVisibleHeights()
	t, isHint := p.chain.world.transferByID[candidate.MessageID], candidate.TxHash == common.Hash{}
	isSent := t != nil && t.route.Key == candidate.Route && t.block != 0 && t.block <= head
	switch {
	case candidate.Block > final:
		return evidenceResult{Reason: messages.ReasonNotFinal}
	case isHint && !isSent:
		return evidenceResult{Reason: messages.ReasonFeeMissing}
	case candidate.Block < p.oldestBlock:
		return evidenceResult{Reason: messages.ReasonPruned, IsFeeAllocated: isSent && request.Route == t.route.Route}
	case isHint && t.block != candidate.Block: // The header's bloom shows this without receipts.
		return evidenceResult{Reason: messages.ReasonNoOperation}
	case !isHint && (!isSent || t.candidate() != candidate.Identity()):
		return p.checkMismatchedCandidate(candidate)
	case request.Route != t.route.Route:
		return evidenceResult{Reason: messages.ReasonBadBinding}
	case p.isReceiptMissing(t):
		return evidenceResult{
			Reason: messages.ReasonNoReceipt, Value: p.buildVerifiedResult(request, t.tx, t.fee).Value.WithoutReceipt(),
		}
	}
	return p.buildVerifiedResult(request, t.tx, t.fee)
}

// checkMismatchedCandidate returns the result for a candidate that is not a transfer of its block. If the block lists
// the candidate's transaction, only the receipt can refute it.
func (p *provider) checkMismatchedCandidate(candidate messages.Candidate) evidenceResult {
	blockDispatches := p.chain.listDispatchesIn(candidate.Block, candidate.Block)
	switch index := slices.IndexFunc(blockDispatches, func(d dispatch) bool { return d.TxHash == candidate.TxHash }); {
	case index < 0:
		return evidenceResult{Verdict: messages.Refuted, Reason: messages.ReasonNotInBlock}
	case p.isReceiptMissing(blockDispatches[index].transfer):
		return evidenceResult{Reason: messages.ReasonNoReceipt}
	}
	return evidenceResult{Verdict: messages.Refuted, Reason: messages.ReasonBadReceipt}
}

func (p *provider) isReceiptMissing(t *transfer) bool {
	return p.missingReceipts.contains(t) || t.block < p.oldestReceiptBlock
}

func (p *provider) FetchDestinationState(
	ctx context.Context, queries []chains.DeliveryQuery,
) (chains.DestinationState, error) {
	if err := p.simulateRequest(ctx, methodCall); err != nil {
		return chains.DestinationState{}, err
	}
	c := p.chain
	head, final := p.getVisibleHeights()
	state, hasDelivery := chains.DestinationState{Set: c.sets.valueAt(head)}, false
	for _, query := range queries {
		routerState := chains.RouterState{Mailbox: c.mailboxAddress(), ISM: c.isms.valueAt(head)}
		if c.world.hasNoCode(query.Router) {
			unknownDeliveries := make([]messages.Delivery, len(query.Messages))
			state.Routers = append(state.Routers, chains.RouterState{IsUnbound: true, Deliveries: unknownDeliveries})
			continue
		}
		routerState.IsUnbound = routerState.ISM == common.Address{}
		p.deliveryReadCount += len(query.Messages)
		for _, id := range query.Messages {
			delivery := c.getDeliveryState(id, head, final)
			routerState.Deliveries = append(routerState.Deliveries, delivery)
			hasDelivery = hasDelivery || delivery > messages.Undelivered
		}
		state.Routers = append(state.Routers, routerState)
	}
	if hasDelivery && c.finalityDepth > 0 {
		p.calls[methodBlock]++
		p.calls[methodCall]++
	}
	p.falsifyDestination(&state)
	return state, nil
}

func (p *provider) FetchNodeState(ctx context.Context, members []common.Address) (chains.NodeState, error) {
	if err := p.simulateRequest(ctx, methodSyncing); err != nil {
		return chains.NodeState{}, err
	}
	p.calls[methodBlock]++
	head, _ := p.getVisibleHeights()
	state := chains.NodeState{Syncing: p.isSyncing, Head: p.getReportedBlock(head)}
	if len(members) > 0 {
		p.calls[methodCall]++
		state.Staked = p.chain.world.getStakes(members, head)
	}
	if p.reportsFalseStake {
		clear(state.Staked)
	}
	return state, nil
}

func (p *provider) FetchOperations(ctx context.Context, hash common.Hash) (found []messages.Candidate, err error) {
	if err := p.simulateRequest(ctx, methodReceipt); err != nil {
		return nil, err
	}
	head, _ := p.getVisibleHeights()
	for _, t := range p.chain.transfers {
		if t.tx == hash && max(p.oldestBlock, 1) <= t.block && t.block <= head && !p.isReceiptMissing(t) {
			found = append(found, t.candidate())
		}
	}
	return found, nil
}
