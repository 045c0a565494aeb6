package systemd

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"testing"
	"time"
)

func TestKeepAlivesFollowLiveness(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notify")
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "4000")
	t.Setenv("WATCHDOG_PID", "")

	errStalled := errors.New("stalled")
	results := []error{nil, errStalled, errStalled, nil}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	Notify(ctx, slog.New(slog.DiscardHandler), func(maxStall time.Duration) (result error) {
		if maxStall != 4*time.Millisecond {
			t.Errorf("maxStall is %s, expected WATCHDOG_USEC", maxStall)
		}
		if len(results) == 0 {
			cancel()
			return errStalled
		}
		result, results = results[0], results[1:]
		return result
	})

	if err := socket.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	buffer := make([]byte, 64)
	for _, expected := range []string{"READY=1", "WATCHDOG=1", "WATCHDOG=1", "STOPPING=1"} {
		if n, _, err := socket.ReadFrom(buffer); err != nil || string(buffer[:n]) != expected {
			t.Fatalf("received %q (%v), expected %s", buffer[:n], err, expected)
		}
	}
}
