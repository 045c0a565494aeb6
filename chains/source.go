package chains

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

// SourceReader reads a chain as the source of transfers.
type SourceReader interface {
	BlockReader
	LogReader
	SourceVerifier
}

// BlockReader reads a block's number, hash and time.
type BlockReader interface {
	// FetchFinalBlock returns the newest block that is final under the network's policy.
	FetchFinalBlock(ctx context.Context) (messages.Block, error)
	// FetchBlock returns the canonical block at height number. A missing block is an error of class Behind or Pruned.
	FetchBlock(ctx context.Context, number uint64) (messages.Block, error)
	// FetchTaggedBlock returns the block at tag, such as "latest" or "finalized".
	FetchTaggedBlock(ctx context.Context, tag string) (messages.Block, error)
}

// SourceVerifier checks candidates against the source chain. Each method returns one result per input, in input order,
// and an error only if the endpoint as a whole failed.
type SourceVerifier interface {
	// VerifyRoutes checks each candidate against the source registry, and checks its bindings: the getters by which
	// the route's contracts reference each other.
	VerifyRoutes(
		ctx context.Context, candidates []messages.RouteCandidate,
	) ([]messages.CheckResult[messages.Route], error)
	// VerifyTransfers checks the finality, receipt, dispatch, route and fee of each request. A candidate that is not
	// final, or has no transaction hash, is never Refuted. A result with ReasonPruned sets IsFeeAllocated if the latest
	// state has the bindings and the fee. An Unknown result carries Evidence.WithoutReceipt if the endpoint lacks only
	// the receipt.
	VerifyTransfers(ctx context.Context, requests []EvidenceRequest) ([]messages.CheckResult[messages.Evidence], error)
}

// EvidenceRequest asks to verify Candidate as a transfer on Route.
//
// SECURITY: Route only selects the contracts to query. The verifier reads every binding again.
type EvidenceRequest struct {
	Route     messages.Route
	Candidate messages.Candidate
	// TxHashHint is an untrusted transaction hash from messages.Observation. It is ignored unless it yields evidence.
	TxHashHint common.Hash
}
