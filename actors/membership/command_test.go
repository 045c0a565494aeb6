package membership

import (
	"testing"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestClassifyOutcome(t *testing.T) {
	const join, leave = messages.ActionJoin, messages.ActionLeave
	var unmined messages.Inclusion
	succeeded, reverted := messages.Inclusion{Block: 1, Succeeded: true}, messages.Inclusion{Block: 1}
	rejected := messages.PermanentError("rejected")
	current, previous := &xita.Membership{SetID: testSetID}, &xita.Membership{SetID: testSetID - 1}
	tests := map[string]struct {
		action    messages.Action
		change    *xita.Membership
		isMember  bool
		inclusion messages.Inclusion
		senderErr error
		expected  commandOutcome
	}{
		"new join":            {join, nil, false, unmined, nil, outcomeIncomplete},
		"already a member":    {join, nil, true, unmined, nil, outcomeSatisfied},
		"not submitted":       {join, current, false, unmined, messages.ErrNotSubmitted, outcomeIncomplete},
		"set lags":            {join, current, false, succeeded, nil, outcomeSetLagging},
		"applied":             {join, previous, true, succeeded, nil, outcomeApplied},
		"reverted":            {join, current, false, reverted, nil, outcomeReverted},
		"removed by a peer":   {leave, previous, false, reverted, nil, outcomeSatisfied},
		"join rejected":       {join, current, false, unmined, rejected, outcomeJoinRejected},
		"leave rejected":      {leave, current, true, unmined, rejected, outcomeLeaveRejected},
		"rejected in old set": {join, previous, false, unmined, rejected, outcomeIncomplete},
	}
	for name, test := range tests {
		members := []messages.Member{firstMember}
		if test.isMember {
			members = append(members, candidate)
		}
		record := messages.Command{Action: test.action, Change: test.change}
		actual := classifyOutcome(record, candidate, test.inclusion, test.senderErr, newSnapshot(members))
		if actual != test.expected {
			t.Errorf("%s: outcome %d, expected %d", name, actual, test.expected)
		}
	}
}
