// Package daemon wires a worker to its production dependencies (keys, store, RPC clients and libp2p), serves its
// listeners, and reloads its configuration.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/ops"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/internal/peerauth"
	"github.com/trestle/trestle/internal/relayers"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/supervisor"
)

// stopTimeout bounds the wait for the actors to stop, so that a shutdown takes under five seconds.
const stopTimeout = 3 * time.Second

// Options holds the optional arguments of Start.
type Options struct {
	Log *slog.Logger
	// Observe receives the worker's events, from any goroutine. It must not block.
	Observe func(messages.Event)
}

// Daemon is a running worker with its dependencies and listeners.
type Daemon struct {
	Worker *worker.Worker

	// config is the configuration at startup. Reload replaces only the worker's endpoints and relayerSettings.
	config  config.Config
	options Options
	log     *slog.Logger
	// keys holds only the network key on an observer.
	keys      keys.Set
	db        *kv.Pebble
	node      *p2p.Node
	metrics   *prometheus.Registry
	recorder  *ops.Recorder
	clients   *clients.Pool
	committee worker.CommitteeDependencies

	rpcListener, opsListener net.Listener

	// relayerSettings is the current [relayers] section, or nil.
	relayerSettings    atomic.Pointer[config.Relayers]
	relayerConnections relayers.Connections

	// startedWorker is Worker for the goroutines of libp2p, which start first. It is nil until the worker has started.
	startedWorker atomic.Pointer[worker.Worker]
	fatalErrors   chan error
	// lifecycleMu serializes Reload and Close.
	lifecycleMu sync.Mutex
	closers     []func() error
	// lifetimeCtx is canceled when Close is called, which interrupts a reload.
	lifetimeCtx    context.Context
	cancelLifetime context.CancelFunc
	lastReload     atomic.Pointer[ops.ReloadResult]
	// keyFileHashes holds the hashes of the key files at startup, by configuration key.
	keyFileHashes map[string]fileHash
}

// Start runs a worker. Every check that can reject cfg precedes the first write to the data directory.
func Start(ctx context.Context, cfg config.Config, options Options) (*Daemon, error) {
	d := &Daemon{
		config:      cfg,
		options:     options,
		log:         cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		metrics:     prometheus.NewRegistry(),
		fatalErrors: make(chan error, 1),
	}
	d.lifetimeCtx, d.cancelLifetime = context.WithCancel(context.WithoutCancel(ctx))
	d.keyFileHashes = hashKeyFiles(cfg)
	d.recorder = ops.NewRecorder(cfg.Intervals)
	d.metrics.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	d.clients = clients.NewPool(cfg.Policy, d.recorder.CountCalls)
	d.relayerSettings.Store(cfg.Relayers)
	d.addCloser(func() error {
		d.relayerConnections.Close()
		d.clients.Close()
		return nil
	})
	steps := []func() error{
		d.loadKeys,
		d.loadAccounts,
		func() error { return datadir.CheckStore(cfg.DataDir, cfg.Policy) },
		d.bindListeners,
		func() error { return d.checkChainIDs(ctx, cfg.Policy) },
		d.startP2P,
		d.openStore, // the first write
		d.startWorker,
		d.startServers,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			_ = d.Close() // the startup error is the one to report
			return nil, err
		}
	}
	d.log.Info("started", "validator", d.Worker.Self().Address, "observer", cfg.Observer, "policy", cfg.Policy.Digest(),
		"rpc", d.RPCURL(), "ops", d.OpsURL(), "p2p", d.node.Addrs())
	return d, nil
}

// Failed returns a channel that receives the first error after which the worker cannot continue.
func (d *Daemon) Failed() <-chan error { return d.fatalErrors }

func (d *Daemon) reportFatalError(err error) {
	select {
	case d.fatalErrors <- err:
	default:
	}
}

// Close stops the components in the reverse of their start order.
func (d *Daemon) Close() (err error) {
	d.cancelLifetime()
	d.lifecycleMu.Lock()
	defer d.lifecycleMu.Unlock()
	for _, closer := range slices.Backward(d.closers) {
		err = errors.Join(err, closer())
	}
	d.closers = nil
	return err
}

func (d *Daemon) addCloser(closer func() error) { d.closers = append(d.closers, closer) }

// Peers lists the connected libp2p peers.
func (d *Daemon) Peers() []p2p.PeerInfo { return d.node.Peers() }

