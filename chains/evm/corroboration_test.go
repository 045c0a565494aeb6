package evm_test

import (
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/messages"
)

func TestEndpointWithoutReceiptsCorroborates(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 2)[0]
	fabricated, wrongBlock := sent, sent
	fabricated.MessageID[0]++
	wrongBlock.Block = sendFinalTransfers(t, route, 1)[0].Block
	archive, _ := startProvider(t, net.Alpha, provider.Faults{})
	fullEvidence := must(archive.VerifyTransfers(t.Context(), newRequests(route, sent)))[0].Value

	newErrorMutation := func(code int, message string) func(*exchange) {
		return func(x *exchange) { x.Result = nil; x.setError(code, message) }
	}
	for name, prune := range map[string]func(*exchange){
		"null":                  func(x *exchange) { x.Result = nil },
		"known error message":   newErrorMutation(4444, "pruned history unavailable"),
		"unknown error message": newErrorMutation(-32099, "ask elsewhere"),
		"error of class Behind": newErrorMutation(-32000, "header not found"),
		"error of class Auth":   newErrorMutation(401, "unauthorized: archive requests need an api key"),
		"no logs": func(x *exchange) {
			receipts, isList := x.Result.([]any)
			if !isList {
				receipts = []any{x.Result}
			}
			for _, receipt := range receipts {
				receipt.(object)["logs"] = []any{}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			reader := newMutatingReader(t, net.Alpha, "", func(x *exchange) {
				switch {
				case x.Method == "eth_getLogs" && name == "no logs":
					x.Result = []any{}
				case x.Method == "eth_getLogs" || strings.Contains(x.Method, "Receipt"):
					prune(x)
				}
			})
			for _, request := range append(newRequests(route, sent, fabricated, wrongBlock),
				newHints(route, sent, fabricated, wrongBlock)...) {
				var expected messages.Evidence
				if request.Candidate.MessageID == sent.MessageID && request.Candidate.Block == sent.Block {
					expected = fullEvidence.WithoutReceipt()
				}
				results, err := reader.VerifyTransfers(t.Context(), []chains.EvidenceRequest{request})
				requireNoError(t, err)
				isWronglyRefuted := results[0].Verdict == messages.Refuted && expected.BlockHash != common.Hash{}
				if results[0].Value != expected || results[0].Verdict == messages.Verified || isWronglyRefuted {
					t.Errorf("%+v: got %+v, expected the value %+v", request.Candidate, results[0], expected)
				}
			}
		})
	}
}
