package source

import (
	"reflect"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestLimitUnknownRoutes(t *testing.T) {
	knownKey, knownGateway := xita.RouteKey{Source: 1, Destination: 2}, common.Address{1}
	for name, test := range map[string]struct {
		newRouteCount, unknownOperationCount int
		isLimited                            bool
	}{
		"at the limit":             {maxHeadRoutes / 2, maxHeadRoutes / 2, false},
		"too many new routes":      {maxHeadRoutes + 1, 0, true},
		"too many operations":      {0, maxHeadRoutes + 1, true},
		"too many of both at once": {maxHeadRoutes, 1, true},
	} {
		logs := chains.Logs{Operations: []chains.Operation{{Route: knownKey, Gateway: knownGateway}}}
		for i := range test.newRouteCount {
			logs.NewRoutes = append(logs.NewRoutes, messages.RouteCandidate{Gateway: common.Address{2, byte(i)}})
		}
		for i := range test.unknownOperationCount {
			logs.Operations = append(logs.Operations,
				chains.Operation{Route: knownKey, Gateway: common.Address{3, byte(i)}})
		}
		expected := logs
		if test.isLimited {
			expected = chains.Logs{Operations: logs.Operations[:1]}
		}
		actual, isLimited := limitUnknownRoutes(logs, map[common.Address]xita.RouteKey{knownGateway: knownKey})
		if isLimited != test.isLimited || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: got %+v and %t, expected %+v and %t", name, actual, isLimited, expected, test.isLimited)
		}
	}
}
