package evidence

import (
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/roletest"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

func TestCombineResults(t *testing.T) {
	fullEvidence := messages.Evidence{
		MessageID: common.Hash{1}, Block: 7, BlockHash: common.Hash{2}, TxHash: common.Hash{3},
	}
	verified := checkResult{Verdict: messages.Verified, Value: fullEvidence}
	forged := verified
	forged.Value.TxHash[0]++
	partial := checkResult{Reason: messages.ReasonNoReceipt, Value: fullEvidence.WithoutReceipt()}
	absent := checkResult{Reason: messages.ReasonNoOperation}
	notFinal := checkResult{Reason: messages.ReasonNotFinal}
	badReceipt := checkResult{Verdict: messages.Refuted, Reason: messages.ReasonBadReceipt}
	notInBlock := checkResult{Verdict: messages.Refuted, Reason: messages.ReasonNotInBlock}
	disagreement := checkResult{Reason: messages.ReasonDisagreement}
	type results = []checkResult
	type names = []string
	tests := []struct {
		name                 string
		results              results
		reporters            names
		expected             checkResult
		isDecidedExpected    bool
		expectedContradicted names
	}{
		{"two verify", results{verified, verified}, nil, verified, true, nil},
		{"one verifies", results{verified}, nil, checkResult{Reason: messages.ReasonTooFewProviders}, false, nil},
		{"different evidence", results{verified, forged}, nil, disagreement, false, nil},
		{"majority against a forgery", results{forged, verified, verified}, nil, verified, true, names{"a"}},
		{"one receipt is too few", results{verified, partial}, nil, checkResult{Reason: partial.Reason}, false, nil},
		{"one verifies, one finds nothing", results{verified, absent}, nil, disagreement, false, nil},
		{"hint not final", results{notFinal, notFinal}, nil, notFinal, true, nil},
		{"scanned and not final", results{notFinal, notFinal}, names{"a"}, notFinal, false, nil},
		{"refuted by two others", results{badReceipt, badReceipt}, names{"c"}, badReceipt, true, names{"c"}},
		{"reporter is no refuter", results{badReceipt, badReceipt}, names{"a"},
			checkResult{Reason: badReceipt.Reason}, false, nil},
		{"reorg after two reports", results{notInBlock, notInBlock}, names{"a", "b"}, notInBlock, true, nil},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			rule, responses := roletest.NewRule(3), roletest.NewResponses(test.results...)
			combined := combineResults(rule, responses, test.reporters)
			if combined.CheckResult != test.expected {
				t.Errorf("got %s (%s), expected %s (%s)",
					combined.Verdict, combined.Reason, test.expected.Verdict, test.expected.Reason)
			}
			if actual := isDecided(rule, responses, test.reporters); actual != test.isDecidedExpected {
				t.Errorf("isDecided returned %t, expected %t", actual, test.isDecidedExpected)
			}
			if actual := listContradicted(combined, test.reporters); !slices.Equal(actual, test.expectedContradicted) {
				t.Errorf("listContradicted returned %v, expected %v", actual, test.expectedContradicted)
			}
		})
	}
}

func TestCorroboration(t *testing.T) {
	fullEvidence := messages.Evidence{Block: 7, BlockHash: common.Hash{2}, TxHash: common.Hash{3}}
	verified := checkResult{Verdict: messages.Verified, Value: fullEvidence}
	partial := checkResult{Reason: messages.ReasonNoReceipt, Value: fullEvidence.WithoutReceipt()}
	otherBlock, absent := partial, checkResult{Reason: messages.ReasonNoOperation}
	otherBlock.Value.BlockHash[0]++
	tests := []struct {
		name     string
		results  []checkResult
		expected messages.Verdict
	}{
		{"completes the majority", []checkResult{verified, verified, partial}, messages.Verified},
		{"other block hash", []checkResult{verified, verified, otherBlock}, messages.Unknown},
		{"contradicted", []checkResult{verified, verified, partial, absent}, messages.Unknown},
		{"one receipt", []checkResult{verified, partial, partial, partial}, messages.Unknown},
	}
	for _, test := range tests {
		rule, responses := roletest.NewRule(4), roletest.NewResponses(test.results...)
		if actual := combineResults(rule, responses, nil).Verdict; actual != test.expected {
			t.Errorf("%s: got %s, expected %s", test.name, actual, test.expected)
		}
		if isDecided(rule, responses, []string{"a"}) {
			t.Errorf("%s: isDecided returned true without a majority of receipts", test.name)
		}
	}
}

func TestComputeBatchSize(t *testing.T) {
	tests := []struct {
		name                    string
		priority                rpc.Priority
		batchSize, requestCount int
		duration                time.Duration
		hasEnoughResponses      bool
		expected                int
	}{
		{"fast and full", rpc.PrioritySigning, 32, 32, time.Second, true, 64},
		{"fast and not full", rpc.PrioritySigning, 32, 31, time.Second, true, 32},
		{"fast failure", rpc.PrioritySigning, 32, 32, time.Second, false, 32},
		{"upper limit", rpc.PrioritySigning, maxBatchSize, maxBatchSize, time.Second, true, maxBatchSize},
		{"slow", rpc.PrioritySigning, 32, 20, 7 * time.Second, true, 10},
		{"lower limit", rpc.PrioritySigning, 32, 3, 7 * time.Second, true, minBatchSize},
		{"slow single request", rpc.PrioritySigning, 32, 1, 7 * time.Second, true, 32},
		{"background waits for the rate limit", rpc.PriorityBackfill, 32, 32, 7 * time.Second, true, 64},
	}
	for _, test := range tests {
		queue := requestQueue{priority: test.priority, batchSize: test.batchSize}
		actual := queue.computeBatchSize(test.requestCount, test.duration, test.hasEnoughResponses)
		if actual != test.expected {
			t.Errorf("%s: got %d, expected %d", test.name, actual, test.expected)
		}
	}
}
