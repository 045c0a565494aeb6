// Package requests is the actor that handles quorum requests from clients and peers. A request is only a hint: it makes
// a route examine a message sooner, and its expiry does not affect what a scan has found or will find.
package requests

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	leaseDuration     = 15 * time.Minute
	maxLeasesPerRoute = 128
	maxUnknownRoutes  = 128
	// maxRetriesPerRoute bounds the cost per retry interval of requests for nonexistent transfers.
	maxRetriesPerRoute = 8

	// maxFailedRequestsPerPeer and maxFailedRequests bound the peers' requests per retry interval that find no
	// transfer.
	maxFailedRequestsPerPeer = 32
	maxFailedRequests        = 128
	// maxForwarded bounds the clients' requests that are forwarded to peers per retry interval.
	maxForwarded = 128
)

type requests struct {
	ctx            *supervisor.Context
	env            *role.Env
	tables         map[xita.RouteKey]*leaseTable
	leaseCount     int
	peerLimiter    role.RateLimiter[string]
	forwardLimiter role.RateLimiter[xita.RouteKey]
}

// leaseTable holds one route's leases, the least recently attempted first. A nil table is empty.
type leaseTable struct {
	leases []*lease
	// isRouteUnknown is set if the source did not know the route at the last lookup.
	isRouteUnknown bool
}

// lease is a client's request, which is retried until it succeeds or expires.
type lease struct {
	candidate   messages.Candidate
	txHashHint  common.Hash
	expiresAt   time.Duration
	isExamining bool
	// isDelivered marks a request for a delivered message. It is not retried, but still counts against the limit.
	isDelivered bool
	reason      messages.Reason
	updatedAt   time.Time
}

// New starts the requests actor.
func New(ctx *supervisor.Context, env *role.Env) supervisor.Actor {
	r := &requests{ctx: ctx, env: env, tables: map[xita.RouteKey]*leaseTable{}}
	r.peerLimiter = role.RateLimiter[string]{
		PerOrigin: maxFailedRequestsPerPeer, Total: maxFailedRequests, Period: env.Intervals.Retry,
	}
	r.forwardLimiter = role.RateLimiter[xita.RouteKey]{
		PerOrigin: maxForwarded / 4, Total: maxForwarded, Period: env.Intervals.Retry,
	}
	ctx.Describe(func() supervisor.Summary {
		return messages.RequestsSummary{Leases: r.leaseCount, Routes: len(r.tables)}
	})
	return r
}

func (r *requests) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.RequestQuorum:
		reply := r.ctx.ReplyTo(m)
		r.queryRouteStatus(m.Candidate.Route, func(isKnown bool, err error) {
			if err == nil {
				err = r.grantLease(m.Candidate, m.TxHashHint, isKnown)
			}
			role.SendResult(reply, err)
		})
	case messages.GetRequestStatus:
		var status messages.RequestStatus
		if l := r.tables[m.Route].findLease(m.MessageID); l != nil && !l.isDelivered {
			status = messages.RequestStatus{
				Found: true, IsExpired: r.isExpired(l), Block: l.candidate.Block, Reason: l.reason,
				Updated: l.updatedAt,
			}
		}
		r.ctx.ReplyTo(m).Send(status)
	case messages.InboundFrames:
		for _, frame := range m.Frames {
			if request, isRequest := frame.(xita.QuorumRequest); isRequest {
				r.handlePeerRequest(request, m.Origin())
			}
		}
	}
}

// queryRouteStatus asks the source actor whether it knows the route key, and sends it a route hint if it does not.
func (r *requests) queryRouteStatus(key xita.RouteKey, onResult func(isKnown bool, err error)) {
	route, isResolved := r.env.ResolveRoute(key)
	if !isResolved {
		onResult(false, messages.ErrUnknownRoute)
		return
	}
	source := messages.SourcePath(route.Source.Name)
	r.ctx.Ask(source, messages.GetRouteStatus{Route: key}, func(_ messages.RouteStatus, err error) {
		if errors.Is(err, messages.ErrUnknownRoute) {
			r.ctx.Send(source, messages.RouteHint{
				Candidate: messages.RouteCandidate{Key: key}, Origin: messages.RequestsPath,
			})
			onResult(false, nil)
			return
		}
		onResult(err == nil, err)
	})
}

