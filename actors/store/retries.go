package store

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// MaxRetryBytes is the size limit of a journal record.
const MaxRetryBytes = 1024

// Retry is a scanned operation that could not be verified. Times are Unix milliseconds.
type Retry struct {
	Observation messages.Observation
	Reason      messages.Reason
	Attempts    uint64
	Recorded    uint64
	LastAttempt uint64
}

// Position returns the position of r in the history, which the transfer keeps once it is verified.
func (r Retry) Position() Position {
	return NewPosition(r.Recorded, 0, r.Observation.Candidate.Route, r.Observation.Candidate.MessageID)
}

// LoadRetry returns one journal record.
func (s *Store) LoadRetry(route xita.RouteKey, message common.Hash) (Retry, bool, error) {
	return retryTable.get(s, encodeMessageKey(route, message))
}

// LoadRetries lists a route's journal.
func (s *Store) LoadRetries(route xita.RouteKey) ([]Retry, error) {
	return retryTable.list(s, encodeRouteKey(route))
}

// VisitRetries visits the journals of all routes until visit returns false.
func (s *Store) VisitRetries(visit func(Retry) bool) error { return retryTable.visit(s, nil, visit) }

// PutRetry writes a journal record. A record over MaxRetryBytes fails the batch.
func (b *Batch) PutRetry(retry Retry) {
	candidate := retry.Observation.Candidate
	retryTable.put(b, encodeMessageKey(candidate.Route, candidate.MessageID), retry)
	if size := len(b.ops[len(b.ops)-1].Value); size > MaxRetryBytes {
		b.err = fmt.Errorf("a journal record of %d bytes is over the limit of %d", size, MaxRetryBytes)
	}
}

// DeleteRetry removes a journal record.
func (b *Batch) DeleteRetry(route xita.RouteKey, message common.Hash) {
	retryTable.delete(b, encodeMessageKey(route, message))
}

// LoadQuarantined lists a route's most recently refuted candidates.
func (s *Store) LoadQuarantined(route xita.RouteKey) ([]Retry, error) {
	list, _, err := quarantineTable.get(s, encodeRouteKey(route))
	return list, err
}

// PutQuarantined replaces the list of route's refuted candidates.
func (b *Batch) PutQuarantined(route xita.RouteKey, list []Retry) {
	quarantineTable.put(b, encodeRouteKey(route), list)
}
