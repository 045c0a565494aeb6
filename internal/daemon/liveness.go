package daemon

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/trestle/trestle/supervisor"
)

const (
	// livezMaxStall is the maxStall that GET /livez passes to CheckLiveness.
	livezMaxStall = time.Minute
	// maxEffectDuration is far above the timeout of any read, and the duration of any write.
	maxEffectDuration = 10 * time.Minute
)

// CheckLiveness returns an error if an actor is stalled in a way that only a restart of the process ends: one message
// or an expired timer has waited for longer than maxStall, or an effect for maxEffectDuration. Failing endpoints,
// missing peers and a full disk are not errors.
func (d *Daemon) CheckLiveness(maxStall time.Duration) error {
	now := time.Now()
	for actor := range d.Worker.System().Statuses("") {
		if err := checkActorLiveness(actor, now, maxStall); err != nil {
			return err
		}
	}
	return nil
}

func checkActorLiveness(actor supervisor.Status, now time.Time, maxStall time.Duration) error {
	handlerTime, overdue := actor.CurrentHandlerTime, now.Sub(actor.NextDeadline)
	switch {
	case handlerTime > maxStall:
		return fmt.Errorf("actor %s has handled one message for %s", actor.Path, handlerTime.Round(time.Second))
	case actor.OldestEffect > maxEffectDuration:
		return fmt.Errorf("actor %s has waited on one effect for %s", actor.Path, actor.OldestEffect.Round(time.Second))
	case actor.State == supervisor.StateRunning && !actor.NextDeadline.IsZero() && overdue > maxStall:
		return fmt.Errorf("a timer of actor %s is overdue by %s", actor.Path, overdue.Round(time.Second))
	}
	return nil
}

// newLivenessHandler returns the handler of GET /livez. Concurrent requests share one walk of the actor tree.
func (d *Daemon) newLivenessHandler() http.HandlerFunc {
	var group singleflight.Group
	return func(w http.ResponseWriter, _ *http.Request) {
		if _, err, _ := group.Do("", func() (any, error) { return nil, d.CheckLiveness(livezMaxStall) }); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // fails only if the client has disconnected
	}
}