func (t *leaseTable) findLease(id common.Hash) *lease {
	for _, l := range t.listLeases() {
		if l.candidate.MessageID == id {
			return l
		}
	}
	return nil
}

func (r *requests) isExpired(l *lease) bool { return r.ctx.Now() >= l.expiresAt }

// grantLease creates a lease for candidate, unless an unexpired one exists, and examines it if its route isKnown.
//
// SECURITY: candidate and txHashHint are untrusted. They only select a message for the route actor to verify.
func (r *requests) grantLease(candidate messages.Candidate, txHashHint common.Hash, isKnown bool) error {
	key := candidate.Route
	if l := r.tables[key].findLease(candidate.MessageID); l != nil && !r.isExpired(l) {
		if l.conflictsWith(candidate.Block, txHashHint) {
			return messages.ErrRequestConflict
		}
		l.txHashHint = cmp.Or(txHashHint, l.txHashHint)
		return nil
	}
	isFull := len(r.tables[key].listLeases()) >= maxLeasesPerRoute
	r.deleteLeases(key, func(l *lease) bool {
		return r.isExpired(l) && (isFull || l.candidate.MessageID == candidate.MessageID)
	})
	table := r.tables[key]
	switch {
	case table == nil && !isKnown && r.countUnknownRoutes() >= maxUnknownRoutes:
		return messages.ErrHintQueueFull
	case table == nil:
		table = &leaseTable{}
		r.tables[key] = table
	case len(table.leases) >= maxLeasesPerRoute:
		return messages.ErrRequestQueueFull
	}
	l := &lease{candidate: candidate, txHashHint: txHashHint, expiresAt: r.ctx.Now() + leaseDuration}
	table.leases, table.isRouteUnknown = append(table.leases, l), !isKnown
	r.leaseCount++
	if isKnown {
		r.examineLeases(key, []*lease{l})
	}
	if !r.ctx.HasTimer("retry") {
		r.ctx.After("retry", r.env.Intervals.Retry, r.retryLeases)
	}
	return nil
}

// conflictsWith reports whether a repeated request names another block, or another transaction hash than one that may
// still be right. A hash that has failed is replaceable, so that a wrong one cannot exclude the right one.
func (l *lease) conflictsWith(block uint64, txHashHint common.Hash) bool {
	isOtherHash := txHashHint != l.txHashHint && txHashHint != common.Hash{} && l.txHashHint != common.Hash{}
	hasFailed := l.reason != messages.ReasonNone && l.reason != messages.ReasonNotFinal
	return block != l.candidate.Block || isOtherHash && !hasFailed
}

func (t *leaseTable) listLeases() []*lease {
	if t == nil {
		return nil
	}
	return t.leases
}

func (r *requests) countUnknownRoutes() (count int) {
	for _, table := range r.tables {
		if table.isRouteUnknown && slices.ContainsFunc(table.leases, func(l *lease) bool { return !r.isExpired(l) }) {
			count++
		}
	}
	return count
}

func (r *requests) deleteLeases(key xita.RouteKey, shouldDelete func(*lease) bool) {
	table := r.tables[key]
	if table == nil {
		return
	}
	r.leaseCount -= len(table.leases)
	table.leases = slices.DeleteFunc(table.leases, shouldDelete)
	r.leaseCount += len(table.leases)
	if len(table.leases) == 0 {
		delete(r.tables, key)
	}
}

