package relayers

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/messages"
)

// RegisterMetrics registers the relayer metrics of w, and returns the function that counts a response to
// POST /message. getSettings returns the current [relayers] section, or nil.
func RegisterMetrics(
	registerer prometheus.Registerer, w *worker.Worker, getSettings func() *config.Relayers,
) (countResponse func(status int)) {
	registerer.MustRegister(collector{w, getSettings})
	responses := promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
		Name: "trestle_relayer_messages_total", Help: "Replies to POST /message.",
	}, []string{"status"})
	return func(status int) { responses.WithLabelValues(strconv.Itoa(status)).Inc() }
}

// collector reads the summaries of the registry and discovery actors at each scrape.
type collector struct {
	worker      *worker.Worker
	getSettings func() *config.Relayers
}

// Describe sends nothing, which makes the collector unchecked: a reload can change its series.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector. An actor without a summary is reported with zero values.
func (c collector) Collect(out chan<- prometheus.Metric) {
	settings := c.getSettings()
	if settings == nil {
		return
	}
	for _, registry := range settings.Registries {
		summary, _ := worker.Summary[messages.RegistrySummary](c.worker, messages.RegistryPath(registry.Name))
		emitter(out).emitRegistry(registry.Name, summary, settings.MaxAge)
	}
	for _, direction := range messages.Directions() {
		summary, _ := worker.Summary[messages.DiscoverySummary](c.worker, messages.DiscoveryPath(direction))
		emitter(out).emitDiscovery(direction, summary)
	}
}

type emitter chan<- prometheus.Metric

// emit sends one sample: a counter if name ends in _total, and a gauge otherwise.
func (e emitter) emit(name, help string, value float64, labels prometheus.Labels) {
	valueType := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		valueType = prometheus.CounterValue
	}
	e <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), valueType, value)
}

func (e emitter) emitRegistry(name string, summary messages.RegistrySummary, maxAge time.Duration) {
	labels, servingValue := prometheus.Labels{"registry": name}, 0.0
	if !summary.RefreshedAt.IsZero() {
		age := time.Since(summary.RefreshedAt)
		e.emit("trestle_relayer_snapshot_age_seconds", "Time since the last refresh that succeeded.",
			age.Seconds(), labels)
		if maxAge == 0 || age <= maxAge {
			servingValue = 1
		}
	}
	e.emit("trestle_relayer_snapshot_serving", "1 if there is a snapshot within the staleness limit.",
		servingValue, labels)
	e.emit("trestle_relayer_members", "Relayers that both chains list.", float64(summary.Members), labels)
	e.emit("trestle_relayer_threshold", "The lower of the two chains' thresholds.", float64(summary.Threshold), labels)
	e.emit("trestle_relayer_refreshes_total", "Refreshes that succeeded.", float64(summary.Successes), labels)
	for key, count := range summary.Failures {
		chain, stage, _ := strings.Cut(key, "/")
		e.emit("trestle_relayer_refresh_failures_total", "Reads of a relayer contract that failed.", float64(count),
			prometheus.Labels{"registry": name, "chain": chain, "stage": stage})
	}
}

func (e emitter) emitDiscovery(direction messages.Direction, summary messages.DiscoverySummary) {
	e.emit("trestle_relayer_endpoints_proven", "Endpoints that authenticated as an authorized relayer.",
		float64(summary.CountAuthenticated()), prometheus.Labels{"direction": string(direction)})
	for _, peer := range summary.Peers {
		labels := prometheus.Labels{"direction": string(direction), "endpoint": peer.Label}
		e.emit("trestle_relayer_attestations_sent_total", "Attestations that a relayer accepted.",
			float64(peer.Sent), labels)
		e.emit("trestle_relayer_attestations_dropped_total", "Attestations dropped before a relayer accepted them.",
			float64(peer.Dropped), labels)
	}
}
