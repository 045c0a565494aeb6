package evm

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/chains/rpc"
)

const (
	methodCall = "eth_call"

	// MaxMulticallReads is the maximum number of reads in one multicall. At about 6,000 gas each they stay under
	// providers' gas caps.
	MaxMulticallReads = 1200
	// minMulticallSizeLimit is the lowest learned multicall size, so that one expensive read does not disable
	// multicalls.
	minMulticallSizeLimit = 32
)

type callArguments struct {
	To   *common.Address `json:"to,omitempty"`
	Data hexutil.Bytes   `json:"data"`
}

func newCallRequest(to *common.Address, data []byte, block BlockRef, result **Data) *rpc.Request {
	return &rpc.Request{Method: methodCall, Params: []any{callArguments{to, data}, block}, Result: result}
}

// Call runs the view function in data on contract to at block. An empty result is an error: nodes also return it for
// missing state.
func (r *Reader) Call(ctx context.Context, block BlockRef, to common.Address, data []byte) ([]byte, error) {
	return r.sendEthCall(ctx, block, &to, data)
}

func (r *Reader) sendEthCall(ctx context.Context, block BlockRef, to *common.Address, data []byte) ([]byte, error) {
	var result *Data
	if err := r.call(ctx, newCallRequest(to, data, block, &result)); err != nil {
		return nil, err
	}
	if result == nil || len(*result) == 0 {
		return nil, r.client.NewResultError(methodCall, rpc.Transient, "the result is empty: no such contract or state")
	}
	return *result, nil
}

// Multicall executes the reads of plan at block: in one call if they fit and the endpoint runs creation code,
// otherwise in several concurrent calls. A failed read does not fail the others.
func (r *Reader) Multicall(ctx context.Context, block BlockRef, plan *Plan) error {
	reads := slices.Clone(plan.reads)
	slices.SortStableFunc(reads, func(a, b *Read) int {
		return cmp.Or(a.to.Cmp(b.to), bytes.Compare(a.data[:selectorSize], b.data[:selectorSize]))
	})
	if !r.deploylessCalls.isAvailable() {
		return r.readIndividually(ctx, block, reads)
	}
	var multicalls []func() error
	for maxReads := r.multicallSizeLimit.Get(MaxMulticallReads); len(reads) > 0; {
		chunk := reads[:max(1, countFittingReads(reads[:min(maxReads, len(reads))]))]
		multicalls = append(multicalls, func() error { return r.runMulticallWithFallback(ctx, block, chunk) })
		reads = reads[len(chunk):]
	}
	return runParallel(multicalls...)
}

// runMulticallWithFallback executes reads in one multicall. If the endpoint rejects that, it falls back to smaller
// multicalls or to individual calls.
func (r *Reader) runMulticallWithFallback(ctx context.Context, block BlockRef, reads []*Read) error {
	if countFittingReads(reads) < len(reads) {
		return r.readIndividually(ctx, block, reads)
	}
	// The latest state is never pruned, so a Pruned error for it is a rejection of the call.
	isRejected := func(err error) bool {
		return isPossibleRejection(err) || block == Latest && rpc.ClassOf(err) == rpc.Pruned
	}
	err := r.runMulticall(ctx, block, reads)
	if !isRejected(err) {
		return err
	}
	// An empty multicall distinguishes an endpoint that rejects creation code from a multicall that is too large.
	switch probeError := r.runMulticall(ctx, block, nil); {
	case probeError == nil:
		return r.bisectMulticall(ctx, block, reads, err)
	case !isRejected(probeError):
		return probeError
	}
	err = r.readIndividually(ctx, block, reads)
	if err == nil && slices.ContainsFunc(reads, func(read *Read) bool { return len(read.result) > 0 }) {
		r.deploylessCalls.markUnavailable()
	}
	return err
}

// bisectMulticall retries in two halves a multicall that failed with cause, at an endpoint that does run creation code.
func (r *Reader) bisectMulticall(ctx context.Context, block BlockRef, reads []*Read, cause error) error {
	if len(reads) == 1 {
		return r.readIndividually(ctx, block, reads)
	}
	half := (len(reads) + 1) / 2
	if class := rpc.ClassOf(cause); class == rpc.TooManyResults || class == rpc.Reverted {
		r.multicallSizeLimit.Lower(max(half, minMulticallSizeLimit))
	}
	for part := range slices.Chunk(reads, half) {
		err := r.runMulticall(ctx, block, part)
		if isPossibleRejection(err) {
			err = r.bisectMulticall(ctx, block, part, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) runMulticall(ctx context.Context, block BlockRef, reads []*Read) error {
	output, err := r.sendEthCall(ctx, block, nil, encodeMulticall(reads))
	if err != nil {
		return err
	}
	outcomes, ok := decodeMulticallOutput(output, len(reads))
	if !ok {
		return r.client.NewResultError(methodCall, rpc.Transient, "the multicall output is malformed")
	}
	for i, read := range reads {
		read.readOutcome = outcomes[i]
	}
	return nil
}

// readIndividually sends one eth_call per read. It fails if the endpoint is down or answers none of them.
func (r *Reader) readIndividually(ctx context.Context, block BlockRef, reads []*Read) error {
	requests := make([]*rpc.Request, len(reads))
	results := make([]*Data, len(reads))
	for i, read := range reads {
		requests[i] = newCallRequest(&read.to, read.data, block, &results[i])
	}
	if err := r.sendBatch(ctx, requests); err != nil {
		return err
	}
	var failure error
	hasResponse := false
	for i, request := range requests {
		switch {
		case rpc.ClassOf(request.Err) == rpc.Reverted:
			reads[i].readOutcome, hasResponse = readOutcome{isReverted: true}, true
		case request.Err != nil:
			failure = request.Err
		case results[i] != nil:
			reads[i].readOutcome, hasResponse = readOutcome{result: *results[i]}, true
		}
	}
	if hasResponse {
		return nil
	}
	return failure
}
