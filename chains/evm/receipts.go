package evm

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

const (
	methodReceipt       = "eth_getTransactionReceipt"
	methodBlockReceipts = "eth_getBlockReceipts"

	// MaxSearchedReceipts is the maximum number of receipts that one fetchBlocks call fetches individually to search
	// blocks.
	MaxSearchedReceipts = 512
)

// FetchReceipt returns the receipt of transaction hash, or nil if the endpoint has none. Nil does not prove that the
// transaction was not mined.
func (r *Reader) FetchReceipt(ctx context.Context, hash common.Hash) (*Receipt, error) {
	var receipt *Receipt
	if err := r.call(ctx, newReceiptRequest(hash, &receipt)); err != nil {
		return nil, err
	}
	if receipt == nil || receipt.BlockHash == (common.Hash{}) { // some nodes answer for a pending transaction
		return nil, nil
	}
	if receipt.TxHash != hash || !receipt.isComplete() {
		detail := "the receipt of " + hash.Hex() + " lacks its status or logs, or names another transaction"
		return nil, r.client.NewResultError(methodReceipt, rpc.Transient, detail)
	}
	return receipt, nil
}

// FetchOperations implements chains.DiagnosticReader. It lists the operations of any emitter.
func (r *Reader) FetchOperations(ctx context.Context, hash common.Hash) ([]messages.Candidate, error) {
	receipt, err := r.FetchReceipt(ctx, hash)
	if receipt == nil || !receipt.Succeeded() {
		return nil, err
	}
	var candidates []messages.Candidate
	for i := range receipt.Logs {
		found, ok := parseOperation(&receipt.Logs[i], r.network.Domain)
		if ok && receipt.Logs[i].hasTopic(topicOperation) {
			candidates = append(candidates, found.Candidate)
		}
	}
	if candidates == nil && receipt.isPartial {
		return nil, r.client.NewResultError(methodReceipt, rpc.Transient, "the receipt has a malformed or removed log")
	}
	return sortUnique(candidates, compareCandidates), nil
}

func newReceiptRequest(hash common.Hash, receipt **Receipt) *rpc.Request {
	return &rpc.Request{Method: methodReceipt, Params: []common.Hash{hash}, Result: receipt}
}

// blockFetch holds what is requested of one block, and what the endpoint has returned so far.
type blockFetch struct {
	number          uint64
	requestedHashes []common.Hash
	// shouldSearch decides from the header whether all receipts of the block are needed. Nil means no.
	shouldSearch func(*Header) bool

	header *Header
	// isListed is the set of the header's transaction hashes.
	isListed map[common.Hash]bool
	// receipts are complete, and belong to the header's block.
	receipts map[common.Hash]*Receipt
	// failure is the last error that concerned this block.
	failure error
	// The requests that have been sent, each at most once.
	isHeaderRequested, isBulkRequested, isIndividuallyRequested, isSearched bool
}

func (b *blockFetch) setHeader(header *Header) {
	b.header, b.isHeaderRequested = header, true
	b.isListed, b.receipts = map[common.Hash]bool{}, map[common.Hash]*Receipt{}
	for _, hash := range header.Transactions {
		b.isListed[hash] = true
	}
}

// containsReceipt reports whether receipt is complete and names this block's number and hash.
func (b *blockFetch) containsReceipt(receipt *Receipt) bool {
	return b.header != nil && receipt != nil && receipt.BlockHash == b.header.Hash &&
		uint64(receipt.Block) == b.number && receipt.isComplete()
}

// listMissingReceipts returns those of hashes that may be in the block and have no receipt yet.
func (b *blockFetch) listMissingReceipts(hashes []common.Hash) []common.Hash {
	return slices.DeleteFunc(slices.Clone(hashes), func(hash common.Hash) bool {
		return b.isHeaderRequested && (!b.isListed[hash] || b.receipts[hash] != nil)
	})
}

func (b *blockFetch) hasAllReceipts() bool {
	return b.header != nil && b.header.hasTransactionList() && len(b.listMissingReceipts(b.header.Transactions)) == 0
}

