package evm

import (
	"encoding/binary"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

const wordSize = 32

// Function is a view function of a contract whose arguments are single words.
type Function struct {
	selector      []byte
	maxResultSize int
}

// NewFunction returns the function with signature, such as "balanceOf(address)", whose result has at most
// maxResultWords words. Zero suffices for a bool, because a multicall encodes a small number in its tag byte.
func NewFunction(signature string, maxResultWords int) Function {
	return Function{
		selector: crypto.Keccak256([]byte(signature))[:selectorSize], maxResultSize: maxResultWords * wordSize,
	}
}

// Plan collects the reads of one Multicall. The zero value is empty.
type Plan struct {
	reads []*Read
	byKey map[readKey]*Read
}

type readKey struct {
	to   common.Address
	data string
}

// AddRead adds a call of function on contract to, unless the plan has it already. The returned Read is valid after the
// Multicall.
func (p *Plan) AddRead(to common.Address, function Function, arguments ...common.Hash) *Read {
	data := slices.Grow(slices.Clip(function.selector), len(arguments)*wordSize)
	for _, argument := range arguments {
		data = append(data, argument[:]...)
	}
	key := readKey{to, string(data)}
	if p.byKey[key] == nil {
		if p.byKey == nil {
			p.byKey = map[readKey]*Read{}
		}
		p.byKey[key] = &Read{to: to, data: data, maxResultSize: function.maxResultSize}
		p.reads = append(p.reads, p.byKey[key])
	}
	return p.byKey[key]
}

// Read is one call of a view function. Each accessor reports whether the result is exactly a value of its type, so a
// revert, an error and an empty result are never decoded as zero.
type Read struct {
	to            common.Address
	data          []byte
	maxResultSize int
	readOutcome
}

type readOutcome struct {
	// result is nil if the read reverted or went unanswered.
	result     []byte
	isReverted bool
}

// Bytes returns the raw result; nil if there is none.
func (r *Read) Bytes() []byte { return r.result }

// Word returns a bytes32 or uint256 result.
func (r *Read) Word() (common.Hash, bool) {
	return common.BytesToHash(r.result), len(r.result) == wordSize
}

// Uint64 returns a result of any unsigned type that fits.
func (r *Read) Uint64() (uint64, bool) {
	word, ok := r.Word()
	n, isUint64 := parseUint64(word)
	return n, ok && isUint64
}

// Bool returns a result that is exactly 0 or 1.
func (r *Read) Bool() (value, ok bool) {
	n, ok := r.Uint64()
	return ok && n == 1, ok && n <= 1
}

// Address returns a result that is an address other than zero.
func (r *Read) Address() (common.Address, bool) {
	word, isWord := r.Word()
	if address, ok := parseAddress(word); ok && isWord {
		return address, true
	}
	return common.Address{}, false
}

// equals reports whether the result is exactly the word expected.
func (r *Read) equals(expected common.Hash) bool {
	word, ok := r.Word()
	return ok && word == expected
}

// isAnswered reports whether the call ran: it returned or reverted. An address without code returns an empty result.
func (r *Read) isAnswered() bool { return r.isReverted || r.result != nil }

// AddressWord encodes address as an ABI word.
func AddressWord(address common.Address) common.Hash { return common.BytesToHash(address[:]) }

// UintWord encodes n as an ABI word.
func UintWord(n uint64) (word common.Hash) {
	binary.BigEndian.PutUint64(word[wordSize-8:], n)
	return word
}

func parseAddress(word common.Hash) (common.Address, bool) {
	address := common.BytesToAddress(word[:])
	return address, address != common.Address{} && AddressWord(address) == word
}

func parseUint64(word common.Hash) (uint64, bool) {
	n := binary.BigEndian.Uint64(word[wordSize-8:])
	return n, UintWord(n) == word
}

func getWord(data []byte, index int) common.Hash { return common.Hash(data[index*wordSize:]) }
