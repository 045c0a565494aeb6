package route

import (
	"math"
	"testing"
	"time"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

func TestAdvanceWatch(t *testing.T) {
	type progress = messages.ChainProgress
	initial, provisional := store.WatchState{}, store.WatchState{Stage: store.WatchProvisional}
	monitored := store.WatchState{Stage: store.WatchReorgMonitored, MaxDeliveryBlock: 100}
	minute, day := watchAge{time.Minute, time.Minute}, watchAge{maxWatchAge, maxWatchAge}
	tests := []struct {
		name              string
		state             store.WatchState
		age               watchAge
		progress          progress
		logBlock          uint64
		expected          store.WatchState
		isExpiredExpected bool
	}{
		{"tip read before closing", initial, minute, progress{Tip: 100, TipAge: time.Hour}, 90, initial, false},
		{"tip never read", initial, day, progress{TipAge: math.MaxInt64, Finalized: 100}, 90, initial, false},
		{"tip past the log", initial, minute, progress{Tip: 100}, 90, monitored, false},
		{"tip below the log", initial, minute, progress{Tip: 100}, 101, provisional, false},
		{"no log", initial, minute, progress{Tip: 100, Finalized: 100}, 0, provisional, false},
		{"no log after the maximum lag", provisional, watchAge{monotonic: maxCursorLag},
			progress{Tip: 100}, 0, monitored, false},
		{"false low log block", initial, minute, progress{Tip: 100, Finalized: 50}, 1, monitored, false},
		{"finalized", monitored, minute, progress{Tip: 200, Finalized: 100}, 0, monitored, true},
		{"finality stalled", monitored, day, progress{Tip: 200, Finalized: 99}, 0, monitored, false},
		{"no tag", monitored, day, progress{Tip: 200}, 0, monitored, true},
		{"wall clock step", monitored, watchAge{time.Minute, maxWatchAge}, progress{Tip: 200}, 0, monitored, false},
		{"reorg", monitored, day, progress{Finalized: 100, ReorgCount: 1}, 0, store.WatchState{ReorgCount: 1}, false},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			log := messages.DeliveryLog{Block: test.logBlock}
			actual, isExpired := advanceWatch(test.state, test.age, test.progress, log)
			if actual != test.expected || isExpired != test.isExpiredExpected {
				t.Errorf("got %+v, isExpired=%t; expected %+v, isExpired=%t",
					actual, isExpired, test.expected, test.isExpiredExpected)
			}
			isDueExpected := test.isExpiredExpected || test.expected != test.state
			if isDue := isWatchDue(test.state, test.age, test.progress); isDue != isDueExpected {
				t.Errorf("isWatchDue returned %t, expected %t", isDue, isDueExpected)
			}
		})
	}
}
