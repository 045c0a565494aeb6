package testbed

import (
	"fmt"
	"net"
	"testing"
)

func TestPortReservation(t *testing.T) {
	port, err := AllocatePort()
	if err != nil {
		t.Fatal(err)
	}
	if reservePort(port) == nil {
		t.Error("the port was reserved twice")
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()
}
