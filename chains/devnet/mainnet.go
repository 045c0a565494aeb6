package devnet

import (
	"context"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/trestle/trestle/chains/devnet/provider"
)

// The size of a spoke's history in the mainnet profile.
const (
	DefaultHistoryBlocks = 3_000_000
	DefaultOldTransfers  = 200
	MaxHistoryBlocks     = 30_000_000
	MaxOldTransfers      = 10_000
)

// The finality tags of a spoke in the mainnet profile, in blocks.
const (
	// MainnetSafeStride is the number of blocks by which the safe tag advances at a time.
	MainnetSafeStride = 32
	// MainnetFinalizedLag is the distance from the finalized tag to the safe one.
	MainnetFinalizedLag = 96
)

// Mainnet selects the mainnet profile: spokes with a long history, a safe tag that advances in steps, and four
// providers with the limits of public ones.
type Mainnet struct {
	// HistoryBlocks is the number of blocks on each spoke between the routes' registration and the start.
	HistoryBlocks uint64
	// OldTransfers is the number of undelivered transfers to the hub in each spoke's history, evenly spaced.
	OldTransfers int
}

// Validate returns an error if HistoryBlocks or OldTransfers is out of range.
func (m Mainnet) Validate() error {
	if m.OldTransfers < 0 || m.OldTransfers > MaxOldTransfers {
		return fmt.Errorf("old transfer count is %d, expected 0 to %d", m.OldTransfers, MaxOldTransfers)
	}
	// A transfer takes one block, and the first another for its approval.
	minBlocks := 2 * uint64(m.OldTransfers+1)
	if m.HistoryBlocks < minBlocks || m.HistoryBlocks > MaxHistoryBlocks {
		return fmt.Errorf("history length is %d blocks, expected %d to %d for %d old transfers",
			m.HistoryBlocks, minBlocks, MaxHistoryBlocks, m.OldTransfers)
	}
	return nil
}

// IsMainnet reports whether the network runs the mainnet profile.
func (n *Net) IsMainnet() bool { return n.mainnet != nil }

// providerSpec is a provider's name and its behaviour without faults.
type providerSpec struct {
	name     string
	baseline provider.Faults
}

// listMainnetProviders returns the providers of a spoke in the mainnet profile.
func listMainnetProviders() []providerSpec {
	newSpec := func(name string, responseFaults provider.ResponseFaults) providerSpec {
		return providerSpec{
			name, provider.Faults{LatencyMillis: 150, RateLimit: 10, Proxyd: true, ResponseFaults: responseFaults},
		}
	}
	return []providerSpec{
		newSpec("amber", provider.ResponseFaults{MaxRange: 10_000}),
		newSpec("birch", provider.ResponseFaults{MaxRange: 100, ClaimedRange: 10_000}),
		newSpec("cedar", provider.ResponseFaults{
			MaxRange: 50_000, KeepBlocks: 100, PruneMode: provider.PruneRefuse,
			PruneMessage: "Archive requests require a personal token.",
		}),
		newSpec("dogwood",
			provider.ResponseFaults{MaxRange: 100_000, KeepBlocks: 10_064, PruneMode: provider.PruneSilent}),
	}
}

// buildHistories fills both spokes' histories concurrently, and sets n.OldTransfers.
func (n *Net) buildHistories(ctx context.Context, blockTime time.Duration) error {
	var group errgroup.Group
	var fromAlpha, fromBeta []SentTransfer
	group.Go(func() (err error) {
		fromAlpha, err = n.buildHistory(ctx, n.ERC20.ToHub, blockTime)
		return err
	})
	group.Go(func() (err error) {
		fromBeta, err = n.buildHistory(ctx, n.Native.ToHub, blockTime)
		return err
	})
	err := group.Wait()
	n.OldTransfers = append(fromAlpha, fromBeta...)
	return err
}

// buildHistory appends HistoryBlocks blocks to route's source chain, and returns the transfers in them.
func (n *Net) buildHistory(ctx context.Context, route Route, blockTime time.Duration) ([]SentTransfer, error) {
	source, recipient := route.Source, common.HexToAddress("0x01d")
	start, err := source.Client.BlockNumber(ctx)
	if err != nil {
		return nil, err
	}
	var transfers []SentTransfer
	// head is the chain's height, and clockHeight the height up to which the clock has advanced.
	head, clockHeight := start, start
	segmentCount := uint64(n.mainnet.OldTransfers + 1)
	for segment := uint64(1); ; segment++ {
		target := max(head, start+n.mainnet.HistoryBlocks*segment/segmentCount)
		duration := time.Duration(target-clockHeight) * blockTime
		if err := n.chainStates[source].engine.FastForward(target-head, duration); err != nil {
			return nil, fmt.Errorf("%s: %w", source.Name, err)
		}
		if segment == segmentCount {
			return transfers, nil
		}
		sent, err := route.Send(ctx, recipient, EtherToWei(1))
		if err != nil {
			return nil, fmt.Errorf("%s: old transfer %d: %w", source.Name, segment, err)
		}
		if target > head {
			clockHeight = target
		}
		transfers, head = append(transfers, sent), sent.Block
	}
}
