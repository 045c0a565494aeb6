package route

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// voteSigner holds the BLS key. It runs as an effect in the route's queue, so its read of the signing record follows
// every earlier write, including one whose result the actor never received.
type voteSigner struct {
	store  *store.Store
	scheme bls.Scheme
	// key is nil for an observer.
	key     bls.Signer
	address common.Address
}

// writeSet holds the changes of one signing batch.
type writeSet struct {
	transfers []signRequest
	deleted   []common.Hash
	watches   []store.Watch
	// history has an element for each message of the other fields.
	history   map[common.Hash]messageHistory
	unixMilli uint64
}

// signRequest is a transfer to store. If facts is not nil, facts.payload is to be signed first.
type signRequest struct {
	transfer store.Transfer
	facts    *messageFacts
}

// signResult is the transfer of a signRequest as it was stored.
type signResult struct {
	transfer store.Transfer
	// digest is set if the payload was signed, and reason if a precondition failed.
	digest *[192]byte
	reason messages.Reason
}

func (s voteSigner) hasKey() bool { return s.key != nil }

// signAndCommit signs the requested payloads and stores writes in one synced batch. Its results parallel
// writes.transfers. Evidence from above the source's tip also gets a checkpoint, so that a reorg of it is detected.
//
// SECURITY: no signature is returned unless it is durable.
func (s voteSigner) signAndCommit(route xita.RouteKey, facts batchFacts, writes writeSet) ([]signResult, error) {
	var batch store.Batch
	results := make([]signResult, len(writes.transfers))
	for i, request := range writes.transfers {
		result := signResult{transfer: request.transfer}
		if request.facts != nil {
			var err error
			result, err = s.signVote(request.transfer, facts, *request.facts)
			if err != nil {
				return nil, fmt.Errorf("sign message %s: %w", request.facts.id, err)
			}
		}
		results[i] = result
		batch.PutTransfer(result.transfer)
		history := writes.history[result.transfer.Candidate.MessageID]
		history.unsignedReason = cmp.Or(result.reason, history.unsignedReason)
		history.addToBatch(&batch, result.transfer)
		if result.digest != nil {
			batch.PutVoteHistory(request.facts.payload, writes.unixMilli)
		}
		if evidence := result.transfer.Evidence; evidence.Block > facts.initialStatus.Tip {
			batch.PutCheckpoint(route.Source, evidence.BlockID())
		}
	}
	for _, id := range writes.deleted {
		batch.DeleteTransfer(route, id)
		batch.UpdateHistory(route, id, func(entry *store.HistoryEntry) { entry.IsRefuted = true })
	}
	for _, watch := range writes.watches {
		batch.PutWatch(watch)
		writes.history[watch.Transfer.Candidate.MessageID].addToBatch(&batch, watch.Transfer)
	}
	if err := s.store.Commit(batch); err != nil {
		return nil, err
	}
	return results, nil
}

// signVote loads the signing record of message.payload, and appends a vote to transfer if every precondition holds.
func (s voteSigner) signVote(transfer store.Transfer, batch batchFacts, message messageFacts) (signResult, error) {
	payload := message.payload
	if err := payload.Validate(); err != nil {
		return signResult{}, err
	}
	signedID, exists, err := s.store.LoadSignedPayloadID(payload)
	if err != nil {
		return signResult{}, err
	}
	message.signingRecord = &signingRecord{exists: exists, payloadID: signedID}
	if action, reason := checkPreconditions(batch, message); action != actionSign {
		return signResult{transfer: transfer, reason: reason}, nil
	}
	digest := s.scheme.Hash(payload.Encode())
	vote := xita.Vote{Message: payload, Signer: s.address, Signature: s.key.Sign(digest)}
	transfer.Votes = append(slices.Clip(transfer.Votes), vote)
	return signResult{transfer: transfer, digest: (*[192]byte)(&digest)}, nil
}

// findVote returns the stored vote of transfer for exactly payload, or nil.
func findVote(transfer store.Transfer, payload xita.DirectMessage) *xita.Vote {
	for i := range transfer.Votes {
		if transfer.Votes[i].Message == payload {
			return &transfer.Votes[i]
		}
	}
	return nil
}
