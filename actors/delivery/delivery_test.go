package delivery

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestComputeRank(t *testing.T) {
	set := messages.ValidatorSet{Members: []messages.Member{
		{Address: common.Address{0}}, {Address: common.Address{1}}, {Address: common.Address{2}},
	}}
	tests := map[string]struct {
		configuredRank *uint8
		self, idPrefix byte
		expected       int
	}{
		"selected member": {nil, 1, 4, 0},
		"next member":     {nil, 2, 4, 1},
		"wraps around":    {nil, 0, 4, 2},
		"non-member":      {nil, 9, 4, 3},
		"configured":      {new(uint8(5)), 1, 4, 5},
	}
	for name, test := range tests {
		actual := computeRank(test.configuredRank, set, common.Address{test.self}, common.Hash{0, test.idPrefix})
		if actual != test.expected {
			t.Errorf("%s: rank %d, expected %d", name, actual, test.expected)
		}
	}
}

func TestCheckDeliverable(t *testing.T) {
	type state = messages.DestinationState
	payload := xita.DirectMessage{SetID: 1, DestinationISM: common.Address{1}}
	tests := map[string]struct {
		modify        func(*state)
		revertCount   int
		isDeliverable bool
	}{
		"current":          {func(*state) {}, maxReverts - 1, true},
		"too many reverts": {func(*state) {}, maxReverts, false},
		"new set":          {func(s *state) { s.Set.ID++ }, 0, false},
		"new ISM":          {func(s *state) { s.ISM = common.Address{2} }, 0, false},
		"unknown ISM":      {func(s *state) { s.ISM = common.Address{} }, 0, false},
		"unknown delivery": {func(s *state) { s.Deliveries[0] = messages.DeliveryUnknown }, 0, false},
	}
	for name, test := range tests {
		current := state{Set: messages.ValidatorSet{ID: 1}, ISM: payload.DestinationISM}
		current.Deliveries = append(current.Deliveries, messages.Undelivered)
		test.modify(&current)
		if err := checkDeliverable(current, payload, test.revertCount); (err == nil) != test.isDeliverable {
			t.Errorf("%s: error %v, expected deliverable=%t", name, err, test.isDeliverable)
		}
	}
}

func TestCheckRouteStatus(t *testing.T) {
	tests := map[string]struct {
		status        messages.RouteStatus
		isDeliverable bool
	}{
		"running": {messages.RouteStatus{Epoch: 1}, true},
		"stopped": {messages.RouteStatus{Epoch: 1, StopReason: messages.ReasonHalted}, false},
		"reorg":   {messages.RouteStatus{Epoch: 2}, false},
	}
	for name, test := range tests {
		if err := checkRouteStatus(test.status, 1); (err == nil) != test.isDeliverable {
			t.Errorf("%s: error %v, expected deliverable=%t", name, err, test.isDeliverable)
		}
	}
}
