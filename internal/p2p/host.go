package p2p

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/sec"
	basichost "github.com/libp2p/go-libp2p/p2p/host/basic"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	"github.com/libp2p/go-libp2p/p2p/host/peerstore/pstoremem"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/libp2p/go-libp2p/x/rate"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

const (
	maxInboundConns   = 512
	maxHandshakes     = 128 // inbound connections that are not yet authenticated
	maxConnsPerIP     = 32
	newConnsPerSecond = 0.2 // inbound, per address, after a burst of maxConnsPerIP
	maxConnsPerPeer   = 4
	maxStreamsPerPeer = 16 // inbound
	maxStreamBuffer   = 1 << 20
)

// newHost builds a host from TCP, Noise and yamux. libp2p.New would also link QUIC, WebRTC and a dependency injection
// framework.
func newHost(key crypto.PrivKey) (host.Host, error) {
	id, err := peer.IDFromPrivateKey(key)
	if err != nil {
		return nil, err
	}
	muxer := *yamux.DefaultTransport
	muxer.MaxStreamWindowSize = maxStreamBuffer
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: &muxer}}
	security, err := noise.New(noise.ID, key, muxers)
	if err != nil {
		return nil, err
	}
	resources, err := newResourceManager()
	if err != nil {
		return nil, err
	}
	upgrade, err := upgrader.New([]sec.SecureTransport{security}, muxers, nil, resources, nil)
	if err != nil {
		return nil, err
	}
	// With SO_REUSEPORT a second worker could bind the same port without an error.
	transport, err := tcp.NewTCPTransport(upgrade, resources, nil, tcp.DisableReuseport())
	if err != nil {
		return nil, err
	}
	store, err := pstoremem.NewPeerstore()
	if err != nil {
		return nil, err
	}
	if err := store.AddPrivKey(id, key); err != nil {
		return nil, err
	}
	bus := eventbus.NewBus()
	net, err := swarm.NewSwarm(id, store, bus, swarm.WithResourceManager(resources),
		swarm.WithIPv6BlackHoleSuccessCounter(nil))
	if err != nil {
		return nil, err
	}
	if err := net.AddTransport(transport); err != nil {
		return nil, err
	}
	h, err := basichost.NewHost(net, &basichost.HostOpts{EventBus: bus, UserAgent: "trestle"})
	if err != nil {
		return nil, err
	}
	h.Start()
	return h, nil
}

func newResourceManager() (network.ResourceManager, error) {
	limits := rcmgr.PartialLimitConfig{
		System:      rcmgr.ResourceLimits{ConnsInbound: maxInboundConns},
		Transient:   rcmgr.ResourceLimits{ConnsInbound: maxHandshakes},
		PeerDefault: rcmgr.ResourceLimits{Conns: maxConnsPerPeer, StreamsInbound: maxStreamsPerPeer},
	}
	resources, err := rcmgr.NewResourceManager(
		rcmgr.NewFixedLimiter(limits.Build(rcmgr.InfiniteLimits)),
		rcmgr.WithMetricsDisabled(),
		rcmgr.WithConnRateLimiters(&rate.Limiter{}),
		rcmgr.WithLimitPerSubnet(
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 32, ConnCount: maxConnsPerIP}},
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 56, ConnCount: maxConnsPerIP}},
		),
	)
	limit := rate.Limit{RPS: newConnsPerSecond, Burst: maxConnsPerIP}
	return rateLimitedResources{resources, &rate.SubnetLimiter{
		IPv4SubnetLimits: []rate.SubnetLimit{{PrefixLength: 32, Limit: limit}},
		IPv6SubnetLimits: []rate.SubnetLimit{{PrefixLength: 48, Limit: limit}},
	}}, err
}

// rateLimitedResources limits the rate of inbound connections per address. The library's own limiter also counts
// outbound dials, so redialling offline peers at one address would block their connections when they return.
type rateLimitedResources struct {
	network.ResourceManager
	inbound *rate.SubnetLimiter
}

func (r rateLimitedResources) OpenConnection(
	dir network.Direction,
	usesFD bool,
	remote ma.Multiaddr,
) (network.ConnManagementScope, error) {
	ip, _ := manet.ToIP(remote) // Without an IP address, isIP is false.
	addr, isIP := netip.AddrFromSlice(ip)
	if isIP && dir == network.DirInbound && !addr.IsLoopback() && !r.inbound.Allow(addr, time.Now()) {
		return nil, fmt.Errorf("connection rate limit exceeded for %s", addr)
	}
	return r.ResourceManager.OpenConnection(dir, usesFD, remote)
}

// parseAddr parses a multiaddr, which must use plain TCP.
func parseAddr(text string) (ma.Multiaddr, error) {
	addr, err := ma.NewMultiaddr(strings.TrimSpace(text))
	if err != nil {
		return nil, err
	}
	if transport, _ := peer.SplitAddr(addr); !isTCP(transport) {
		return nil, errNotTCP
	}
	return addr, nil
}

var errNotTCP = errors.New("only plain TCP is supported")

func isTCP(addr ma.Multiaddr) bool { return len(addr) == 2 && addr[1].Code() == ma.P_TCP }

// parsePeers parses multiaddrs that end in a peer ID, and groups them by peer.
func parsePeers(texts []string) ([]peer.AddrInfo, error) {
	addrs := make([]ma.Multiaddr, len(texts))
	for i, text := range texts {
		addr, err := parseAddr(text)
		if err == nil {
			_, err = peer.IDFromP2PAddr(addr)
		}
		if err != nil {
			return nil, fmt.Errorf(
				"invalid peer %q, expected a multiaddr like /ip4/192.0.2.1/tcp/1478/p2p/16Uiu2…: %w",
				text,
				err,
			)
		}
		addrs[i] = addr
	}
	return peer.AddrInfosFromP2pAddrs(addrs...)
}

func formatPeerAddr(addr ma.Multiaddr, id peer.ID) string {
	return addr.String() + "/p2p/" + id.String()
}
