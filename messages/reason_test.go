package messages_test

import (
	"encoding/json"
	"testing"

	"github.com/trestle/trestle/messages"
)

func TestReasonRoundTripsThroughJSON(t *testing.T) {
	for reason := range messages.ReasonImported + 1 {
		data, err := json.Marshal(reason)
		if err != nil || string(data) != `"`+reason.String()+`"` {
			t.Fatalf("reason %d is encoded as %s: %v", uint16(reason), data, err)
		}
		var decoded messages.Reason
		if err := json.Unmarshal(data, &decoded); err != nil || decoded != reason {
			t.Errorf("%s is decoded as %d, expected %d: %v", data, uint16(decoded), uint16(reason), err)
		}
	}
	if err := new(messages.Reason).UnmarshalText([]byte("no such sentence")); err == nil {
		t.Error("an unknown sentence was accepted")
	}
}
