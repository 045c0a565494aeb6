package harness

import (
	"time"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/messages"
)

// latencyStats sums the time from finality to the first attestation, over all validators and transfers from spokes.
type latencyStats struct {
	sum      time.Duration
	attested map[[2]string]bool
}

func (s latencyStats) mean() time.Duration { return s.sum / time.Duration(max(len(s.attested), 1)) }

func newLatencyFeature(w *world) feature {
	w.latency.attested = map[[2]string]bool{}
	return feature{configure: func(v *validator, deps *worker.Dependencies) {
		observe := deps.Observe
		deps.Observe = func(event messages.Event) {
			if progress, ok := event.(messages.Progress); ok && progress.Stage == messages.StageAttested {
				w.recordLatency(v, w.transferByID[progress.MessageID])
			}
			observe(event)
		}
	}}
}

func (w *world) recordLatency(v *validator, t *transfer) {
	if t == nil || t.block == 0 || w.latency.attested[[2]string{v.name, t.name}] {
		return
	}
	if source := t.route.source; source.finalHeight() < source.head() && t.block <= source.finalHeight() {
		w.latency.attested[[2]string{v.name, t.name}] = true
		w.latency.sum += time.Duration(source.finalHeight()-t.block)*blockTime + w.now()%blockTime
	}
}
