package destination

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/roletest"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
)

// stateRow is a destination state with one router and one message.
type stateRow struct {
	setID    uint64
	ism      byte
	delivery messages.Delivery
}

func TestCombineStates(t *testing.T) {
	const (
		unknown, undelivered = messages.DeliveryUnknown, messages.Undelivered
		delivered, final     = messages.Delivered, messages.FinallyDelivered
	)
	type rows = []stateRow
	tests := []struct {
		name               string
		responses          rows
		expected           stateRow
		isCompleteExpected bool
	}{
		{"equal", rows{{1, 1, undelivered}, {1, 1, undelivered}}, stateRow{1, 1, undelivered}, true},
		{"one provider", rows{{1, 1, final}}, stateRow{}, false},
		{"sets differ", rows{{1, 1, final}, {2, 1, final}}, stateRow{}, false},
		{"ISMs differ", rows{{1, 1, final}, {1, 2, final}}, stateRow{1, 0, final}, false},
		{"deliveries differ", rows{{1, 1, undelivered}, {1, 1, final}}, stateRow{1, 1, unknown}, false},
		{"delivered", rows{{1, 1, delivered}, {1, 1, delivered}}, stateRow{1, 1, delivered}, true},
		{"final at one provider", rows{{1, 1, delivered}, {1, 1, final}}, stateRow{1, 1, delivered}, false},
		{"unknown at both", rows{{1, 1, unknown}, {1, 1, unknown}}, stateRow{1, 1, unknown}, true},
		{"one majority per value", rows{{2, 1, final}, {1, 2, final}, {1, 1, delivered}}, stateRow{1, 1, final}, true},
	}
	queries := []chains.DeliveryQuery{{Messages: make([]common.Hash, 1)}}
	for _, test := range tests {
		var states []chains.DestinationState
		for _, row := range test.responses {
			router := chains.RouterState{ISM: common.Address{row.ism}, Deliveries: []messages.Delivery{row.delivery}}
			states = append(states, chains.DestinationState{
				Set:     messages.ValidatorSet{ID: row.setID},
				Routers: []chains.RouterState{router},
			})
		}
		agreed := combineStates(roletest.NewRule(3), roletest.NewResponses(states...), queries)
		actual := stateRow{setID: agreed.Set.ID}
		for _, routerState := range agreed.Routers {
			actual.ism, actual.delivery = routerState.ISM[0], routerState.Deliveries[0]
		}
		if actual != test.expected || agreed.isComplete != test.isCompleteExpected {
			t.Errorf("%s: got %+v, isComplete=%t; expected %+v, isComplete=%t",
				test.name, actual, agreed.isComplete, test.expected, test.isCompleteExpected)
		}
	}
}
