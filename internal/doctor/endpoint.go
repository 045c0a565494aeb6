package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/chains/logrange"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// maxLag is how much older than the other providers' an endpoint's final block may be without a warning.
const maxLag = 30 * time.Second

// minRecommendedLogRange is the number of blocks per log query below which an endpoint causes a warning.
const minRecommendedLogRange = 1000

var validatorSetCall = crypto.Keccak256([]byte("getValidatorSet()"))[:4]

// endpointChecker checks one RPC endpoint. Its faults are warnings: networkChecker decides whether enough providers
// remain.
type endpointChecker struct {
	checkList
	network  chains.Network
	provider string
	reader   *evm.Reader

	final  messages.Block
	limits logrange.Limits
	// isUsable is true if the endpoint can verify new transfers, and hasHistory if it can verify old ones.
	isUsable, hasHistory bool
	// hasOldHeaders is true if it serves the activation block's header, with which it can corroborate old transfers.
	hasOldHeaders bool
	// isUnsynced is true if the endpoint has not reached the bridge's first block.
	isUnsynced bool
}

func (e *endpointChecker) runChecks(ctx context.Context) {
	e.isUsable = e.checkChainID(ctx) && e.checkFinality(ctx) && e.checkSync(ctx) && e.checkLogs(ctx)
	if e.isUsable {
		e.checkBatches(ctx)
		e.checkState(ctx)
		e.checkHistory(ctx)
	}
}

// addError records err as the result of check name. advice is used unless the error's class has its own.
func (e *endpointChecker) addError(name string, err error, advice string) {
	status := Warn
	switch class := rpc.ClassOf(err); {
	case class == rpc.WrongChain:
		status, advice = Fail, "Correct its URL. The worker refuses to start with it."
	case class == rpc.Auth:
		advice = "Check its API key or header, and that your plan allows this method."
	case class == rpc.RateLimited:
		advice = "Raise the plan, set a lower budget for it, or add another endpoint."
	case rpc.IsEndpointDown(err):
		advice = "Check its URL, this machine's network, and the provider's status."
	}
	e.add(status, name, err.Error(), advice)
}

func (e *endpointChecker) checkChainID(ctx context.Context) bool {
	if err := e.reader.CheckChainID(ctx); err != nil {
		e.addError("chain ID", err, "Check that its URL is that of an EVM JSON-RPC endpoint.")
		return false
	}
	e.addOK("chain ID", "%d", e.network.ChainID)
	return true
}

func (e *endpointChecker) checkFinality(ctx context.Context) bool {
	var err error
	e.final, err = e.reader.FetchFinalBlock(ctx)
	if err != nil {
		e.addError("finality", err, fmt.Sprintf("Use a provider that serves the %q block. No weaker tag is ever "+
			"used in its place.", e.network.Finality.Tag))
		return false
	}
	rule := e.network.Finality.Tag
	if depth := e.network.Finality.Depth; depth > 0 {
		rule += fmt.Sprintf(" less %d", depth)
	}
	e.addOK("finality", "%s is block %d", rule, e.final.Number)
	return true
}

func (e *endpointChecker) checkLogs(ctx context.Context) bool {
	blocks := messages.BlockRange{To: e.final.Number}.Newest(logrange.MaxSize)
	_, scanned, err := e.scanRoutes(ctx, blocks)
	switch {
	case err != nil:
		e.addError("log range", err, "Use a provider that serves eth_getLogs.")
		return false
	case e.limits.Size() < min(blocks.Size(), minRecommendedLogRange):
		e.add(Warn, "log range", fmt.Sprintf("only %d blocks per query", scanned.Size()),
			"It works, but catching up takes more calls. A plan with a longer range is cheaper.")
	default:
		e.addOK("log range", "at least %d blocks per query", scanned.Size())
	}
	return true
}

// scanRoutes lists the new routes in the newest part of blocks that fits in one log query, and returns the range that
// it scanned.
func (e *endpointChecker) scanRoutes(
	ctx context.Context, blocks messages.BlockRange,
) (chains.Logs, messages.BlockRange, error) {
	return e.reader.ScanNewest(ctx, chains.LogQuery{Blocks: blocks, IncludeNewRoutes: true}, &e.limits)
}

// getHistoryQuerySize returns the maximum number of blocks per log query, or zero if the endpoint has no history.
func (e *endpointChecker) getHistoryQuerySize() uint64 {
	if !e.hasHistory {
		return 0
	}
	return e.limits.Size()
}

func (e *endpointChecker) checkBatches(ctx context.Context) {
	client := e.reader.Client()
	var chainID, blockNumber json.RawMessage
	err := client.Batch(ctx,
		[]*rpc.Request{{Method: "eth_chainId", Result: &chainID}, {Method: "eth_blockNumber", Result: &blockNumber}})
	switch {
	case err != nil:
		e.addError("batches", err, "Ask the provider whether it takes JSON-RPC batches.")
	case client.BatchSize() < 2:
		e.add(Warn, "batches", "refused",
			"It works, with one request for each call. A provider that takes batches is faster.")
	default:
		e.addOK("batches", "accepted")
	}
}

func (e *endpointChecker) checkState(ctx context.Context) {
	finalBlock := evm.NewBlockRef(e.final.Number)
	if _, err := e.reader.Call(ctx, finalBlock, e.network.ValidatorRegistry, validatorSetCall); err != nil {
		e.addError("state", err, "It works, but deliveries take more calls to follow. Prefer a node that keeps the "+
			"state of the final block.")
		return
	}
	e.addOK("state", "kept at the final block")
}

// checkHistory fetches the block as well as its logs, because some nodes return an empty list for pruned logs.
func (e *endpointChecker) checkHistory(ctx context.Context) {
	firstBlock := min(e.network.Activation, e.final.Number)
	_, err := e.reader.FetchBlock(ctx, firstBlock)
	e.hasOldHeaders = err == nil
	if e.hasOldHeaders {
		blocks := messages.BlockRange{From: firstBlock, To: firstBlock}
		_, err = e.reader.ScanLogs(
			ctx,
			chains.LogQuery{Blocks: blocks, IncludeNewRoutes: true, RequireUnprunedLogs: true},
		)
	}
	e.hasHistory = err == nil
	if !e.hasHistory {
		e.addError("history", err, fmt.Sprintf("It can verify recent transfers only. Use one that keeps blocks and "+
			"logs back to block %d.", firstBlock))
		return
	}
	e.addOK("history", "block and logs at the activation height, %d", firstBlock)
}

// checkLag compares the endpoint's final block with median, which is the median of the providers' final blocks.
func (e *endpointChecker) checkLag(median messages.Block) {
	lagBlocks := median.Number - min(median.Number, e.final.Number)
	lag := time.Duration(median.Time-min(median.Time, e.final.Time)) * time.Second
	if e.final.Time != 0 && lag > maxLag { // zero: the header had no valid timestamp
		e.add(Warn, "lag", fmt.Sprintf("%d blocks, or %s, behind the others", lagBlocks, lag),
			"Tell the provider, or replace it: transfers wait when it is needed for agreement.")
		return
	}
	e.addOK("lag", "%d blocks behind the others", lagBlocks)
}
