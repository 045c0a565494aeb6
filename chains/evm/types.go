package evm

import (
	"encoding/json"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/messages"
)

// These types hold only the fields that the reader uses. Those of go-ethereum reject the system transactions of Base
// and Arbitrum, and recompute hashes that XGR computes differently.
//
// SECURITY: a malformed field or list element is never repaired. It is left out, and the value that lost an element is
// marked as partial: it can prove what it contains, but not that something is absent.

// BlockRef names a block in a request: a tag, or a height made by NewBlockRef.
type BlockRef string

// Latest is the newest block of whichever node answers.
const Latest BlockRef = "latest"

// NewBlockRef names the canonical block at a height.
func NewBlockRef(number uint64) BlockRef { return BlockRef(hexutil.EncodeUint64(number)) }

// Header is a block without transaction bodies. Each field but Number is zero if it was missing or malformed.
type Header struct {
	Number           Quantity
	Hash             common.Hash
	Time             Quantity
	Bloom            Data
	TransactionsRoot common.Hash
	Transactions     []common.Hash
	// isPartial is set if a malformed element was left out of Transactions.
	isPartial bool
}

// transactionRef is a transaction's hash, sent bare or inside the transaction's object.
type transactionRef struct {
	Hash hexWord `json:"hash"`
}

func (t *transactionRef) UnmarshalJSON(value []byte) error {
	if value[0] != '{' {
		return t.Hash.UnmarshalJSON(value)
	}
	type plain transactionRef
	return json.Unmarshal(value, (*plain)(t))
}

// UnmarshalJSON implements json.Unmarshaler. It fails only if value is not an object with a number.
func (h *Header) UnmarshalJSON(value []byte) error {
	var wire struct {
		Number           optional[Quantity]                   `json:"number"`
		Hash             optional[hexWord]                    `json:"hash"`
		Time             optional[Quantity]                   `json:"timestamp"`
		Bloom            optional[Data]                       `json:"logsBloom"`
		TransactionsRoot optional[hexWord]                    `json:"transactionsRoot"`
		Transactions     optional[[]optional[transactionRef]] `json:"transactions"`
	}
	if err := json.Unmarshal(value, &wire); err != nil {
		return err
	}
	if !wire.Number.isValid {
		return errMissingField
	}
	*h = Header{
		Number: wire.Number.value, Hash: common.Hash(wire.Hash.value), Time: wire.Time.value, Bloom: wire.Bloom.value,
		TransactionsRoot: common.Hash(wire.TransactionsRoot.value),
	}
	if wire.Transactions.isValid {
		h.Transactions = make([]common.Hash, 0, len(wire.Transactions.value))
	}
	for _, transaction := range wire.Transactions.value {
		if transaction.value.Hash == (hexWord{}) {
			h.isPartial = true
		} else {
			h.Transactions = append(h.Transactions, common.Hash(transaction.value.Hash))
		}
	}
	return nil
}

// Block returns the header's identity.
func (h *Header) Block() messages.Block {
	return messages.Block{Number: uint64(h.Number), Hash: h.Hash, Time: uint64(h.Time)}
}

// Log is an event. Index is for display only: providers differ on it.
type Log struct {
	Address   common.Address
	Topics    []common.Hash
	Data      Data
	Block     Quantity
	BlockHash common.Hash
	TxHash    common.Hash
	Index     Quantity
	Removed   bool
}

// wireLocation is the position of a log or receipt, as sent.
type wireLocation struct {
	Block     optional[Quantity] `json:"blockNumber"`
	BlockHash optional[hexWord]  `json:"blockHash"`
	TxHash    optional[hexWord]  `json:"transactionHash"`
}

// contradicts reports whether a valid field of l differs from that of other.
func (l wireLocation) contradicts(other wireLocation) bool {
	return l.Block.isValid && l.Block != other.Block || l.BlockHash.isValid && l.BlockHash != other.BlockHash ||
		l.TxHash.isValid && l.TxHash != other.TxHash
}

