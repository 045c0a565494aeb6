package p2p

import (
	"testing"

	"github.com/libp2p/go-libp2p/core/network"
	ma "github.com/multiformats/go-multiaddr"
)

// The test uses only the resource manager's counters and opens no socket.
func TestConnectionRateLimitIsInboundOnly(t *testing.T) {
	resources, err := newResourceManager()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resources.Close() }()
	const attempts = 10 * maxConnsPerIP
	countAllowed := func(dir network.Direction, addr string) (count int) {
		for range attempts {
			if scope, err := resources.OpenConnection(dir, true, ma.StringCast(addr+"/tcp/1478")); err == nil {
				scope.Done()
				count++
			}
		}
		return count
	}
	for _, addr := range []string{"/ip4/192.0.2.1", "/ip6/2001:db8::1"} {
		if dials := countAllowed(network.DirOutbound, addr); dials != attempts {
			t.Errorf("%d of %d dials to %s were allowed", dials, attempts, addr)
		}
		if inboundCount := countAllowed(
			network.DirInbound,
			addr,
		); inboundCount < maxConnsPerIP ||
			inboundCount > 2*maxConnsPerIP {
			t.Errorf("%d connections from %s were allowed", inboundCount, addr)
		}
	}
	if inboundCount := countAllowed(network.DirInbound, "/ip4/127.0.0.1"); inboundCount != attempts {
		t.Errorf("%d of %d connections from loopback were allowed", inboundCount, attempts)
	}
}
