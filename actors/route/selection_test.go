package route

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestSelectReadsRespectsQuotas(t *testing.T) {
	tests := []struct {
		name                   string
		open, quotas, expected readQuotas
	}{
		{"idle backlog", readQuotas{reasonSample: 2000}, initialQuotas, readQuotas{reasonSample: 4}},
		{"every reason", readQuotas{100, 100, 100, 100}, initialQuotas, initialQuotas},
		{"sample takes any reason", readQuotas{reasonPending: 9}, initialQuotas, readQuotas{reasonSample: 4}},
		{"batch limit", readQuotas{200, 200}, readQuotas{100, 100}, readQuotas{100, backgroundBatchSize - 100}},
		{"no quota", readQuotas{1, 1, 1, 1}, readQuotas{}, readQuotas{}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			var candidates []readCandidate
			for reason, count := range test.open {
				for i := range count {
					id := common.Hash{byte(reason), byte(i >> 8), byte(i)}
					candidates = append(candidates, readCandidate{id: id, reason: readReason(reason)})
				}
			}
			var actual readQuotas
			remaining := test.quotas
			for _, selected := range selectReads(candidates, &remaining) {
				actual[selected.reason]++
				remaining[selected.reason]++
			}
			if actual != test.expected || remaining != test.quotas {
				t.Errorf("selected %v, expected %v; selected plus remaining quota is %v",
					actual, test.expected, remaining)
			}
		})
	}
}

func TestSelectReadsTakesLeastRecentlyRead(t *testing.T) {
	candidates := []readCandidate{
		{common.Hash{1}, reasonSample, 7}, {common.Hash{3}, reasonSample, 5}, {common.Hash{2}, reasonSample, 5},
	}
	batch := selectReads(candidates, &readQuotas{reasonSample: 2})
	if len(batch) != 2 || batch[0].id != (common.Hash{2}) || batch[1].id != (common.Hash{3}) {
		t.Errorf("selected %v, expected messages 2 and 3", batch)
	}
}

func TestClassifyTransfer(t *testing.T) {
	const epoch = 2
	unsigned := store.Transfer{Evidence: &messages.Evidence{}, Epoch: epoch}
	signed, outdated := unsigned, unsigned
	signed.Votes, outdated.Epoch = []xita.Vote{{}}, epoch-1
	tests := []struct {
		name              string
		transfer          transfer
		isLogged, canSign bool
		expected          readReason
	}{
		{"signed", transfer{Transfer: signed}, false, true, reasonSample},
		{"delivery log", transfer{Transfer: signed}, true, true, reasonLogged},
		{"delivered", transfer{Transfer: unsigned, delivery: messages.Delivered}, false, true, reasonDelivered},
		{"no evidence", transfer{}, false, false, reasonPending},
		{"evidence of an earlier epoch", transfer{Transfer: outdated}, false, false, reasonPending},
		{"failed commit", transfer{Transfer: signed, needsWrite: true}, false, false, reasonPending},
		{"new set", transfer{Transfer: signed, payload: xita.DirectMessage{SetID: 2}}, false, true, reasonPending},
		{"unsigned while ineligible", transfer{Transfer: unsigned}, false, false, reasonSample},
		{"conflict", transfer{Transfer: unsigned, unsignedReason: messages.ReasonConflict}, false, true, reasonSample},
	}
	for _, test := range tests {
		if actual := classifyTransfer(&test.transfer, epoch, test.isLogged, test.canSign); actual != test.expected {
			t.Errorf("%s: got %d, expected %d", test.name, actual, test.expected)
		}
	}
}
