package ops

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/history"
)

const (
	// maxActivityTransfers bounds the transfers that one activity report reads.
	maxActivityTransfers = 5000
	// activityCacheFactor times the computation time of a report is its cache TTL. All clients together
	// therefore use about 2% of one core per window.
	activityCacheFactor = 50
)

// activityWindow is a period that the page's charts can show.
type activityWindow struct {
	bucketWidth time.Duration
	bucketCount int
}

var activityWindows = map[string]activityWindow{
	"10m": {20 * time.Second, 30}, "1h": {2 * time.Minute, 30}, "1d": {time.Hour, 24}, "7d": {6 * time.Hour, 28},
}

// activityReport is the response of /activity.
type activityReport struct {
	activityTotals
	Now           time.Time `json:"now"`
	BucketSeconds int       `json:"bucketSeconds"`
	// Buckets are oldest first. The last one contains Now.
	Buckets []activityBucket `json:"buckets"`
	// IsTruncated is true if the window has more than maxActivityTransfers, of which only the newest are counted.
	IsTruncated bool `json:"truncated"`
}

type activityBucket struct {
	Start time.Time `json:"start"`
	activityTotals
}

// activityTotals describes the transfers that were first seen in one period.
type activityTotals struct {
	Count int `json:"count"`
	// AttestedCount includes DeliveredCount.
	AttestedCount  int `json:"attested"`
	DeliveredCount int `json:"delivered"`
	// The latencies are from a transfer's verification to its first attestation.
	MedianLatencyMs int64 `json:"medianLatencyMs"`
	MaxLatencyMs    int64 `json:"maxLatencyMs"`
}

func computeTotals(transfers []history.Transfer) activityTotals {
	totals := activityTotals{Count: len(transfers)}
	var latencies []int64
	for _, t := range transfers {
		isDelivered := t.Stage == explain.Delivered
		if isDelivered {
			totals.DeliveredCount++
		}
		if isDelivered || t.Stage == explain.Attested || t.Stage == explain.DeliveryReverts {
			totals.AttestedCount++
		}
		if !t.Times.Verified.IsZero() && !t.Times.Attested.IsZero() {
			latencies = append(latencies, getAge(t.Times.Verified, t.Times.Attested).Milliseconds())
		}
	}
	if len(latencies) > 0 {
		slices.Sort(latencies)
		totals.MedianLatencyMs, totals.MaxLatencyMs = latencies[len(latencies)/2], latencies[len(latencies)-1]
	}
	return totals
}

// getStart returns the start of the window's first bucket at the time now.
func (w activityWindow) getStart(now time.Time) time.Time {
	return now.Truncate(w.bucketWidth).Add(-time.Duration(w.bucketCount-1) * w.bucketWidth)
}

// buildReport sorts transfers, which were seen within the window, into its buckets.
func (w activityWindow) buildReport(transfers []history.Transfer, now time.Time) activityReport {
	start, byBucket := w.getStart(now), make([][]history.Transfer, w.bucketCount)
	for _, t := range transfers {
		index := min(int(getAge(start, t.Times.Seen)/w.bucketWidth), w.bucketCount-1)
		byBucket[index] = append(byBucket[index], t)
	}
	report := activityReport{
		activityTotals: computeTotals(transfers), Now: now, BucketSeconds: int(w.bucketWidth.Seconds()),
	}
	for i, bucket := range byBucket {
		report.Buckets = append(report.Buckets,
			activityBucket{start.Add(time.Duration(i) * w.bucketWidth), computeTotals(bucket)})
	}
	return report
}

// loadReport reads the window's newest transfers, up to maxActivityTransfers, and builds its report.
func (w activityWindow) loadReport(reader history.Reader, now time.Time) (activityReport, error) {
	filter := history.Filter{Since: w.getStart(now), IsNewestFirst: true}
	request := history.PageRequest{Limit: history.MaxLimit}
	var transfers []history.Transfer
	for {
		page, err := reader.ListTransfers(filter, request)
		if err != nil {
			return activityReport{}, err
		}
		transfers, request.Cursor = append(transfers, page.Transfers...), page.NextCursor
		if page.NextCursor == "" || len(transfers) >= maxActivityTransfers {
			report := w.buildReport(transfers, now)
			report.IsTruncated = page.NextCursor != ""
			return report, nil
		}
	}
}

type reportCacheEntry struct {
	report    activityReport
	expiresAt time.Time
}

// newActivityHandler returns the handler of GET /activity?window=NAME. It computes one report at a time.
func (v View) newActivityHandler() http.HandlerFunc {
	var mu sync.Mutex
	cache := map[activityWindow]reportCacheEntry{}
	getReport := func(window activityWindow) (activityReport, error) {
		mu.Lock()
		defer mu.Unlock()
		now := time.Now()
		if cached := cache[window]; now.Before(cached.expiresAt) {
			return cached.report, nil
		}
		report, err := window.loadReport(history.NewReader(v.Worker), now)
		if err == nil {
			cache[window] = reportCacheEntry{report, now.Add(activityCacheFactor * time.Since(now))}
		}
		return report, err
	}
	return func(w http.ResponseWriter, r *http.Request) {
		name := cmp.Or(r.FormValue("window"), "1h")
		window, isKnown := activityWindows[name]
		if !isKnown {
			http.Error(w, "window must be 10m, 1h, 1d or 7d", http.StatusBadRequest)
			return
		}
		report, err := getReport(window)
		writeHistoryResult(w, report, err)
	}
}
