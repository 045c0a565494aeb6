package testbed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// The port range is below the ephemeral ports, so no outbound connection takes a port before its worker starts.
const (
	firstPort = 12_000
	portCount = 20_000
)

// reservations holds a UDP socket on each allocated port number. That excludes other testbeds until this process exits,
// even while the worker is down, and leaves the TCP port free.
var reservations struct {
	sync.Mutex
	sockets []net.PacketConn
}

// AllocatePort allocates a loopback TCP port that is unused, and not reserved by any running testbed.
func AllocatePort() (port int, err error) {
	for range portCount {
		port = firstPort + rand.IntN(portCount)
		err = reservePort(port)
		if err == nil {
			return port, nil
		}
	}
	return 0, err
}

func reservePort(port int) error {
	address := fmt.Sprintf("127.0.0.1:%d", port)
	udpSocket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		_ = udpSocket.Close() // The listen error is the one to report.
		return err
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.sockets = append(reservations.sockets, udpSocket)
	return listener.Close()
}
