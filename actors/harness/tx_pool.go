package harness

import (
	"cmp"
	"context"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	defaultGasPrice = 100
	// maxGasPrice is every account's price limit.
	maxGasPrice    = 100 * defaultGasPrice
	gasPerCall     = 200_000
	gasCap         = 5 * gasPerCall
	defaultBalance = 1 << 50

	methodNonce    = "eth_getTransactionCount"
	methodEstimate = "eth_estimateGas"
	methodSend     = "eth_sendRawTransaction"
)

// txPool holds a chain's accounts and their pending transactions.
type txPool struct {
	gasSettings
	accounts []*account
	// revertReasons holds the messages whose delivery by a worker reverts.
	revertReasons map[common.Hash]string
}

// gasSettings controls how a chain prices and executes transactions. The zero value is a healthy chain.
type gasSettings struct {
	// quotedPrice is the price that endpoints suggest, and minPrice the lowest that is mined. Zero selects the default.
	quotedPrice, minPrice uint64
	// gasUsed is the gas of every call.
	gasUsed uint64
	// hasZeroBalances empties every account. revertsWhenMined reverts in a block what succeeds in a simulation.
	hasZeroBalances, revertsWhenMined bool
	// failsSimulations makes every simulation return an RPC error.
	failsSimulations bool
	// byzantineProvider reports a zero nonce and balance for every account, and excessive gas for every call.
	byzantineProvider string
	// poolMinTip is the lowest tip that pools accept. They state it in their response unless hidesMinimum is set.
	poolMinTip   uint64
	hidesMinimum bool
	// poolSlots, if not zero, is the number of transactions that pools keep per account.
	poolSlots uint64
	// rejection is the pools' response to every transaction or, if rejectsCallsOnly is set, to those with call data.
	rejection        messages.Rejection
	rejectsCallsOnly bool
	// rejectingProvider, if set, is the only provider whose pool returns rejection.
	rejectingProvider string
	// l1Fee is charged per transaction on top of the gas.
	l1Fee uint64
	// stalledHead, if not zero, is the head height in every account state. No transaction is mined meanwhile.
	stalledHead uint64
}

type account struct {
	address common.Address
	// mined is indexed by nonce.
	mined   []messages.Inclusion
	pending map[uint64]*types.Transaction
	// highestPrice is the highest fee cap that the account has offered.
	highestPrice uint64
}

func (p *txPool) findAccount(address common.Address) *account {
	i := slices.IndexFunc(p.accounts, func(a *account) bool { return a.address == address })
	if i < 0 {
		i, p.accounts = len(p.accounts),
			append(p.accounts, &account{address: address, pending: map[uint64]*types.Transaction{}})
	}
	return p.accounts[i]
}

// nonceAt counts an account's transactions up to a height.
func (a *account) nonceAt(height uint64) uint64 {
	if i := slices.IndexFunc(a.mined, func(inclusion messages.Inclusion) bool {
		return inclusion.Block > height
	}); i >= 0 {
		return uint64(i)
	}
	return uint64(len(a.mined))
}

// revertFrom drops the transactions mined in block from and later. They do not return to the pool.
func (p *txPool) revertFrom(from uint64) {
	for _, a := range p.accounts {
		a.mined = a.mined[:a.nonceAt(from-1)]
	}
}

// submitTransaction adds tx to the pool through providerName, unless the pool rejects it.
func (c *chain) submitTransaction(providerName string, from common.Address, tx *types.Transaction) messages.PoolAnswer {
	a := c.pool.findAccount(from)
	a.highestPrice = max(a.highestPrice, tx.GasFeeCap().Uint64())
	response := c.pool.validateTransaction(providerName, a, tx)
	if response.Rejection == messages.RejectionNone {
		a.pending[tx.Nonce()] = tx
	}
	c.minePending()
	return response
}

// validateTransaction returns the pool's response to tx of account a. As in real pools, a replacement must raise the
// fee cap by 10%.
func (s gasSettings) validateTransaction(providerName string, a *account, tx *types.Transaction) messages.PoolAnswer {
	pendingTx, isCall := a.pending[tx.Nonce()], len(tx.Data()) > 0
	switch {
	case s.rejection != messages.RejectionNone && (isCall || !s.rejectsCallsOnly) &&
		cmp.Or(s.rejectingProvider, providerName) == providerName:
		return messages.PoolAnswer{Rejection: s.rejection}
	case pendingTx != nil && pendingTx.Hash() == tx.Hash():
	case tx.Nonce() < uint64(len(a.mined)):
		return messages.PoolAnswer{Rejection: messages.RejectionNonce}
	case isCall && tx.Gas() < s.gasUsed:
		return messages.PoolAnswer{Rejection: messages.RejectionGas}
	case tx.GasTipCap().Uint64() < s.poolMinTip && s.hidesMinimum:
		return messages.PoolAnswer{Rejection: messages.RejectionPrice}
	case tx.GasTipCap().Uint64() < s.poolMinTip:
		return messages.PoolAnswer{Rejection: messages.RejectionPrice, MinTip: s.poolMinTip}
	case pendingTx != nil && 10*tx.GasFeeCap().Uint64() < 11*pendingTx.GasFeeCap().Uint64():
		return messages.PoolAnswer{Rejection: messages.RejectionPrice, IsNonceOccupied: true}
	case pendingTx == nil && s.poolSlots > 0 && uint64(len(a.pending)) >= s.poolSlots:
		return messages.PoolAnswer{Rejection: messages.RejectionFull}
	}
	return messages.PoolAnswer{}
}

