package evm

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func newUnknownResult(reason messages.Reason) evidenceResult { return evidenceResult{Reason: reason} }

func newRefutedResult(reason messages.Reason) evidenceResult {
	return evidenceResult{Verdict: messages.Refuted, Reason: reason}
}

// evaluate returns the verdict on a candidate in a final block.
//
// SECURITY: only the block and its receipts can refute. Contract state cannot: it was read in parallel with the final
// height, possibly from a node that had not reached the block. A hint is never refuted.
func (c *transferCheck) evaluate(events *eventIndex) evidenceResult {
	if !c.isHint() {
		return c.evaluateTransaction(c.Candidate.TxHash, events)
	}
	switch {
	case c.txHashHintResult != nil:
		return *c.txHashHintResult
	case c.route.Verdict != messages.Verified:
		return newUnknownResult(c.route.Reason)
	case !c.isFeeAllocated():
		return newUnknownResult(messages.ReasonFeeMissing)
	case c.block == nil:
		return newUnknownResult(messages.ReasonNoOperation)
	case c.block.header == nil:
		return newUnknownResult(c.block.selectMissingReason(messages.ReasonUnavailable))
	}
	found := c.loggedOperations
	if len(found) == 0 {
		for _, hash := range c.block.header.Transactions {
			if receipt := c.block.receipts[hash]; receipt != nil {
				key := eventKey{c.Route.Gateway, c.Candidate.MessageID}
				found = append(found, events.getEvents(receipt).operations[key]...)
			}
		}
	}
	if len(found) == 0 && c.block.areReceiptsMissing() && c.block.header.mayContainTopic(c.Candidate.MessageID) {
		return c.evaluateWithoutReceipt(c.block.selectMissingReason(messages.ReasonNoReceipt))
	}
	if len(found) == 0 {
		return newUnknownResult(c.block.selectMissingReason(messages.ReasonNoOperation))
	}
	result := c.evaluateTransaction(found[0].TxHash, events)
	if result.Verdict != messages.Verified {
		result.Verdict = messages.Unknown // the transaction hash came from this endpoint, so it refutes nothing
		return result
	}
	for _, other := range found {
		if other.TxHash != result.Value.TxHash || other.fee != result.Value.Fee {
			return newUnknownResult(messages.ReasonBadReceipt)
		}
	}
	return result
}

// evaluateTransaction verifies that transaction hash is in the candidate's block, succeeded, and emitted exactly one
// operation and one dispatch of the message on its route, and that the fee is allocated.
func (c *transferCheck) evaluateTransaction(hash common.Hash, events *eventIndex) evidenceResult {
	block, route, id := c.block, c.route.Value, c.Candidate.MessageID
	receipt := block.receipts[hash]
	switch {
	case block.header == nil:
		return newUnknownResult(block.selectMissingReason(messages.ReasonUnavailable))
	case !block.header.hasTransactionList():
		return c.evaluateWithoutReceipt(block.selectMissingReason(messages.ReasonUnavailable))
	case !block.isListed[hash] && block.header.isPartial:
		return newUnknownResult(messages.ReasonUnavailable)
	case !block.isListed[hash] && receipt == nil:
		return newRefutedResult(messages.ReasonNotInBlock)
	case receipt == nil:
		return c.evaluateWithoutReceipt(block.selectMissingReason(messages.ReasonNoReceipt))
	case !block.isListed[hash]:
		return newUnknownResult(block.selectMissingReason(messages.ReasonNoReceipt))
	case *receipt.Status == 0:
		return newRefutedResult(messages.ReasonBadReceipt)
	case c.route.Verdict != messages.Verified:
		return newUnknownResult(c.route.Reason)
	}

	parsed := events.getEvents(receipt)
	operations := parsed.operations[eventKey{route.Gateway, id}]
	dispatches := parsed.dispatches[eventKey{route.Mailbox, id}]
	// Some nodes prune only the logs, so a receipt without logs refutes only if the vault has no allocation either.
	mayBePruned := len(receipt.Logs) == 0 && !c.allocatedRead.equals(UintWord(0))
	switch {
	case receipt.Succeeded() && mayBePruned:
		return c.evaluateWithoutReceipt(messages.ReasonBadReceipt)
	case !receipt.Succeeded() || parsed.malformed[route.Gateway] || parsed.malformed[route.Mailbox]:
		return newUnknownResult(messages.ReasonBadReceipt)
	case receipt.isPartial && (len(operations) == 0 || len(dispatches) == 0):
		return newUnknownResult(messages.ReasonNoReceipt)
	case len(operations) != 1 || !c.matchesCandidate(operations[0]):
		return newRefutedResult(messages.ReasonBadReceipt)
	case len(dispatches) != 1 || !dispatches[0].matchesRoute(route):
		return newRefutedResult(messages.ReasonBadDispatch)
	case !c.isFeeAllocated():
		return newUnknownResult(messages.ReasonFeeMissing)
	}
	metadata := messages.TransferMetadata{Sender: receipt.From, BlockTime: uint64(block.header.Time)}
	return evidenceResult{Verdict: messages.Verified, Metadata: metadata, Value: messages.Evidence{
		Route: route, MessageID: id, Block: block.number, BlockHash: block.header.Hash, TxHash: hash,
		Fee: operations[0].fee, Message: string(dispatches[0].message),
	}}
}

