package supervisor

import (
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// Message is any value that one actor sends to another.
type Message any

// Actor handles one message at a time.
type Actor interface{ Receive(Message) }

// Summary is an actor's self-reported state. It is immutable, marshals to JSON, and prints as one line.
type Summary interface{ String() string }

// Spec describes an actor. Its path is its parent's, a slash, and Name.
type Spec struct {
	Name, Kind string
	// New runs in the actor's first turn, and again after each restart. Nil makes an actor that only supervises.
	New func(*Context) Actor
	// Children accept messages as soon as their parent does.
	Children []Spec
}

// Context is one incarnation of an actor. Its methods may be called only in that actor's turns.
type Context struct {
	actorNode   *actorNode
	incarnation uint64
	protoactor  actor.Context
	actor       Actor
	describe    func() Summary
	log         *slog.Logger
	// request is the request being received, until ReplyTo takes it.
	request *pendingRequest
}

// Path returns the actor's address.
func (c *Context) Path() string { return c.actorNode.path }

// Now returns the monotonic time since the system started.
func (c *Context) Now() time.Duration { return c.actorNode.system.platform.Now() }

// WallTime returns the wall-clock time, which may jump.
func (c *Context) WallTime() time.Time { return c.actorNode.system.platform.WallTime() }

// Rand returns the platform's random source, which is seeded in a simulation.
func (c *Context) Rand() *rand.Rand { return c.actorNode.system.platform.Rand() }

// Log returns the system's logger, with the actor's path as an attribute.
func (c *Context) Log() *slog.Logger {
	if c.log == nil {
		c.log = c.actorNode.system.log.With("actor", c.actorNode.path)
	}
	return c.log
}

// Describe sets the function that returns the actor's summary. It runs after every turn.
func (c *Context) Describe(describe func() Summary) { c.describe = describe }

// Send delivers a message, unless there is no such actor or it is backing off with a full mailbox. A message that is
// not delivered counts in the sender's Status.Dropped.
func (c *Context) Send(path string, message Message) {
	if !c.actorNode.system.TrySend(path, message, unlimited) {
		c.actorNode.droppedCount.Add(1)
	}
}

// Defer runs fn after the messages that are queued now.
func (c *Context) Defer(fn func()) { c.postCallback("deferred", fn) }

// postCallback queues fn as the turn name of this incarnation, from any goroutine. The error is discarded because
// posting fails only if the incarnation has ended, when fn must not run.
func (c *Context) postCallback(name string, fn func()) {
	_ = c.actorNode.postEnvelope(envelope{name: name, incarnation: c.incarnation, run: fn}, unlimited)
}

// Spawn starts a child, unless one with spec.Name exists.
func (c *Context) Spawn(spec Spec) {
	c.actorNode.system.registerNode(c.actorNode, spec).launch(c.protoactor)
}
