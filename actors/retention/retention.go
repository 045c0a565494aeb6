// Package retention is the actor that prunes the archive and the history. It deletes an attestation only if the chains
// show that it is finally delivered or can be rebuilt. After any error or unknown state, the attestation is kept.
package retention

import (
	"context"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	// firstPassSize is how many attestations each maintenance interval examines, which bounds the RPC calls for those
	// that must be kept. While passes delete something, others of catchUpPassSize follow at once.
	firstPassSize, catchUpPassSize = 64, 512
	// maxUntrackedDelay bounds the back-off between sweeps of history entries whose delivery cannot be read.
	maxUntrackedDelay = time.Hour
	// minAge is the age at which an attestation is first examined, and deleted if it is finally delivered.
	minAge = 7 * 24 * time.Hour
	// minUndeliveredAge is the age after which an undelivered attestation is deleted if its evidence is still
	// available.
	minUndeliveredAge = 30 * 24 * time.Hour
)

type retention struct {
	ctx            *supervisor.Context
	env            *role.Env
	summary        messages.RetentionSummary
	untrackedDelay time.Duration
}

// prunePass is one maintenance pass over up to size records.
type prunePass struct {
	size int
	// batch holds the archive position at which the next pass starts.
	batch       store.Batch
	agedRecords []store.ArchivedAttestation
	prunable    []store.ArchivedAttestation
}

// New starts the retention actor.
func New(ctx *supervisor.Context, env *role.Env) supervisor.Actor {
	r := &retention{ctx: ctx, env: env}
	ctx.Describe(func() supervisor.Summary { return r.summary })
	r.scheduleNextPass(nil)
	r.resolveUntracked(store.Position{}, false)
	return r
}

func (*retention) Receive(supervisor.Message) {}

// scheduleNextPass records err, the result of the previous pass, and schedules the next.
func (r *retention) scheduleNextPass(err error) {
	r.summary.LastError = ""
	if err != nil {
		r.summary.LastError = err.Error()
	}
	r.ctx.After("maintenance", r.env.Intervals.Maintenance, func() {
		r.pruneHistory(store.Position{}, func(err error) {
			if err != nil {
				r.scheduleNextPass(err)
				return
			}
			r.startPass(firstPassSize)
		})
	})
}

func (r *retention) startPass(size int) {
	db, cutoff := r.env.Store, uint64(max(r.ctx.WallTime().Add(-minAge).UnixMilli(), 0))
	read := func(context.Context) (p *prunePass, err error) {
		p = &prunePass{size: size}
		p.agedRecords, err = db.LoadNextAgedAttestations(&p.batch, cutoff, size)
		return p, err
	}
	r.ctx.Do(supervisor.Effect{Name: "next aged", QueueKey: r.ctx.Path()}, read, func(p *prunePass, err error) {
		if err != nil {
			r.scheduleNextPass(err)
			return
		}
		done := role.NewJoin(len(p.agedRecords)+1, func() { r.deleteRecords(p) })
		for _, record := range p.agedRecords {
			r.checkPrunable(p, record, func(isPrunable bool) {
				if isPrunable {
					p.prunable = append(p.prunable, record)
				}
				done()
			})
		}
		done()
	})
}

// checkPrunable decides on record. It adds a final delivery to the history, in the batch of p.
func (r *retention) checkPrunable(p *prunePass, record store.ArchivedAttestation, onResult func(isPrunable bool)) {
	message := record.Attestation.Message
	resolved, isKnown := r.env.ResolveRoute(message.Route)
	if !isKnown {
		onResult(false)
		return
	}
	source := messages.SourcePath(resolved.Source.Name)
	r.ctx.Ask(source, messages.GetRouteStatus{Route: resolved.Key}, func(status messages.RouteStatus, err error) {
		if err != nil || !status.IsVerified || status.StopReason != messages.ReasonNone ||
			status.Route.DestinationRouter != message.DestinationRouter {
			onResult(false)
			return
		}
		request := messages.GetDestinationState{
			Route: resolved.Key, Router: message.DestinationRouter, Messages: []common.Hash{message.MessageID},
			IsBackground: true,
		}
		r.ctx.Ask(messages.DestinationPath(resolved.Destination.Name), request,
			func(state messages.DestinationState, err error) {
				if err != nil {
					onResult(false)
					return
				}
				decision := decideRetention(state, r.ctx.WallTime().Sub(role.Time(record.UnixMilli)))
				if decision == pruneIfRebuildable {
					r.checkRebuildable(resolved, status.Route, message, onResult)
					return
				}
				if decision == prune {
					p.batch.PutOldDelivery(store.NewArchiveKey(message), messages.FinallyDelivered)
				}
				onResult(decision == prune)
			})
	})
}

type retentionDecision int

const (
	keep retentionDecision = iota
	prune
	pruneIfRebuildable
)

// decideRetention decides on an attestation of the given age, at least minAge, from its destination's state.
func decideRetention(state messages.DestinationState, age time.Duration) retentionDecision {
	switch delivery := state.Deliveries[0]; {
	case delivery == messages.FinallyDelivered:
		return prune
	case delivery == messages.Undelivered && state.ISM != common.Address{} && age > minUndeliveredAge:
		return pruneIfRebuildable
	}
	return keep
}

// checkRebuildable reports to onResult whether newly fetched evidence reproduces the stored payload message.
func (r *retention) checkRebuildable(
	resolved role.ResolvedRoute, route messages.Route, message xita.DirectMessage, onResult func(bool),
) {
	candidate := messages.Candidate{Route: resolved.Key, MessageID: message.MessageID, Block: message.SourceBlock}
	request := messages.VerifyTransfers{
		Route: route, Observations: []messages.Observation{{Candidate: candidate}}, IsBackground: true,
	}
	r.ctx.Ask(messages.EvidencePath(resolved.Source.Name), request,
		func(results []messages.VerificationResult, err error) {
			onResult(err == nil && results[0].Verdict == messages.Verified &&
				resolved.BuildPayload(results[0].Value, message.SetID, message.DestinationISM) == message)
		})
}

func (r *retention) deleteRecords(p *prunePass) {
	db := r.env.Store
	work := func(context.Context) error {
		for _, record := range p.prunable {
			// The decision applies to this record, not to one that has since replaced it.
			current, _, err := db.LoadAttestation(store.NewArchiveKey(record.Attestation.Message))
			if err != nil {
				return err
			}
			if current.UnixMilli == record.UnixMilli && current.Generation == record.Generation {
				p.batch.DeleteAttestation(record)
			}
		}
		return db.Commit(p.batch)
	}
	r.ctx.Run(supervisor.Effect{Name: "prune", QueueKey: r.ctx.Path()}, work, func(err error) {
		// A failed write may still be durable. A transfer that is still open is attested again.
		for _, record := range p.prunable {
			message := record.Attestation.Message
			resolved, _ := r.env.ResolveRoute(message.Route) // resolved before, by checkPrunable
			r.ctx.Send(resolved.Paths.Quorum, messages.UntrackMessages{Messages: []common.Hash{message.MessageID}})
		}
		r.summary.ExaminedCount += uint64(len(p.agedRecords))
		if err == nil {
			r.summary.PrunedCount += uint64(len(p.prunable))
		}
		if err == nil && len(p.prunable) > 0 && len(p.agedRecords) == p.size {
			r.startPass(catchUpPassSize)
			return
		}
		r.scheduleNextPass(err)
	})
}
