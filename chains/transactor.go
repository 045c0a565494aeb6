package chains

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// Transactor prepares, sends and tracks transactions.
type Transactor interface {
	// FetchRegistryParams returns the registries' parameters for a membership or fee change of subject, which may be
	// zero.
	FetchRegistryParams(ctx context.Context, subject xita.Bootstrap) (messages.RegistryParams, error)
	// FetchAccount returns the nonces and balance of address, and the current gas price.
	FetchAccount(ctx context.Context, address common.Address) (Account, error)
	// Simulate estimates call from the account from at the head. A revert is a result, not an error.
	Simulate(ctx context.Context, from common.Address, call messages.Call) (Simulation, error)
	// FetchInclusions returns the block of each transaction in hashes; the zero Inclusion if it is not mined.
	FetchInclusions(ctx context.Context, hashes []common.Hash) ([]messages.Inclusion, error)
	// Broadcast sends one account's signed transactions in order, and returns the pool's answer to each. A rejection is
	// not an error, and only FetchInclusions determines a transaction's outcome.
	Broadcast(ctx context.Context, transactions [][]byte) ([]messages.PoolAnswer, error)
}

// Account is one endpoint's view of an account and of the gas price.
type Account struct {
	// Nonce counts the mined transactions, and PendingNonce also those that wait in the node's pool.
	// PendingNonce equals Nonce if the endpoint does not show its pool.
	Nonce, PendingNonce uint64
	Balance             xita.Wei
	// HeadHeight is the height of the newest block, and FinalHeight that of the newest final block.
	HeadHeight, FinalHeight uint64
	// Price is what gas costs in the next block, in wei, and Tip is the block producer's part of that.
	Price, Tip uint64
	// Legacy says that the chain is priced without EIP-1559.
	Legacy bool
}

// Simulation holds a call's gas estimate, or the reason why it would revert.
type Simulation struct {
	Gas uint64
	// L1Fee is an upper bound in wei of the data fee that an OP stack chain charges on top of the gas, or zero.
	L1Fee  uint64
	Revert string
	// RevertID is equal for reverts with the same reason or custom error, whatever the error's arguments.
	RevertID common.Hash
}
