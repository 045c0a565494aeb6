package store

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// LoadToken returns the token of route, if its providers have agreed on one.
func (s *Store) LoadToken(route xita.RouteKey) (messages.Token, bool, error) {
	return tokenTable.get(s, encodeRouteKey(route))
}

// VisitTokens visits the token of each route that has one, until visit returns false.
func (s *Store) VisitTokens(visit func(xita.RouteKey, messages.Token) bool) error {
	return tokenTable.scan(s, nil, nil, func(key []byte, token messages.Token) bool {
		return visit(parseRouteKey(key), token)
	})
}

// PutToken writes the token of route.
func (b *Batch) PutToken(route xita.RouteKey, token messages.Token) {
	tokenTable.put(b, encodeRouteKey(route), token)
}

// RouteVerifier is the validator set, ISM and Mailbox that a route's destination used when it was last read. It
// determines which attestations in the history are stale. Its fields are stored in this order.
type RouteVerifier struct {
	SetID   uint64
	ISM     common.Address
	Mailbox common.Address `rlp:"optional"`
}

// LoadRouteVerifier returns the stored verifier of route, which is zero if there is none.
func (s *Store) LoadRouteVerifier(route xita.RouteKey) (RouteVerifier, error) {
	verifier, _, err := verifierTable.get(s, encodeRouteKey(route))
	return verifier, err
}

// PutRouteVerifier writes the verifier of route.
func (b *Batch) PutRouteVerifier(route xita.RouteKey, verifier RouteVerifier) {
	verifierTable.put(b, encodeRouteKey(route), verifier)
}
