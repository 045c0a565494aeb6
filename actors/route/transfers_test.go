package route

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestFindCachedOutcome(t *testing.T) {
	const openID, deliveredID, unknownID, block, setID = 1, 2, 3, 40, 5
	ism := common.Address{6}
	table := newTransferTable(func() {})
	table.open = map[common.Hash]*transfer{{openID}: {
		Transfer: store.Transfer{Evidence: &messages.Evidence{Block: block}}, payload: xita.DirectMessage{SetID: setID},
	}}
	table.delivered.Add(common.Hash{deliveredID}, deliveredRecord{block: block, setID: setID, ism: ism})
	tests := []struct {
		name string
		id   byte
		job  job
		// scannedBlock is the block that a scan reported, or 0 for a hint.
		scannedBlock, epoch uint64
		isCachedExpected    bool
	}{
		{name: "unknown", id: unknownID},
		{name: "open", id: openID, isCachedExpected: true},
		{name: "open, vote under the same set", id: openID, job: job{setID: setID}, isCachedExpected: true},
		{name: "open, vote under a newer set", id: openID, job: job{setID: setID + 1}},
		{name: "open, later epoch", id: openID, epoch: 1},
		{name: "open, review", id: openID, job: job{kind: jobReview}},
		{name: "open, forced", id: openID, job: job{kind: jobForced}},
		{name: "delivered", id: deliveredID, isCachedExpected: true},
		{name: "delivered, late vote", id: deliveredID, job: job{setID: setID, ism: ism}, isCachedExpected: true},
		{name: "delivered, vote for another ISM", id: deliveredID, job: job{setID: setID}},
		{name: "delivered, vote under a newer set", id: deliveredID, job: job{setID: setID + 1, ism: ism}},
		{name: "delivered, scanned again", id: deliveredID, scannedBlock: block, isCachedExpected: true},
		{name: "delivered, scanned in another block", id: deliveredID, scannedBlock: block + 1},
		{name: "delivered, forced", id: deliveredID, job: job{kind: jobForced}},
	}
	for _, test := range tests {
		observation := newHints(test.id)[0]
		if test.scannedBlock != 0 {
			observation.Candidate.Block, observation.Reporters = test.scannedBlock, []string{"a"}
		}
		var expected messages.Outcome
		if test.isCachedExpected {
			expected = messages.Outcome{Verdict: messages.Verified, EvidenceBlock: block}
		}
		actual, isCached := table.findCachedOutcome(observation, &test.job, test.epoch)
		if actual != expected || isCached != test.isCachedExpected {
			t.Errorf("%s: got %+v, isCached=%t; expected %+v", test.name, actual, isCached, expected)
		}
	}
}
