// Package route is the actor that decides what to sign on one route. It tracks each verified transfer until that is
// finally delivered, and then watches the delivery for reorgs.
//
// There is one signing path. preconditions.go lists every condition for a signature, batch.go reads the inputs of
// those conditions, signer.go signs and stores, and publish.go releases the stored votes.
package route

import (
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// The names of the route's timers.
const (
	restoreTimeoutTimer = "restore timeout"
	reviewTimer         = "review"
	probeTimer          = "probe"
	watchTimer          = "watch"
	historyTimer        = "history"
)

// dependencies are the immutable values that the actor shares with its batches and reviews.
type dependencies struct {
	ctx      *supervisor.Context
	env      *role.Env
	resolved role.ResolvedRoute
	signer   voteSigner
}

type route struct {
	dependencies
	transfers              *transferTable
	foreground, background jobQueue
	// scannedTip is the source's tip at the start of the last batch.
	scannedTip uint64

	reviewState reviewState
	reviewCount uint64

	isCheckingWatches bool
	// reorgCount is the destination's reorg count, as last read.
	reorgCount uint64

	usability, storedUsability messages.Usability
	// usableSince is when the route recovered from being unusable, if this incarnation saw that.
	usableSince   time.Time
	isProbing     bool
	probeInterval time.Duration

	summary messages.RouteSummary
}

// storedState is the state that a route restores from the store.
type storedState struct {
	transfers []store.Transfer
	watches   map[common.Hash]watch
	usability messages.Usability
	// hasAttestation shows that the route was usable, also in a store that predates usability records.
	hasAttestation bool
	// isArchived holds the messages of transfers that have an attestation in the archive.
	isArchived map[common.Hash]bool
}

// New starts the actor of the route resolved. signer is nil for an observer.
func New(ctx *supervisor.Context, env *role.Env, resolved role.ResolvedRoute, signer bls.Signer) supervisor.Actor {
	r := &route{
		ctx: ctx, env: env, resolved: resolved,
		signer: voteSigner{store: env.Store, scheme: env.Scheme, key: signer, address: env.Self.Address},
		// With no open transfer, the probe timer may be set for maxIdleProbeInterval.
		transfers:  newTransferTable(func() { ctx.Cancel(probeTimer) }),
		foreground: jobQueue{batchSize: foregroundBatchSize},
		background: jobQueue{batchSize: backgroundBatchSize, isBackground: true},
	}
	ctx.Describe(r.buildSummary)
	role.Restore(ctx, func() (storedState, error) { return loadState(env.Store, resolved.Key) }, r.restoreState)
	return r
}

// loadState reads the stored state of the route key. It runs as an effect.
func loadState(db *store.Store, key xita.RouteKey) (state storedState, err error) {
	var errs [5]error
	state.transfers, errs[0] = db.LoadTransfers(key)
	state.usability, errs[1] = db.LoadUsability(key)
	if state.usability != messages.Usable {
		_, state.hasAttestation, errs[2] = db.LoadRouteAttestation(key)
	}
	state.isArchived, errs[4] = findArchived(db, key, state.transfers)
	state.watches = map[common.Hash]watch{}
	errs[3] = db.VisitWatches(key, func(record store.Watch) bool {
		state.watches[record.Transfer.Candidate.MessageID] = newWatch(record, 0)
		return true
	})
	return state, errors.Join(errs[:]...)
}

// findArchived returns the messages of transfers, on the route key, that have an attestation in the archive.
func findArchived(db *store.Store, key xita.RouteKey, transfers []store.Transfer) (map[common.Hash]bool, error) {
	isArchived := map[common.Hash]bool{}
	for _, record := range transfers {
		_, isFound, err := db.LoadMessageAttestation(key, record.Candidate.MessageID)
		if err != nil {
			return nil, err
		}
		isArchived[record.Candidate.MessageID] = isFound
	}
	return isArchived, nil
}

func (r *route) restoreState(stored storedState) {
	r.ctx.Cancel(restoreTimeoutTimer)
	table := r.transfers
	table.open, table.isSummaryStale = make(map[common.Hash]*transfer, len(stored.transfers)), true
	table.watches, r.usability, r.storedUsability = stored.watches, stored.usability, stored.usability
	wasUsable := stored.hasAttestation
	for _, record := range stored.transfers {
		wasUsable = wasUsable || len(record.Votes) > 0
		t := r.newTransfer(record)
		// This holds until a review builds a payload, which a paused route or an unreadable destination prevents.
		t.isAttested = stored.isArchived[record.Candidate.MessageID]
		table.open[record.Candidate.MessageID] = t
	}
	if wasUsable {
		r.usability = messages.Usable
	}
	for id, w := range table.watches {
		w.since, r.reorgCount = r.ctx.Now(), max(r.reorgCount, w.ReorgCount)
		table.watches[id] = w
	}
	r.startReview()
	r.scheduleWork()
}

// newTransfer wraps a stored record. It drops other signers' votes: the store may be another validator's backup.
func (r *route) newTransfer(record store.Transfer) *transfer {
	record.Votes = slices.DeleteFunc(record.Votes, func(v xita.Vote) bool { return v.Signer != r.env.Self.Address })
	return &transfer{Transfer: record}
}

func (r *route) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.Examine:
		j := &job{
			kind: jobExamine, observations: m.Observations, setID: m.SetID, ism: m.ISM, onDone: r.ctx.ReplyTo(m).Send,
		}
		if m.Force {
			j.kind = jobForced
		}
		r.enqueueJob(r.selectQueue(m), j)
	case messages.ReprocessPending:
		r.startReview()
	case messages.Attested:
		for _, attestation := range m.Attestations {
			t := r.transfers.open[attestation.Message.MessageID]
			if t != nil && t.payload == attestation.Message && !t.isAttested {
				t.isAttested, r.transfers.isSummaryStale = true, true
			}
		}
	case messages.GetTransferStatus:
		r.ctx.ReplyTo(m).Send(r.getTransferStatus(m.MessageID))
	}
}

