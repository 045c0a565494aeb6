// Package calls encodes the transactions that a worker sends, and describes the contracts' revert errors.
package calls

import (
	"bytes"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// ABI holds the four contract functions that a worker calls.
var ABI = must(abi.JSON(strings.NewReader(`[
{"type": "function", "name": "process", "inputs": [{"type": "bytes"}, {"type": "bytes"}]},
{"type": "function", "name": "provePossession", "inputs": [
	{"type": "address"}, {"type": "bytes"}, {"type": "bytes"}, {"type": "bytes"}]},
{"type": "function", "name": "applyMembership", "inputs": [{"type": "tuple", "components": [
	{"name": "set", "type": "uint64"}, {"name": "validUntil", "type": "uint64"}, {"name": "action", "type": "uint8"},
	{"name": "validator", "type": "address"}, {"name": "key", "type": "bytes"},
	{"name": "expandedKey", "type": "bytes"}]},
	{"type": "bytes"}, {"type": "bytes"}]},
{"type": "function", "name": "applySourceFee", "inputs": [{"type": "tuple", "components": [
	{"name": "chain", "type": "uint64"}, {"name": "domain", "type": "uint32"}, {"name": "registry", "type": "address"},
	{"name": "set", "type": "uint64"}, {"name": "nonce", "type": "uint64"}, {"name": "validUntil", "type": "uint64"},
	{"name": "fee", "type": "uint256"}]},
	{"type": "bytes"}, {"type": "bytes"}]}]`)))

// Transition is the first argument of applyMembership.
type Transition struct {
	Set, ValidUntil  uint64
	Action           uint8
	Validator        common.Address
	Key, ExpandedKey []byte
}

// FeeChange is the first argument of applySourceFee.
type FeeChange struct {
	Chain                  uint64
	Domain                 uint32
	Registry               common.Address
	Set, Nonce, ValidUntil uint64
	Fee                    *big.Int
}

// must panics on err, which only a programming error in this file can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// EncodeProcess returns the call of mailbox that delivers message with attestation.
func EncodeProcess(
	destination chains.Network, mailbox common.Address, attestation xita.Attestation, message []byte,
) messages.Call {
	return messages.Call{
		To: mailbox, Data: must(ABI.Pack("process", attestation.Metadata(destination.Format), message)),
	}
}

// EncodeProvePossession returns the call that registers a candidate's key. proof is the candidate's signature of
// bootstrap.
func EncodeProvePossession(network chains.Network, bootstrap xita.Bootstrap, proof xita.Signature) messages.Call {
	data := must(ABI.Pack("provePossession", bootstrap.Validator, bootstrap.Key[:], bootstrap.KeyEIP2537[:],
		proof.EncodeAs(network.Format)))
	return messages.Call{To: network.ValidatorRegistry, Data: data}
}

// EncodeApplyMembership returns the call that changes a validator set. A joining validator must add its reserve as the
// value.
func EncodeApplyMembership(
	network chains.Network, membership xita.Membership, signers xita.Bitmap, signature xita.Signature,
) messages.Call {
	transition := Transition{
		membership.SetID, membership.ValidUntil, uint8(membership.Action), membership.Validator, membership.Key[:],
		membership.KeyEIP2537[:],
	}
	data := must(ABI.Pack("applyMembership", transition, []byte(signers), signature.EncodeAs(network.Format)))
	return messages.Call{To: network.ValidatorRegistry, Data: data}
}

// EncodeApplySourceFee returns the call that changes the fee of source.
func EncodeApplySourceFee(source chains.Network, quorum xita.FeeQuorum) messages.Call {
	fee := quorum.Fee
	change := FeeChange{
		fee.SourceChainID, fee.SourceDomain, fee.Registry, fee.SetID, fee.Nonce, fee.ValidUntil, fee.Fee.Big(),
	}
	data := must(ABI.Pack("applySourceFee", change, []byte(quorum.Signers), quorum.Signature.EncodeAs(source.Format)))
	return messages.Call{To: source.SourceRegistry, Data: data}
}

// revertFormats maps each custom error's signature to a format string for its arguments, which are all integers.
var revertFormats = map[string]string{
	"InsufficientUnreservedNativeXGR(uint256,uint256)": "the router is short of coin: it needs %v wei and has %v",

	"InsufficientReserve(uint256,uint256)": "the reserve is too small: the registry needs %v wei and was offered %v",

	"StaleSetId(uint64,uint64)": "the current set is %v, and the change is for set %v",
	"InvalidTransition()":       "the registry does not allow the change, or the request has expired",
	"InsufficientQuorum()":      "the registry does not accept the quorum",
	"InvalidFeeQuorum()":        "the proposal's quorum is not one of the current set",
	"ExpiredFeeProposal()":      "the proposal has expired",
	"InvalidFeeNonce()":         "the proposal's nonce is not the next one: it may have been executed already",
}

const selectorSize, wordSize = 4, 32

// IdentifyRevert returns a hash of the selector in the revert data and of its decoded Error(string) in reason.
func IdentifyRevert(data []byte, reason string) common.Hash {
	return crypto.Keccak256Hash(data[:min(len(data), selectorSize)], []byte(reason))
}

// DescribeRevert returns why a call reverted, given the revert data and its decoded Error(string) in reason.
func DescribeRevert(data []byte, reason string) string {
	switch {
	case reason != "":
		return strconv.Quote(reason)
	case len(data) < selectorSize:
		return "the revert has no reason"
	}
	for signature, format := range revertFormats {
		numbers := make([]any, strings.Count(format, "%v"))
		selector := crypto.Keccak256([]byte(signature))[:selectorSize]
		if len(data) != selectorSize+wordSize*len(numbers) || !bytes.HasPrefix(data, selector) {
			continue
		}
		for i := range numbers {
			numbers[i] = new(big.Int).SetBytes(data[selectorSize+wordSize*i:][:wordSize])
		}
		return fmt.Sprintf(format, numbers...)
	}
	return fmt.Sprintf("the error with the selector %#x", data[:selectorSize])
}
