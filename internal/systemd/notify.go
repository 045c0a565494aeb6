// Package systemd reports the worker's state to the service manager, for a unit with Type=notify and WatchdogSec.
package systemd

import (
	"context"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// checksPerTimeout is the number of liveness checks within one WatchdogSec.
const checksPerTimeout = 4

// LivenessCheck returns an error if the worker has been stalled for longer than maxStall.
type LivenessCheck func(maxStall time.Duration) error

// Notify reports readiness, sends a watchdog keep-alive whenever checkLiveness passes with WatchdogSec as maxStall, and
// reports the stop once ctx ends. It blocks until then. Without a service manager it sends and checks nothing.
func Notify(ctx context.Context, log *slog.Logger, checkLiveness LivenessCheck) {
	send := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			log.Warn("cannot notify systemd", "state", state, "error", err)
		}
	}
	send(daemon.SdNotifyReady)
	defer send(daemon.SdNotifyStopping)

	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		log.Warn("systemd's watchdog gets no keep-alive", "error", err)
	}
	ticks := time.Tick(timeout / checksPerTimeout) // nil for a zero timeout
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if err := checkLiveness(timeout); err != nil {
			log.Error("no keep-alive is sent to systemd's watchdog", "timeout", timeout, "error", err)
		} else {
			send(daemon.SdNotifyWatchdog)
		}
	}
}
