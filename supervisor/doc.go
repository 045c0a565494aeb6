// Package supervisor is the actor runtime, built on protoactor-go. It has no domain logic.
//
// A turn is one run of an actor's handler or of one of its callbacks, and never blocks. It starts an effect
// ([Context.Do]), sends a request ([Context.Ask]) or sets a timer ([Context.After]), and passes a callback that runs in
// a later turn. A callback is bound to the incarnation that passed it, so a restarted actor never receives its
// predecessor's results. The example shows a complete actor.
//
// An actor that panics is always restarted, after a backoff that doubles from 100 ms to 30 s and is reset after a
// minute without failure. The message that it was handling is lost. During the backoff, requests fail at once with
// [ErrUnavailable], and up to 4,096 other messages are queued. Its children stop when it restarts, and lose their
// mailboxes; those in its [Spec] then start again.
//
// The same actors run on goroutines and the real clock or, with package sim, on one goroutine in virtual time.
package supervisor
