//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"io"
	"net"
	"path"
	"sync"

	"github.com/trestle/trestle/internal/testbed"
)

// proxyMesh puts a TCP proxy between every two validators. During a partition it blocks all writes across it.
type proxyMesh struct {
	*fixture
	mu       sync.Mutex
	changed  *sync.Cond
	ports    map[*testbed.Node]int
	isolated map[*testbed.Node]bool
	// partitions counts the partitions created, and blockedWrites the writes that one has blocked.
	partitions, blockedWrites int
}

func (fx *fixture) newProxyMesh() *proxyMesh {
	m := &proxyMesh{fixture: fx, ports: map[*testbed.Node]int{}, isolated: map[*testbed.Node]bool{}}
	m.changed = sync.NewCond(&m.mu)
	fx.t.Cleanup(m.reconnectAll)
	for _, from := range fx.Validators {
		from.File.P2P.Peers, from.File.P2P.Discover = nil, new(false)
		for _, to := range fx.Validators {
			if from == to {
				continue
			}
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			requireNoError(fx.t, err)
			fx.t.Cleanup(func() { listener.Close() })
			go m.accept(listener, from, to)
			from.File.P2P.Peers = append(
				from.File.P2P.Peers,
				fmt.Sprintf(
					"/ip4/127.0.0.1/tcp/%d/p2p/%s",
					listener.Addr().(*net.TCPAddr).Port,
					path.Base(to.Multiaddr),
				),
			)
		}
	}
	return m
}

// startProcess starts a validator on a new port. Its peers learned the previous port from libp2p, and would bypass the
// proxies.
func (m *proxyMesh) startProcess(node *testbed.Node) {
	port, err := testbed.AllocatePort()
	requireNoError(m.t, err)
	node.File.P2P.Listen = &[]string{fmt.Sprintf("/ip4/127.0.0.1/tcp/%d", port)}
	m.mu.Lock()
	m.ports[node] = port
	m.mu.Unlock()
	m.fixture.startProcess(node)
}

func (m *proxyMesh) accept(listener net.Listener, from, to *testbed.Node) {
	for {
		inbound, err := listener.Accept()
		if err != nil {
			return
		}
		m.mu.Lock()
		port := m.ports[to]
		m.mu.Unlock()
		outbound, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if err != nil {
			inbound.Close()
			continue
		}
		for source, sink := range map[net.Conn]net.Conn{inbound: outbound, outbound: inbound} {
			go func() {
				_, _ = io.Copy(partitionedWriter{m, from, to, sink}, source) // Either end may be killed.
				m.waitUntilReachable(from, to)
				sink.Close()
			}()
		}
	}
}

type partitionedWriter struct {
	mesh     *proxyMesh
	from, to *testbed.Node
	sink     io.Writer
}

func (w partitionedWriter) Write(p []byte) (int, error) {
	w.mesh.waitUntilReachable(w.from, w.to)
	return w.sink.Write(p)
}

// waitUntilReachable blocks while a partition separates a and b.
func (m *proxyMesh) waitUntilReachable(a, b *testbed.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isolated[a] != m.isolated[b] {
		m.blockedWrites++
	}
	for m.isolated[a] != m.isolated[b] {
		m.changed.Wait()
	}
}

// togglePartition ends the current partition, or else isolates up to half of the validators.
func (m *proxyMesh) togglePartition(_ context.Context, rng randomSource) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.changed.Broadcast()
	if len(m.isolated) > 0 {
		clear(m.isolated)
		return nil
	}
	m.partitions++
	for range len(m.Validators) / 2 {
		m.isolated[pickRandom(rng, m.Validators)] = true
	}
	return nil
}

func (m *proxyMesh) reconnectAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.isolated)
	m.changed.Broadcast()
}
