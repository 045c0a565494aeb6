// Package ops is the read-only view of a worker: metrics, readiness, status, the actor tree and the status page. It
// reads only the store and what actors have published, so it responds even while one is stuck.
package ops

import (
	"cmp"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/trestle/trestle/actors/health"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/messages"
)

// maxTimedTransfers bounds the unattested transfers whose latency is measured.
const maxTimedTransfers = 4096

// Recorder aggregates a worker's events. It is safe for concurrent use.
type Recorder struct {
	calls          *prometheus.CounterVec
	dropped        *prometheus.CounterVec
	stages         *prometheus.CounterVec
	contradictions *prometheus.CounterVec
	latency        prometheus.Histogram
	startedAt      time.Time

	mu sync.Mutex
	// finalAt holds when each transfer without an attestation was first seen final.
	finalAt  *simplelru.LRU[common.Hash, time.Time]
	liveness *health.LivenessTracker
	// isKeyUsedElsewhere is set once another process is seen to sign with this validator's key.
	isKeyUsedElsewhere bool
}

// NewRecorder returns an empty Recorder. Its metrics are exported by Collector.
func NewRecorder(intervals messages.Intervals) *Recorder {
	newCounter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	r := &Recorder{
		calls: newCounter("trestle_rpc_calls_total",
			"RPC calls, as providers bill them. The class is ok or a failure's.",
			"network", "operator", "method", "class"),
		dropped: newCounter("trestle_shed_total", "Input dropped at a limit or as invalid.", "reason"),
		stages:  newCounter("trestle_transfers_total", "Transfers that reached a stage at this validator.", "stage"),
		contradictions: newCounter("trestle_endpoint_contradictions_total",
			"Times that independent providers contradicted an endpoint's response.", "network", "endpoint"),
		latency: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "trestle_finality_to_attestation_seconds",
			Help:    "Time from first seeing a transfer final to holding its first attestation.",
			Buckets: prometheus.ExponentialBuckets(0.025, 2, 16),
		}),
		startedAt: time.Now(),
		liveness:  health.NewLivenessTracker(intervals),
	}
	// Fails only for a size below 1.
	r.finalAt, _ = simplelru.NewLRU[common.Hash, time.Time](maxTimedTransfers, nil)
	// A counter must exist at zero, or Prometheus misses its first increase.
	for _, reason := range append([]string{"client rate"}, p2p.ShedReasons...) {
		r.dropped.WithLabelValues(reason)
	}
	for _, stage := range messages.Stages {
		r.stages.WithLabelValues(string(stage))
	}
	return r
}

// collect sends the event counters and the latency histogram to out.
func (r *Recorder) collect(out chan<- prometheus.Metric) {
	for _, metric := range []prometheus.Collector{r.calls, r.dropped, r.stages, r.contradictions, r.latency} {
		metric.Collect(out)
	}
}

// CountCalls returns the hook that counts the RPC calls of endpoint's client.
func (r *Recorder) CountCalls(network chains.Network, endpoint chains.Endpoint) rpc.Hook {
	r.contradictions.WithLabelValues(network.Name, endpoint.Label)
	return func(method string, class rpc.Class) {
		r.calls.WithLabelValues(network.Name, endpoint.Provider, method, cmp.Or(string(class), "ok")).Inc()
	}
}

// Observe records event.
func (r *Recorder) Observe(event messages.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.liveness.Observe(event, time.Now())
	switch e := event.(type) {
	case messages.Progress:
		r.recordProgress(e)
	case messages.Shed:
		r.dropped.WithLabelValues(e.Reason).Inc()
	case messages.Contradicted:
		r.contradictions.WithLabelValues(e.Network, e.Endpoint).Inc()
	case messages.KeyElsewhere:
		r.isKeyUsedElsewhere = true
	}
}

func (r *Recorder) recordProgress(e messages.Progress) {
	at := time.Now().Add(-e.Age)
	r.stages.WithLabelValues(string(e.Stage)).Inc()
	finalAt, wasSeenFinal := r.finalAt.Peek(e.MessageID)
	switch {
	case e.Stage == messages.StageFinal && !wasSeenFinal:
		r.finalAt.Add(e.MessageID, at)
	case e.Stage == messages.StageAttested && wasSeenFinal:
		r.finalAt.Remove(e.MessageID)
		r.latency.Observe(at.Sub(finalAt).Seconds())
	}
}

func (r *Recorder) evaluateCommittee(inputs health.CommitteeInputs) health.Committee {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.liveness.EvaluateCommittee(inputs)
}

func (r *Recorder) hasDetectedKeyUseElsewhere() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.isKeyUsedElsewhere
}
