package provider

import (
	"cmp"
	"fmt"
)

// PruneMode is how a provider answers for blocks below its retention limit. The zero value is geth's history expiry:
// error 4444 for blocks and logs, null receipts, and a missing trie node for state.
type PruneMode string

const (
	// PruneSilent imitates reth: headers are served, logs are omitted without an error, receipts are null, and state
	// reads fail.
	PruneSilent PruneMode = "silent"
	// PruneRefuse imitates a free plan: log and state reads fail, while headers and receipts are served.
	PruneRefuse PruneMode = "refuse"
	// PruneHeaders imitates BSC: blocks and receipts are null, and log and state reads fail with `header not found`.
	PruneHeaders PruneMode = "headers"
)

// UnmarshalText rejects an unknown mode.
func (m *PruneMode) UnmarshalText(text []byte) error {
	*m = PruneMode(text)
	switch *m {
	case "", PruneSilent, PruneRefuse, PruneHeaders:
		return nil
	}
	return fmt.Errorf("unknown prune mode %q: use %s, %s or %s", text, PruneSilent, PruneRefuse, PruneHeaders)
}

var (
	errPruned           = &rpcError{Code: 4444, Message: "pruned history unavailable"}
	errStatePruned      = &rpcError{Code: -32000, Message: "missing trie node: historical state is not available"}
	errPaidPlanRequired = &rpcError{Code: -32602, Message: "archive requests are not available on this plan"}
)

// oldestBlock is the lowest block that is not pruned.
func (v *chainView) oldestBlock() uint64 {
	if v.KeepBlocks == 0 {
		return v.PruneBelow
	}
	return max(v.PruneBelow, v.head+1-min(v.head+1, v.KeepBlocks))
}

// isReceiptPruned reports whether the receipts and transactions of block number are null.
func (v *chainView) isReceiptPruned(number uint64) bool {
	return number < v.oldestBlock() && v.PruneMode != PruneRefuse
}

// newPruneError returns the error for pruned data. gethError is that of the zero PruneMode.
func (v *chainView) newPruneError(gethError *rpcError) error {
	modeError := gethError
	switch v.PruneMode {
	case PruneRefuse:
		modeError = errPaidPlanRequired
	case PruneHeaders:
		modeError = errUnknownBlock
	}
	if v.PruneMessage == "" {
		return modeError
	}
	// Code 4444 would identify the error whatever its message.
	if modeError == errPruned {
		modeError = errStatePruned
	}
	return &rpcError{Code: modeError.Code, Message: v.PruneMessage}
}

// newRangeError returns the error for a log query over more than MaxRange blocks.
func (v *chainView) newRangeError() error {
	limit := cmp.Or(v.ClaimedRange, v.MaxRange)
	return &rpcError{Code: -32602, Message: fmt.Sprintf("eth_getLogs is limited to a %d block range", limit)}
}
