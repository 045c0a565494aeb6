package reader_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/reader"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/supervisor"
)

// A failed signing read starts a cool-down for every priority; any other failed read only for its own.
func TestCoolDownIsPerPriority(t *testing.T) {
	for failing := range rpc.PriorityCount {
		system := supervisor.Start(supervisor.Options{Log: slog.New(slog.DiscardHandler)}, supervisor.Spec{
			Name: "reader", Kind: "reader",
			New: func(ctx *supervisor.Context) supervisor.Actor {
				return reader.New(ctx, &role.Env{}, "alpha", chains.Endpoint{Label: "main"}, nil)
			},
		})
		runRead := func(priority rpc.Priority, result error) error {
			_, err := supervisor.Call(t.Context(), system, "reader", providers.Read{
				Name: "read", Priority: priority,
				Run: func(ctx context.Context, _ chains.Reader) error {
					if actual := rpc.PriorityOf(ctx); actual != priority {
						t.Errorf("a %s read ran with priority %s", priority, actual)
					}
					return result
				},
			})
			return err
		}
		if runRead(failing, &rpc.Error{Class: rpc.RateLimited, Quota: true}) == nil {
			t.Errorf("the %s read did not fail", failing)
		}
		for priority := range rpc.PriorityCount {
			isCoolingDown := priority == failing || failing == rpc.PrioritySigning
			if err := runRead(priority, nil); (err != nil) != isCoolingDown {
				t.Errorf("after a failed %s read, a %s read got %v", failing, priority, err)
			}
		}
		if err := system.Stop(t.Context()); err != nil {
			t.Error(err)
		}
	}
}
