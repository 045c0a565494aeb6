package api

import (
	"testing"
	"time"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/messages"
)

func TestQuorumStateOfLocalState(t *testing.T) {
	tracked := messages.TransferStatus{IsOpen: true}
	unsigned := messages.TransferStatus{IsOpen: true, UnsignedReason: messages.ReasonIneligible}
	unusable := messages.TransferStatus{IsOpen: true, Usability: messages.Unusable}
	tally, hint := messages.Tally{Threshold: 2}, messages.RequestStatus{Found: true}
	failedHint := messages.RequestStatus{Found: true, Reason: messages.ReasonFeeMissing}
	expiredHint := messages.RequestStatus{Found: true, IsExpired: true}
	for name, test := range map[string]struct {
		status   worker.MessageStatus
		expected QuorumState
	}{
		"no record":    {worker.MessageStatus{}, StateNotFound},
		"hint":         {worker.MessageStatus{Request: hint}, StatePending},
		"failed hint":  {worker.MessageStatus{Request: failedHint}, StateRetrying},
		"expired hint": {worker.MessageStatus{Request: expiredHint}, StateExpired},
		"in retry journal": {worker.MessageStatus{Request: hint, Retry: messages.RetryStatus{Found: true}},
			StateRetrying},
		"tracked transfer":        {worker.MessageStatus{Transfer: tracked}, StateRetrying},
		"unusable":                {worker.MessageStatus{Transfer: unusable}, StateRetrying},
		"unsigned":                {worker.MessageStatus{Transfer: unsigned}, StateRetrying},
		"unsigned with tally":     {worker.MessageStatus{Transfer: unsigned, Tally: tally}, StatePartialQuorum},
		"tally with expired hint": {worker.MessageStatus{Request: expiredHint, Tally: tally}, StatePartialQuorum},
	} {
		actual := newQuorumStatus(explain.Facts{MessageStatus: test.status}, time.Time{})
		if actual.Status != test.expected {
			t.Errorf("%s: status is %s, expected %s", name, actual.Status, test.expected)
		}
	}
}
