package evm

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/logrange"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// LookbackWindows is the maximum number of successful log queries of one FindMessage call.
const LookbackWindows = 10

// Lookback is the inclusive range that was searched, and the operations in it that name the message.
type Lookback struct {
	From, To uint64
	Found    []messages.Candidate
}

// ScanNewest scans as many of the newest blocks of query as one log query can span, and returns their range. It
// updates limits, and repeats a rejected query as they advise.
func (r *Reader) ScanNewest(
	ctx context.Context, query chains.LogQuery, limits *logrange.Limits,
) (chains.Logs, messages.BlockRange, error) {
	blocks := query.Blocks
	var failure error = r.client.NewResultError(methodLogs, rpc.Pruned,
		"the endpoint does not serve blocks "+blocks.String())
	for {
		window, canServe := limits.NextWindow(blocks)
		if !canServe {
			return chains.Logs{}, window, failure
		}
		query.Blocks = window
		logs, err := r.ScanLogs(ctx, query)
		if err == nil {
			limits.RecordSuccess(window)
			return logs, window, nil
		}
		if rpc.IsEndpointDown(err) {
			// An endpoint that serves its head has rejected only this query, whatever the error's class.
			if _, headError := r.FetchFinalBlock(ctx); headError != nil {
				return chains.Logs{}, window, err
			}
		}
		limits.RecordFailure(window, err)
		failure = err
	}
}

// FindMessage searches the recent blocks for message id, final or not, newest first. gateways maps Gateways to routes.
func (r *Reader) FindMessage(
	ctx context.Context, gateways map[common.Address]xita.RouteKey, id common.Hash,
) (Lookback, error) {
	head, err := r.FetchHeader(ctx, Latest)
	if err != nil {
		return Lookback{}, err
	}
	var limits logrange.Limits
	searched := Lookback{From: uint64(head.Number) + 1, To: uint64(head.Number)}
	for i := 0; i < LookbackWindows && searched.From > r.network.Activation && len(searched.Found) == 0; i++ {
		blocks := messages.BlockRange{From: r.network.Activation, To: searched.From - 1}
		logs, window, err := r.ScanNewest(ctx, chains.LogQuery{Blocks: blocks, Gateways: gateways}, &limits)
		if err != nil && i == 0 {
			return Lookback{}, err
		}
		if err != nil {
			break // The result says how far the search went.
		}
		searched.From = window.From
		for _, operation := range logs.Operations {
			if operation.MessageID == id {
				searched.Found = append(searched.Found, operation.Candidate)
			}
		}
	}
	return searched, nil
}
