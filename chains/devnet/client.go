package devnet

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/messages"
)

const (
	// maxBatchSize is the maximum number of transactions that are submitted, and awaited, together.
	maxBatchSize = 500
	// maxBatchBytes keeps a batch, in hexadecimal, within the 5 MiB that a node accepts in one request.
	maxBatchBytes = 2 << 20
	// miningTimeout limits the wait for one batch to be mined.
	miningTimeout       = time.Minute
	receiptPollInterval = 25 * time.Millisecond
	// gasMargin plus a quarter of the estimate covers the differences between calls that share one estimate.
	gasMargin = 50_000
)

// Client sends transactions to any EVM chain, and reads it without faults. It is safe for concurrent use.
type Client struct {
	*ethclient.Client
	chainID *big.Int
	http    *http.Client
	// awaitBlock waits for the next block. An embedded chain mines one immediately.
	awaitBlock func() error
	// senderLocks holds a *sync.Mutex by address, so that two batches never use the same nonces.
	senderLocks sync.Map
}

// Dial connects to a chain's JSON-RPC URL.
func Dial(ctx context.Context, url string) (*Client, error) {
	c := &Client{
		http:       &http.Client{Transport: &http.Transport{}},
		awaitBlock: func() error { time.Sleep(receiptPollInterval); return nil },
	}
	conn, err := rpc.DialOptions(ctx, url, rpc.WithHTTPClient(c.http))
	if err != nil {
		return nil, err
	}
	c.Client = ethclient.NewClient(conn)
	c.chainID, err = c.ChainID(ctx)
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("read chain ID: %w", err)
	}
	return c, nil
}

// Close releases the connections.
func (c *Client) Close() {
	c.Client.Close()
	c.http.CloseIdleConnections()
}

// Balance returns account's balance of token, or of the native coin if token is zero.
func (c *Client) Balance(ctx context.Context, token, account common.Address) (*big.Int, error) {
	if token == (common.Address{}) {
		return c.BalanceAt(ctx, account, nil)
	}
	return contracts.Read[*big.Int](ctx, c, contracts.TestToken, token, "balanceOf", account)
}

// Transact sends calls from one account in their order, and returns their receipts once all have succeeded. The first
// call of each selector and size is simulated before anything is sent, so it must not depend on earlier calls.
func (c *Client) Transact(
	ctx context.Context, key *ecdsa.PrivateKey, calls ...contracts.Call,
) ([]*types.Receipt, error) {
	lock, _ := c.senderLocks.LoadOrStore(deriveAddress(key), new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()

	txs, err := c.signCalls(ctx, key, calls)
	if err != nil {
		return nil, err
	}
	chunkSize := maxBatchSize
	for _, tx := range txs {
		chunkSize = min(chunkSize, max(1, maxBatchBytes/int(tx.Size())))
	}
	var receipts []*types.Receipt
	for batch := range slices.Chunk(txs, chunkSize) {
		mined, err := c.submitBatch(ctx, batch)
		if err != nil {
			return nil, err
		}
		receipts = append(receipts, mined...)
	}
	return receipts, nil
}

func (c *Client) signCalls(
	ctx context.Context, key *ecdsa.PrivateKey, calls []contracts.Call,
) ([]*types.Transaction, error) {
	nonce, err := c.PendingNonceAt(ctx, deriveAddress(key))
	if err != nil {
		return nil, err
	}
	price, err := c.SuggestGasPrice(ctx)
	if err != nil {
		return nil, err
	}
	// A chain without EIP-1559 fails this call, and gets legacy transactions.
	tip, tipErr := c.SuggestGasTipCap(ctx)

	type estimateKey struct {
		selector string
		size     int
	}
	estimates := map[estimateKey]uint64{}
	signer := types.LatestSignerForChainID(c.chainID)
	txs := make([]*types.Transaction, len(calls))
	for i, call := range calls {
		k := estimateKey{string(call.Data[:min(4, len(call.Data))]), len(call.Data)}
		if estimates[k] == 0 {
			call.From = deriveAddress(key)
			estimates[k], err = c.EstimateGas(ctx, call)
			if err != nil {
				return nil, contracts.DecodeRevert(err)
			}
		}
		txNonce, gas := nonce+uint64(i), addGasMargin(estimates[k])
		var tx types.TxData = &types.LegacyTx{
			Nonce: txNonce, Gas: gas, To: call.To, Value: call.Value, Data: call.Data, GasPrice: price,
		}
		if tipErr == nil {
			tx = &types.DynamicFeeTx{
				Nonce: txNonce, Gas: gas, To: call.To, Value: call.Value, Data: call.Data,
				GasTipCap: tip, GasFeeCap: new(big.Int).Lsh(price, 2),
			}
		}
		txs[i], err = types.SignNewTx(key, signer, tx)
		if err != nil {
			return nil, err
		}
	}
	return txs, nil
}

func (c *Client) submitBatch(ctx context.Context, txs []*types.Transaction) ([]*types.Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, miningTimeout)
	defer cancel()

	sends, reads := make([]rpc.BatchElem, len(txs)), make([]rpc.BatchElem, len(txs))
	receipts := make([]*types.Receipt, len(txs))
	for i, tx := range txs {
		raw, err := tx.MarshalBinary()
		if err != nil {
			return nil, err
		}
		sends[i] = rpc.BatchElem{
			Method: "eth_sendRawTransaction", Args: []any{hexutil.Bytes(raw)}, Result: new(common.Hash),
		}
		reads[i] = rpc.BatchElem{Method: "eth_getTransactionReceipt", Args: []any{tx.Hash()}, Result: &receipts[i]}
	}
	if err := c.callBatch(ctx, sends); err != nil {
		return nil, err
	}
	if err := c.waitUntilMined(ctx, txs[len(txs)-1].Hash()); err != nil {
		return nil, err
	}
	if err := c.callBatch(ctx, reads); err != nil {
		return nil, err
	}
	for i, receipt := range receipts {
		if receipt == nil || receipt.Status != types.ReceiptStatusSuccessful {
			return nil, fmt.Errorf("transaction %s failed", txs[i].Hash())
		}
	}
	return receipts, nil
}

func (c *Client) waitUntilMined(ctx context.Context, tx common.Hash) error {
	for {
		if err := c.awaitBlock(); err != nil {
			return err
		}
		if _, err := c.TransactionReceipt(ctx, tx); err == nil {
			return nil
		} else if !errors.Is(err, ethereum.NotFound) {
			return fmt.Errorf("wait for transaction %s: %w", tx, err)
		}
	}
}

func (c *Client) callBatch(ctx context.Context, calls []rpc.BatchElem) error {
	if err := c.Client.Client().BatchCallContext(ctx, calls); err != nil {
		return err
	}
	for _, call := range calls {
		if call.Error != nil {
			return fmt.Errorf("%s: %w", call.Method, call.Error)
		}
	}
	return nil
}

// addGasMargin returns estimate plus a margin. The margin is capped at the protocol's gas limit per transaction.
func addGasMargin(estimate uint64) uint64 {
	return max(estimate, min(estimate+estimate/4+gasMargin, params.MaxTxGas))
}

func deriveAddress(key *ecdsa.PrivateKey) common.Address {
	return crypto.PubkeyToAddress(key.PublicKey)
}

// toContractCall converts a call that a worker has encoded.
func toContractCall(call messages.Call) contracts.Call {
	return contracts.Call{To: &call.To, Data: call.Data}
}

func withValue(call contracts.Call, value *big.Int) contracts.Call {
	call.Value = value
	return call
}
