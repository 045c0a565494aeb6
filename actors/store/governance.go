package store

import (
	"encoding/binary"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// LoadCommand returns the node operator's command with id.
func (s *Store) LoadCommand(id common.Hash) (messages.Command, bool, error) {
	return commandTable.get(s, id[:])
}

// LoadCommands lists all commands, pending or done.
func (s *Store) LoadCommands() ([]messages.Command, error) { return commandTable.list(s, nil) }

// PutCommand writes a command.
func (b *Batch) PutCommand(command messages.Command) { commandTable.put(b, command.ID[:], command) }

// DeleteCommand removes a command.
func (b *Batch) DeleteCommand(id common.Hash) { commandTable.delete(b, id[:]) }

// Proposal is a fee change that this worker has created or received.
type Proposal struct {
	Fee xita.SourceFee
	// IsLocal is true if the node operator created it on this worker.
	IsLocal bool
	// Approval is this validator's signature, once the node operator has approved the proposal.
	Approval xita.Signature
	Quorum   *xita.FeeQuorum
}

// LoadProposal returns a proposal.
func (s *Store) LoadProposal(id common.Hash) (Proposal, bool, error) {
	return proposalTable.get(s, id[:])
}

// LoadProposals lists all proposals.
func (s *Store) LoadProposals() ([]Proposal, error) { return proposalTable.list(s, nil) }

// PutProposal writes a proposal.
func (b *Batch) PutProposal(proposal Proposal) {
	proposalTable.put(b, proposal.Fee.ID().Bytes(), proposal)
}

// DeleteProposal removes a proposal with its quorum.
func (b *Batch) DeleteProposal(id common.Hash) { proposalTable.delete(b, id[:]) }

// OutgoingTransaction is the transaction that uses one nonce of an account.
type OutgoingTransaction struct {
	Domain uint32
	From   common.Address
	Nonce  uint64
	// ID and RetainOutcome are those of the messages.SubmitTransaction request.
	ID            common.Hash
	RetainOutcome bool
	Call          messages.Call
	Gas           uint64
	// Price and Tip are those of the newest replacement, whose signed bytes are Raw. Hashes lists every replacement
	// that executes Call.
	Price, Tip uint64
	Legacy     bool
	Raw        []byte
	Hashes     []common.Hash
	Mined      messages.Inclusion
	// FinalizedUnixMilli is when its block was seen to be final, or zero.
	FinalizedUnixMilli uint64
}

func encodeAccountKey(domain uint32, from common.Address) []byte {
	return append(encodeDomainKey(domain), from[:]...)
}

func (o OutgoingTransaction) encodeKey() []byte {
	return binary.BigEndian.AppendUint64(encodeAccountKey(o.Domain, o.From), o.Nonce)
}

// LoadOutgoing lists an account's transactions on a network, by nonce.
func (s *Store) LoadOutgoing(domain uint32, from common.Address) ([]OutgoingTransaction, error) {
	return outgoingTable.list(s, encodeAccountKey(domain, from))
}

// PutOutgoing writes a transaction.
func (b *Batch) PutOutgoing(o OutgoingTransaction) { outgoingTable.put(b, o.encodeKey(), o) }

// DeleteOutgoing removes a transaction.
func (b *Batch) DeleteOutgoing(o OutgoingTransaction) { outgoingTable.delete(b, o.encodeKey()) }
