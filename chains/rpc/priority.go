package rpc

import "context"

// Priority orders the calls that wait for one endpoint's rate limit. A lower value is served first.
type Priority uint8

const (
	// PrioritySigning is for head scans and for the reads that a new signature waits for. It is the default.
	PrioritySigning Priority = iota
	// PriorityBackfill is for reading history and searching for missing dispatches.
	PriorityBackfill
	// PriorityReview is for periodic checks of transfers that are already signed.
	PriorityReview
	// PriorityDelivery is for simulating, sending and watching transactions.
	PriorityDelivery
	// PriorityDiagnostic is for the node operator's queries.
	PriorityDiagnostic
	// PriorityCount is the number of priorities.
	PriorityCount
)

func (p Priority) String() string {
	return [PriorityCount]string{"signing", "backfill", "review", "delivery", "diagnostic"}[p]
}

type priorityKey struct{}

// WithPriority returns a context whose calls have the given priority.
func WithPriority(ctx context.Context, priority Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, priority)
}

// PriorityOf returns the priority of ctx, or PrioritySigning if none was set.
func PriorityOf(ctx context.Context) Priority {
	priority, _ := ctx.Value(priorityKey{}).(Priority)
	return priority
}
