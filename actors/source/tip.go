package source

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

const (
	// maxToleratedLagBlocks is the maximum number of blocks that a provider may lag by without being demoted for it.
	maxToleratedLagBlocks = 2
	// unknownTipAge is the age of a tip that has not been read since the start.
	unknownTipAge = time.Duration(math.MaxInt64)
)

// finalHead is one provider's newest final block.
type finalHead = agreement.Response[messages.Block]

// findAgreedHead returns the highest of heads that enough providers have reached.
func findAgreedHead(rule agreement.Rule, heads []finalHead) (messages.Block, bool) {
	return rule.FindHighest(heads, func(a, b messages.Block) int { return cmp.Compare(a.Number, b.Number) })
}

// isLagging reports whether low is more than maxToleratedLagBlocks below high, and more than a quarter of the blocks
// between tip and high.
func isLagging(low, high, tip uint64) bool {
	return high-low > maxToleratedLagBlocks && high-low > (high-min(tip, high))/4
}

// readFinalHeads finds the highest block that enough providers call final. Once per maintenance interval it queries
// them all, so that the lag of a provider that is not in use stays known.
func (s *source) readFinalHeads(onResult func([]finalHead, messages.Block, error)) {
	tip := s.state.Tip.Number
	query := providers.Query[messages.Block]{
		Name: "final",
		Read: func(ctx context.Context, reader chains.Reader, _ string) (messages.Block, error) {
			return reader.FetchFinalBlock(ctx)
		},
		IsSufficient: func(heads []finalHead) bool {
			agreed, found := findAgreedHead(s.client.Rule, heads)
			isAhead := func(head finalHead) bool {
				return head.Value.Number > agreed.Number && isLagging(agreed.Number, head.Value.Number, tip)
			}
			return found && agreed.Number >= tip && !slices.ContainsFunc(heads, isAhead)
		},
	}
	s.client.Query(query, func(result providers.Result[messages.Block]) {
		final, found := s.recordHeads(result.Responses)
		if !found {
			onResult(nil, final, s.client.ErrorOf(result))
			return
		}
		if s.ctx.Now() >= s.head.nextLagProbeAt && len(s.client.Rule.Providers()) > s.client.Rule.Threshold() {
			s.head.nextLagProbeAt, query.AskAll = s.ctx.Now()+s.env.Intervals.Maintenance, true
			s.client.Query(query, func(all providers.Result[messages.Block]) { s.recordHeads(all.Responses) })
		}
		if s.isHub() {
			s.ctx.Send(messages.HubPath, messages.HubHead{Block: final})
		}
		if final.Number < tip {
			onResult(
				nil,
				final,
				fmt.Errorf("final block is behind the scanned tip: final=%d tip=%d", final.Number, tip),
			)
			return
		}
		onResult(result.Responses, final, nil)
	})
}

// recordHeads tells the scanner and the readers of each endpoint's head, and returns the agreed one.
func (s *source) recordHeads(heads []finalHead) (messages.Block, bool) {
	final, found := findAgreedHead(s.client.Rule, heads)
	for _, head := range heads {
		s.scanner.recordFinalHeight(head.Endpoint, head.Value.Number)
		if found && len(heads) > 1 {
			height := min(head.Value.Number, final.Number)
			lag := messages.ReportLag{
				Blocks:          final.Number - height,
				DelaysTransfers: isLagging(height, final.Number, s.state.Tip.Number),
			}
			s.ctx.Send(messages.ReaderPath(s.network.Name, head.Endpoint), lag)
		}
	}
	return final, found
}

// tipHashes is one provider's hashes of the new tip and of the previous one. A hash is zero if it lacks that block.
type tipHashes struct {
	next, previous common.Hash
	// lowerHeight is the provider's final height if that is below the new tip, and otherwise zero.
	lowerHeight uint64
}

// readTipHashes runs as a reader's effect. The previous tip is read last, so that a reorg between the two reads shows.
// knownHead is the endpoint's final head if this poll has read it.
func readTipHashes(
	ctx context.Context, reader chains.BlockReader, knownHead *messages.Block, height uint64, previous messages.BlockID,
) (hashes tipHashes, err error) {
	var next messages.Block
	if knownHead != nil {
		next = *knownHead
	} else {
		next, err = reader.FetchFinalBlock(ctx)
	}
	if err == nil && next.Number > height {
		next, err = reader.FetchBlock(ctx, height)
	}
	if err != nil || next.Number < height {
		return tipHashes{lowerHeight: next.Number}, err
	}
	hashes.next = next.Hash
	switch {
	case previous.Hash == common.Hash{}:
	case previous.Number == height:
		hashes.previous = next.Hash
	default:
		hashes.previous, err = fetchHashIfServed(ctx, reader, previous.Number)
	}
	return hashes, err
}

// fetchHashIfServed returns the hash of a final block, or zero if the endpoint rejects that block and serves its head.
func fetchHashIfServed(ctx context.Context, reader chains.BlockReader, height uint64) (common.Hash, error) {
	block, err := reader.FetchBlock(ctx, height)
	if rpc.IsEndpointDown(err) {
		_, err = reader.FetchFinalBlock(ctx)
		return common.Hash{}, err
	}
	return block.Hash, nil
}

