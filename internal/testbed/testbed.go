// Package testbed runs a committee of production workers on a devnet, for the demo, benchmarks and end-to-end tests.
// Everything listens and dials on loopback only.
package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/daemon"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/messages"
)

// Options describes a committee. The zero value is the devnet's validators, with short intervals.
type Options struct {
	// NonMembers and Observers are the numbers of additional nodes to configure: validators that are not in the initial
	// set, and nodes that never sign. StartAll does not start them.
	NonMembers, Observers int
	// UpstreamPeers makes the validators send XITA's gossip frames as well as Trestle's compact format.
	UpstreamPeers bool
	// Intervals defaults to ShortIntervals, and in the mainnet profile to the worker's defaults.
	Intervals messages.Intervals
	// Configure may alter a node's configuration before it is written.
	Configure func(*Node, *config.File)
	// Observe receives every node's events, and is called concurrently.
	Observe func(*Node, messages.Event)
	Log     *slog.Logger
}

// ShortIntervals suits chains with a block every 500 ms.
func ShortIntervals() messages.Intervals {
	return messages.Intervals{
		Local:       time.Second,
		HubScan:     500 * time.Millisecond,
		SpokeScan:   time.Second,
		Discovery:   5 * time.Second,
		Membership:  2 * time.Second,
		Retry:       2 * time.Second,
		Health:      time.Second,
		Rebroadcast: time.Second,
		Maintenance: time.Minute,
	}
}

// Environment is a testbed: a committee's data directories, and the workers that run in this process.
type Environment struct {
	Net                               *devnet.Net
	Validators, NonMembers, Observers []*Node

	options Options
}

// Node is one worker. The providers count its calls under its Name.
type Node struct {
	// Validator is zero for an observer.
	devnet.Validator
	Client
	Name, Dir string
	// File is the configuration as Save last wrote it to ConfigPath.
	File       config.File
	ConfigPath string
	OpsURL     string
	// Multiaddr is the address that peers dial.
	Multiaddr string
	// Daemon is nil unless the worker runs in this process.
	Daemon *daemon.Daemon

	env *Environment
}

// New writes a policy and a data directory for each node under dir. It starts nothing.
func New(dir string, net *devnet.Net, options Options) (*Environment, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if !net.IsMainnet() {
		options.Intervals = cmp.Or(options.Intervals, ShortIntervals())
	}
	e := &Environment{Net: net, options: options}
	policy := net.Policy()
	policy.UpstreamPeers = options.UpstreamPeers
	policyPath := filepath.Join(dir, "policy.toml")
	if err := cmp.Or(os.MkdirAll(dir, 0o700), config.NewPolicyFile(policy).Write(policyPath)); err != nil {
		return nil, err
	}
	for _, group := range []struct {
		nodes      *[]*Node
		name       string
		validators []devnet.Validator
	}{
		{&e.Validators, "validator", net.Validators},
		{&e.NonMembers, "spare", net.NonMembers[:options.NonMembers]},
		{&e.Observers, "observer", make([]devnet.Validator, options.Observers)},
	} {
		for i, validator := range group.validators {
			node, err := e.newNode(dir, fmt.Sprintf("%s-%d", group.name, i+1), validator)
			if err != nil {
				return nil, err
			}
			*group.nodes = append(*group.nodes, node)
		}
	}
	for _, node := range e.Nodes() {
		for _, other := range e.Validators {
			if other != node {
				node.File.P2P.Peers = append(node.File.P2P.Peers, other.Multiaddr)
			}
		}
		if options.Configure != nil {
			options.Configure(node, &node.File)
		}
		if err := node.Save(); err != nil {
			return nil, err
		}
	}
	return e, nil
}

func (e *Environment) newNode(parent, name string, validator devnet.Validator) (*Node, error) {
	n := &Node{Validator: validator, Name: name, Dir: filepath.Join(parent, name), env: e}
	set, err := keys.Generate()
	if err != nil {
		return nil, err
	}
	if validator.Key != nil {
		set.Validator, set.BLS = validator.Key, validator.BLS
	}
	id, err := peer.IDFromPrivateKey(set.Network)
	if err != nil {
		return nil, err
	}
	var ports [3]int
	for i := range ports {
		ports[i], err = AllocatePort()
		if err != nil {
			return nil, err
		}
	}
	listen := fmt.Sprintf("/ip4/127.0.0.1/tcp/%d", ports[2])
	n.File = config.File{
		Policy:   "../policy.toml",
		Observer: validator.Key == nil,
		Listen: config.Listen{
			RPC: fmt.Sprintf("127.0.0.1:%d", ports[0]),
			Ops: fmt.Sprintf("127.0.0.1:%d", ports[1]),
		},
		P2P:       config.P2PSection{Listen: &[]string{listen}},
		Endpoints: config.NewEndpointSections(e.Net.PolicyFor(name)),
	}
	if e.options.Intervals != (messages.Intervals{}) {
		n.File.Intervals = config.NewIntervalsSection(e.options.Intervals)
	}
	n.ConfigPath, n.Multiaddr = filepath.Join(n.Dir, config.FileName), listen+"/p2p/"+id.String()
	n.URL, n.OpsURL = "http://"+n.File.Listen.RPC, "http://"+n.File.Listen.Ops
	return n, set.Write(keys.DefaultPaths(n.Dir))
}

// Nodes lists the validators, spares and observers.
func (e *Environment) Nodes() []*Node { return slices.Concat(e.Validators, e.NonMembers, e.Observers) }

// StartAll starts the validators, and waits until they are ready. In the mainnet profile, whose backfill takes
// minutes, it does not wait.
func (e *Environment) StartAll(ctx context.Context) error {
	for _, node := range e.Validators {
		if err := node.Start(ctx); err != nil {
			return err
		}
	}
	if e.Net.IsMainnet() {
		return nil
	}
	return WaitUntilReady(ctx, e.Validators...)
}

// Close stops the workers that run in this process. The caller closes the devnet.
func (e *Environment) Close() error {
	errs := make([]error, len(e.Nodes()))
	var stopping sync.WaitGroup
	for i, node := range e.Nodes() {
		stopping.Go(func() { errs[i] = node.Stop() })
	}
	stopping.Wait()
	return errors.Join(errs...)
}

// Save writes File to ConfigPath.
func (n *Node) Save() error { return cmp.Or(os.RemoveAll(n.ConfigPath), n.File.Write(n.ConfigPath)) }

// Start runs the node's worker in this process, from its configuration file.
func (n *Node) Start(ctx context.Context) error {
	cfg, err := config.Load(n.ConfigPath)
	if err != nil {
		return err
	}
	var options daemon.Options
	if log := n.env.options.Log; log != nil {
		options.Log = log.With("node", n.Name)
	}
	if observe := n.env.options.Observe; observe != nil {
		options.Observe = func(event messages.Event) { observe(n, event) }
	}
	n.Daemon, err = daemon.Start(ctx, cfg, options)
	return err
}

// Stop stops the worker that Start started, if any.
func (n *Node) Stop() error {
	running := n.Daemon
	n.Daemon = nil
	if running == nil {
		return nil
	}
	return running.Close()
}
