package messages

import (
	"errors"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// ErrUnknownRoute is the error for a request about a route that the source has not discovered.
var ErrUnknownRoute = errors.New("route is not configured or discovered locally")

// BlockID identifies a block by number and hash. It is the type of scan cursors, tips and checkpoints.
// Hash is zero if the block was never read.
type BlockID struct {
	Number uint64      `json:"block"`
	Hash   common.Hash `json:"hash"`
}

// Halt records a reorg of a block that was final.
type Halt struct {
	ReorgedBlock   BlockID        `json:"cursor"`
	ProviderHashes []ProviderHash `json:"witnesses"`
	// AffectedMessages lists messages that were verified and not finally delivered at the time.
	AffectedMessages []common.Hash `json:"affected"`
	Unix             uint64        `json:"unix"`
}

// ProviderHash is the hash that one provider returned for a height.
type ProviderHash struct {
	Provider string      `json:"operator"`
	Hash     common.Hash `json:"hash"`
}

// SpawnRoutes asks a network's supervisor to run the actors of these routes.
type SpawnRoutes struct {
	Returns[Done]
	Keys []xita.RouteKey
}

// GetRouteStatus asks a source whether a route's transfers may be signed.
type GetRouteStatus struct {
	Returns[RouteStatus]
	Route xita.RouteKey
}

// RouteStatus is the reply to GetRouteStatus.
type RouteStatus struct {
	Route Route
	// IsVerified says that the route has been checked against the chain since the source started.
	IsVerified bool
	// StopReason is set while the source is halted, or the source or the route is paused.
	StopReason Reason
	// Epoch counts the reorgs that the node operator has resumed from. Evidence of an earlier epoch is invalid.
	Epoch uint64
	// Tip is the newest block whose reorg the source would detect. Evidence from above it needs a checkpoint.
	Tip uint64
}

// ConfirmEvidence asks a source whether the block of each stored Evidence is still final under its hash. A block that
// was reorganized halts the source.
type ConfirmEvidence struct {
	Returns[[]bool]
	Epoch    uint64
	Evidence []Evidence
}

// RouteHint identifies a route that a peer or a request mentions.
//
// SECURITY: it is untrusted.
type RouteHint struct {
	Candidate RouteCandidate
	Origin    string
}

// AcquireRetryPermit is a journal's request for a share of its source's retry budget. It is answered at a later poll.
type AcquireRetryPermit struct {
	Returns[Done]
	Route xita.RouteKey
	// WaitingSince is the last attempt on the journal's longest-waiting record, in Unix milliseconds.
	WaitingSince uint64
}

// Pause durably stops scanning and signing for a source, or for one route if Route is set.
type Pause struct {
	Returns[Done]
	Route  *xita.RouteKey
	Reason string
}

// Resume undoes Pause. For a whole source it also clears a halt, and rescans from before the reorg.
type Resume struct {
	Returns[Done]
	Route *xita.RouteKey
}

// Rescan durably asks for an inclusive range of blocks to be scanned again.
type Rescan struct {
	Returns[Done]
	From, To uint64
}

// GetSourceSummary asks a source for its summary.
type GetSourceSummary struct{ Returns[SourceSummary] }

// SourceSummary is a source actor's state.
type SourceSummary struct {
	Network string `json:"network"`
	// Final is the newest block that enough providers report as final; zero until they have responded.
	Final Block `json:"final"`
	// Cursor is the newest block that a head scan has finished. Gaps lists what is left to read below it.
	Cursor uint64 `json:"cursor"`
	// IsCaughtUp is true if the last completed scan cycle reached the block that was final at its start.
	IsCaughtUp bool      `json:"caughtUp"`
	PolledAt   time.Time `json:"polled,omitzero"`
	ScannedAt  time.Time `json:"scanned,omitzero"`
	// Gaps are the blocks that may hold a transfer which has not been found.
	Gaps RangeSet `json:"gaps,omitempty"`
	// MissingDispatches counts the dispatches that the Mailboxes' counters show and no scan has accounted for.
	MissingDispatches uint64 `json:"missingDispatches"`
	// AreGapsStalled says that the gaps are not shrinking: no provider has the blocks, or none returns the missing
	// dispatches.
	AreGapsStalled bool     `json:"gapsStalled,omitempty"`
	Backfill       Backfill `json:"backfill,omitzero"`
	// State and BackfillState are what the head scan and the backfill are doing.
	State         ScanState     `json:"scanState"`
	BackfillState BackfillState `json:"backfillState"`
	Halt          *Halt         `json:"halt,omitempty"`
	PauseReason   string        `json:"paused,omitempty"`
	// LastError is why the last scan cycle failed.
	LastError     string                         `json:"trouble,omitempty"`
	Routes        []xita.RouteKey                `json:"-"`
	LaggingRoutes map[xita.RouteKey]LaggingRoute `json:"-"`
}

// ScanState is the step that a source's head scan is at.
type ScanState string

// The steps of a head scan, in order.
const (
	ScanIdle           ScanState = "idle"
	ScanCheckingRoutes ScanState = "checking-routes"
	ScanReadingTip     ScanState = "reading-tip"
	ScanReadingLogs    ScanState = "reading-logs"
	ScanReadingCounter ScanState = "reading-counter"
	ScanSaving         ScanState = "saving"
)

// BackfillState is the task that a source runs in the background, below its cursor.
type BackfillState string

// The backfill's tasks.
const (
	BackfillIdle BackfillState = "idle"
	// BackfillDeferred passes deferred operations to a route that accepts them again.
	BackfillDeferred BackfillState = "deferred-operations"
	// BackfillHistory reads unread blocks, newest first.
	BackfillHistory BackfillState = "history"
	// BackfillSearch looks for dispatches that the counter shows and no scan found.
	BackfillSearch BackfillState = "missing-dispatches"
	// BackfillRouteAudit queries more providers for the new routes in blocks that too few providers have scanned.
	BackfillRouteAudit BackfillState = "route-audit"
)

// Backfill is the progress of reading history. It is zero when no block is unread.
type Backfill struct {
	ReadBlocks      uint64 `json:"readBlocks"`
	RemainingBlocks uint64 `json:"remainingBlocks"`
	// SecondsLeft is extrapolated from the progress so far; zero if there has been none.
	SecondsLeft uint64 `json:"secondsLeft"`
}

func (b Backfill) String() string {
	text := fmt.Sprintf("%d%% read, %d blocks left",
		100*b.ReadBlocks/max(b.ReadBlocks+b.RemainingBlocks, 1), b.RemainingBlocks)
	if b.SecondsLeft > 0 {
		text += fmt.Sprintf(", about %s", time.Duration(b.SecondsLeft)*time.Second)
	}
	return text
}

// LaggingRoute is a route that is paused, unverified, or has deferred operations.
type LaggingRoute struct {
	Cursor uint64
	// PauseReason is empty unless the route is paused.
	PauseReason string
	// LastError is why the route's cursor does not advance; empty if it is only catching up.
	LastError string
}

// DescribeGaps says what may be missing below the cursor, or returns "" if nothing is.
func (s SourceSummary) DescribeGaps() string {
	switch {
	case len(s.Gaps) == 0:
		return ""
	case s.Backfill.RemainingBlocks > 0 && !s.AreGapsStalled:
		return fmt.Sprintf("reading history, newest first: %s", s.Backfill)
	case s.MissingDispatches > 0:
		return fmt.Sprintf("the Mailbox's counter shows %d dispatches in blocks %s that no scan has found",
			s.MissingDispatches, s.Gaps)
	}
	return fmt.Sprintf("blocks %s are not scanned yet", s.Gaps)
}

// Lag is how many final blocks beyond a cursor are still unread.
func (s SourceSummary) Lag(cursor uint64) uint64 {
	return s.Final.Number - min(cursor, s.Final.Number)
}

func (s SourceSummary) String() string {
	return formatSummary(s.LastError, "cursor %d, lag %d, %d routes, %d behind, %d gap blocks, scan %s, backfill %s",
		s.Cursor, s.Lag(s.Cursor), len(s.Routes), len(s.LaggingRoutes), s.Gaps.Size(), s.State, s.BackfillState)
}