// evaluateWithoutReceipt returns the Unknown result of an endpoint that has the block's header but not the receipt. It
// carries partial evidence if the fee is proven and the header's bloom filter may contain the message ID.
func (c *transferCheck) evaluateWithoutReceipt(reason messages.Reason) evidenceResult {
	result, header, id := newUnknownResult(reason), c.block.header, c.Candidate.MessageID
	if c.isFeeVerified() && header.mayContainTopic(id) {
		result.Value = messages.Evidence{
			Route: c.route.Value, MessageID: id, Block: c.block.number, BlockHash: header.Hash,
		}
	}
	return result
}

// areReceiptsMissing reports whether the endpoint has pruned the block's body, or was asked for all receipts and did
// not return them with their logs. The header must be set.
func (b *blockFetch) areReceiptsMissing() bool {
	if !b.header.hasTransactionList() {
		return true
	}
	hasLogs := slices.ContainsFunc(b.header.Transactions, func(hash common.Hash) bool {
		return b.receipts[hash] != nil && len(b.receipts[hash].Logs) > 0
	})
	return (b.isSearched || b.isBulkRequested) && (!b.hasAllReceipts() || !hasLogs)
}

// selectMissingReason returns ReasonPruned if the block's last error was of class Pruned, and fallback otherwise.
func (b *blockFetch) selectMissingReason(fallback messages.Reason) messages.Reason {
	if rpc.ClassOf(b.failure) == rpc.Pruned {
		return messages.ReasonPruned
	}
	return fallback
}

// dispatch is a Dispatch event.
type dispatch struct {
	topics  []common.Hash
	message []byte
}

// matchesRoute reports whether the topics and the message header both name the routers and domains of route.
func (d dispatch) matchesRoute(route messages.Route) bool {
	sender, recipient := AddressWord(route.Router), AddressWord(route.DestinationRouter)
	header, err := xita.ParseMailboxMessage(d.message)
	return err == nil && header.Origin == route.Key.Source && header.Destination == route.Key.Destination &&
		header.Sender == sender && header.Recipient == recipient &&
		d.topics[1] == sender && d.topics[2] == UintWord(uint64(route.Key.Destination)) && d.topics[3] == recipient
}

// eventKey identifies the events of one message ID from one contract.
type eventKey struct {
	emitter common.Address
	id      common.Hash
}

// receiptEvents holds a receipt's operations and dispatches, and the contracts that emitted a malformed one.
type receiptEvents struct {
	operations map[eventKey][]operation
	dispatches map[eventKey][]dispatch
	malformed  map[common.Address]bool
}

// eventIndex parses each receipt once, however many operations its transaction holds.
type eventIndex struct {
	source uint32
	parsed map[*Receipt]receiptEvents
}

func (index *eventIndex) getEvents(receipt *Receipt) receiptEvents {
	if events, ok := index.parsed[receipt]; ok {
		return events
	}
	events := receiptEvents{map[eventKey][]operation{}, map[eventKey][]dispatch{}, map[common.Address]bool{}}
	for i := range receipt.Logs {
		switch log := &receipt.Logs[i]; {
		case log.hasTopic(topicOperation):
			if found, ok := parseOperation(log, index.source); ok {
				key := eventKey{log.Address, found.MessageID}
				events.operations[key] = append(events.operations[key], found)
			} else {
				events.malformed[log.Address] = true
			}
		case log.hasTopic(topicDispatch):
			if message, ok := parseDispatchedMessage(log); ok {
				key := eventKey{log.Address, crypto.Keccak256Hash(message)}
				events.dispatches[key] = append(events.dispatches[key], dispatch{log.Topics, message})
			} else {
				events.malformed[log.Address] = true
			}
		}
	}
	index.parsed[receipt] = events
	return events
}