// examineLeases examines leases once. A lease that finds its transfer is deleted, and its request is forwarded to
// peers.
//
// SECURITY: the forwarded block and hash are those of the evidence, not the client's. An XGR node backs off for minutes
// after a wrong one, or after the hash of a block that is not final.
func (r *requests) examineLeases(key xita.RouteKey, leases []*lease) {
	observations := make([]messages.Observation, len(leases))
	for i, l := range leases {
		l.isExamining, observations[i] = true, messages.Observation{Candidate: l.candidate, TxHashHint: l.txHashHint}
	}
	r.examineObservations(key, observations, func(i int, outcome messages.Outcome) {
		l := leases[i]
		l.isExamining, l.isDelivered = false, outcome.IsRedundant
		l.reason, l.updatedAt = outcome.Reason, r.ctx.WallTime()
		if !outcome.IsRefundable() {
			return
		}
		r.deleteLeases(key, func(other *lease) bool { return other == l })
		if outcome.ProvenTxHash != (common.Hash{}) && r.forwardLimiter.TryAcquire(r.ctx.Now(), key) {
			request := xita.QuorumRequest{
				Route: key, MessageID: l.candidate.MessageID,
				SourceBlock: outcome.EvidenceBlock, SourceTx: outcome.ProvenTxHash,
			}
			r.ctx.Send(messages.GossipPath, messages.Publish{Frames: []xita.Frame{request}})
		}
	})
}

func (r *requests) examineObservations(
	key xita.RouteKey, observations []messages.Observation, onOutcome func(int, messages.Outcome),
) {
	request := messages.Examine{Observations: observations}
	route, _ := r.env.ResolveRoute(key) // resolved before, by queryRouteStatus
	r.ctx.Ask(route.Paths.Route, request, func(outcomes []messages.Outcome, err error) {
		for i := range observations {
			if err != nil {
				onOutcome(i, messages.Outcome{Reason: messages.ReasonRouteUnverified})
			} else {
				onOutcome(i, outcomes[i])
			}
		}
	})
}

// retryLeases retries up to maxRetriesPerRoute leases per route. An expired lease is kept for another leaseDuration, so
// that its client can be told to repeat the request.
func (r *requests) retryLeases() {
	for _, key := range role.SortedRoutes(r.tables) {
		r.deleteLeases(key, func(l *lease) bool { return r.ctx.Now() >= l.expiresAt+leaseDuration })
		if table := r.tables[key]; table != nil && slices.ContainsFunc(table.leases, r.isDue) {
			r.queryRouteStatus(key, func(isKnown bool, err error) {
				table.isRouteUnknown = !isKnown && err == nil
				if isKnown {
					r.examineLeases(key, r.selectDueLeases(table))
				}
			})
		}
	}
	if len(r.tables) > 0 {
		r.ctx.After("retry", r.env.Intervals.Retry, r.retryLeases)
	}
}

func (r *requests) isDue(l *lease) bool { return !l.isExamining && !l.isDelivered && !r.isExpired(l) }

// selectDueLeases returns the leases of table to retry, and moves them to its end.
func (r *requests) selectDueLeases(table *leaseTable) (selected []*lease) {
	table.leases = slices.DeleteFunc(table.leases, func(l *lease) bool {
		isSelected := len(selected) < maxRetriesPerRoute && r.isDue(l)
		if isSelected {
			selected = append(selected, l)
		}
		return isSelected
	})
	table.leases = append(table.leases, selected...)
	return selected
}

// handlePeerRequest examines a peer's request once.
//
// SECURITY: request is untrusted. It gets no lease, so a peer can neither displace nor conflict with a client's
// request.
func (r *requests) handlePeerRequest(request xita.QuorumRequest, origin string) {
	if !r.peerLimiter.TryAcquire(r.ctx.Now(), origin) {
		r.env.CountShed("quorum request")
		return
	}
	candidate := messages.Candidate{Route: request.Route, MessageID: request.MessageID, Block: request.SourceBlock}
	observations := []messages.Observation{{Candidate: candidate, TxHashHint: request.SourceTx}}
	r.queryRouteStatus(request.Route, func(isKnown bool, _ error) { // isKnown is false after an error
		if isKnown {
			r.examineObservations(request.Route, observations, func(_ int, outcome messages.Outcome) {
				if outcome.IsRefundable() {
					r.peerLimiter.Refund(origin)
				}
			})
		}
	})
}
