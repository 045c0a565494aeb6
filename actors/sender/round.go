package sender

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// maxReceiptMisses is the number of consecutive rounds without a receipt after which a used nonce is attributed to
// another transaction. At a load-balanced provider, receipts can lag behind the nonce.
const maxReceiptMisses = 3

// round synchronizes the pool with the chain once. In order, it fetches the account state, fetches receipts, simulates
// replacements and new requests, signs and stores, and broadcasts. A record in the pool changes only after its write.
type round struct {
	dependencies
	pool      *pool
	onBalance func(xita.Wei)
	onDone    func(error)
	// onBroadcastResults runs when the mempools have answered the round's broadcast, which may be after the round.
	onBroadcastResults func()

	state        messages.SenderState
	accountState chains.Account
	// hasNewBlock is set if accountState shows a higher head than all earlier rounds.
	hasNewBlock bool
	// l1Fees holds the L1 data fee of each new transaction in puts, by nonce.
	l1Fees map[uint64]uint64
	// puts and deletes are the changes to store. A put without Raw is signed first.
	puts, deletes []store.OutgoingTransaction
	// cancelledNonces are those whose next version is an empty transaction.
	cancelledNonces []uint64
	// requests have been taken from the pool. The round must store each one or notify its waiters.
	requests []messages.SubmitTransaction
}

func (r *round) fetchAccount() {
	r.state = messages.SenderFetchingAccount
	address := r.address
	query := providers.Query[chains.Account]{
		Name:     "account",
		Priority: rpc.PriorityDelivery,
		Read: func(ctx context.Context, reader chains.Reader, _ string) (chains.Account, error) {
			return reader.FetchAccount(ctx, address)
		},
		IsSufficient: func(responses []agreement.Response[chains.Account]) bool {
			return hasAgreedAccountState(responses, r.client.Rule)
		},
		// A stuck transaction may be caused by one of the preferred providers.
		AskAll: r.pool.isStuck(r.ctx.Now()),
	}
	r.client.Query(query, func(result providers.Result[chains.Account]) {
		if !r.client.HasEnoughResponses(result.Responses) {
			r.requests = r.pool.takeRequests(len(r.pool.pendingRequests))
			r.abort(r.client.ErrorOf(result))
			return
		}
		r.accountState = combineAccounts(result.Responses, r.client.Rule)
		r.hasNewBlock = r.pool.recordHead(r.accountState.HeadHeight, r.ctx.Now())
		r.onBalance(r.accountState.Balance)
		r.fetchReceipts()
	})
}

func (r *round) fetchReceipts() {
	r.state = messages.SenderFetchingReceipts
	var hashes []common.Hash
	for _, t := range r.pool.transactions {
		if t.needsReceipt(r.accountState) {
			hashes = append(hashes, t.Hashes...)
		}
	}
	if len(hashes) == 0 {
		r.reconcileTransactions(nil)
		return
	}
	query := providers.Query[[]messages.Inclusion]{
		Name:     "receipts",
		Priority: rpc.PriorityDelivery,
		Read: func(ctx context.Context, reader chains.Reader, _ string) ([]messages.Inclusion, error) {
			return reader.FetchInclusions(ctx, hashes)
		},
		IsSufficient: func(responses []agreement.Response[[]messages.Inclusion]) bool {
			return len(findAgreedInclusions(hashes, responses, r.client.Rule)) == len(hashes)
		},
	}
	r.client.Query(query, func(result providers.Result[[]messages.Inclusion]) {
		r.reconcileTransactions(findAgreedInclusions(hashes, result.Responses, r.client.Rule))
	})
}

// reconcileTransactions compares each stored transaction with the chain. inclusions holds the hashes on whose status
// the providers agree.
func (r *round) reconcileTransactions(inclusions map[common.Hash]messages.Inclusion) {
	var unmined []*transaction
	now := r.ctx.Now()
	for _, t := range r.pool.transactions {
		record, isNonceUsed := t.OutgoingTransaction, t.Nonce < r.accountState.Nonce
		switch {
		case t.isFinalized() && isNonceUsed:
			if r.ctx.WallTime().Sub(role.Time(t.FinalizedUnixMilli)) > messages.RetentionPeriod {
				r.deletes = append(r.deletes, record)
			}
		case t.needsReceipt(r.accountState):
			r.applyReceipts(t, inclusions)
		case isNonceUsed: // It is mined, but not yet final.
		case t.isMined(): // A reorg removed it.
			record.Mined, record.FinalizedUnixMilli = messages.Inclusion{}, 0
			t.unminedSince, t.reviewedAt, t.broadcast, t.result = now, now, broadcastNotSent, broadcastResult{}
			r.puts = append(r.puts, record)
		default:
			unmined = append(unmined, t)
		}
	}
	r.reviewTransactions(unmined)
}

