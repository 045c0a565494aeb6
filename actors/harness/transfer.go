package harness

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// route is a route as its source registry lists it.
type route struct {
	messages.Route
	name                string
	source, destination *chain
	block               uint64
	// hasNoRouter is true if the destination router's address has no code.
	hasNoRouter bool
}

// newRoute derives a route's addresses from name. It does not register the route.
func newRoute(name string, source, destination *chain) *route {
	return &route{name: name, source: source, destination: destination,
		Key:               xita.RouteKey{Source: source.Domain, Destination: destination.Domain, ID: hashName(name)},
		Gateway:           deriveAddress(name + " gateway"),
		Router:            deriveAddress(name + " router"),
		Mailbox:           source.mailboxAddress(),
		DispatchHook:      deriveAddress(source.Name + " hook"),
		FeeVault:          deriveAddress(name + " vault"),
		DestinationRouter: deriveAddress(name + " destination router")}
}

func (w *world) addRoute(r *route, block uint64) {
	r.block, r.source.routes = block, append(r.source.routes, r)
	w.routes, w.routeByKey[r.Key] = append(w.routes, r), r
}

// transfer is one message. Its ID is the hash of its name.
type transfer struct {
	name  string
	route *route
	id    common.Hash
	tx    common.Hash
	fee   xita.Wei
	// block is zero if the transfer is not on the canonical chain.
	block uint64
	// orphans are the final blocks that contained the transfer and were replaced by a reorg.
	orphans []orphan
	// hadFinalDelivery is true if a reorg has reverted a final delivery, which a worker may have read just before.
	hadFinalDelivery bool
}

type orphan struct {
	block      uint64
	replacedAt time.Duration
}

// newTransfer derives a transfer from name. It does not add the transfer to a chain.
func newTransfer(name string, r *route) *transfer {
	id := hashName(name)
	return &transfer{
		name: name, route: r, id: id, tx: hashName(name + " tx"), fee: xita.WeiFromBig(big.NewInt(1 + int64(id[0]))),
	}
}

func (w *world) addTransfer(t *transfer, block uint64) {
	t.block, t.route.source.transfers = block, append(t.route.source.transfers, t)
	t.route.source.dispatches = nil
	w.transfers, w.transferByID[t.id] = append(w.transfers, t), t
}

func (t *transfer) candidate() messages.Candidate {
	return messages.Candidate{Route: t.route.Key, MessageID: t.id, Block: t.block, TxHash: t.tx}
}

func (t *transfer) deliveryState() messages.Delivery {
	destination := t.route.destination
	return destination.getDeliveryState(t.id, destination.head(), destination.finalHeight())
}

// buildPayload is independent of the route actor's implementation, which it is used to check.
func (t *transfer) buildPayload(block, setID uint64, ism common.Address) xita.DirectMessage {
	r := t.route
	return xita.DirectMessage{
		SourceChainID: r.source.ChainID, Route: r.Key, SetID: setID, SourceBlock: block,
		SourceRegistry: r.source.SourceRegistry, Gateway: r.Gateway, SourceRouter: r.Router, SourceMailbox: r.Mailbox,
		DestinationRouter: r.DestinationRouter, Fee: t.fee, MessageID: t.id,
		DestinationISM: ism, DestinationRegistry: r.destination.ValidatorRegistry,
	}
}

// buildCurrentPayload returns what the destination would accept once its pending changes are mined.
func (t *transfer) buildCurrentPayload() xita.DirectMessage {
	destination := t.route.destination
	return t.buildPayload(t.block, destination.sets.latest().ID, destination.isms.latest())
}

// validatePayload returns the transfer of m, or an error if no honest validator may sign m.
func (w *world) validatePayload(m xita.DirectMessage) (*transfer, error) {
	t := w.transferByID[m.MessageID]
	if t == nil {
		return nil, errors.New("no such transfer was sent")
	}
	destination := t.route.destination
	wasFinal := slices.ContainsFunc(t.orphans, func(o orphan) bool { return o.block == m.SourceBlock })
	switch {
	case m != t.buildPayload(m.SourceBlock, m.SetID, m.DestinationISM):
		return nil, errors.New("the payload does not describe the transfer")
	case !wasFinal && (t.block != m.SourceBlock || t.block > t.route.source.finalHeight()):
		return nil, fmt.Errorf("the transfer is not in a final block %d", m.SourceBlock)
	case !slices.Contains(destination.isms.allValues, m.DestinationISM):
		return nil, errors.New("the destination never had that ISM")
	case !slices.ContainsFunc(destination.sets.allValues, func(set messages.ValidatorSet) bool {
		return set.ID == m.SetID
	}):
		return nil, fmt.Errorf("the destination never had a set %d", m.SetID)
	}
	return t, nil
}

// isValidAttestation verifies a against set, as a validator registry does.
func (w *world) isValidAttestation(a xita.Attestation, set messages.ValidatorSet) bool {
	return set.ID == a.Message.SetID && w.isQuorum(a.Message.Encode(), a.Signers, a.Signature, set)
}

func (w *world) isQuorum(
	payload []byte, signers xita.Bitmap, signature xita.Signature, set messages.ValidatorSet,
) bool {
	indexes, err := signers.Indexes(len(set.Members))
	if err != nil || 3*len(indexes) < 2*len(set.Members) {
		return false
	}
	input := bls.VerifyInput{Digest: w.scheme.Hash(payload), Signatures: []xita.Signature{signature}}
	for _, index := range indexes {
		input.Keys = append(input.Keys, set.Members[index].Key)
	}
	return w.scheme.Verify([]bls.VerifyInput{input})[0] != nil
}

// hasDeliverableAttestation reports whether the destination would accept v's archived attestation of t.
func (v *validator) hasDeliverableAttestation(t *transfer) bool {
	destination := t.route.destination
	set := destination.sets.latest()
	a, found := v.ledger.archive[archiveKey{t.id, set.ID}]
	// After a reorg, a set that reuses the ID may accept an attestation that was archived before that set existed.
	return found && a.Message.DestinationISM == destination.isms.latest() &&
		(slices.ContainsFunc(a.validatingSets, set.Equal) || v.world.isValidAttestation(a.Attestation, set))
}

// relayTransfer delivers t with any running validator's attestation, and reports whether t is delivered.
func (w *world) relayTransfer(t *transfer) bool {
	destination := t.route.destination
	if _, isDelivered := destination.deliveries[t.id]; isDelivered {
		return true
	}
	isAvailable := slices.ContainsFunc(w.validators, func(v *validator) bool {
		return v.isRunning() && v.hasDeliverableAttestation(t)
	})
	if isAvailable {
		destination.deliveries[t.id] = destination.head() + 1
		w.logEvent("%s is delivered in block %d", t.name, destination.head()+1)
	}
	return isAvailable
}

func (w *world) getTransferName(id common.Hash) string {
	if t := w.transferByID[id]; t != nil {
		return t.name
	}
	return id.TerminalString()
}