func (r *route) getTransferStatus(id common.Hash) messages.TransferStatus {
	status := messages.TransferStatus{Usability: r.usability}
	_, isWatched := r.transfers.watches[id]
	if t := r.transfers.open[id]; t != nil {
		status.IsOpen, status.Block = true, t.Candidate.Block
		status.Delivery, status.UnsignedReason = t.delivery, t.unsignedReason
	} else if isWatched || r.transfers.delivered.Contains(id) {
		status.Delivery = messages.FinallyDelivered
	}
	return status
}

// fetchRouteStatus requests the route's status from the source actor. A failed request counts as a stopped source.
func (d dependencies) fetchRouteStatus(onResult func(messages.RouteStatus)) {
	source := messages.SourcePath(d.resolved.Source.Name)
	d.ctx.Ask(source, messages.GetRouteStatus{Route: d.resolved.Key}, func(status messages.RouteStatus, err error) {
		if err != nil {
			status.StopReason = messages.ReasonRouteUnverified
		}
		onResult(status)
	})
}

// fetchDestinationState reads the validator set, the ISM and the delivery state of ids, and updates the route's
// usability. The state is zero if the read fails; the destination actor reports the error.
func (r *route) fetchDestinationState(
	status messages.RouteStatus, ids []common.Hash, isBackground bool, onResult func(messages.DestinationState),
) {
	r.scannedTip = status.Tip
	request := messages.GetDestinationState{
		Route: r.resolved.Key, Router: status.Route.DestinationRouter, Messages: ids, IsBackground: isBackground,
	}
	path := messages.DestinationPath(r.resolved.Destination.Name)
	r.ctx.Ask(path, request, func(destination messages.DestinationState, _ error) {
		if status.IsVerified {
			r.updateUsability(destination)
		}
		if destination.Set.ID != 0 && destination.ISM != (common.Address{}) {
			r.transfers.history.verifier = store.RouteVerifier{
				SetID: destination.Set.ID, ISM: destination.ISM, Mailbox: destination.Mailbox,
			}
		}
		onResult(destination)
	})
}

func (r *route) buildSummary() supervisor.Summary {
	summary, table := &r.summary, r.transfers
	if table.isSummaryStale {
		table.isSummaryStale = false
		var unattested, undelivered backlog
		if r.usability != messages.Unusable {
			unattested, undelivered = table.measureBacklogs()
		}
		summary.Open, summary.Unattested = len(table.open), unattested.count
		summary.OldestUnattested = unattested.findOldest(r.usableSince)
		summary.OldestUndelivered = undelivered.findOldest(r.usableSince)
	}
	summary.Usability, summary.Watched, summary.LastError = r.usability, len(table.watches), table.lastError
	summary.Batch, summary.BackgroundBatch = r.foreground.getBatchState(), r.background.getBatchState()
	return *summary
}
