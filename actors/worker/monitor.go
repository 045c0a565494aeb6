package worker

import (
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/health"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// MonitorDependencies configures the health actor. If Files is nil, that actor is not started.
type MonitorDependencies struct {
	Files health.Files
	// getReaderSummary is set by the Worker.
	getReaderSummary health.ReaderSummaries
}

func buildMonitorSpecs(env *role.Env, deps Dependencies) []supervisor.Spec {
	if deps.Monitor.Files == nil {
		return nil
	}
	return []supervisor.Spec{
		newLeafSpec("health", func(ctx *supervisor.Context) supervisor.Actor {
			return health.New(ctx, env, deps.Monitor.Files, deps.Monitor.getReaderSummary)
		}),
	}
}

// Summary returns the summary that the actor at path last published. It does not wait for the actor.
func Summary[S supervisor.Summary](w *Worker, path string) (summary S, isFound bool) {
	status, _ := w.System().Status(path) // An unknown path has a nil summary.
	summary, isFound = status.Summary.(S)
	return summary, isFound
}

// Sources returns the state of every network's source, in the policy's order.
func (w *Worker) Sources() (sources []messages.SourceSummary) {
	for _, network := range w.Policy().Networks {
		source, isFound := Summary[messages.SourceSummary](w, messages.SourcePath(network.Name))
		if !isFound {
			source = messages.SourceSummary{Network: network.Name, LastError: "the source actor is not running"}
		}
		sources = append(sources, source)
	}
	return sources
}

// IndexerStatus returns XITA's health snapshot as of now.
func (w *Worker) IndexerStatus(now time.Time) messages.IndexerStatus {
	// Without a health actor the heartbeat is zero.
	summary, _ := Summary[messages.HealthSummary](w, messages.HealthPath)
	status := health.ComputeStatus(w.Policy(), w.Intervals(), w.Sources(), summary.Heartbeat, now)
	status.RPCProviders = health.ListProviders(w.Policy(), w.getReaderSummary, now)
	return status
}

// getReaderSummary is a health.ReaderSummaries. The health actor may call it before Start has returned.
func (w *Worker) getReaderSummary(path string) (summary messages.ReaderSummary) {
	if w.tree.Load() != nil {
		summary, _ = Summary[messages.ReaderSummary](w, path) // A reader that has not started has the zero summary.
	}
	return summary
}

// GetCommitteeInputs returns the inputs with which a health.LivenessTracker evaluates the set of destination.
func (w *Worker) GetCommitteeInputs(
	destination chains.Network, connectedAt map[common.Address]time.Time, now time.Time,
) health.CommitteeInputs {
	// An actor that has not started has the zero summary.
	hub, _ := Summary[messages.HubSummary](w, messages.HubPath)
	state, _ := Summary[messages.DestinationSummary](w, messages.DestinationPath(destination.Name))
	return health.CommitteeInputs{
		Destination: destination.Domain, Set: state.Set, Self: w.Self(), IsUnstaked: hub.IsUnstaked,
		ConnectedAt: connectedAt, Now: now,
	}
}
