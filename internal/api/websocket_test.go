package api

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"
)

func TestSubscriptionResumesWithoutGapOrRepeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 3 * eventsPerPage
		f := newFixture(t, Options{MaxWebSockets: 16})
		f.attestTransfers(1, count)
		cursor := readEvents(t, f.subscribe(t, oldestCursor), 1, 40)
		resumed, onlyNew := f.subscribe(t, cursor), f.subscribe(t, "")
		f.attestTransfers(count+1, count+2)
		readEvents(t, resumed, 41, count+2)
		readEvents(t, onlyNew, count+1, count+2)
	})
}

func TestSlowSubscriberIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{MaxWebSockets: 2 * perClientDivisor})
		slow, fast := f.subscribe(t, ""), f.subscribe(t, "")
		f.attestTransfers(1, 3)
		readEvents(t, fast, 1, 3)
		_, status := f.dialSocket(t, "")
		assertEqual(t, "status at the client's limit", status, http.StatusTooManyRequests)

		time.Sleep(socketWriteTimeout + time.Second)
		if _, message, err := slow.ReadMessage(); err == nil {
			t.Errorf("the slow connection is still open, and received %s", message)
		}
		readEvents(t, f.subscribe(t, oldestCursor), 1, 3)
		f.attestTransfers(4, 4)
		readEvents(t, fast, 4, 4)
	})
}

func TestPongsKeepIdleSubscriberConnected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{MaxWebSockets: 1})
		conn := f.subscribe(t, "")
		time.AfterFunc(time.Hour+time.Second, func() { f.attestTransfers(1, 1) })
		readEvents(t, conn, 1, 1)
	})
}

func TestSocketCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{MaxWebSockets: 1})
		f.attestTransfers(1, 1)
		conn, _ := f.dialSocket(t, "")
		for params, expected := range map[string]string{
			`"blocks"`:                         "expected the parameters",
			`"attestations",{"cursor":"AAAA"}`: "invalid cursor",
			`"attestations",{"from":"oldest"}`: `unknown field \"from\"`,
		} {
			assertContains(t, callSocket(conn, "trestle_subscribe", params), expected)
		}
		id := decodeResult[string](callSocket(conn, "trestle_subscribe", `"attestations"`))
		assertContains(t, callSocket(conn, "trestle_subscribe", `"attestations"`), "already has a subscription")
		assertContains(t, callSocket(conn, "trestle_unsubscribe", `"0x1"`), `"result":false`)
		assertContains(t, callSocket(conn, "trestle_unsubscribe", fmt.Sprintf("%q", id)), `"result":true`)
		f.attestTransfers(2, 2)
		assertContains(t, callSocket(conn, "rpc.discover", ""), `"openrpc"`)

		startedAt := time.Now()
		for range (burstSeconds + 1) * testRequestsPerSecond {
			assertContains(t, callSocket(conn, "trestle_getTransfer", quoteID(1)), `"stage":"attested"`)
		}
		assertEqual(t, "time taken at the rate limit", time.Since(startedAt).Round(time.Second), time.Second)
	})
}

// BenchmarkNotificationLatency measures from the start of a commit until every subscriber has decoded its event.
func BenchmarkNotificationLatency(b *testing.B) {
	for _, subscriberCount := range []int{1, 128} {
		b.Run(fmt.Sprint(subscriberCount), func(b *testing.B) {
			f := newFixture(b, Options{MaxWebSockets: perClientDivisor * subscriberCount})
			var subscribers []*websocket.Conn
			for range subscriberCount {
				subscribers = append(subscribers, f.subscribe(b, ""))
			}
			var latencies []time.Duration
			for number := 1; b.Loop(); number++ {
				f.storeTransfer(number)
				startedAt := time.Now()
				f.storeAttestation(number)
				for _, conn := range subscribers {
					readEvents(b, conn, number, number)
				}
				latencies = append(latencies, time.Since(startedAt))
			}
			slices.Sort(latencies)
			b.ReportMetric(latencies[len(latencies)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}