func (c *chain) minePending() {
	for _, a := range c.pool.accounts {
		for {
			tx := a.pending[uint64(len(a.mined))]
			if tx == nil || tx.GasFeeCap().Uint64() < c.pool.minPrice || c.pool.stalledHead != 0 {
				break
			}
			delete(a.pending, tx.Nonce())
			apply, revertReason := c.executeCall(messages.Call{
				To: *tx.To(), Value: xita.WeiFromBig(tx.Value()), Data: tx.Data(),
			})
			succeeded := revertReason == "" && !c.pool.revertsWhenMined
			a.mined = append(a.mined, messages.Inclusion{Hash: tx.Hash(), Block: c.head() + 1, Succeeded: succeeded})
			if succeeded {
				apply(c.head() + 1)
			}
		}
	}
}

func (p *provider) FetchAccount(ctx context.Context, address common.Address) (chains.Account, error) {
	if err := p.simulateRequest(ctx, methodNonce); err != nil {
		return chains.Account{}, err
	}
	pool := &p.chain.pool
	head, final := p.getVisibleHeights()
	if p.Provider == pool.byzantineProvider {
		return chains.Account{FinalHeight: final, Legacy: true}, nil
	}
	a := pool.findAccount(address)
	state := chains.Account{
		Nonce:        a.nonceAt(head),
		PendingNonce: uint64(len(a.mined)),
		HeadHeight:   cmp.Or(pool.stalledHead, head),
		FinalHeight:  final,
		Price:        max(pool.quotedPrice, defaultGasPrice),
		Tip:          1,
		Legacy:       p.chain.finalityDepth == 0,
	}
	for a.pending[state.PendingNonce] != nil {
		state.PendingNonce++
	}
	if !pool.hasZeroBalances {
		state.Balance = xita.WeiFromBig(big.NewInt(defaultBalance))
	}
	return state, nil
}

func (p *provider) Simulate(ctx context.Context, _ common.Address, call messages.Call) (chains.Simulation, error) {
	if err := p.simulateRequest(ctx, methodEstimate); err != nil {
		return chains.Simulation{}, err
	}
	if p.chain.pool.failsSimulations {
		return chains.Simulation{}, p.newError(methodEstimate, rpc.Error{Class: rpc.Transient, Kind: rpc.KindRPC})
	}
	_, revertReason := p.chain.executeCall(call)
	if p.Provider == p.chain.pool.byzantineProvider {
		return chains.Simulation{Gas: 1000 * gasPerCall, L1Fee: defaultBalance, Revert: revertReason}, nil
	}
	return chains.Simulation{
		Gas: cmp.Or(p.chain.pool.gasUsed, gasPerCall), L1Fee: p.chain.pool.l1Fee,
		Revert: revertReason, RevertID: hashName(revertReason),
	}, nil
}

func (p *provider) FetchInclusions(ctx context.Context, hashes []common.Hash) ([]messages.Inclusion, error) {
	if err := p.simulateRequest(ctx, methodReceipt); err != nil {
		return nil, err
	}
	head, _ := p.getVisibleHeights()
	found := make([]messages.Inclusion, len(hashes))
	for _, a := range p.chain.pool.accounts {
		for _, mined := range a.mined[:a.nonceAt(head)] {
			if i := slices.Index(hashes, mined.Hash); i >= 0 {
				found[i] = mined
			}
		}
	}
	return found, nil
}

func (p *provider) Broadcast(ctx context.Context, transactions [][]byte) ([]messages.PoolAnswer, error) {
	senders, decoded := make([]common.Address, len(transactions)), make([]types.Transaction, len(transactions))
	for i, raw := range transactions {
		err := decoded[i].UnmarshalBinary(raw)
		if err == nil {
			senders[i],
				err = types.Sender(types.LatestSignerForChainID(new(big.Int).SetUint64(p.chain.ChainID)), &decoded[i])
		}
		if err != nil {
			p.validator.reportViolation(invariantSoundPayments, "sent a transaction that %s cannot decode: %v",
				p.chain.Name, err)
			return nil, err
		}
		p.validator.checkTransaction(&decoded[i])
	}
	if err := p.simulateRequest(ctx, methodSend); err != nil {
		return nil, err
	}
	responses := make([]messages.PoolAnswer, len(decoded))
	for i := range decoded {
		responses[i] = p.chain.submitTransaction(p.Provider, senders[i], &decoded[i])
	}
	return responses, nil
}

func (v *validator) checkTransaction(tx *types.Transaction) {
	switch {
	case !v.storedTransactions[tx.Hash()]:
		v.reportViolation(invariantDurability, "sent a transaction that was never on its disk")
	case tx.GasFeeCap().Uint64() > maxGasPrice:
		v.reportViolation(invariantSoundPayments, "offered the gas price %s, over the limit of %d", tx.GasFeeCap(),
			maxGasPrice)
	case tx.Gas() > 2*gasCap:
		v.reportViolation(invariantSoundPayments, "set the gas limit %d, over the maximum of %d", tx.Gas(), 2*gasCap)
	}
}

// recordTransaction records a stored transaction, and checks that its request has only one nonce.
func (v *validator) recordTransaction(record store.OutgoingTransaction) {
	v.storedTransactions[crypto.Keccak256Hash(record.Raw)] = true
	storedRecords, err := store.New(&v.disk.Memory).LoadOutgoing(record.Domain, record.From)
	if err != nil {
		v.reportViolation(invariantDurability, "stored an unreadable transaction: %v", err)
	}
	if slices.ContainsFunc(storedRecords, func(o store.OutgoingTransaction) bool {
		return o.ID == record.ID && o.Nonce != record.Nonce
	}) {
		v.reportViolation(invariantSoundPayments, "signed two transactions for one request")
	}
}
