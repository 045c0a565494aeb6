package supervisor

import (
	"context"
	"slices"
	"time"
)

// Effect describes work that may block.
type Effect struct {
	Name string
	// QueueKey serializes effects: those with the same key run one at a time in FIFO order, also across restarts.
	// Effects with an empty key are unordered.
	QueueKey string
	// Timeout cancels the work's context. Zero means no timeout.
	Timeout time.Duration
}

// Do runs work outside the actor, and then onResult in a later turn. work must not access the actor's state. If work
// panics, so does the actor.
func (c *Context) Do[R any](effect Effect, work func(context.Context) (R, error), onResult func(R, error)) {
	var outcome struct {
		result  R
		err     error
		failure *recoveredPanic
	}
	startedAt := c.actorNode.beginEffect()
	runWithRecover := func(ctx context.Context) error {
		defer func() {
			if value := recover(); value != nil {
				outcome.failure = capturePanic(value)
			}
		}()
		outcome.result, outcome.err = work(ctx)
		return outcome.err
	}
	c.actorNode.system.platform.Run(effect, runWithRecover, func(err error) {
		c.actorNode.endEffect(startedAt)
		if outcome.failure != nil {
			// Reported here, because the callback's turn never runs if the incarnation has ended.
			c.actorNode.reportPanic(outcome.failure)
		} else if err != nil && outcome.err == nil {
			// The platform has overridden the result, as a simulated timeout does.
			outcome.result = *new(R)
		}
		c.postCallback(effect.Name, func() {
			if outcome.failure != nil {
				panic(outcome.failure)
			}
			onResult(outcome.result, err)
		})
	})
}

// Run is Do for work that has no result.
func (c *Context) Run(effect Effect, work func(context.Context) error, onResult func(error)) {
	c.Do(effect,
		func(ctx context.Context) (struct{}, error) { return struct{}{}, work(ctx) },
		func(_ struct{}, err error) { onResult(err) })
}

func (node *actorNode) beginEffect() (startedAt time.Duration) {
	node.mu.Lock()
	defer node.mu.Unlock()
	startedAt = node.system.platform.Now()
	node.effectStartTimes = append(node.effectStartTimes, startedAt)
	return startedAt
}

func (node *actorNode) endEffect(startedAt time.Duration) {
	node.mu.Lock()
	defer node.mu.Unlock()
	i := slices.Index(node.effectStartTimes, startedAt)
	node.effectStartTimes = slices.Delete(node.effectStartTimes, i, i+1)
}
