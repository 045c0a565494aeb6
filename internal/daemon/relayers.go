package daemon

import (
	"context"
	"net/http"

	"github.com/trestle/trestle/actors/discovery"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/internal/relay"
	"github.com/trestle/trestle/internal/relayers"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// reopenRelayers closes the relayer clients and creates new ones from d.relayerSettings, so that after a reload no
// registry inherits state from the previous configuration.
func (d *Daemon) reopenRelayers() worker.RelayerDependencies {
	d.relayerConnections.Close()
	d.relayerConnections = nil
	settings := d.relayerSettings.Load()
	if settings == nil {
		return worker.RelayerDependencies{}
	}
	dependencies, connections := relayers.NewDependencies(settings, d.clients, d.recorder.CountCalls)
	dependencies.Endpoints = map[messages.Direction][]discovery.Endpoint{}
	for _, peer := range settings.Peers {
		client := relay.NewClient(peer.Label, peer.URL, d.keys.Validator)
		connections = append(connections, client)
		for _, direction := range peer.Directions {
			dependencies.Endpoints[direction] = append(dependencies.Endpoints[direction], client)
		}
	}
	d.relayerConnections = connections
	return dependencies
}

// newRelayHandler returns the handler of POST /message, which responds 404 while there is no [relayers] section.
func (d *Daemon) newRelayHandler() (http.HandlerFunc, error) {
	countResponse := relayers.RegisterMetrics(d.metrics, d.Worker, d.relayerSettings.Load)
	server, err := relay.NewServer(d.Worker.Self().Address, relayBackend{d}, d.Worker.Store(), countResponse)
	if err != nil {
		return nil, err
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if d.relayerSettings.Load() == nil {
			http.Error(w, "this validator admits no relayers", http.StatusNotFound)
			return
		}
		server.ServeHTTP(w, r)
	}, nil
}

// relayBackend adapts the worker to the interface that relay.NewServer takes.
type relayBackend struct{ *Daemon }

func (b relayBackend) GetAuthorizations(ctx context.Context) map[messages.Direction]messages.Authorization {
	// The error is not needed: a registry that fails to reply has no snapshot, and so authorizes nobody.
	reports, _ := relayers.QueryRegistries(ctx, b.Worker.System(), b.relayerSettings.Load(), messages.RefreshOnIngress)
	authorizations := map[messages.Direction]messages.Authorization{}
	for _, report := range reports {
		for _, direction := range report.Directions {
			authorizations[direction] = report.Authorization
		}
	}
	return authorizations
}

func (b relayBackend) Direction(route xita.RouteKey) messages.Direction {
	return b.Worker.Policy().Direction(route)
}

func (b relayBackend) Deliver(frames messages.InboundFrames) bool { return b.Worker.Deliver(frames) }

func (b relayBackend) RequestQuorum(ctx context.Context, candidate messages.Candidate) error {
	request := messages.RequestQuorum{Candidate: candidate}
	_, err := supervisor.Call(ctx, b.Worker.System(), messages.RequestsPath, request)
	return err
}
