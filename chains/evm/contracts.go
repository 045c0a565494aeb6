package evm

import (
	"math"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const routeRecordWords = 9

// The contract functions that the reader calls. Several contracts share a signature.
var (
	fnGetRoute           = NewFunction("getRoute(uint32,bytes32)", routeRecordWords)
	fnFactory            = NewFunction("factory()", 1)
	fnGovernanceRegistry = NewFunction("governanceRegistry()", 1)
	fnILNRegistry        = NewFunction("ilnRegistry()", 1)
	fnWarpRouter         = NewFunction("warpRouter()", 1)
	fnMailbox            = NewFunction("mailbox()", 1)
	fnDispatchHook       = NewFunction("dispatchHook()", 1)
	fnFeeVault           = NewFunction("feeVault()", 1)
	fnGateway            = NewFunction("gateway()", 1)
	fnValidatorRegistry  = NewFunction("validatorRegistry()", 1)
	fnRouteID            = NewFunction("routeId()", 1)
	fnDestinationDomain  = NewFunction("destinationDomain()", 1)
	fnAllocatedOperation = NewFunction("allocatedOperation(bytes32)", 0)
	fnAllocatedSetID     = NewFunction("allocatedSetId(bytes32)", 1)
	fnRouterISM          = NewFunction("interchainSecurityModule()", 1)
	fnDefaultISM         = NewFunction("defaultIsm()", 1)
	fnDelivered          = NewFunction("delivered(bytes32)", 0)
	fnRegistry           = NewFunction("registry()", 1)
	fnValidatorInfo      = NewFunction("validatorInfo(address)", 8)
	// A set takes five words, and five more per member. A set of over 104 members is read by a separate eth_call.
	fnGetValidatorSet = NewFunction("getValidatorSet()", 5+5*104)

	validatorSetResult  = newABIArguments("address[]", "bytes[]", "uint64")
	validatorInfoResult = newABIArguments("bool", "bool", "uint256", "uint256", "bytes")
)

// The events, each of which has four topics.
var (
	topicOperation  = crypto.Keccak256Hash([]byte("ILNOperation(bytes32,bytes32,uint32,uint256)"))
	topicDispatch   = crypto.Keccak256Hash([]byte("Dispatch(address,uint32,bytes32,bytes)"))
	topicRouteAdded = crypto.Keccak256Hash([]byte("RouteAdded(uint32,bytes32,address,address,address,uint256,uint64)"))
)

func newABIArguments(types ...string) (arguments abi.Arguments) {
	for _, name := range types {
		typ, err := abi.NewType(name, "", nil)
		if err != nil {
			panic(err)
		}
		arguments = append(arguments, abi.Argument{Type: typ})
	}
	return arguments
}

func (l *Log) hasTopic(topic common.Hash) bool { return len(l.Topics) > 0 && l.Topics[0] == topic }

func parseDomain(word common.Hash) (uint32, bool) {
	n, ok := parseUint64(word)
	return uint32(n), ok && n > 0 && n <= math.MaxUint32
}

// operation is an ILNOperation event.
type operation struct {
	messages.Candidate
	fee xita.Wei
}

// parseOperation decodes log, which has topicOperation, on the chain whose domain is source.
func parseOperation(log *Log, source uint32) (operation, bool) {
	if len(log.Topics) != 4 || len(log.Data) != wordSize {
		return operation{}, false
	}
	destination, ok := parseDomain(log.Topics[3])
	parsed := operation{fee: xita.Wei(log.Data),
		Route:     xita.RouteKey{Source: source, Destination: destination, ID: log.Topics[1]},
		MessageID: log.Topics[2], Block: uint64(log.Block), TxHash: log.TxHash, LogIndex: uint64(log.Index)}
	var zero common.Hash
	return parsed, ok && parsed.Route.ID != zero && parsed.MessageID != zero && parsed.TxHash != zero &&
		parsed.fee != xita.Wei{}
}

// parseRouteAdded decodes log, which has topicRouteAdded, on the chain whose domain is source.
func parseRouteAdded(log *Log, source uint32) (messages.RouteCandidate, bool) {
	if len(log.Topics) != 4 {
		return messages.RouteCandidate{}, false
	}
	destination, isDomain := parseDomain(log.Topics[1])
	gateway, isAddress := parseAddress(log.Topics[3])
	return messages.RouteCandidate{
		Key:     xita.RouteKey{Source: source, Destination: destination, ID: log.Topics[2]},
		Gateway: gateway, Block: uint64(log.Block),
	}, isDomain && isAddress && log.Topics[2] != common.Hash{}
}

// parseDispatchedMessage returns the message bytes of log, which has topicDispatch.
func parseDispatchedMessage(log *Log) ([]byte, bool) {
	if len(log.Topics) != 4 || len(log.Data) < 2*wordSize || getWord(log.Data, 0) != UintWord(wordSize) {
		return nil, false
	}
	padded := log.Data[2*wordSize:]
	length, ok := parseUint64(getWord(log.Data, 1))
	if !ok || length > uint64(len(padded)) || uint64(len(padded))-length >= wordSize {
		return nil, false
	}
	return padded[:length], true
}

func parseValidatorSet(result []byte) (messages.ValidatorSet, bool) {
	values, err := validatorSetResult.Unpack(result)
	if err != nil {
		return messages.ValidatorSet{}, false
	}
	addresses, keys := values[0].([]common.Address), values[1].([][]byte)
	set := messages.ValidatorSet{ID: values[2].(uint64)}
	if set.ID == 0 || len(addresses) == 0 || len(keys) != len(addresses) {
		return messages.ValidatorSet{}, false
	}
	for i, key := range keys {
		if len(key) != len(xita.PublicKey{}) {
			return messages.ValidatorSet{}, false
		}
		set.Members = append(set.Members, messages.Member{Address: addresses[i], Key: xita.PublicKey(key)})
	}
	return set, true
}
