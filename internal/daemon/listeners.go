package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/api"
	"github.com/trestle/trestle/internal/ops"
)

// Limits of the HTTP listeners.
const (
	maxConnections = 1024
	maxHeaderBytes = 16 << 10
	headerTimeout  = 5 * time.Second
	readTimeout    = 15 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = time.Minute
	// opsRequestsPerSecond applies to each client of the ops listener.
	opsRequestsPerSecond = 1000
)

// RPCURL returns the URL of the public listener.
func (d *Daemon) RPCURL() string { return "http://" + d.rpcListener.Addr().String() }

// OpsURL returns the URL of the read-only monitoring listener.
func (d *Daemon) OpsURL() string { return "http://" + d.opsListener.Addr().String() }

// bindListeners binds both TCP ports without serving them, so that a port in use fails the start before any write.
func (d *Daemon) bindListeners() (err error) {
	d.rpcListener, err = d.bindListener("listen.rpc", d.config.Listen.RPC)
	if err != nil {
		return err
	}
	d.opsListener, err = d.bindListener("listen.ops", d.config.Listen.Ops)
	return err
}

// bindListener listens on address. configKey names the setting in errors.
func (d *Daemon) bindListener(configKey, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("the port of %s is in use: stop the process that holds it, or change %s",
			address, configKey)
	case err != nil:
		return nil, fmt.Errorf("cannot listen on %s: change %s: %w", address, configKey, err)
	}
	d.addCloser(func() error {
		_ = listener.Close() // its server may have closed it already
		return nil
	})
	return netutil.LimitListener(listener, maxConnections), nil
}

// startServers serves the public listener, the ops listener and the admin socket. The worker must have started.
func (d *Daemon) startServers() error {
	view := ops.View{Worker: d.Worker, Recorder: d.recorder, DB: d.db, Peers: d.node.Peers, LastReload: d.LastReload}
	opsHandler, err := d.newOpsHandler(view)
	if err != nil {
		return err
	}
	publicHandler, err := d.newPublicHandler()
	if err != nil {
		return err
	}
	adminServer := &admin.Server{
		Worker: d.Worker, View: view, DB: d.db, Config: d.config, GetRelayers: d.relayerSettings.Load, Log: d.log,
		Reload: d.reloadWithResult,
	}
	adminListener, err := admin.Listen(d.config.DataDir)
	if err != nil {
		return fmt.Errorf("cannot open the admin socket: %w", err)
	}
	d.addCloser(func() error { return admin.RemoveSocket(d.config.DataDir) })
	d.startServer(d.rpcListener, d.newLimitedServer(publicHandler, d.config.API.RequestsPerSecond))
	d.startServer(d.opsListener, d.newLimitedServer(opsHandler, opsRequestsPerSecond))
	// The admin socket has no read or write timeout: a command may wait on a chain for minutes.
	d.startServer(adminListener, &http.Server{Handler: adminServer.NewHandler()})
	return nil
}

func (d *Daemon) newOpsHandler(view ops.View) (http.Handler, error) {
	mux := http.NewServeMux()
	view.Register(mux, d.metrics)
	mux.Handle("GET /livez", d.newLivenessHandler())
	mux.Handle("GET /explain", ops.NewExplainHandler(d.Worker))
	return mux, d.metrics.Register(ops.Collector{View: view})
}

func (d *Daemon) newPublicHandler() (http.Handler, error) {
	relayHandler, err := d.newRelayHandler()
	if err != nil {
		return nil, err
	}
	apiHandler, err := api.NewHandler(d.lifetimeCtx, d.Worker,
		api.Options{CORSOrigins: d.config.API.CORSOrigins, MaxWebSockets: d.config.API.MaxWebSockets})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /message", relayHandler)
	mux.Handle("/", apiHandler)
	return mux, nil
}

// newLimitedServer returns a server for a TCP listener.
//
// SECURITY: its clients are untrusted, so handler runs behind the request limits and timeouts.
func (d *Daemon) newLimitedServer(handler http.Handler, requestsPerSecond int) *http.Server {
	return &http.Server{
		Handler:     api.LimitClients(handler, requestsPerSecond, d.recordDroppedInput),
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout,
	}
}

func (d *Daemon) startServer(listener net.Listener, server *http.Server) {
	server.ReadHeaderTimeout, server.IdleTimeout, server.MaxHeaderBytes = headerTimeout, idleTimeout, maxHeaderBytes
	server.ErrorLog = slog.NewLogLogger(d.log.Handler(), slog.LevelWarn)
	d.addCloser(server.Close)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			d.reportFatalError(err)
		}
	}()
}
