package evm

import (
	"context"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
)

const (
	// MaxSearchedBlocks is the maximum number of blocks whose receipts one VerifyTransfers call searches for hints that
	// eth_getLogs did not return.
	MaxSearchedBlocks = 4
	// maxEagerLookups is the maximum number of blocks whose logs are fetched before the vault has confirmed their
	// hints' fees. It saves a single hint a round trip, and keeps a flood of fabricated hints from costing a query
	// each.
	maxEagerLookups = 2
)

type evidenceResult = messages.CheckResult[messages.Evidence]

// transferCheck holds the reads and intermediate results of one evidence request.
type transferCheck struct {
	chains.EvidenceRequest
	evaluateBindings         func() routeResult
	allocatedRead, setIDRead *Read
	// loggedOperations holds the operations that the block's logs show for a hint.
	loggedOperations []operation
	// txHashHintResult is the Verified result that TxHashHint produced, or nil.
	txHashHintResult *evidenceResult

	route routeResult
	block *blockFetch
}

// isHint reports whether the candidate lacks a transaction hash, as those from clients and peers do.
func (c *transferCheck) isHint() bool { return c.Candidate.TxHash == common.Hash{} }

// hasTxHashHint reports whether the candidate is a hint whose request has a TxHashHint.
func (c *transferCheck) hasTxHashHint() bool { return c.isHint() && c.TxHashHint != common.Hash{} }

// isFeeAllocated reports whether the vault named in the request has allocated the message's fee to a validator set.
func (c *transferCheck) isFeeAllocated() bool {
	setID, ok := c.setIDRead.Uint64()
	return ok && setID > 0 && c.allocatedRead.equals(UintWord(1))
}

// isFeeVerified reports whether the route's bindings are verified and its vault has allocated the message's fee.
func (c *transferCheck) isFeeVerified() bool {
	return c.route.Verdict == messages.Verified && c.isFeeAllocated()
}

// VerifyTransfers implements chains.SourceVerifier, from this endpoint's replies alone. The first round trip reads the
// final height, the contracts' state and, for hints, the logs. The second reads blocks and receipts. The logs of a hint
// with a transaction hash are read only if that hash does not verify.
//
// SECURITY: blocks are read after the final height, because a block read earlier may have been reorged before it became
// final.
func (r *Reader) VerifyTransfers(ctx context.Context, requests []chains.EvidenceRequest) ([]evidenceResult, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	var plan Plan
	checks := r.planChecks(&plan, requests)
	hints := groupHintsByBlock(checks, func(c *transferCheck) bool { return !c.hasTxHashHint() })
	isEager := len(hints) <= maxEagerLookups

	var head *Header
	var finalHeight uint64
	reads := []func() error{
		func() (err error) { head, finalHeight, err = r.fetchFinalHeight(ctx); return err },
		func() error { return r.Multicall(ctx, Latest, &plan) },
	}
	if isEager {
		reads = append(reads, func() error { return r.fetchHintLogs(ctx, hints) })
	}
	if err := runParallel(reads...); err != nil {
		return nil, err
	}
	for _, c := range checks {
		c.route = c.evaluateBindings()
	}
	// A hint without a fee is not checked further. A candidate with a transaction hash is, since it may be refuted.
	needsBlock := func(c *transferCheck) bool {
		return c.Candidate.Block <= finalHeight && (!c.isHint() || c.isFeeVerified()) && c.txHashHintResult == nil
	}
	events := eventIndex{source: r.network.Domain, parsed: map[*Receipt]receiptEvents{}}
	r.verifyByTxHashHint(ctx, checks, head, needsBlock, &events)
	needsLogs := func(c *transferCheck) bool { return needsBlock(c) && (!isEager || c.hasTxHashHint()) }
	if err := r.fetchHintLogs(ctx, groupHintsByBlock(checks, needsLogs)); err != nil {
		return nil, err
	}
	if err := r.fetchBlocks(ctx, assignBlockFetches(checks, head, needsBlock)); err != nil {
		return nil, err
	}

	results := make([]evidenceResult, len(requests))
	for i, c := range checks {
		if c.Candidate.Block > finalHeight {
			results[i] = newUnknownResult(messages.ReasonNotFinal)
			continue
		}
		results[i] = c.evaluate(&events)
		results[i].IsFeeAllocated = results[i].Reason == messages.ReasonPruned && c.isFeeVerified()
	}
	return results, nil
}

