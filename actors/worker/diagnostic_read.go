package worker

import (
	"context"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// Read runs a diagnostic query at one endpoint of network, subject to that endpoint's rate limit and cool-down.
//
// SECURITY: the result comes from one provider. It must never be an input of a signature.
func Read[T any](
	ctx context.Context, w *Worker, network, endpoint string, read func(context.Context, chains.Reader) (T, error),
) (T, error) {
	var value, zero T
	var readErr error
	request := providers.Read{Name: "diagnostic query", AllowDemoted: true, Priority: rpc.PriorityDiagnostic}
	request.Run = func(effectCtx context.Context, reader chains.Reader) error {
		effectCtx, cancel := context.WithCancel(effectCtx)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		// Only an outage is reported to the reader. A rejected query must not start a cool-down for other reads.
		value, readErr = read(effectCtx, reader)
		if rpc.IsEndpointDown(readErr) {
			return readErr
		}
		return nil
	}
	if _, err := supervisor.Call(ctx, w.System(), messages.ReaderPath(network, endpoint), request); err != nil {
		return zero, err
	}
	return value, readErr
}
