package store

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// WatchStage tells which checks a Watch has passed. The values are stored.
type WatchStage uint8

const (
	// WatchNew has not been checked against a destination tip that was read after the watch began.
	WatchNew WatchStage = iota
	// WatchProvisional has passed that check, but no log shows that the tip has reached the delivery.
	WatchProvisional
	// WatchReorgMonitored was still delivered when the tip reached the delivery's block, so a reorg is detected.
	WatchReorgMonitored
)

// WatchState is the part of a Watch that decides when it is checked.
type WatchState struct {
	Stage WatchStage
	// ClosedUnixMilli is when the Watch replaced the Transfer record.
	ClosedUnixMilli uint64
	// ReorgCount is the destination's number of reorgs, as read before the last check.
	ReorgCount uint64
	// MaxDeliveryBlock is an upper bound of the delivery's block. It is set at WatchReorgMonitored.
	MaxDeliveryBlock uint64
}

// Watch is a finally delivered transfer whose delivery a reorg could still undo. A message has a Transfer record or a
// Watch record, never both.
type Watch struct {
	// Transfer keeps the evidence and the votes, so that reopening needs no old history.
	Transfer Transfer
	State    WatchState
	// Log is the delivery's block and transaction, as one provider reported them. It is zero if none has.
	Log messages.DeliveryLog
}

// LoadWatch returns the watch of one message.
func (s *Store) LoadWatch(route xita.RouteKey, message common.Hash) (Watch, bool, error) {
	return watchTable.get(s, encodeMessageKey(route, message))
}

// VisitWatches calls visit with each watch of route until visit returns false.
func (s *Store) VisitWatches(route xita.RouteKey, visit func(Watch) bool) error {
	return watchTable.visit(s, encodeRouteKey(route), visit)
}

// PutWatch writes watch, and removes the message's Transfer record.
func (b *Batch) PutWatch(watch Watch) {
	key := encodeMessageKey(watch.Transfer.Candidate.Route, watch.Transfer.Candidate.MessageID)
	watchTable.put(b, key, watch)
	transferTable.delete(b, key)
}

// DeleteWatch removes the watch of one message.
func (b *Batch) DeleteWatch(route xita.RouteKey, message common.Hash) {
	watchTable.delete(b, encodeMessageKey(route, message))
}

// LoadUsability returns whether the destination router of route has ever been able to accept a delivery, or
// messages.UsabilityUnknown if no record exists.
func (s *Store) LoadUsability(route xita.RouteKey) (messages.Usability, error) {
	usability, _, err := usabilityTable.get(s, encodeRouteKey(route))
	return usability, err
}

// PutUsability writes the value that LoadUsability returns.
func (b *Batch) PutUsability(route xita.RouteKey, usability messages.Usability) {
	usabilityTable.put(b, encodeRouteKey(route), usability)
}
