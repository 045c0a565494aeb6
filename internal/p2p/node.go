// Package p2p carries frames between workers over libp2p gossipsub, and interoperates with XGR nodes.
//
// SECURITY: a delivered frame is decoded and within its sender's rate limit, but its content is unverified.
package p2p

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// Config describes a node. Deliver and Shed are called from many goroutines at once and must not block.
type Config struct {
	Key       crypto.PrivKey    // the libp2p identity
	Listen    []string          // multiaddrs; empty for a node that only dials
	Peers     []string          // multiaddrs with /p2p/ID, kept connected
	ChainID   uint64            // the hub's chain ID, for the handshake
	Committee common.Hash       // the signing domain of compact frames and peer bindings (see binding.go)
	Validator *ecdsa.PrivateKey // nil for an observer
	Private   bool              // accept only configured or authorized peers
	Discover  bool              // query peers for addresses, and serve their queries
	Log       *slog.Logger
	Deliver   func(messages.InboundFrames) bool // returns false if the mailbox is full
	Shed      func(reason string)               // one of ShedReasons, for each frame dropped
}

// PeerInfo describes a connected peer.
type PeerInfo struct {
	ID          string         `json:"id"`
	Addr        string         `json:"addr"`
	Inbound     bool           `json:"inbound"`
	Configured  bool           `json:"configured"`
	Subscribed  bool           `json:"subscribed"`       // to XITA frames; a plain XGR node is not
	Compact     bool           `json:"compact"`          // subscribed to compact frames
	Address     common.Address `json:"address,omitzero"` // the validator that signed its peer ID
	ConnectedAt time.Time      `json:"connectedAt"`
}

// timing holds the intervals that tests shorten.
type timing struct {
	gracePeriod       time.Duration // for a new peer to be authorized, or a discovered one to subscribe
	recheckInterval   time.Duration // between checks of a peer's authorization
	discoveryInterval time.Duration // between discovery queries
	repairInterval    time.Duration // between checks of repairConnections
	staleAge          time.Duration // the age at which a connection is stale if its peer dials again
}

var defaultTiming = timing{
	gracePeriod:       10 * time.Second,
	recheckInterval:   10 * time.Second,
	discoveryInterval: 5 * time.Second,
	repairInterval:    time.Second,
	staleAge:          time.Second,
}

// Node is a running libp2p host. Its methods are safe for concurrent use.
type Node struct {
	config          Config
	timing          timing
	configuredPeers []peer.AddrInfo
	host            host.Host
	authorization   authorization
	gossip          *gossip

	mu    sync.Mutex
	peers map[peer.ID]*peerState

	ctx     context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	servers []io.Closer
}

// Start listens, and dials the configured peers in the background.
func Start(config Config) (*Node, error) { return start(config, defaultTiming) }

func start(config Config, timing timing) (*Node, error) {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.Shed == nil {
		config.Shed = func(string) {}
	}
	if config.Key == nil || config.Deliver == nil {
		return nil, errors.New("p2p: Config.Key and Config.Deliver are required")
	}
	configured, err := parsePeers(config.Peers)
	if err != nil {
		return nil, err
	}
	h, err := newHost(config.Key)
	if err != nil {
		return nil, fmt.Errorf("start libp2p: %w", err)
	}
	// A committee may share one peer list, which then includes this node.
	configured = slices.DeleteFunc(configured, func(p peer.AddrInfo) bool { return p.ID == h.ID() })
	n := &Node{config: config, timing: timing, configuredPeers: configured, host: h, peers: map[peer.ID]*peerState{}}
	n.ctx, n.stop = context.WithCancel(context.Background())
	if err := n.startProtocols(); err != nil {
		_ = n.Close() // The startup error is the one to report.
		return nil, err
	}
	for _, p := range configured {
		n.startTask(func() { n.maintainConnection(p) })
	}
	n.startTask(n.repairConnections)
	if config.Discover {
		n.startTask(n.runDiscovery)
	}
	return n, nil
}

