package evm_test

import (
	"encoding/json"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/internal/shareddata"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// newReplayingReader returns a reader whose every call but eth_chainId gets the XGR node's recorded reply name.
func newReplayingReader(t *testing.T, name string) *countingReader {
	loadReply := func(name string) exchange {
		var recording struct{ Reply exchange }
		requireNoError(t, json.Unmarshal(shareddata.Read(t, "xgr/"+name+".json"), &recording))
		return recording.Reply
	}
	chainID, recorded := loadReply("chain-id"), loadReply(name)
	network := chains.Network{ChainID: 1643, Domain: 1643, Finality: chains.Finality{Tag: "latest"}}
	return newReader(t, network, startServer(t, func(x *exchange) {
		x.Result, x.Error = recorded.Result, recorded.Error
		if x.Method == "eth_chainId" {
			x.Result, x.Error = chainID.Result, nil
		}
	}))
}

func TestXGRRecordings(t *testing.T) {
	ctx := t.Context()
	if got := must(newReplayingReader(t, "block-latest").FetchFinalBlock(ctx)); got.Number == 0 || got.Time == 0 ||
		got.Hash != common.HexToHash("0x84a2b49fb1215dbe9dc7fca384bc089383062f7b05067bf490c37c7f7a1230ad") {
		t.Errorf("head %+v", got)
	}
	gateway := common.HexToAddress("0xe00692b179e818a22494b508382bec0a8c308653")
	logs := must(newReplayingReader(t, "logs").ScanLogs(ctx,
		chains.LogQuery{Blocks: messages.BlockRange{From: 0x44, To: 0x46},
			Gateways: map[common.Address]xita.RouteKey{gateway: {Source: 1643, Destination: 8453,
				ID: evm.UintWord(1)}}}))
	if len(logs.Operations) != 2 {
		t.Fatalf("logs %+v", logs)
	}
	for i, name := range []string{"receipt-legacy", "receipt-dynamic-fee"} {
		expected := logs.Operations[i].Candidate
		if got := must(newReplayingReader(t, name).FetchOperations(ctx, expected.TxHash)); len(got) != 1 ||
			got[0] != expected {
			t.Errorf("%s shows %+v, expected %+v", name, got, expected)
		}
	}
	if got := must(newReplayingReader(t, "receipt-unknown").FetchOperations(ctx, common.Hash{1})); got != nil {
		t.Errorf("an unknown transaction shows %+v", got)
	}

	for name, expected := range map[string]rpc.Class{
		"block-safe": rpc.Unsupported, "block-finalized": rpc.Unsupported, "block-receipts": rpc.Unsupported,
		"call-beyond-head": rpc.Behind, "call-block-hash-unknown": rpc.Behind, "logs-unknown-block-hash": rpc.Behind,
		"call-reverted": rpc.Reverted, "call-reverted-empty": rpc.Reverted, "estimate-gas-reverted": rpc.Reverted,
		"call-tstore": rpc.Reverted, "call-deployless-result-too-large": rpc.TooManyResults,
		"logs-over-range": rpc.RangeTooLarge, "batch-over-limit": rpc.BatchTooLarge, "call-no-code": rpc.Transient,
	} {
		if _, err := newReplayingReader(t, name).Call(ctx, evm.Latest, gateway, nil); rpc.ClassOf(err) != expected {
			t.Errorf("%s: got %v, expected %s", name, err, expected)
		}
	}
}
