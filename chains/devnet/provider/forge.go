package provider

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/trestle/trestle/chains/devnet/contracts"
)

const (
	messageVersion = 3
	// forgedGas is what a forged transaction claims to have used.
	forgedGas = 200_000
)

// ForgeRequest describes a transfer to forge. Providers that get the same request, with the same Block, agree on it.
type ForgeRequest struct {
	// Gateway names a real route.
	Gateway   common.Address `json:"gateway"`
	Recipient common.Address `json:"recipient"`
	Amount    *big.Int       `json:"amount"`
	// Block is where the transfer appears. Zero means the next block, which no scan has passed yet.
	Block uint64 `json:"block"`
}

// ForgedTransfer identifies a forged transfer.
type ForgedTransfer struct {
	TxHash    common.Hash   `json:"txHash"`
	MessageID common.Hash   `json:"messageId"`
	Block     uint64        `json:"block"`
	Message   hexutil.Bytes `json:"message"`
}

type forgery struct {
	ForgedTransfer
	from, gateway, vault common.Address
	setID                uint64
	// events holds the logs, without their block and index fields.
	events []types.Log
}

// Forge makes the provider serve a transfer that is not on the chain: its logs, its receipt, its entry in the block's
// transactions, and its fee in the vault. The responses are consistent, except for the block's trie roots.
func (p *Provider) Forge(ctx context.Context, request ForgeRequest) (ForgedTransfer, error) {
	if request.Amount == nil || request.Amount.Sign() <= 0 {
		return ForgedTransfer{}, errors.New("a forged transfer needs a positive amount")
	}
	chain := ethclient.NewClient(p.chain)
	route, err := readRoute(ctx, chain, request.Gateway)
	if err != nil {
		return ForgedTransfer{}, err
	}
	if request.Block == 0 {
		head, err := chain.BlockNumber(ctx)
		if err != nil {
			return ForgedTransfer{}, err
		}
		request.Block = head + 1
	}
	f := route.buildForgery(request)
	p.updateState(func(s *faultState) { s.forgeries = append(slices.Clip(s.forgeries), f) })
	return f.ForgedTransfer, nil
}

// routeState holds the on-chain values that a forgery copies.
type routeState struct {
	id                                   common.Hash
	origin, destination                  uint32
	router, remoteRouter, mailbox, vault common.Address
	fee                                  *big.Int
	setID                                uint64
}

func readRoute(ctx context.Context, chain *ethclient.Client, gateway common.Address) (r routeState, err error) {
	reader := contractReader{ctx: ctx, chain: chain}
	r.id = readValue[[32]byte](&reader, contracts.Gateway, gateway, "routeId")
	r.destination = readValue[uint32](&reader, contracts.Gateway, gateway, "destinationDomain")
	r.router = readValue[common.Address](&reader, contracts.Gateway, gateway, "warpRouter")
	r.remoteRouter = readValue[common.Address](&reader, contracts.Gateway, gateway, "destinationRouter")
	r.mailbox = readValue[common.Address](&reader, contracts.Gateway, gateway, "mailbox")
	r.vault = readValue[common.Address](&reader, contracts.Gateway, gateway, "feeVault")
	r.fee = readValue[*big.Int](&reader, contracts.Gateway, gateway, "validatorFeeWei")
	r.origin = readValue[uint32](&reader, contracts.Mailbox, r.mailbox, "localDomain")
	validators := readValue[common.Address](&reader, contracts.FeeVault, r.vault, "validatorRegistry")
	r.setID = readValue[uint64](&reader, contracts.ValidatorRegistry, validators, "setId")
	return r, reader.err
}

// contractReader reads contracts until the first error.
type contractReader struct {
	ctx   context.Context
	chain *ethclient.Client
	err   error
}

func readValue[T any](reader *contractReader, c *contracts.Contract, address common.Address, method string) (value T) {
	if reader.err == nil {
		value, reader.err = contracts.Read[T](reader.ctx, reader.chain, c, address, method)
	}
	return value
}

func (r routeState) buildForgery(request ForgeRequest) *forgery {
	sender, recipient := addressToWord(r.router), addressToWord(r.remoteRouter)
	destination, fee := uintToWord(uint64(r.destination)), common.BigToHash(r.fee).Bytes()
	// The nonce counts down from MaxUint32, so that it cannot collide with a real Mailbox nonce.
	message := binary.BigEndian.AppendUint32([]byte{messageVersion}, math.MaxUint32-uint32(request.Block))
	message = append(binary.BigEndian.AppendUint32(message, r.origin), sender[:]...)
	message = append(binary.BigEndian.AppendUint32(message, r.destination), recipient[:]...)
	message = slices.Concat(message, addressToWord(request.Recipient).Bytes(), common.BigToHash(request.Amount).Bytes())
	id := crypto.Keccak256Hash(message)
	dispatched, _ := dispatchEvent.Inputs.NonIndexed().Pack(message) // cannot fail for a byte slice

	return &forgery{
		TxHash: crypto.Keccak256Hash(id[:]), MessageID: id, Block: request.Block, Message: message,
		from:    request.Recipient,
		gateway: request.Gateway,
		vault:   r.vault,
		setID:   r.setID,
		events: []types.Log{
			{
				Address: r.mailbox,
				Topics:  []common.Hash{dispatchEvent.ID, sender, destination, recipient},
				Data:    dispatched,
			},
			{Address: r.vault, Topics: []common.Hash{allocatedEvent.ID, id, uintToWord(r.setID)}, Data: fee},
			{Address: request.Gateway, Topics: []common.Hash{operationEvent.ID, r.id, id, destination}, Data: fee},
		},
	}
}

// withForgedAllocations adds state overrides that put the forged fees in their vaults, so that every form of the call
// sees them, including a multicall.
func (v *chainView) withForgedAllocations(c call, block uint64) call {
	for _, f := range v.forgeries {
		if f.Block > block {
			continue
		}
		overrides := map[common.Address]object{}
		maps.Copy(overrides, decode[map[common.Address]object](c.getParam(2)))
		vault, slots := object{}, map[common.Hash]common.Hash{}
		maps.Copy(vault, overrides[f.vault])
		maps.Copy(slots, decode[map[common.Hash]common.Hash](vault["stateDiff"]))

		// allocatedSetId is the mapping in slot 0.
		slots[crypto.Keccak256Hash(f.MessageID[:], uintToWord(0).Bytes())] = uintToWord(f.setID)
		vault["stateDiff"] = encode(slots)
		overrides[f.vault] = vault
		c = c.withParam(2, encode(overrides))
	}
	return c
}

func addressToWord(address common.Address) common.Hash { return common.BytesToHash(address[:]) }

func uintToWord(n uint64) common.Hash { return common.BigToHash(new(big.Int).SetUint64(n)) }
