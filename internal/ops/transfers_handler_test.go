package ops

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/history"
	"github.com/trestle/trestle/internal/view"
)

func TestHistoryParameters(t *testing.T) {
	t.Parallel()
	f, hash := startFixture(t, 1, nil), strings.Repeat("ab", 32)
	for target, expectedError := range map[string]string{
		"/transfers?search=Spoke&stage=stale,attested&order=oldest&limit=500": "",
		"/transfers?search=https://explorer.example/tx/0x" + hash:             "",
		"/transfers?search=0x" + hash[:40]:                                    "",
		"/transfers?search=" + newRouteKey(0).String():                        "",
		"/transfers/" + hash:      "",
		"/activity?window=7d":     "",
		"/transfers?search=gamma": `invalid search "gamma"`,
		"/transfers?stage=done":   `invalid stage "done"`,
		"/transfers?order=up":     `invalid order "up"`,
		"/transfers?limit=many":   `invalid limit "many"`,
		"/transfers?limit=501":    `invalid limit "501"`,
		"/transfers?cursor=x":     `invalid cursor "x"`,
		"/transfers/0x12":         "64 hex digits",
		"/activity?window=1y":     "window must be",
	} {
		response, expectedCode := f.get(target), http.StatusOK
		if expectedError != "" {
			expectedCode = http.StatusBadRequest
		}
		if response.Code != expectedCode || !strings.Contains(response.Body.String(), expectedError) {
			t.Errorf("%s: got %d %q, expected %d %q", target, response.Code, response.Body, expectedCode, expectedError)
		}
	}
}

func TestActivityReport(t *testing.T) {
	now := time.Date(2027, 1, 1, 12, 30, 0, 0, time.UTC)
	newRecord := func(age, latency time.Duration, stage explain.Stage) history.Transfer {
		times := view.Times{Seen: now.Add(-age), Verified: now.Add(-age)}
		if latency > 0 {
			times.Attested = times.Verified.Add(latency)
		}
		return history.Transfer{Stage: stage, Times: times}
	}
	report := activityWindows["1d"].buildReport([]history.Transfer{
		newRecord(-2*time.Hour, 0, explain.PartialQuorum), // The clock has since been set back.
		newRecord(time.Minute, time.Second, explain.Delivered),
		newRecord(time.Minute, 2*time.Second, explain.Attested),
		newRecord(time.Minute, 9*time.Second, explain.Stale),
		newRecord(23*time.Hour, time.Second, explain.Attested),
	}, now)
	expectedLast := activityTotals{
		Count: 4, AttestedCount: 2, DeliveredCount: 1, MedianLatencyMs: 2000, MaxLatencyMs: 9000,
	}
	if buckets := report.Buckets; report.Count != 5 || len(buckets) != 24 || buckets[0].Count != 1 ||
		buckets[23].activityTotals != expectedLast || !buckets[23].Start.Equal(now.Truncate(time.Hour)) {
		t.Errorf("got %+v", report)
	}
}
