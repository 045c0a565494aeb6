package store

import (
	"encoding/binary"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// Transfer is a message that this worker tracks until it is finally delivered.
type Transfer struct {
	Candidate messages.Candidate
	// Evidence is nil for a transfer that is known only from an imported vote.
	Evidence *messages.Evidence
	// Epoch is the source's epoch when the evidence was fetched.
	Epoch uint64
	// VerifiedUnixMilli is when the transfer was first verified.
	VerifiedUnixMilli uint64
	// Votes are this validator's, oldest first.
	Votes []xita.Vote
}

// LoadTransfer returns one tracked transfer.
func (s *Store) LoadTransfer(route xita.RouteKey, message common.Hash) (Transfer, bool, error) {
	return transferTable.get(s, encodeMessageKey(route, message))
}

// LoadTransfers lists a route's tracked transfers.
func (s *Store) LoadTransfers(route xita.RouteKey) ([]Transfer, error) {
	return transferTable.list(s, encodeRouteKey(route))
}

// VisitTransfersBetween is VisitTransfers for the routes from source to destination. It reads no other record.
func (s *Store) VisitTransfersBetween(source, destination uint32, visit func(Transfer) bool) error {
	return transferTable.visit(s, binary.BigEndian.AppendUint32(encodeDomainKey(source), destination), visit)
}

// VisitTransfers visits the tracked transfers of all routes until visit returns false.
func (s *Store) VisitTransfers(visit func(Transfer) bool) error {
	return transferTable.visit(s, nil, visit)
}

// PutTransfer writes transfer, adds its votes to the signing record, and removes the message's Watch.
func (b *Batch) PutTransfer(transfer Transfer) {
	transferTable.put(b, encodeMessageKey(transfer.Candidate.Route, transfer.Candidate.MessageID), transfer)
	b.DeleteWatch(transfer.Candidate.Route, transfer.Candidate.MessageID)
	for _, vote := range transfer.Votes {
		signedPayloadTable.put(b, encodeSignedPayloadKey(vote.Message), vote.Message.ID())
	}
}

// DeleteTransfer removes a transfer. The signing record keeps its votes' payload IDs permanently.
func (b *Batch) DeleteTransfer(route xita.RouteKey, message common.Hash) {
	transferTable.delete(b, encodeMessageKey(route, message))
}

// LoadSignedPayloadID returns the ID of the payload that this validator signed for m's route, message, set and ISM, if
// there is one.
//
// SECURITY: this is the double-sign protection. An error must never be treated as "not signed".
func (s *Store) LoadSignedPayloadID(m xita.DirectMessage) (common.Hash, bool, error) {
	return signedPayloadTable.get(s, encodeSignedPayloadKey(m))
}

func encodeSignedPayloadKey(m xita.DirectMessage) []byte {
	return append(
		binary.BigEndian.AppendUint64(encodeMessageKey(m.Route, m.MessageID), m.SetID),
		m.DestinationISM[:]...)
}
