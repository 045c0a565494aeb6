package retention

import (
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

func TestDecideRetention(t *testing.T) {
	const old = minUndeliveredAge + 1
	ism := common.Address{1}
	tests := map[string]struct {
		delivery messages.Delivery
		ism      common.Address
		age      time.Duration
		expected retentionDecision
	}{
		"finally delivered":   {messages.FinallyDelivered, ism, minAge, prune},
		"delivery not final":  {messages.Delivered, ism, old, keep},
		"delivery unknown":    {messages.DeliveryUnknown, ism, old, keep},
		"undelivered":         {messages.Undelivered, ism, minUndeliveredAge, keep},
		"undelivered and old": {messages.Undelivered, ism, old, pruneIfRebuildable},
		"ISM unknown":         {messages.Undelivered, common.Address{}, old, keep},
	}
	for name, test := range tests {
		state := messages.DestinationState{ISM: test.ism, Deliveries: []messages.Delivery{test.delivery}}
		if actual := decideRetention(state, test.age); actual != test.expected {
			t.Errorf("%s: decision %d, expected %d", name, actual, test.expected)
		}
	}
}
