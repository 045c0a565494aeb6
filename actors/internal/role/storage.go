package role

import (
	"context"
	"errors"
	"time"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// ErrStarting is the reply to a request that arrives before its actor has restored its state.
var ErrStarting = errors.New("the actor is still restoring its state")

const restoreRetryDelay = 5 * time.Second

// Restore runs load as an effect until it succeeds, and passes the state to onResult. It uses the effect queue of the
// actor's writes, so that it follows every write that an earlier incarnation left in flight.
func Restore[S any](ctx *supervisor.Context, load func() (S, error), onResult func(S)) {
	effect := supervisor.Effect{Name: "restore", QueueKey: ctx.Path()}
	ctx.Do(effect, func(context.Context) (S, error) { return load() }, func(state S, err error) {
		if err != nil {
			ctx.Log().Error("cannot restore state from the store", "error", err)
			ctx.After("restore", restoreRetryDelay, func() { Restore(ctx, load, onResult) })
			return
		}
		onResult(state)
	})
}

// Commit writes batch durably, in the actor's own effect queue. After an error the batch may still be durable.
func (e *Env) Commit(ctx *supervisor.Context, batch store.Batch, onDone func(error)) {
	effect := supervisor.Effect{Name: "commit", QueueKey: ctx.Path()}
	ctx.Run(effect, func(context.Context) error { return e.Store.Commit(batch) }, onDone)
}

// SendResult replies to a request that has no result value: with err, or with success if err is nil.
func SendResult(reply supervisor.Reply[messages.Done], err error) {
	reply.SendResult(messages.Done{}, err)
}
