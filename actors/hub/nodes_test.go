package hub

import (
	"errors"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/roletest"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestCheckHead(t *testing.T) {
	tests := []struct {
		name      string
		timestamp uint64
		skew      time.Duration
		expected  error
	}{
		{"maximum age", 1, time.Minute, nil},
		{"stale", 1, time.Minute + 1, errHeadStale},
		{"maximum lead", 1, -maxHeadLead, nil},
		{"ahead", 1, -maxHeadLead - 1, errHeadAhead},
		{"no timestamp", 0, 0, errNoTimestamp},
	}
	for _, test := range tests {
		err := checkHead(messages.Block{Time: test.timestamp}, test.skew, time.Minute)
		if !errors.Is(err, test.expected) {
			t.Errorf("%s: got %v, expected %v", test.name, err, test.expected)
		}
	}
}

func TestCombineNodes(t *testing.T) {
	const now = 1000
	member := common.Address{1}
	newNode := func(headTime uint64, key byte) chains.NodeState {
		staked := map[common.Address]xita.PublicKey{member: {key}}
		return chains.NodeState{Head: messages.Block{Time: headTime}, Staked: staked}
	}
	current, otherKey, stale, syncing := newNode(now, 1), newNode(now, 2), newNode(1, 1), newNode(now, 1)
	syncing.Syncing = true
	type nodes = []chains.NodeState
	tests := []struct {
		name                                 string
		nodes                                nodes
		expectedError                        error
		isTransientExpected, isStakeExpected bool
	}{
		{"in sync", nodes{current, current}, nil, false, true},
		{"one of two is stale", nodes{current, stale}, errHeadStale, false, true},
		{"one of two is syncing", nodes{current, syncing}, errSyncing, true, true},
		{"minority is syncing", nodes{syncing, current, current}, nil, false, true},
		{"disputed stake", nodes{current, otherKey}, nil, false, false},
		{"stale node breaks no tie", nodes{current, otherKey, stale}, nil, false, false},
	}
	for _, test := range tests {
		responses := roletest.NewResponses(test.nodes...)
		state := combineNodes(roletest.NewRule(3), responses, []common.Address{member}, time.Unix(now, 0), time.Minute)
		if !errors.Is(state.syncError, test.expectedError) || state.hasSyncingNode != test.isTransientExpected {
			t.Errorf("%s: got %v, hasSyncingNode=%t; expected %v, hasSyncingNode=%t",
				test.name, state.syncError, state.hasSyncingNode, test.expectedError, test.isTransientExpected)
		}
		if _, hasStake := state.keys[member]; hasStake != test.isStakeExpected {
			t.Errorf("%s: hasStake is %t, expected %t", test.name, hasStake, test.isStakeExpected)
		}
	}
}
