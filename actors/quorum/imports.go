package quorum

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	maxQueuedImports = 32
	// maxUnarchivedImportsPerOrigin and maxUnarchivedImports bound the valid attestations per retry interval that cost
	// RPC requests and are not archived. Any peer can replay a delivered one.
	maxUnarchivedImportsPerOrigin = 4
	maxUnarchivedImports          = 16
)

// importedAttestation is a complete attestation from the peer origin.
type importedAttestation struct {
	xita.Attestation
	origin string
}

// queueImport queues a peer's attestation, which is archived only if it passes verifyImport and archiveIfCurrent.
//
// SECURITY: every field of frame is untrusted.
func (q *quorum) queueImport(frame xita.CompletedQuorum, origin string) {
	switch {
	case frame.Destination != q.route.Destination.Name || !q.needsAttestation(frame.Message):
	case q.importQueue.QueuedCount() >= maxQueuedImports:
		q.env.CountShed("completed quorum")
	default:
		q.importQueue.Add(importedAttestation{frame.Attestation, origin})
	}
}

// needsAttestation reports false if message is already attested, or contradicts this worker's own evidence.
func (q *quorum) needsAttestation(message xita.DirectMessage) bool {
	t := q.tallies[message.MessageID]
	return t == nil || t.message.SetID < message.SetID || t.message == message && t.attestation == nil
}

// verifyImport verifies the aggregate signature first, so that a forgery costs no RPC request.
func (q *quorum) verifyImport(imported importedAttestation, done func()) {
	attestation, message := imported.Attestation, imported.Message
	q.getCachedState(message.DestinationRouter, func(cached messages.DestinationState) {
		input, isWellFormed := buildAttestationInput(attestation, cached.Set)
		if !isWellFormed || !q.needsAttestation(message) {
			done()
			return
		}
		q.hashAndVerify([]xita.DirectMessage{message}, []bls.VerifyInput{input}, func(signatures []xita.Signature) {
			attestation.Signature = signatures[0]
			if attestation.Signature == nil {
				q.env.CountShed("bad completed quorum")
				done()
				return
			}
			q.archiveIfCurrent(verifiedAttestation{attestation, cached.Set}, imported.origin, done)
		})
	})
}

// archiveIfCurrent archives verified if it is not yet archived, is undelivered, and matches the route and the current
// set.
func (q *quorum) archiveIfCurrent(verified verifiedAttestation, origin string, done func()) {
	message, db := verified.attestation.Message, q.env.Store
	isInArchive := func(context.Context) (bool, error) {
		record, found, err := db.LoadAttestation(store.NewArchiveKey(message))
		return found && record.Attestation.Message.DestinationISM == message.DestinationISM, err
	}
	effect := supervisor.Effect{Name: "load attestation", QueueKey: q.ctx.Path()}
	q.ctx.Do(effect, isInArchive, func(isArchived bool, err error) {
		if isArchived || err != nil {
			done()
			return
		}
		if !q.importLimiter.TryAcquire(q.ctx.Now(), origin) {
			q.env.CountShed("completed quorum")
			done()
			return
		}
		q.rebuildPayload(message, func(expected xita.DirectMessage, set messages.ValidatorSet) {
			if expected != message || !set.Equal(verified.set) || !q.needsAttestation(message) {
				done()
				return
			}
			q.importLimiter.Refund(origin)
			// The route must track the message too, to attest it again if the set changes.
			q.archiveAttestations([]verifiedAttestation{verified}, func() {
				q.requestExamine(message, common.Hash{}, func(bool) { done() })
			})
		})
	})
}

// rebuildPayload rebuilds message from the route's record and the destination's state. The result is zero if the
// message is delivered or any input is unavailable.
//
// SECURITY: only the source block and the fee are taken from message, because the quorum's signature authenticates
// them.
func (q *quorum) rebuildPayload(message xita.DirectMessage, onDone func(xita.DirectMessage, messages.ValidatorSet)) {
	source, destination := messages.SourcePath(q.route.Source.Name), messages.DestinationPath(q.route.Destination.Name)
	q.ctx.Ask(source, messages.GetRouteStatus{Route: q.route.Key}, func(status messages.RouteStatus, err error) {
		if err != nil || !status.IsVerified || status.StopReason != messages.ReasonNone {
			onDone(xita.DirectMessage{}, messages.ValidatorSet{})
			return
		}
		request := messages.GetDestinationState{
			Route: q.route.Key, Router: status.Route.DestinationRouter, Messages: []common.Hash{message.MessageID},
		}
		q.ctx.Ask(destination, request, func(current messages.DestinationState, err error) {
			if err != nil || current.Deliveries[0] != messages.Undelivered {
				onDone(xita.DirectMessage{}, messages.ValidatorSet{})
				return
			}
			evidence := messages.Evidence{
				Route: status.Route, MessageID: message.MessageID, Block: message.SourceBlock, Fee: message.Fee,
			}
			onDone(q.route.BuildPayload(evidence, current.Set.ID, current.ISM), current.Set)
		})
	})
}
