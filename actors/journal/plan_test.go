package journal

import (
	"errors"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

func newObservation(id byte, block uint64) messages.Observation {
	return messages.Observation{Candidate: messages.Candidate{MessageID: common.Hash{id}, Block: block}}
}

func TestPlanWrites(t *testing.T) {
	type counts struct{ written, deleted, refuted int }
	stored, moved := newObservation(1, 10), newObservation(1, 11)
	indeterminate, unrecorded := newObservation(2, 10), newObservation(3, 10)
	records := map[common.Hash]*record{
		{1}: {Retry: store.Retry{Observation: stored}},
		{2}: {Retry: store.Retry{Observation: indeterminate}, isIndeterminate: true},
	}
	tests := []struct {
		name              string
		observation       messages.Observation
		verdict           messages.Verdict
		isReplay          bool
		expected          counts
		expectedRejection error
	}{
		{"new and unknown", unrecorded, messages.Unknown, false, counts{written: 1}, nil},
		{"new and verified", unrecorded, messages.Verified, false, counts{}, nil},
		{"new and refuted", unrecorded, messages.Refuted, false, counts{refuted: 1}, nil},
		{"replay of a deleted record", unrecorded, messages.Unknown, true, counts{}, nil},
		{"replay fails", stored, messages.Unknown, true, counts{written: 1}, nil},
		{"replay verifies", stored, messages.Verified, true, counts{deleted: 1}, nil},
		{"replay refutes", stored, messages.Refuted, true, counts{deleted: 1, refuted: 1}, nil},
		{"rescan", stored, messages.Unknown, false, counts{}, nil},
		{"rescan after a failed commit", indeterminate, messages.Unknown, false, counts{written: 1}, nil},
		{"other block", moved, messages.Unknown, false, counts{}, errConflict},
		{"other block refuted", moved, messages.Refuted, false, counts{refuted: 1}, nil},
	}
	for _, test := range tests {
		plan := planWrites(records, change{
			observations: []messages.Observation{test.observation},
			outcomes:     []messages.Outcome{{Verdict: test.verdict}},
			isReplay:     test.isReplay,
		}, 1, 1)
		actual := counts{len(plan.written), len(plan.deleted), len(plan.refuted)}
		if actual != test.expected || !errors.Is(plan.rejection, test.expectedRejection) {
			t.Errorf("%s: got %+v and %v, expected %+v and %v",
				test.name, actual, plan.rejection, test.expected, test.expectedRejection)
		}
	}
}

func TestPlanWritesFillsFreeCapacity(t *testing.T) {
	records := map[common.Hash]*record{}
	for i := range maxRecords - 1 {
		records[common.Hash{0, byte(i >> 8), byte(i)}] = &record{}
	}
	observations := []messages.Observation{newObservation(1, 10), newObservation(2, 10)}
	plan := planWrites(records, change{observations: observations, outcomes: make([]messages.Outcome, 2)}, 1, 1)
	if len(plan.written) != 1 || !errors.Is(plan.rejection, errFull) {
		t.Errorf("got %d writes and %v, expected 1 and %v", len(plan.written), plan.rejection, errFull)
	}
}

func TestListDueRecords(t *testing.T) {
	records := map[common.Hash]*record{
		{1}: {Retry: store.Retry{Observation: newObservation(1, 10), LastAttempt: 6}, dueAt: 100},
		{2}: {Retry: store.Retry{Observation: newObservation(2, 10), LastAttempt: 5}},
		{3}: {Retry: store.Retry{Observation: newObservation(3, 10), LastAttempt: 5}},
		{4}: {Retry: store.Retry{Observation: newObservation(4, 10), LastAttempt: 1}, dueAt: 101},
	}
	var ids []byte
	for _, r := range listDueRecords(records, 100) {
		ids = append(ids, r.Observation.Candidate.MessageID[0])
	}
	if expected := []byte{2, 3, 1}; !slices.Equal(ids, expected) {
		t.Errorf("got %v, expected %v", ids, expected)
	}
}
