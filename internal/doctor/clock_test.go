package doctor

import (
	"testing"
	"time"

	"github.com/trestle/trestle/chains"
)

func TestClockCheckFailsOutsideHeadAgeLimits(t *testing.T) {
	for headAge, expected := range map[time.Duration]Status{
		-16 * time.Second: Fail, -15 * time.Second: OK, 30 * time.Second: OK, 31 * time.Second: Fail,
	} {
		var h hostChecker
		if h.checkClock(chains.Network{BlockTime: 2 * time.Second}, headAge); h.checks[0].Status != expected {
			t.Errorf("a head %s old returned %+v", headAge, h.checks[0])
		}
	}
}