// verifyByTxHashHint checks each hint with a transaction hash, for which needsBlock holds, as if a scan had reported
// that transaction. It sets txHashHintResult where that verifies, and changes nothing else.
//
// SECURITY: the hash is untrusted. Every other verdict is discarded, and so is an error, which the hash may have
// caused. A wrong hash therefore costs the block's header and its receipts, and never refutes or blocks a transfer.
func (r *Reader) verifyByTxHashHint(
	ctx context.Context, checks []*transferCheck, head *Header, needsBlock func(*transferCheck) bool,
	events *eventIndex,
) {
	var hints, attempts []*transferCheck
	for _, c := range checks {
		if c.hasTxHashHint() && needsBlock(c) {
			attempt := *c
			attempt.Candidate.TxHash = c.TxHashHint
			hints, attempts = append(hints, c), append(attempts, &attempt)
		}
	}
	if r.fetchBlocks(ctx, assignBlockFetches(attempts, head, needsBlock)) != nil {
		return
	}
	for i, attempt := range attempts {
		if result := attempt.evaluate(events); result.Verdict == messages.Verified {
			hints[i].txHashHintResult = &result
		}
	}
}

// planChecks returns one check per request, and adds the state reads that they need to plan.
func (r *Reader) planChecks(plan *Plan, requests []chains.EvidenceRequest) []*transferCheck {
	checks := make([]*transferCheck, len(requests))
	bindings := map[messages.Route]func() routeResult{}
	for i, request := range requests {
		request.Route.Key = request.Candidate.Route // request.Route supplies only the addresses to query
		if bindings[request.Route] == nil {
			bindings[request.Route] = sync.OnceValue(r.planBindingReads(plan, request.Route))
		}
		checks[i] = &transferCheck{
			EvidenceRequest:  request,
			evaluateBindings: bindings[request.Route],
			allocatedRead:    plan.AddRead(request.Route.FeeVault, fnAllocatedOperation, request.Candidate.MessageID),
			setIDRead:        plan.AddRead(request.Route.FeeVault, fnAllocatedSetID, request.Candidate.MessageID),
		}
	}
	return checks
}

func groupHintsByBlock(checks []*transferCheck, shouldInclude func(*transferCheck) bool) map[uint64][]*transferCheck {
	hints := map[uint64][]*transferCheck{}
	for _, c := range checks {
		if c.isHint() && shouldInclude(c) {
			hints[c.Candidate.Block] = append(hints[c.Candidate.Block], c)
		}
	}
	return hints
}

// fetchHintLogs queries the logs of each block in hints, and appends the matching operations to each check's
// loggedOperations.
func (r *Reader) fetchHintLogs(ctx context.Context, hints map[uint64][]*transferCheck) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallelQueries)
	for number, checks := range hints {
		filter := Filter{From: number, To: number, Events: []common.Hash{topicOperation}}
		for _, c := range checks {
			if !slices.Contains(filter.Addresses, c.Route.Gateway) {
				filter.Addresses = append(filter.Addresses, c.Route.Gateway)
			}
		}
		group.Go(func() error {
			logs, err := r.FetchLogs(ctx, filter)
			for i := range logs {
				found, ok := parseOperation(&logs[i], r.network.Domain)
				for _, c := range checks {
					if ok && logs[i].Address == c.Route.Gateway && c.matchesCandidate(found) {
						c.loggedOperations = append(c.loggedOperations, found)
					}
				}
			}
			if isPossibleRejection(err) {
				return nil // the receipts or the header may still suffice
			}
			return filterEndpointDownError(err)
		})
	}
	return group.Wait()
}

func (c *transferCheck) matchesCandidate(found operation) bool {
	return found.Route == c.Candidate.Route && found.MessageID == c.Candidate.MessageID
}

// assignBlockFetches sets the block of each check for which needsBlock holds, and returns the distinct blocks. The
// header head is reused for its own height.
func assignBlockFetches(checks []*transferCheck, head *Header, needsBlock func(*transferCheck) bool) []*blockFetch {
	var blocks []*blockFetch
	byNumber := map[uint64]*blockFetch{}
	searchedIDs := map[uint64][]common.Hash{}
	for _, c := range checks {
		number, hash := c.Candidate.Block, c.Candidate.TxHash
		if len(c.loggedOperations) > 0 {
			hash = c.loggedOperations[0].TxHash
		}
		lacksTxHash := hash == common.Hash{}
		if !needsBlock(c) || lacksTxHash && searchedIDs[number] == nil && len(searchedIDs) == MaxSearchedBlocks {
			continue
		}
		c.block = byNumber[number]
		if c.block == nil {
			c.block = &blockFetch{number: number, shouldSearch: func(header *Header) bool {
				return slices.ContainsFunc(searchedIDs[number], header.mayContainTopic)
			}}
			if number == uint64(head.Number) {
				c.block.setHeader(head)
			}
			byNumber[number], blocks = c.block, append(blocks, c.block)
		}
		if lacksTxHash {
			searchedIDs[number] = append(searchedIDs[number], c.Candidate.MessageID)
		} else if !slices.Contains(c.block.requestedHashes, hash) {
			c.block.requestedHashes = append(c.block.requestedHashes, hash)
		}
	}
	return blocks
}