// fetchBlocks reads the headers and receipts of blocks, usually in one round trip. eth_getBlockReceipts and
// eth_getTransactionReceipt are each other's fallback: a node may lack the first, or have dropped a transaction from
// its index.
func (r *Reader) fetchBlocks(ctx context.Context, blocks []*blockFetch) error {
	searchBudget, isBulkProbed := MaxSearchedReceipts, r.hasServedBulkReceipts.Load()
	for {
		var round fetchRound
		for _, block := range blocks {
			if !block.isHeaderRequested {
				round.addHeaderRequest(r, block)
			}
			missing := block.listMissingReceipts(block.requestedHashes)
			var searchHashes []common.Hash
			if block.header != nil && block.shouldSearch != nil && block.shouldSearch(block.header) {
				searchHashes = block.listMissingReceipts(block.header.Transactions)
			}
			prefersBulk := len(missing) > 1 || len(searchHashes) > 1 ||
				block.isIndividuallyRequested && len(missing)+len(searchHashes) > 0
			if prefersBulk && !block.isBulkRequested && r.blockReceipts.isAvailable() {
				// Until the method has worked once, it is probed with a single block.
				if isBulkProbed || len(round.bulk) == 0 {
					round.addBulkRequest(r, block)
				}
				continue
			}
			if len(searchHashes) > 0 && len(searchHashes) <= searchBudget && !block.isSearched {
				block.isSearched, searchBudget = true, searchBudget-len(searchHashes)
				round.addReceiptRequests(block, searchHashes)
			} else if !block.isIndividuallyRequested {
				round.addReceiptRequests(block, missing)
			}
		}
		if len(round.individual)+len(round.bulk) == 0 {
			return nil
		}
		if err := round.run(ctx, r); err != nil {
			return err
		}
		isBulkProbed = isBulkProbed || len(round.bulk) > 0
	}
}

// fetchRound holds the requests of one round trip, and the callbacks that apply their results in order.
type fetchRound struct {
	individual, bulk []*rpc.Request
	// headers is the part of individual that asks for headers.
	headers   []*rpc.Request
	onResults []func()
}

func (f *fetchRound) addHeaderRequest(r *Reader, block *blockFetch) {
	query := newHeaderQuery(NewBlockRef(block.number))
	f.individual, f.headers = append(f.individual, &query.Request), append(f.headers, &query.Request)
	f.onResults = append(f.onResults, func() {
		header, err := query.getHeader(r)
		block.isHeaderRequested, block.failure = true, err
		if err == nil {
			block.setHeader(header)
		}
	})
}

func (f *fetchRound) addReceiptRequests(block *blockFetch, hashes []common.Hash) {
	for _, hash := range hashes {
		var receipt *Receipt
		request := newReceiptRequest(hash, &receipt)
		f.individual = append(f.individual, request)
		f.onResults = append(f.onResults, func() {
			if request.Err != nil {
				block.failure = request.Err
			} else if block.containsReceipt(receipt) && receipt.TxHash == hash {
				block.receipts[hash] = receipt
			}
		})
		block.isIndividuallyRequested = true
	}
}

func (f *fetchRound) addBulkRequest(r *Reader, block *blockFetch) {
	var receipts []optional[Receipt]
	// By number, since some nodes do not accept a block hash here. Each receipt is checked against the header instead,
	// and one that is left out is then fetched by its transaction hash.
	request := &rpc.Request{
		Method: methodBlockReceipts, Params: []BlockRef{NewBlockRef(block.number)}, Result: &receipts,
	}
	f.bulk, block.isBulkRequested = append(f.bulk, request), true
	f.onResults = append(f.onResults, func() {
		if request.Err != nil {
			r.recordBulkFailure(request.Err)
			return
		}
		r.hasServedBulkReceipts.Store(true)
		for i := range receipts {
			receipt := &receipts[i].value
			if block.containsReceipt(receipt) && block.isListed[receipt.TxHash] &&
				block.receipts[receipt.TxHash] == nil {
				block.receipts[receipt.TxHash] = receipt
			}
		}
	})
}

// recordBulkFailure disables eth_getBlockReceipts, unless err is temporary or specific to one block.
func (r *Reader) recordBulkFailure(err error) {
	class := rpc.ClassOf(err)
	isTemporary := class == rpc.TooManyResults || class == rpc.Transient && r.hasServedBulkReceipts.Load()
	if isPossibleRejection(err) && !isTemporary {
		r.blockReceipts.markUnavailable()
		r.hasServedBulkReceipts.Store(false)
	}
}

func (f *fetchRound) run(ctx context.Context, r *Reader) error {
	err := runParallel(
		func() error {
			err := r.sendBatch(ctx, f.individual)
			if isPossibleRejection(err) && len(f.headers) < len(f.individual) {
				// An RPC gateway may reject old receipts with an Auth error. The headers alone can still corroborate.
				return r.sendBatch(ctx, f.headers)
			}
			return err
		},
		// A separate batch, since an RPC gateway that blocks this method may reject a whole batch with an Auth error.
		func() error {
			if err := r.sendBatch(ctx, f.bulk); !isPossibleRejection(err) {
				return err
			}
			return nil
		},
	)
	if err != nil {
		return err
	}
	for _, applyResult := range f.onResults {
		applyResult()
	}
	return nil
}
