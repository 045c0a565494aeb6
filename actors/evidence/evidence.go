// Package evidence is the actor that verifies a network's transfers at independent providers. It serves all routes of
// the network, so that transfers in one block share their reads.
package evidence

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

const (
	maxParallelReads = 4
	// The batch size adapts to the endpoints' latency, because a read that times out wastes all its calls.
	minBatchSize, initialBatchSize, maxBatchSize = 2, 32, 128
	fastReadDuration, slowReadDuration           = 2 * time.Second, 6 * time.Second
	// backgroundTimeFactor allows for the time that a background read waits for the rate limit. Smaller reads would
	// only cost more calls.
	backgroundTimeFactor = 30
)

type evidence struct {
	ctx    *supervisor.Context
	client *providers.Client
	// sourcePath is the path of the network's source actor.
	sourcePath string
	// The two queues keep a backlog from delaying a new transfer.
	foreground, background requestQueue
}

// requestQueue batches the evidence requests of one priority.
type requestQueue struct {
	priority rpc.Priority
	batcher  *role.Batcher[pendingRequest]
	// batchSize is the maximum number of requests in the next read.
	batchSize int
}

// pendingRequest is one candidate that waits for its result.
type pendingRequest struct {
	request   chains.EvidenceRequest
	reporters []string
	onResult  func(messages.VerificationResult)
}

// New starts the evidence actor of network.
func New(ctx *supervisor.Context, env *role.Env, network chains.Network) supervisor.Actor {
	e := &evidence{
		ctx: ctx, client: providers.NewClient(ctx, env.Policy, network), sourcePath: messages.SourcePath(network.Name),
	}
	e.background.priority = rpc.PriorityBackfill
	for _, queue := range []*requestQueue{&e.foreground, &e.background} {
		queue.batchSize = initialBatchSize
		verifyBatch := func(batch []pendingRequest, onDone func()) { e.verifyBatch(queue, batch, onDone) }
		queue.batcher = role.NewBatcher(ctx, queue.batchSize, maxParallelReads, verifyBatch)
	}
	return e
}

func (e *evidence) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.VerifyTransfers:
		e.enqueueRequests(m, e.ctx.ReplyTo(m))
	case messages.FindTransaction:
		e.findTransaction(m.Hash, e.ctx.ReplyTo(m))
	}
}

func (e *evidence) enqueueRequests(m messages.VerifyTransfers, reply supervisor.Reply[[]messages.VerificationResult]) {
	results := make([]messages.VerificationResult, len(m.Observations))
	done := role.NewJoin(len(results)+1, func() { reply.Send(results) })
	queue := &e.foreground
	if m.IsBackground {
		queue = &e.background
	}
	for i, observation := range m.Observations {
		queue.batcher.Add(pendingRequest{
			request: chains.EvidenceRequest{
				Route: m.Route, Candidate: observation.Candidate, TxHashHint: observation.TxHashHint,
			},
			reporters: observation.Reporters,
			onResult: func(result messages.VerificationResult) {
				results[i] = result
				done()
			},
		})
	}
	done()
}

// verifyBatch queries providers until every request of batch is decided, and demotes those that a result contradicts.
func (e *evidence) verifyBatch(queue *requestQueue, batch []pendingRequest, onDone func()) {
	requests := make([]chains.EvidenceRequest, len(batch))
	for i, pending := range batch {
		requests[i] = pending.request
	}
	query := providers.Query[[]checkResult]{
		Name: "evidence", Priority: queue.priority,
		Read: func(ctx context.Context, reader chains.Reader, _ string) ([]checkResult, error) {
			return reader.VerifyTransfers(ctx, requests)
		},
		IsSufficient: func(responses []agreement.Response[[]checkResult]) bool {
			for i, pending := range batch {
				if !isDecided(e.client.Rule, selectResponses(responses, i), pending.reporters) {
					return false
				}
			}
			return true
		},
	}
	startedAt := e.ctx.Now()
	e.client.Query(query, func(result providers.Result[[]checkResult]) {
		hasEnoughResponses := e.client.HasEnoughResponses(result.Responses)
		queue.batchSize = queue.computeBatchSize(len(batch), e.ctx.Now()-startedAt, hasEnoughResponses)
		queue.batcher.Resize(queue.batchSize)
		contradicted := map[string]bool{}
		var newestHintBlock uint64
		for i, pending := range batch {
			combined := combineResults(e.client.Rule, selectResponses(result.Responses, i), pending.reporters)
			if !hasEnoughResponses && result.HasFailure(rpc.Pruned) {
				combined.Reason = messages.ReasonPruned
			}
			for _, provider := range listContradicted(combined, pending.reporters) {
				contradicted[provider] = true
			}
			if combined.Verdict == messages.Verified && pending.request.Candidate.TxHash == (common.Hash{}) {
				newestHintBlock = max(newestHintBlock, combined.Value.Block)
			}
			pending.onResult(combined)
		}
		if newestHintBlock != 0 {
			e.ctx.Send(e.sourcePath, messages.HintVerified{Block: newestHintBlock})
		}
		for _, provider := range slices.Sorted(maps.Keys(contradicted)) {
			e.client.Notify(provider, messages.Demote{Demotion: messages.DemotionContradicted})
		}
		onDone()
	})
}

// computeBatchSize returns the batch size that follows a read of requestCount requests that took duration.
func (q *requestQueue) computeBatchSize(requestCount int, duration time.Duration, hasEnoughResponses bool) int {
	if q.priority != rpc.PrioritySigning {
		duration /= backgroundTimeFactor
	}
	switch {
	case duration > slowReadDuration && requestCount > minBatchSize:
		return max(min(q.batchSize, requestCount/2), minBatchSize)
	case duration < fastReadDuration && hasEnoughResponses && requestCount >= q.batchSize:
		return min(2*q.batchSize, maxBatchSize)
	}
	return q.batchSize
}

// findTransaction replies with the union of the operations that the providers report in transaction hash. They are
// unverified candidates.
func (e *evidence) findTransaction(hash common.Hash, reply supervisor.Reply[[]messages.Candidate]) {
	query := providers.Query[[]messages.Candidate]{
		Name: "transaction",
		Read: func(ctx context.Context, reader chains.Reader, _ string) ([]messages.Candidate, error) {
			return reader.FetchOperations(ctx, hash)
		},
	}
	e.client.Query(query, func(result providers.Result[[]messages.Candidate]) {
		if len(result.Responses) == 0 {
			reply.Fail(e.client.ErrorOf(result))
			return
		}
		var candidates []messages.Candidate
		isListed := map[messages.Candidate]bool{}
		for _, response := range result.Responses {
			for _, candidate := range response.Value {
				if identity := candidate.Identity(); !isListed[identity] {
					isListed[identity] = true
					candidates = append(candidates, candidate)
				}
			}
		}
		reply.Send(candidates)
	})
}
