package xita

import (
	"encoding/binary"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// RouteEnd is one side of a route.
type RouteEnd struct {
	ChainID uint64
	Domain  uint32
	Router  common.Address
}

// AssetID identifies a token by its origin chain. The zero token is that chain's native currency.
func AssetID(originChainID uint64, token common.Address) common.Hash {
	var kind uint64
	if token != (common.Address{}) {
		kind = 1
	}
	tag := crypto.Keccak256([]byte("XITA_ASSET_V315"))
	return crypto.Keccak256Hash(tag, encodeNumberWord(originChainID), encodeAddressWord(token), encodeNumberWord(kind))
}

// RouteID identifies one direction of an asset between two routers.
func RouteID(asset common.Hash, source, destination RouteEnd) common.Hash {
	return crypto.Keccak256Hash(
		crypto.Keccak256([]byte("XITA_ROUTE_INSTANCE_V315")), asset[:],
		encodeNumberWord(source.ChainID), encodeNumberWord(uint64(source.Domain)),
		encodeNumberWord(destination.ChainID), encodeNumberWord(uint64(destination.Domain)),
		encodeAddressWord(source.Router), encodeAddressWord(destination.Router),
	)
}

// SetCommitment is the hash under which a validator registry records a set. There is one key for each member.
func SetCommitment(members []common.Address, keys []PublicKey) common.Hash {
	commitment := crypto.Keccak256Hash([]byte("XGR_INTERCHAIN_SET_V2"), encodeNumberWord(uint64(len(members))))
	for i, member := range members {
		commitment = crypto.Keccak256Hash(commitment[:], member[:], crypto.Keccak256(keys[i][:]))
	}
	return commitment
}

const wordSize = 32

func encodeNumberWord(n uint64) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, wordSize-8, wordSize), n)
}

func encodeAddressWord(a common.Address) []byte { return common.LeftPadBytes(a[:], wordSize) }
