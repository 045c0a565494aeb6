package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/doctor"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/ops"
	"github.com/trestle/trestle/internal/relayers"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// Server implements the admin methods for a running worker.
//
// SECURITY: requests are not authenticated, and some sign or spend. Serve them only on the socket that Listen returns.
type Server struct {
	Worker *worker.Worker
	View   ops.View
	DB     *kv.Pebble
	// Config is the configuration at startup.
	Config config.Config
	// GetRelayers returns the current [relayers] section, or nil.
	GetRelayers func() *config.Relayers
	// Reload reloads the configuration.
	Reload func(context.Context) (ops.ReloadResult, error)
	Log    *slog.Logger
}

// NewHandler returns the handler of every method in the schema.
func (s *Server) NewHandler() http.Handler {
	mux := http.NewServeMux()
	GetStatus.Handle(mux, s.getStatus)
	GetActors.Handle(mux, s.getActors)
	GetProgress.Handle(mux, s.getProgress)
	ExplainTransfer.Handle(mux, s.explainTransfer)
	GetUsage.Handle(mux, s.getUsage)
	mux.HandleFunc(GetBackup.pattern(), s.writeBackup)
	GetRelayers.Handle(mux, s.getRelayers)
	GetCommand.Handle(mux, s.getCommand)
	s.registerHistoryQueries(mux)

	Pause.Handle(mux, s.pause)
	Resume.Handle(mux, s.resume)
	PauseAll.Handle(mux, s.pauseAll)
	ResumeAll.Handle(mux, s.resumeAll)
	RescanBlocks.Handle(mux, s.rescanBlocks)
	ReobserveTransaction.Handle(mux, s.reobserveTransaction)
	InvalidateRelayers.Handle(mux, s.invalidateRelayers)
	Reload.Handle(mux, s.reload)

	SetActive.Handle(mux, s.setActive)
	CreateFee.Handle(mux, s.createFee)
	ApproveFee.Handle(mux, s.approveFee)
	ExecuteFee.Handle(mux, s.executeFee)
	DeliverTransfer.Handle(mux, s.deliverTransfer)
	return mux
}

func (s *Server) getStatus(context.Context, None) (ops.Status, error) { return s.View.GetStatus(), nil }

// reload returns a failure as part of the result, so that the client also receives RestartKeys.
func (s *Server) reload(ctx context.Context, _ None) (ops.ReloadResult, error) {
	result, err := s.Reload(ctx)
	if result.HasFailed {
		return result, nil
	}
	return result, err
}

func (s *Server) getActors(_ context.Context, query ops.ActorQuery) (json.RawMessage, error) {
	var tree bytes.Buffer
	err := s.View.WriteActors(&tree, query)
	return tree.Bytes(), err
}

func (s *Server) getProgress(context.Context, None) (doctor.Progress, error) {
	progress, err := doctor.LoadProgress(s.Worker.Store(), s.Worker.Policy())
	progress.IsRunning, progress.PeerCount = true, len(s.View.Peers())
	return progress, err
}

func (s *Server) explainTransfer(ctx context.Context, id common.Hash) (explain.Explanation, error) {
	return explain.Explain(ctx, s.Worker, id)
}

func (s *Server) getUsage(_ context.Context, request UsageRequest) (datadir.Usage, error) {
	usage, err := datadir.MeasureStore(s.DB, s.Config.DataDir, request.Verify)
	usage.IsWorkerRunning = true
	return usage, err
}

// writeBackup streams a dump of the store. The client detects a failure by the missing checksum.
func (s *Server) writeBackup(w http.ResponseWriter, _ *http.Request) {
	if _, err := kv.Dump(s.DB, w); err != nil {
		s.Log.Warn("backup aborted", "error", err)
	}
}

func (s *Server) getRelayers(ctx context.Context, request RelayersRequest) ([]relayers.Report, error) {
	mode := messages.RefreshIfDue
	if request.ForceRefresh {
		mode = messages.RefreshAlways
	}
	return relayers.QueryRegistries(ctx, s.Worker.System(), s.GetRelayers(), mode)
}

// invalidateRelayers makes every registry discard its snapshot.
func (s *Server) invalidateRelayers(ctx context.Context, _ None) (None, error) {
	settings := s.GetRelayers()
	if settings == nil {
		return None{}, relayers.ErrDisabled
	}
	var errs []error
	for _, registry := range settings.Registries {
		path := messages.RegistryPath(registry.Name)
		_, err := supervisor.Call(ctx, s.Worker.System(), path, messages.InvalidateRegistry{})
		errs = append(errs, err)
	}
	return None{}, errors.Join(errs...)
}

// findNetwork returns the network with the given name or alias, ignoring case and surrounding space.
func (s *Server) findNetwork(name string) (chains.Network, error) {
	policy := s.Worker.Policy()
	if network, ok := policy.Network(normalizeName(name)); ok {
		return network, nil
	}
	var names []string
	for _, network := range policy.Networks {
		names = append(names, network.Name)
	}
	return chains.Network{}, fmt.Errorf("%.120q is none of the networks %s", name, strings.Join(names, ", "))
}

func normalizeName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }
