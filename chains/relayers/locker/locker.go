// Package locker reads the list of relayers in a MultiSigERC20Locker contract on an EVM chain.
package locker

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// Config holds the locker's location.
type Config struct {
	// Client is shared with the other callers of the endpoint. Its owner closes it.
	Client *rpc.Client
	// ChainID is checked at each read, since one locker address is often used on several chains.
	ChainID uint64
	Address common.Address
	Limits  chains.ListLimits
}

// Reader reads one locker through one endpoint. It is safe for concurrent use, and its errors are
// *messages.ListFailure values.
type Reader struct {
	config Config
	client chains.ListClient
}

// New returns a reader. It does no I/O.
func New(config Config) *Reader {
	return &Reader{config, chains.NewListClient("evm", config.Client)}
}

// FetchRelayers reads the list at the newest block, so that a revocation counts before it is final. It makes 4 + 2N
// calls.
func (r *Reader) FetchRelayers(ctx context.Context) (messages.RelayerList, error) {
	ctx = rpc.WithPriority(ctx, rpc.PriorityDelivery)
	var id evm.Quantity
	err := r.client.Call(ctx, chains.StageBlock, "eth_chainId", nil, &id, func() error {
		if uint64(id) != r.config.ChainID {
			return fmt.Errorf("chain ID mismatch: the endpoint serves chain %d, expected %d; check its URL", id,
				r.config.ChainID)
		}
		return nil
	})
	if err != nil {
		return messages.RelayerList{}, err
	}
	var head *evm.Header
	err = r.client.Call(ctx, chains.StageBlock, "eth_getBlockByNumber", []any{evm.Latest, false}, &head, func() error {
		if head == nil {
			return errors.New("the endpoint has no block")
		}
		return r.config.Limits.CheckAge(time.Since(time.Unix(int64(head.Time), 0)))
	})
	if err != nil {
		return messages.RelayerList{}, err
	}
	list, err := chains.ReadRelayers(ctx, snapshot{r, evm.NewBlockRef(uint64(head.Number))})
	if err != nil {
		return messages.RelayerList{}, err
	}
	list.Contract, list.Block = r.config.Address.Hex(), uint64(head.Number)
	return list, nil
}

// FetchBalance returns the native balance of account, which pays for deliveries.
func (r *Reader) FetchBalance(ctx context.Context, account common.Address) (*big.Int, error) {
	var balance *evm.BigQuantity
	err := r.client.Call(ctx, chains.StageBalance, "eth_getBalance", []any{account, evm.Latest}, &balance,
		func() error {
			if balance == nil {
				return errors.New("the balance is null")
			}
			return nil
		})
	return balance.ToInt(), err
}

// snapshot is the locker at one block.
type snapshot struct {
	*Reader
	block evm.BlockRef
}

// callGetter calls the getter with signature, whose result must be one word of at most maxBits bits.
func (s snapshot) callGetter(
	ctx context.Context, stage, signature string, argument []byte, maxBits int,
) (*big.Int, error) {
	data := hexutil.Bytes(slices.Concat(crypto.Keccak256([]byte(signature))[:4], argument))
	call := map[string]string{"to": s.config.Address.Hex(), "data": data.String()}
	var result evm.Data
	word := new(big.Int)
	return word, s.client.Call(ctx, stage, "eth_call", []any{call, s.block}, &result, func() error {
		switch {
		case len(result) == 0:
			return fmt.Errorf("%s returned nothing: there is no locker at %s", signature, s.config.Address)
		case len(result) != common.HashLength || word.SetBytes(result).BitLen() > maxBits:
			return fmt.Errorf("%s did not return one word of at most %d bits", signature, maxBits)
		case stage == chains.StageCount:
			return s.config.Limits.CheckCount(word.Uint64())
		}
		return nil
	})
}

func (s snapshot) FetchCount(ctx context.Context) (uint64, error) {
	word, err := s.callGetter(ctx, chains.StageCount, "relayerCount()", nil, 64)
	return word.Uint64(), err
}

func (s snapshot) FetchThreshold(ctx context.Context) (uint64, error) {
	word, err := s.callGetter(ctx, chains.StageThreshold, "threshold()", nil, 64)
	return word.Uint64(), err
}

func (s snapshot) FetchAddress(ctx context.Context, index uint64) (common.Address, error) {
	argument := common.BigToHash(new(big.Int).SetUint64(index))
	word, err := s.callGetter(ctx, chains.StageAddress, "relayers(uint256)", argument[:], 8*common.AddressLength)
	return common.BigToAddress(word), err
}

func (s snapshot) IsAuthorized(ctx context.Context, relayer common.Address) (bool, error) {
	word, err := s.callGetter(ctx, chains.StageFlag, "isRelayer(address)",
		common.LeftPadBytes(relayer[:], common.HashLength), 1)
	return word.Sign() != 0, err
}
