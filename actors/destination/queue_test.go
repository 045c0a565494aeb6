package destination

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

func TestCountRequestsWithinLimit(t *testing.T) {
	const maxCalls = 20
	tests := []struct {
		name          string
		messageCounts []int
		expected      int
	}{
		{"exact fit", []int{7, 7}, 2},
		{"one call over", []int{7, 8, 0}, 1},
		{"oversized first request", []int{100, 0}, 1},
		{"routers alone count", make([]int, 10), 6},
	}
	for _, test := range tests {
		requests := make([]request, len(test.messageCounts))
		for i, count := range test.messageCounts {
			requests[i].Messages = make([]common.Hash, count)
		}
		if actual := countRequestsWithinLimit(requests, maxCalls); actual != test.expected {
			t.Errorf("%s: got %d, expected %d", test.name, actual, test.expected)
		}
	}
}