func (d *Daemon) loadKeys() (err error) {
	paths := d.config.Keys
	if !d.config.Observer {
		d.keys, err = keys.Load(paths)
		return err
	}
	// An observer needs no key file. Without a network key it gets a new peer ID at each start.
	d.keys.Network, err = keys.ReadNetwork(paths.Network, paths.Passphrase)
	if errors.Is(err, fs.ErrNotExist) {
		var generated keys.Set
		generated, err = keys.Generate()
		d.keys.Network = generated.Network
	}
	return err
}

func (d *Daemon) startP2P() (err error) {
	policy, settings := d.config.Policy, d.config.P2P
	hub, _ := policy.Network(policy.Hub) // a valid policy contains its hub
	d.node, err = p2p.Start(p2p.Config{
		Key:       d.keys.Network,
		Listen:    settings.Listen,
		Peers:     slices.Concat(settings.Peers, settings.Bootnodes),
		ChainID:   hub.ChainID,
		Committee: policy.CommitteeID(),
		Validator: d.keys.Validator,
		Private:   settings.Private,
		Discover:  settings.Discover,
		Log:       d.log,
		Shed:      d.recordDroppedInput,
		Deliver:   d.deliverFrames,
	})
	if err == nil {
		d.addCloser(d.node.Close)
	}
	return err
}

// deliverFrames passes frames to the worker, and reports whether gossip should forward them. That does not depend on
// whether the worker accepts them: it counts its own drops, and other peers may need the frames.
func (d *Daemon) deliverFrames(frames messages.InboundFrames) bool {
	w := d.startedWorker.Load()
	if w != nil {
		w.Deliver(frames)
	}
	return w != nil
}

func (d *Daemon) openStore() (err error) {
	d.db, err = kv.Open(datadir.StorePath(d.config.DataDir), kv.Options{Log: d.log})
	if err != nil {
		return err
	}
	d.addCloser(d.db.Close)
	if err := store.New(d.db).RegisterNetworks(d.config.Policy); err != nil {
		return err
	}
	if err := datadir.WriteStartMarker(d.config.DataDir); err != nil { // not fatal: a worker must start on a full disk
		d.log.Warn("cannot write the data directory's start marker", "error", err)
	}
	return nil
}

func (d *Daemon) startWorker() error {
	d.addCloser(datadir.MonitorFiles{DataDir: d.config.DataDir}.RemoveHeartbeat)
	d.Worker = worker.Start(d.buildDependencies(d.config.Policy))
	d.startedWorker.Store(d.Worker)
	d.addCloser(d.stopWorker)
	if d.config.P2P.Private {
		authorizer := peerauth.New(d.Worker, d.clients, d.relayerSettings.Load, d.config.Intervals.Membership)
		d.node.SetAuthorizer(authorizer.IsAuthorized)
	}
	return nil
}

// stopWorker waits at most stopTimeout. Abandoning work is safe: once the store is closed it can persist no vote, and
// therefore publish none.
func (d *Daemon) stopWorker() error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if err := d.Worker.Stop(ctx); err != nil {
		d.log.Warn("stop timed out; unfinished work resumes at the next start", "timeout", stopTimeout)
	}
	return nil
}

// buildDependencies returns the dependencies of a new actor tree, at startup and at each reload.
func (d *Daemon) buildDependencies(policy chains.Policy) worker.Dependencies {
	dependencies := worker.Dependencies{
		Policy:    policy,
		Intervals: d.config.Intervals,
		Store:     store.New(d.db),
		Scheme:    bls.New(),
		Reader: func(network chains.Network, endpoint chains.Endpoint) chains.Reader {
			return d.clients.GetReader(network, endpoint)
		},
		Transport: d.node,
		Observe:   d.recordEvent,
		Runtime:   supervisor.Options{Log: d.log, OnFatal: d.reportFatalError},
		Monitor:   worker.MonitorDependencies{Files: datadir.MonitorFiles{DataDir: d.config.DataDir}},
		Committee: d.committee,
		Relayers:  d.reopenRelayers(),
	}
	if !d.config.Observer {
		dependencies.Address, dependencies.Signer = d.keys.Address(), d.keys.BLS
	}
	return dependencies
}

func (d *Daemon) recordEvent(event messages.Event) {
	d.recorder.Observe(event)
	if d.options.Observe != nil {
		d.options.Observe(event)
	}
}

func (d *Daemon) recordDroppedInput(reason string) { d.recordEvent(messages.Shed{Reason: reason}) }