// wireLog is a log as sent.
type wireLog struct {
	wireLocation
	Address Data                  `json:"address"`
	Topics  []hexWord             `json:"topics"`
	Data    Data                  `json:"data"`
	Index   optional[Quantity]    `json:"logIndex"`
	Removed optional[lenientBool] `json:"removed"`
}

func (w *wireLog) hasAddress() bool { return len(w.Address) == common.AddressLength }

// toLog returns the log at location. w.hasAddress must hold.
func (w *wireLog) toLog(location wireLocation) Log {
	topics := make([]common.Hash, len(w.Topics))
	for i, topic := range w.Topics {
		topics[i] = common.Hash(topic)
	}
	return Log{
		Address: common.Address(w.Address), Topics: topics, Data: w.Data,
		Block: location.Block.value, BlockHash: common.Hash(location.BlockHash.value),
		TxHash: common.Hash(location.TxHash.value), Index: w.Index.value, Removed: bool(w.Removed.value),
	}
}

// UnmarshalJSON implements json.Unmarshaler for an element of an eth_getLogs result. It fails if the address, a topic,
// the data or the block number is malformed.
func (l *Log) UnmarshalJSON(value []byte) error {
	var wire wireLog
	if err := json.Unmarshal(value, &wire); err != nil {
		return err
	}
	if !wire.hasAddress() || !wire.Block.isValid {
		return errMissingField
	}
	*l = wire.toLog(wire.wireLocation)
	return nil
}

// encodeEvent returns a key that is equal for logs with the same emitter, topics and data.
func (l Log) encodeEvent() string { return fmt.Sprintf("%x %x %x", l.Address, l.Topics, l.Data) }

// Receipt is the outcome of a mined transaction. Each field is zero if it was missing or malformed.
type Receipt struct {
	// Status is 0, 1 or nil.
	Status    *Quantity
	Block     Quantity
	BlockHash common.Hash
	TxHash    common.Hash
	// From is the transaction's sender, or zero if the endpoint omits it.
	From common.Address
	// Logs all carry the receipt's location.
	Logs []Log
	// isPartial is set if a log was omitted that is not a duplicate of one in Logs: it is malformed, removed, or of
	// another transaction or block.
	isPartial bool
}

// UnmarshalJSON implements json.Unmarshaler. It fails only if value is not an object.
func (r *Receipt) UnmarshalJSON(value []byte) error {
	var wire struct {
		wireLocation
		From   optional[common.Address]      `json:"from"`
		Status optional[lenientBool]         `json:"status"`
		Logs   optional[[]optional[wireLog]] `json:"logs"`
	}
	if err := json.Unmarshal(value, &wire); err != nil {
		return err
	}
	*r = Receipt{
		Block: wire.Block.value, BlockHash: common.Hash(wire.BlockHash.value), TxHash: common.Hash(wire.TxHash.value),
		From: wire.From.value,
	}
	if wire.Status.value {
		r.Status = new(Quantity(1))
	} else if wire.Status.isValid {
		r.Status = new(Quantity(0))
	}
	if wire.Logs.isValid {
		r.Logs = make([]Log, 0, len(wire.Logs.value))
	}
	var excludedLogs []*wireLog
	for i := range wire.Logs.value {
		log := &wire.Logs.value[i].value
		switch {
		case !log.hasAddress():
			r.isPartial = true
		case bool(log.Removed.value) || log.contradicts(wire.wireLocation):
			excludedLogs = append(excludedLogs, log)
		default:
			r.Logs = append(r.Logs, log.toLog(wire.wireLocation))
		}
	}
	if len(excludedLogs) > 0 {
		isKept := map[string]bool{}
		for _, log := range r.Logs {
			isKept[log.encodeEvent()] = true
		}
		for _, log := range excludedLogs {
			r.isPartial = r.isPartial || !isKept[log.toLog(wire.wireLocation).encodeEvent()]
		}
	}
	return nil
}

// Succeeded reports whether the status is 1.
func (r *Receipt) Succeeded() bool { return r.Status != nil && *r.Status == 1 }

// isComplete reports whether the receipt has a status and a list of logs.
func (r *Receipt) isComplete() bool { return r.Status != nil && r.Logs != nil }