// startProtocols registers all protocols and then listens. An XGR node disconnects a peer that lacks a handler.
func (n *Node) startProtocols() (err error) {
	n.host.Network().Notify(&network.NotifyBundle{ConnectedF: n.handleConnected, DisconnectedF: n.handleDisconnected})
	n.servers = []io.Closer{serveIdentity(n.host, n.config.ChainID, false), n.serveDiscovery()}
	if err := n.serveBinding(); err != nil {
		return err
	}
	n.gossip, err = newGossip(n)
	if err != nil {
		return fmt.Errorf("start gossipsub: %w", err)
	}
	for _, text := range n.config.Listen {
		if err := n.listen(text); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) listen(text string) error {
	addr, err := parseAddr(text)
	if err != nil {
		return fmt.Errorf(
			"invalid p2p listen address %q, expected a multiaddr like /ip4/0.0.0.0/tcp/1478: %w",
			text,
			err,
		)
	}
	switch err := n.host.Network().(addrListener).AddListenAddr(addr); {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("p2p address %s is in use: stop the process that holds it, or choose another port", addr)
	case err != nil:
		return fmt.Errorf("p2p cannot listen on %s: %w", addr, err)
	}
	return nil
}

// addrListener is the swarm's method that returns the error for a single listen address.
type addrListener interface{ AddListenAddr(ma.Multiaddr) error }

// startTask runs task in a goroutine that Close waits for. It does nothing once the node is closing.
func (n *Node) startTask(task func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() == nil {
		n.tasks.Go(task)
	}
}

// Publish sends an XITA frame to every subscribed peer. It returns once the frame is queued.
func (n *Node) Publish(ctx context.Context, frame xita.Frame) error {
	return n.gossip.xitaTopic.Publish(ctx, xita.EncodeFrame(frame))
}

// PublishVotes sends this validator's votes, whose signatures must be uncompressed, in as few compact frames as hold
// them. It sends no XITA frames.
func (n *Node) PublishVotes(ctx context.Context, votes []xita.Vote) error {
	if n.config.Validator == nil {
		return errors.New("cannot sign compact frames: Config.Validator is nil")
	}
	for chunk := range slices.Chunk(votes, xita.MaxCompactVotes) {
		frame, err := xita.EncodeCompact(deriveVoteScope(n.config.Committee, n.host.ID()), n.config.Validator, chunk)
		if err != nil {
			return err
		}
		if err := n.gossip.compactTopic.Publish(ctx, frame); err != nil {
			return err
		}
	}
	return nil
}

// Peers lists the accepted peers, by ID.
func (n *Node) Peers() []PeerInfo {
	subscribed, compact := n.gossip.xitaTopic.ListPeers(), n.gossip.compactTopic.ListPeers()
	var peers []PeerInfo
	for _, remote := range n.listAcceptedPeers() {
		peers = append(peers, PeerInfo{
			ID:          remote.id.String(),
			Addr:        remote.addr.String(),
			Inbound:     remote.isInbound,
			Configured:  remote.isConfigured,
			Subscribed:  slices.Contains(subscribed, remote.id),
			Compact:     slices.Contains(compact, remote.id),
			Address:     remote.boundAddress(),
			ConnectedAt: remote.connectedAt,
		})
	}
	slices.SortFunc(peers, func(a, b PeerInfo) int { return cmp.Compare(a.ID, b.ID) })
	return peers
}

// Addrs lists the multiaddrs, peer ID included, under which others can dial this node.
func (n *Node) Addrs() []string {
	listening, _ := n.host.Network().InterfaceListenAddresses() // On failure the list is empty.
	addrs := make([]string, len(listening))
	for i, addr := range listening {
		addrs[i] = formatPeerAddr(addr, n.host.ID())
	}
	return addrs
}

// Close drops all connections. Frames still queued are lost.
func (n *Node) Close() error {
	n.mu.Lock()
	n.stop()
	n.mu.Unlock()
	for _, server := range n.servers {
		_ = server.Close() // Closing the host closes its streams regardless.
	}
	err := n.host.Close()
	n.tasks.Wait()
	return err
}
