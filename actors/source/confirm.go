package source

import (
	"context"
	"slices"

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
	maxBlocksPerLookup = 8
	maxParallelLookups = 4
)

// blockLookup is a block that was treated as final, and waits to be confirmed as still canonical.
type blockLookup struct {
	messages.BlockID
	epoch uint64
	// transfers name the transfers that the block is reported to contain. A checkpoint has none.
	transfers []chains.EvidenceRequest
	// descendant is the tip if that is known to descend from the block, and otherwise zero.
	descendant messages.BlockID

	isConfirmed bool
	onDone      func()
}

// lookupResult is one provider's answer to a blockLookup.
type lookupResult struct {
	// hash is zero unless the provider has a final block at that height.
	hash        common.Hash
	isConfirmed bool
}

// confirmEvidence answers, for each piece of evidence in request, whether its block is still final under its hash.
func (s *source) confirmEvidence(request messages.ConfirmEvidence, reply supervisor.Reply[[]bool]) {
	var lookups []*blockLookup
	byBlock := map[messages.BlockID]*blockLookup{}
	for _, evidence := range request.Evidence {
		block := evidence.BlockID()
		if byBlock[block] == nil {
			byBlock[block] = &blockLookup{
				BlockID:    block,
				epoch:      request.Epoch,
				descendant: s.findDescendant(block.Number),
			}
			lookups = append(lookups, byBlock[block])
		}
		candidate := messages.Candidate{Route: evidence.Route.Key, MessageID: evidence.MessageID, Block: evidence.Block}
		request := chains.EvidenceRequest{Route: evidence.Route, Candidate: candidate}
		byBlock[block].transfers = append(byBlock[block].transfers, request)
	}
	join := role.NewJoin(len(lookups)+1, func() {
		confirmed := make([]bool, len(request.Evidence))
		for i, evidence := range request.Evidence {
			confirmed[i] = byBlock[evidence.BlockID()].isConfirmed
		}
		reply.Send(confirmed)
	})
	for _, lookup := range lookups {
		lookup.onDone = join
	}
	s.reorgs.lookups.Add(lookups...)
	join()
}

// findDescendant returns the tip if every link from block up to it has been confirmed, and otherwise zero.
func (s *source) findDescendant(block uint64) messages.BlockID {
	isUnconfirmed := func(checkpoint messages.BlockID) bool {
		return block <= checkpoint.Number && checkpoint.Number <= s.state.Tip.Number
	}
	if !s.summary.IsCaughtUp || !s.reorgs.areCheckpointsCurrent ||
		block > s.state.Tip.Number || slices.ContainsFunc(s.reorgs.checkpoints, isUnconfirmed) {
		return messages.BlockID{}
	}
	return s.state.Tip
}

// confirmBlockHashes sets isConfirmed in each of batch, and halts the source if enough providers show another hash for
// one.
func (s *source) confirmBlockHashes(batch []*blockLookup, onDone func()) {
	query := providers.Query[[]lookupResult]{
		Name: "confirm", Priority: rpc.PriorityBackfill,
		Read: func(ctx context.Context, reader chains.Reader, _ string) ([]lookupResult, error) {
			final, err := reader.FetchFinalBlock(ctx)
			results := make([]lookupResult, len(batch))
			for i, lookup := range batch {
				if err == nil && lookup.Number <= final.Number {
					results[i], err = lookup.fetchResult(ctx, reader)
				}
			}
			return results, err
		},
		IsSufficient: func(all []agreement.Response[[]lookupResult]) bool {
			for i := range batch {
				if combineLookups(s.client.Rule, all, i) == messages.Unknown {
					return false
				}
			}
			return true
		},
	}
	s.client.Query(query, func(result providers.Result[[]lookupResult]) {
		for i, lookup := range batch {
			switch verdict := combineLookups(s.client.Rule, result.Responses, i); {
			case lookup.epoch != s.state.Epoch || s.state.Halt != nil:
			case verdict == messages.Refuted:
				var hashes []messages.ProviderHash
				for _, response := range result.Responses {
					hash := messages.ProviderHash{Provider: response.Provider, Hash: response.Value[i].hash}
					hashes = append(hashes, hash)
				}
				s.halt(lookup.BlockID, hashes)
			default:
				lookup.isConfirmed = verdict == messages.Verified
			}
			lookup.onDone()
		}
		onDone()
	})
}

// fetchResult runs as a reader's effect. A block that is too old to be served is confirmed by the fee vault, which
// would not know a transfer that a reorg removed. It would know one that a reorg moved, so the descendant must be
// canonical too.
func (l *blockLookup) fetchResult(ctx context.Context, reader chains.SourceReader) (lookupResult, error) {
	hash, err := fetchHashIfServed(ctx, reader, l.Number)
	if err != nil || hash != (common.Hash{}) || l.descendant.Hash == (common.Hash{}) {
		return lookupResult{hash: hash, isConfirmed: hash == l.Hash}, err
	}
	hash, err = fetchHashIfServed(ctx, reader, l.descendant.Number)
	if err != nil || hash != l.descendant.Hash {
		return lookupResult{}, err
	}
	results, err := reader.VerifyTransfers(ctx, l.transfers)
	isUnallocated := func(result messages.CheckResult[messages.Evidence]) bool { return !result.IsFeeAllocated }
	return lookupResult{isConfirmed: !slices.ContainsFunc(results, isUnallocated)}, err
}

// combineLookups returns Verified if enough responses confirm the block at index, and Refuted if enough agree on
// another hash for it.
func combineLookups(rule agreement.Rule, responses []agreement.Response[[]lookupResult], index int) messages.Verdict {
	isConfirmedByBoth := func(a, b []lookupResult) bool { return a[index].isConfirmed && b[index].isConfirmed }
	isReplacedInBoth := func(a, b []lookupResult) bool {
		return !a[index].isConfirmed && a[index].hash != common.Hash{} && a[index] == b[index]
	}
	switch {
	case rule.FindGroup(responses, isReplacedInBoth) != nil:
		return messages.Refuted
	case rule.FindGroup(responses, isConfirmedByBoth) != nil:
		return messages.Verified
	}
	return messages.Unknown
}
