package route

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

func TestDecideUsability(t *testing.T) {
	withISM, withoutISM := messages.DestinationState{ISM: common.Address{1}}, messages.DestinationState{IsUnbound: true}
	tests := []struct {
		name        string
		current     messages.Usability
		destination messages.DestinationState
		expected    messages.Usability
	}{
		{"outage", messages.UsabilityUnknown, messages.DestinationState{}, messages.UsabilityUnknown},
		{"router never had an ISM", messages.UsabilityUnknown, withoutISM, messages.Unusable},
		{"outage while unusable", messages.Unusable, messages.DestinationState{}, messages.Unusable},
		{"recovery", messages.Unusable, withISM, messages.Usable},
		{"lost ISM", messages.Usable, withoutISM, messages.Usable},
	}
	for _, test := range tests {
		if actual := decideUsability(test.current, test.destination); actual != test.expected {
			t.Errorf("%s: got %s, expected %s", test.name, actual, test.expected)
		}
	}
}

func TestHasRouterFault(t *testing.T) {
	ism := common.Address{1}
	for name, test := range map[string]struct {
		destination messages.DestinationState
		expected    bool
	}{
		"no ISM": {messages.DestinationState{}, true},
		"undelivered": {
			messages.DestinationState{ISM: ism, Deliveries: []messages.Delivery{messages.Undelivered}}, false,
		},
		"no delivery state": {
			messages.DestinationState{ISM: ism, Deliveries: []messages.Delivery{messages.DeliveryUnknown}}, true,
		},
	} {
		if actual := hasRouterFault(test.destination); actual != test.expected {
			t.Errorf("%s: got %t, expected %t", name, actual, test.expected)
		}
	}
}
