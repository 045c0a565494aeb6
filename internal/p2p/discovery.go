package p2p

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

// findPeersMethod is XGR's only discovery call. The reply lists some of the callee's peers.
var findPeersMethod = grpcMethod{"/disc/0.1", "/v1.Discovery/FindPeers"}

const (
	requestCountField = 2 // protobuf field of the request
	replyNodesField   = 1 // protobuf field of the reply

	maxPeersPerReply     = 16 // addresses per reply
	maxDiscoveredPeers   = 32 // connections that discovery opens
	dialHistorySize      = 1024
	discoveryRedialDelay = 2 * time.Minute
)

// serveDiscovery serves findPeersMethod. With discovery off it returns an empty list, because an XGR node logs every
// failed call.
func (n *Node) serveDiscovery() io.Closer {
	return findPeersMethod.serve(gatedHost{n.host, n}, func(caller string, request []byte) ([]byte, error) {
		count, err := readProtoField(request, requestCountField)
		if err != nil || count.number < 1 || count.number > maxPeersPerReply {
			return nil, fmt.Errorf("invalid count %d: expected 1 to %d", count.number, maxPeersPerReply)
		}
		if !n.config.Discover {
			return nil, nil
		}
		var reply []byte
		for _, remote := range shufflePeers(n.listAcceptedPeers()) {
			if addr := n.findListenAddr(remote); addr != nil && remote.id.String() != caller && count.number > 0 {
				reply = appendProtoString(reply, replyNodesField, formatPeerAddr(addr, remote.id))
				count.number--
			}
		}
		return reply, nil
	})
}

// findListenAddr returns a TCP listen address of remote at the IP address of its connection, or nil.
func (n *Node) findListenAddr(remote *peerState) ma.Multiaddr {
	if !remote.isInbound {
		return remote.addr
	}
	for _, addr := range n.host.Peerstore().Addrs(remote.id) {
		if isTCP(addr) && addr[0].Equal(&remote.addr[0]) {
			return addr
		}
	}
	return nil
}

// runDiscovery periodically queries one random peer and dials the addresses in its reply. updateAuthorization
// disconnects those that do not subscribe.
func (n *Node) runDiscovery() {
	dialedAt, _ := lru.New[peer.ID, time.Time](dialHistorySize) // fails only for a size below one
	for sleep(n.ctx, n.timing.discoveryInterval) {
		capacity := maxDiscoveredPeers - len(
			n.filterPeers(func(remote *peerState) bool { return !remote.isInbound && !remote.isConfigured }),
		)
		responders := shufflePeers(n.listAcceptedPeers())
		if capacity <= 0 || len(responders) == 0 {
			continue
		}
		var dials sync.WaitGroup
		for _, p := range n.queryPeers(responders[0]) {
			lastDial, _ := dialedAt.Get(p.ID)
			if capacity == 0 || p.ID == n.host.ID() || n.lookupPeer(p.ID) != nil ||
				time.Since(lastDial) < discoveryRedialDelay {
				continue
			}
			capacity--
			dialedAt.Add(p.ID, time.Now())
			dials.Go(func() { _ = n.dial(p) }) // Later replies supply other peers.
		}
		dials.Wait()
	}
}

func (n *Node) queryPeers(responder *peerState) []peer.AddrInfo {
	ctx, cancel := context.WithTimeout(responder.ctx, dialTimeout)
	defer cancel()
	reply, err := findPeersMethod.call(
		ctx,
		gatedHost{n.host, n},
		responder.id,
		appendProtoNumber(nil, requestCountField, maxPeersPerReply),
	)
	if err != nil {
		n.config.Log.Debug("peer discovery failed", "peer", responder.id, "err", err)
		return nil
	}
	return parseDiscoveryReply(reply, responder.addr)
}

// parseDiscoveryReply returns up to maxPeersPerReply valid addresses from reply.
//
// SECURITY: reply is untrusted. If responder is a public address, private addresses are ignored.
func parseDiscoveryReply(reply []byte, responder ma.Multiaddr) []peer.AddrInfo {
	nodes, _ := readProtoField(reply, replyNodesField) // A malformed reply yields no peers.
	var found []peer.AddrInfo
	for _, text := range nodes.strings[:min(len(nodes.strings), maxPeersPerReply)] {
		parsed, err := parsePeers([]string{text})
		if err == nil && (manet.IsPublicAddr(parsed[0].Addrs[0]) || !manet.IsPublicAddr(responder)) {
			found = append(found, parsed[0])
		}
	}
	return found
}

func shufflePeers(peers []*peerState) []*peerState {
	rand.Shuffle(len(peers), func(i, j int) { peers[i], peers[j] = peers[j], peers[i] })
	return peers
}
