package worker

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// IsStale reports whether message is known to be for a set or an ISM that the destination no longer uses.
func (w *Worker) IsStale(ctx context.Context, message xita.DirectMessage) bool {
	return w.GetCachedDestination(ctx, message).Invalidates(message)
}

// GetCachedDestination returns the last read of the destination of message. It makes no RPC call. The state is zero if
// the route is unknown or the actor does not answer.
func (w *Worker) GetCachedDestination(ctx context.Context, message xita.DirectMessage) messages.DestinationState {
	resolved, isKnown := w.ResolveRoute(message.Route)
	if !isKnown {
		return messages.DestinationState{}
	}
	request := messages.GetCachedDestinationState{Router: message.DestinationRouter}
	// After an error the state is zero.
	state, _ := supervisor.Call(ctx, w.System(), messages.DestinationPath(resolved.Destination.Name), request)
	return state
}

// MessageStatus is the state of one message in each of a route's actors.
type MessageStatus struct {
	Transfer messages.TransferStatus
	Tally    messages.Tally
	Retry    messages.RetryStatus
	Request  messages.RequestStatus
}

// GetMessageStatus queries the actors of the route key about message id. It makes no RPC call. The status is zero for
// a route without actors.
func (w *Worker) GetMessageStatus(
	ctx context.Context, key xita.RouteKey, id common.Hash,
) (status MessageStatus, err error) {
	system := w.System()
	resolved, isKnown := w.ResolveRoute(key)
	if !isKnown {
		return status, nil
	}
	request := messages.GetRequestStatus{Route: key, MessageID: id}
	status.Request, err = supervisor.Call(ctx, system, messages.RequestsPath, request)
	if err != nil {
		return status, err
	}
	paths := resolved.Paths
	if _, isRunning := system.Status(paths.Route); !isRunning {
		return status, nil
	}
	status.Retry, err = supervisor.Call(ctx, system, paths.Journal, messages.GetRetryStatus{MessageID: id})
	if err != nil {
		return status, err
	}
	status.Transfer, err = supervisor.Call(ctx, system, paths.Route, messages.GetTransferStatus{MessageID: id})
	if err != nil {
		return status, err
	}
	status.Tally, err = supervisor.Call(ctx, system, paths.Quorum, messages.GetTally{MessageID: id})
	return status, err
}
