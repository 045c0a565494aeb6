package provider

import (
	"encoding/json"
	"fmt"
)

// Faults configures a provider's faults. The zero value is a healthy, honest provider. Faults can be combined.
type Faults struct {
	// Dead drops every connection without a reply.
	Dead bool `json:"dead,omitzero"`
	// Hang blocks every request until its client disconnects or the fault is cleared.
	Hang bool `json:"hang,omitzero"`
	// LatencyMillis delays every request. A batch is one request.
	LatencyMillis uint32 `json:"latencyMillis,omitzero"`
	// Throttle rejects every request with HTTP 429.
	Throttle bool `json:"throttle,omitzero"`
	// RateLimit rejects, with HTTP 429, what exceeds this many calls per second and client. Every call of a batch
	// counts, and the burst is one second's calls.
	RateLimit int `json:"rateLimit,omitzero"`
	// Proxyd formats each HTTP 429 as proxyd does: code -32016, and no Retry-After header.
	Proxyd bool `json:"proxyd,omitzero"`
	// CloseIdle drops, without a reply, every request on a connection that has been used before. That is what a client
	// sees when a proxy closes an idle connection just as it is reused.
	CloseIdle bool `json:"closeIdle,omitzero"`
	// NoBatches rejects a batch with one error object.
	NoBatches bool `json:"noBatches,omitzero"`
	ResponseFaults
}

// ResponseFaults holds the faults that depend on a call's method and parameters.
type ResponseFaults struct {
	// Lag hides this many of the newest blocks, and moves every tag back as far. A log query that reaches past the
	// lagging head returns the logs up to that head, and no error.
	Lag uint64 `json:"lag,omitzero"`
	// PruneBelow prunes the blocks, logs, receipts and state below this height.
	PruneBelow uint64 `json:"pruneBelow,omitzero"`
	// KeepBlocks, if not zero, prunes all but this many of the newest blocks.
	KeepBlocks uint64 `json:"keepBlocks,omitzero"`
	// PruneMode selects the responses for blocks that PruneBelow or KeepBlocks has pruned.
	PruneMode PruneMode `json:"pruneMode,omitzero"`
	// PruneMessage replaces the message of each error about pruned data.
	PruneMessage string `json:"pruneMessage,omitzero"`
	// MaxLogs truncates the result of a log query to this many logs, without an error.
	MaxLogs uint64 `json:"maxLogs,omitzero"`
	// RemovedCopies lists, before each log of a query, a copy with `removed: true` and another block hash.
	RemovedCopies bool `json:"removedCopies,omitzero"`
	// NullLogs answers a log query that matches nothing with null.
	NullLogs bool `json:"nullLogs,omitzero"`
	// LeadingZeros writes quantities with leading zeros.
	LeadingZeros bool `json:"leadingZeros,omitzero"`
	// OmitLogs answers every log query with an empty list. Receipts keep their logs.
	OmitLogs bool `json:"omitLogs,omitzero"`
	// MaxRange rejects a log query over more blocks than this.
	MaxRange uint64 `json:"maxRange,omitzero"`
	// ClaimedRange, if not zero, is the limit that the error for MaxRange names.
	ClaimedRange uint64 `json:"claimedRange,omitzero"`
	// NoBlockReceipts fails eth_getBlockReceipts as an unknown method.
	NoBlockReceipts bool `json:"noBlockReceipts,omitzero"`
	// NoDeployless rejects an eth_call that has no recipient, or has a state override.
	NoDeployless bool `json:"noDeployless,omitzero"`
	// Alter falsifies every real transfer, in logs and receipts alike.
	Alter Alteration `json:"alter,omitzero"`
	PoolFaults
}

// override returns f with each field that is not zero in overrides replaced.
func (f Faults) override(overrides Faults) Faults {
	_ = json.Unmarshal(encode(overrides), &f) // fails only for an undefined enum value, which then has no effect
	return f
}

// Alteration selects the part of a real transfer that is falsified.
type Alteration string

const (
	// AlterFee raises the operation's fee by one wei. Only a second provider's response reveals it.
	AlterFee Alteration = "fee"
	// AlterAmount changes the amount in the dispatched message, which then no longer hashes to its ID.
	AlterAmount Alteration = "amount"
	// AlterStatus sets the status of every receipt to failed.
	AlterStatus Alteration = "status"
)

// UnmarshalText rejects an unknown alteration, which would otherwise leave the provider honest.
func (a *Alteration) UnmarshalText(text []byte) error {
	*a = Alteration(text)
	switch *a {
	case "", AlterFee, AlterAmount, AlterStatus:
		return nil
	}
	return fmt.Errorf("cannot alter %q: use %s, %s or %s", text, AlterFee, AlterAmount, AlterStatus)
}