// applyReceipts updates or deletes t, whose nonce is used, according to the inclusions of its versions.
func (r *round) applyReceipts(t *transaction, inclusions map[common.Hash]messages.Inclusion) {
	record, absentCount := t.OutgoingTransaction, 0
	record.Mined = messages.Inclusion{}
	for _, hash := range t.Hashes {
		if inclusion, isAgreed := inclusions[hash]; inclusion.Block != 0 {
			record.Mined = inclusion
		} else if isAgreed {
			absentCount++
		}
	}
	switch {
	case absentCount == len(t.Hashes):
		t.receiptMissCount++
		if t.receiptMissCount >= maxReceiptMisses {
			r.deletes = append(r.deletes, record)
		}
	case record.Mined.Block == 0: // The providers disagree, so the next round asks again.
	case record.Mined.Block > r.accountState.FinalHeight:
		t.receiptMissCount, r.puts = 0, append(r.puts, record)
	case record.RetainOutcome && record.Mined.Succeeded:
		record.FinalizedUnixMilli = role.UnixMilli(r.ctx)
		r.puts = append(r.puts, record)
	default:
		r.deletes = append(r.deletes, record)
	}
}

// signAndStore signs the new versions and commits all changes, in one effect on the sender's queue.
func (r *round) signAndStore() {
	r.state = messages.SenderStoring
	if len(r.puts)+len(r.deletes) == 0 {
		r.broadcastTransactions(nil)
		return
	}
	puts, deletes, cancelledNonces := slices.Clone(r.puts), r.deletes, r.cancelledNonces
	db, chainID, key := r.env.Store, r.network.ChainID, r.account.Key
	work := func(context.Context) error {
		var batch store.Batch
		for _, record := range deletes {
			batch.DeleteOutgoing(record)
		}
		for i := range puts {
			isCancellation := slices.Contains(cancelledNonces, puts[i].Nonce)
			if err := signTransaction(&puts[i], isCancellation, chainID, key); err != nil {
				return fmt.Errorf("sign transaction with nonce %d: %w", puts[i].Nonce, err)
			}
			batch.PutOutgoing(puts[i])
		}
		return db.Commit(batch)
	}
	r.ctx.Run(supervisor.Effect{Name: "sign and store", QueueKey: r.ctx.Path()}, work, func(err error) {
		if err != nil {
			r.abort(err)
			return
		}
		r.applyDeletes()
		r.broadcastTransactions(r.applyPuts(puts))
	})
}

// applyDeletes removes the deleted records from the pool, and notifies their waiters.
func (r *round) applyDeletes() {
	p := r.pool
	for _, record := range r.deletes {
		p.transactions = slices.DeleteFunc(p.transactions, func(t *transaction) bool { return t.Nonce == record.Nonce })
		var err error
		if record.Mined.Block == 0 {
			err = fmt.Errorf("another transaction of account %s used nonce %d", r.address, record.Nonce)
		}
		p.notifyWaiters(record.ID, record.Mined, err)
	}
}

// applyPuts copies the stored records into the pool, and returns the nonces that have a new version.
func (r *round) applyPuts(records []store.OutgoingTransaction) (updatedNonces []uint64) {
	p, compareNonce := r.pool, func(t *transaction, nonce uint64) int { return cmp.Compare(t.Nonce, nonce) }
	for _, record := range records {
		index, isReplacement := slices.BinarySearchFunc(p.transactions, record.Nonce, compareNonce)
		if !isReplacement {
			added := &transaction{unminedSince: r.ctx.Now(), l1Fee: r.l1Fees[record.Nonce]}
			p.transactions = slices.Insert(p.transactions, index, added)
		}
		t := p.transactions[index]
		if !bytes.Equal(record.Raw, t.Raw) {
			t.reviewedAt, updatedNonces = r.ctx.Now(), append(updatedNonces, record.Nonce)
			r.ctx.Log().Info("sending a transaction", "hash", crypto.Keccak256Hash(record.Raw), "nonce", record.Nonce,
				"gasPriceWei", record.Price, "replaces", isReplacement,
				"empty", slices.Contains(r.cancelledNonces, record.Nonce))
		}
		t.OutgoingTransaction = record
		if t.isMined() {
			p.notifyWaiters(t.ID, t.Mined, nil)
		}
	}
	return updatedNonces
}

// abort fails the round's requests with err, and ends the round.
func (r *round) abort(err error) {
	for _, request := range r.requests {
		r.pool.notifyWaiters(request.ID, messages.Inclusion{}, err)
	}
	r.onDone(err)
}
