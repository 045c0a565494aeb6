// Package chains holds the network policies, and the interfaces through which actors read a chain.
package chains

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// Reader is the union of the interfaces of one network at one endpoint. The reader actor holds it; other functions take
// only the part that they use. It is safe for concurrent use. Its errors are *rpc.Error values, which carry a class and
// are safe to log. Package readertest checks an implementation against this contract.
//
// SECURITY: every result comes from a single provider, and is untrusted until it satisfies the agreement rule.
type Reader interface {
	SourceReader
	DestinationReader
	HubReader
	Transactor
	DiagnosticReader
}

// HubReader reads the state that decides whether a validator may sign.
type HubReader interface {
	// FetchNodeState returns the sync state of the hub's node and, if the policy has staking, the stakes of members.
	FetchNodeState(ctx context.Context, members []common.Address) (NodeState, error)
}

// NodeState is the state of the hub's node and of the staking contract.
type NodeState struct {
	Syncing bool
	Head    messages.Block
	// Staked holds the key of each requested member that is active in staking.
	Staked map[common.Address]xita.PublicKey
}

// DiagnosticReader resolves a transaction hash that the node operator supplies.
type DiagnosticReader interface {
	// FetchOperations returns the operations in the receipt of transaction hash, final or not. It returns none if the
	// endpoint has no such receipt.
	FetchOperations(ctx context.Context, hash common.Hash) ([]messages.Candidate, error)
}

// RateReporter is implemented by a reader whose client learns the endpoint's rate limit.
type RateReporter interface {
	// LearnedRate returns the rate in calls per second, or zero if none was learned. It does no I/O.
	LearnedRate() float64
}
