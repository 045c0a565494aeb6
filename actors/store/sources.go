package store

import (
	"encoding/binary"
	"slices"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// Source is the scan state of a network.
type Source struct {
	// Cursor is the newest block that a head scan has finished. What is left to read below it is in Gaps.
	Cursor messages.BlockID
	// Tip is the newest final block that the providers agreed on. It is never below Cursor.
	Tip messages.BlockID
	// EarlierTips are oldest first, and sparser with age. After a reorg they locate the common ancestor.
	EarlierTips   []messages.BlockID
	PendingRanges PendingRanges
	// Ledgers has an entry for each Mailbox that a verified route names.
	Ledgers []NonceLedger
	Halt    *messages.Halt
	// PauseReason is empty unless the source is paused.
	PauseReason string
	// Epoch counts the halts that the node operator has cleared.
	Epoch uint64
	// IsRewinding is set from the clearing of a halt until the providers confirm Tip.
	IsRewinding bool
}

// MissingDispatches returns how many dispatches the counters show and no scan has accounted for, and the blocks from
// activation on in which they lie.
func (s Source) MissingDispatches(activation uint64) (count uint64, blocks messages.RangeSet) {
	var ranges []messages.BlockRange
	for _, ledger := range s.Ledgers {
		for _, hole := range ledger.FindHoles(activation) {
			count += hole.Count
			ranges = append(ranges, messages.BlockRange{From: max(hole.Blocks.From, activation), To: hole.Blocks.To})
		}
	}
	return count, messages.NewRangeSet(ranges...)
}

// Gaps returns the blocks up to Cursor that may hold a transfer which has not been found.
func (s Source) Gaps(activation uint64) messages.RangeSet {
	_, holes := s.MissingDispatches(activation)
	return holes.Union(s.PendingRanges.UnreadBlocks()...).Intersect(messages.BlockRange{To: s.Cursor.Number})
}

// Route is a route that was once verified, or that a final log announced and that has not been verified yet.
type Route struct {
	Route messages.Route
	// LaggingCursor is set while the route is paused or has deferred operations: all its operations up to that block
	// have been examined. It is nil while the route moves with its source's Cursor.
	LaggingCursor *messages.BlockID
	PauseReason   string
	// AnnouncedBlock is the block of the announcing log, until the route is verified.
	AnnouncedBlock uint64
}

// LoadSource returns a network's scan state. In a store of format 1 that RegisterNetworks has not migrated yet, it
// converts the record.
func (s *Store) LoadSource(domain uint32) (Source, bool, error) {
	source, found, err := sourceTable.get(s, encodeDomainKey(domain))
	if found || err != nil {
		return source, found, err
	}
	legacy, found, err := sourceV1Table.get(s, encodeDomainKey(domain))
	if !found {
		return Source{}, false, err
	}
	source, err = s.convertSourceV1(domain, legacy)
	return source, err == nil, err
}

// PutSource writes a network's scan state.
func (b *Batch) PutSource(domain uint32, source Source) {
	sourceTable.put(b, encodeDomainKey(domain), source)
}

// LoadRoutes lists the routes that start on a network.
func (s *Store) LoadRoutes(domain uint32) ([]Route, error) {
	return routeTable.list(s, encodeDomainKey(domain))
}

// LoadRoute returns one route.
func (s *Store) LoadRoute(key xita.RouteKey) (Route, bool, error) {
	return routeTable.get(s, encodeRouteKey(key))
}

// VisitRoutes visits the routes that start on a network until visit returns false.
func (s *Store) VisitRoutes(domain uint32, visit func(Route) bool) error {
	return routeTable.visit(s, encodeDomainKey(domain), visit)
}

// PutRoute writes a route.
func (b *Batch) PutRoute(route Route) { routeTable.put(b, encodeRouteKey(route.Route.Key), route) }

// DeleteRoute removes a route.
func (b *Batch) DeleteRoute(key xita.RouteKey) { routeTable.delete(b, encodeRouteKey(key)) }

func encodeCheckpointKey(domain uint32, checkpoint messages.BlockID) []byte {
	return append(binary.BigEndian.AppendUint64(encodeDomainKey(domain), checkpoint.Number), checkpoint.Hash[:]...)
}

// LoadCheckpoints lists, oldest first, the blocks of a network that were treated as final and are not yet known to be
// ancestors of its Tip.
func (s *Store) LoadCheckpoints(domain uint32) ([]messages.BlockID, error) {
	return checkpointTable.list(s, encodeDomainKey(domain))
}

// PutCheckpoint writes a checkpoint.
func (b *Batch) PutCheckpoint(domain uint32, checkpoint messages.BlockID) {
	checkpointTable.put(b, encodeCheckpointKey(domain, checkpoint), checkpoint)
}

// DeleteCheckpoint removes a checkpoint.
func (b *Batch) DeleteCheckpoint(domain uint32, checkpoint messages.BlockID) {
	checkpointTable.delete(b, encodeCheckpointKey(domain, checkpoint))
}

func encodeDeferredKey(c messages.Candidate) []byte {
	return slices.Concat(binary.BigEndian.AppendUint64(encodeRouteKey(c.Route), c.Block), c.MessageID[:], c.TxHash[:])
}

// LoadDeferredOperations lists, oldest first, up to limit operations that were found while route could not accept them.
func (s *Store) LoadDeferredOperations(route xita.RouteKey, limit int) (list []messages.Observation, err error) {
	err = deferredTable.visit(s, encodeRouteKey(route), func(operation messages.Observation) bool {
		list = append(list, operation)
		return len(list) < limit
	})
	return list, err
}

// PutDeferredOperation writes a deferred operation.
func (b *Batch) PutDeferredOperation(operation messages.Observation) {
	deferredTable.put(b, encodeDeferredKey(operation.Candidate), operation)
}

// DeleteDeferredOperation removes a deferred operation.
func (b *Batch) DeleteDeferredOperation(candidate messages.Candidate) {
	deferredTable.delete(b, encodeDeferredKey(candidate))
}