// readTip agrees on the hash of the block at height, and on that of the current tip. Then it moves the tip there, or
// handles a reorg and yields errInterrupted.
func (s *source) readTip(heads []finalHead, height uint64, onDone func(error)) {
	previous, epoch, rule := s.state.Tip, s.state.Epoch, s.client.Rule
	haveSameNext := func(a, b tipHashes) bool { return a.next != common.Hash{} && a.next == b.next }
	haveSameChain := func(a, b tipHashes) bool {
		isPreviousServed := a.previous != common.Hash{} || previous.Hash == common.Hash{}
		return haveSameNext(a, b) && a.previous == b.previous && isPreviousServed
	}
	query := providers.Query[tipHashes]{
		Name: "tip",
		Read: func(ctx context.Context, reader chains.Reader, endpoint string) (tipHashes, error) {
			var knownHead *messages.Block
			if i := slices.IndexFunc(heads, func(head finalHead) bool { return head.Endpoint == endpoint }); i >= 0 {
				knownHead = &heads[i].Value
			}
			return readTipHashes(ctx, reader, knownHead, height, previous)
		},
		IsSufficient: func(all []agreement.Response[tipHashes]) bool {
			return rule.FindGroup(all, haveSameChain) != nil
		},
	}
	s.client.Query(query, func(result providers.Result[tipHashes]) {
		sameChain := rule.FindGroup(result.Responses, haveSameChain)
		sameNext := rule.FindGroup(result.Responses, haveSameNext)
		switch {
		case s.isInterrupted(epoch):
			onDone(errInterrupted)
		case sameNext == nil:
			// A provider may have raised height with a head that it cannot serve, above one that the others agree on.
			if lower := findNextLowerHeight(result.Responses); lower > previous.Number {
				s.readTip(heads, lower, onDone)
				return
			}
			onDone(s.client.ErrorOf(result))
		case sameChain != nil && sameChain[0].Value.previous != previous.Hash:
			var hashes []messages.ProviderHash
			for _, response := range result.Responses {
				hash := messages.ProviderHash{Provider: response.Provider, Hash: response.Value.previous}
				hashes = append(hashes, hash)
			}
			s.handleTipReorg(hashes)
			onDone(errInterrupted)
		default:
			next := messages.BlockID{Number: height, Hash: sameNext[0].Value.next}
			for _, response := range result.Responses {
				if hash := response.Value.next; hash != (common.Hash{}) && hash != next.Hash {
					s.client.Notify(response.Provider, messages.Demote{Demotion: messages.DemotionContradicted})
				}
			}
			s.moveTip(next, sameChain != nil)
			onDone(nil)
		}
	})
}

// findNextLowerHeight returns the highest final height among the providers that lack the new tip, or zero.
func findNextLowerHeight(responses []agreement.Response[tipHashes]) (lower uint64) {
	for _, response := range responses {
		lower = max(lower, response.Value.lowerHeight)
	}
	return lower
}

// moveTip makes next the tip. If the providers could not confirm the previous tip, that becomes a checkpoint, so that
// new transfers do not wait for history and a reorg below it is still detected.
func (s *source) moveTip(next messages.BlockID, isPreviousConfirmed bool) {
	previous := s.state.Tip
	if s.state.IsRewinding {
		s.finishRewind()
	}
	if !isPreviousConfirmed {
		s.reorgs.checkpoints = append(s.reorgs.checkpoints, previous)
		s.queueWrite(func(batch *store.Batch) { batch.PutCheckpoint(s.network.Domain, previous) })
	}
	if next.Number > previous.Number {
		s.state.EarlierTips = appendTip(s.state.EarlierTips, previous, next.Number)
		s.state.PendingRanges = s.state.PendingRanges.WithUnread(messages.BlockRange{
			From: previous.Number + 1, To: next.Number,
		})
		s.counter.isComplete = false
	}
	s.state.Tip = next
}

// appendTip returns tips with previous added, pruned so that their distances from height roughly double.
func appendTip(tips []messages.BlockID, previous messages.BlockID, height uint64) []messages.BlockID {
	tips = slices.Clone(tips)
	if previous.Hash != (common.Hash{}) {
		tips = append(tips, previous)
	}
	for i := len(tips) - 2; i > 0; i-- {
		if tips[i+1].Number-tips[i-1].Number < height-tips[i+1].Number {
			tips = slices.Delete(tips, i, i+1)
		}
	}
	return tips
}

// getChainProgress answers from memory. It starts a read of the finalized height if the last one is too old.
func (s *source) getChainProgress() messages.ChainProgress {
	progress := messages.ChainProgress{
		Tip: s.head.confirmedTip, TipAge: unknownTipAge, Finalized: s.head.finalizedHeight,
		ReorgCount: 2 * s.state.Epoch,
	}
	if s.head.confirmedTip != 0 && !s.state.IsRewinding {
		progress.TipAge = s.ctx.Now() - s.head.confirmedTipReadAt
	}
	if s.state.Halt != nil {
		progress.ReorgCount++
	}
	if s.network.Finality.Tag != "latest" || s.network.Finality.Depth > 0 {
		s.refreshFinalizedHeight()
	}
	return progress
}

func (s *source) refreshFinalizedHeight() {
	if s.ctx.Now() < s.head.nextFinalizedReadAt {
		return
	}
	s.head.nextFinalizedReadAt = s.ctx.Now() + s.env.Intervals.Discovery
	query := providers.Query[messages.Block]{
		Name: "finalized", Priority: rpc.PriorityReview,
		Read: func(ctx context.Context, reader chains.Reader, _ string) (messages.Block, error) {
			return reader.FetchTaggedBlock(ctx, "finalized")
		},
	}
	s.client.Query(query, func(result providers.Result[messages.Block]) {
		finalized, found := findAgreedHead(s.client.Rule, result.Responses)
		if found {
			s.head.finalizedHeight = finalized.Number
		} else {
			s.head.nextFinalizedReadAt = s.ctx.Now() + s.env.Intervals.Maintenance
		}
	})
}
