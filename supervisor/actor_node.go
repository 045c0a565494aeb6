package supervisor

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 30 * time.Second
	// backoffResetAfter is how long an incarnation must live for the failure count to be reset.
	backoffResetAfter = time.Minute
	// maxRootFailures is the number of consecutive failures of the root at which Options.OnFatal is called.
	maxRootFailures = 5
)

// actorNode is an actor's node in the supervision tree. It outlives the incarnations, and is their mailbox.
type actorNode struct {
	system *System
	parent *actorNode
	spec   Spec
	path   string

	// ctx and isLaunched are accessed only in turns.
	ctx        *Context
	isLaunched bool

	droppedCount atomic.Uint64

	mu sync.Mutex
	mailbox
	// unansweredRequests maps each request that the actor has taken and not answered to its sequence number.
	unansweredRequests map[*pendingRequest]uint64
	startedAt          time.Duration
	failureCount       int
	restartCount       uint64
	reason             string
	summary            Summary
	// timers is written only in the actor's turns, which may therefore read it without the lock.
	timers map[string]*timer
	// effectStartTimes holds the start times of the effects in flight, in order.
	effectStartTimes []time.Duration
}

// launch spawns the actor node as a child of parent, once. The name that protoactor generates is unused.
func (node *actorNode) launch(parent actor.SpawnerContext) {
	if !node.isLaunched {
		node.isLaunched = true
		parent.Spawn(node.buildProps())
	}
}

// buildProps returns the actor node's whole protoactor configuration: children inherit nothing.
func (node *actorNode) buildProps() *actor.Props {
	options := []actor.PropsOption{actor.WithMailbox(func() actor.Mailbox { return node })}
	if node.parent == nil {
		options = append(options, actor.WithGuardian(node))
	}
	return actor.PropsFromProducer(func() actor.Actor { return node }, options...)
}

// Receive implements protoactor's Actor.
func (node *actorNode) Receive(protoactor actor.Context) {
	switch m := protoactor.Message().(type) {
	case *actor.Started:
		node.start(protoactor)
	case *actor.Stopping, *actor.Restarting:
		node.endIncarnation()
	case *actor.Stopped:
		node.system.removeNode(node)
	case *envelope:
		node.handleEnvelope(m)
	}
}

func (node *actorNode) start(protoactor actor.Context) {
	node.ctx = &Context{actorNode: node, incarnation: node.system.platform.Incarnation(), protoactor: protoactor}
	node.mu.Lock()
	node.startedAt, node.isBackingOff = node.ctx.Now(), false
	node.mu.Unlock()
	// A child may run at once and send to a sibling, so all mailboxes are registered before any child is launched.
	for _, child := range node.spec.Children {
		node.system.registerNode(node, child)
	}
	for _, child := range node.spec.Children {
		node.ctx.Spawn(child)
	}
	node.runTurn("start", func() {
		if node.spec.New != nil {
			node.ctx.actor = node.spec.New(node.ctx)
		}
	})
}

func (node *actorNode) handleEnvelope(e *envelope) {
	ctx := node.ctx
	switch {
	case ctx == nil:
		e.request.fail(ErrUnavailable)
	case e.run != nil:
		if e.incarnation == ctx.incarnation {
			node.runTurn(e.name, e.run)
		}
	default:
		ctx.request = e.request
		defer func() { ctx.request.fail(ErrUnavailable); ctx.request = nil }()
		node.runTurn(getMessageName(e.message), func() {
			if ctx.actor != nil {
				ctx.actor.Receive(e.message)
			}
		})
	}
}

// getMessageName returns the type name of message, for traces.
func getMessageName(message Message) string {
	t := reflect.TypeOf(message)
	if t == nil {
		return "nil"
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Name()
}

// runTurn runs step as the turn name, and then updates the actor's summary.
func (node *actorNode) runTurn(name string, step func()) {
	if beforeTurn := node.system.options.BeforeTurn; beforeTurn != nil {
		beforeTurn(node.path, node.spec.Kind, name)
	}
	step()
	if describe := node.ctx.describe; describe != nil {
		summary := describe()
		node.mu.Lock()
		node.summary = summary
		node.mu.Unlock()
	}
}

// endIncarnation cancels the incarnation's timers, and fails its unanswered requests.
func (node *actorNode) endIncarnation() {
	for _, key := range slices.Sorted(maps.Keys(node.timers)) {
		node.setTimer(key, nil)
	}
	node.ctx = nil
	node.mu.Lock()
	unansweredRequests := slices.SortedFunc(maps.Keys(node.unansweredRequests), func(a, b *pendingRequest) int {
		return cmp.Compare(node.unansweredRequests[a], node.unansweredRequests[b])
	})
	node.mu.Unlock()
	for _, request := range unansweredRequests {
		request.fail(ErrUnavailable)
	}
}

// handlePanic ends the incarnation that panicked with value, and escalates the failure.
//
// SECURITY: protoactor may log what it receives, so it gets only the redacted reason.
func (node *actorNode) handlePanic(value any) {
	failure, isFromEffect := value.(*recoveredPanic)
	if !isFromEffect {
		failure = capturePanic(value)
		node.reportPanic(failure)
	}
	now := node.system.platform.Now()
	node.mu.Lock()
	if now-node.startedAt > backoffResetAfter {
		node.failureCount = 0
	}
	node.failureCount++
	node.restartCount++
	node.reason, node.isBackingOff = failure.reason, true
	node.mu.Unlock()
	node.failQueuedRequests()
	node.endIncarnation()
	node.invoker.EscalateFailure(failure.reason, node)
}

func (node *actorNode) reportPanic(failure *recoveredPanic) {
	if hook := node.system.options.OnPanic; hook != nil {
		hook(node.path, failure.value, failure.stack)
	}
	node.system.log.Error("actor panicked", "actor", node.path, "reason", failure.reason)
}

// HandleFailure restarts the child failed after a backoff. It makes an actor node the supervisor of its children, and
// the root its own guardian. The delay uses the platform's clock, because the failed actor may be the scheduler.
func (node *actorNode) HandleFailure(
	_ *actor.ActorSystem, _ actor.Supervisor, _ *actor.PID, _ *actor.RestartStatistics, _, failed any,
) {
	child := failed.(*actorNode)
	child.mu.Lock()
	failureCount, reason := child.failureCount, child.reason
	child.mu.Unlock()
	onFatal := node.system.options.OnFatal
	if child.parent == nil && failureCount >= maxRootFailures && onFatal != nil {
		onFatal(fmt.Errorf("the root actor failed %d consecutive times: %s", failureCount, reason))
	}
	delay := min(minBackoff<<min(max(failureCount, 1)-1, 16), maxBackoff)
	delay -= time.Duration(node.system.platform.Rand().Int64N(int64(delay / 4)))
	node.system.platform.AfterFunc(delay, func() { child.PostSystemMessage(&actor.Restart{}) })
}

// recoveredPanic is a panic's value, stack and loggable reason.
type recoveredPanic struct {
	value any
	stack []byte
	// reason includes the value's text only if it is a runtime.Error.
	//
	// SECURITY: any other value may contain a secret.
	reason string
}

func capturePanic(value any) *recoveredPanic {
	reason := fmt.Sprintf("panic of type %T", value)
	if err, isRuntimeError := value.(runtime.Error); isRuntimeError {
		reason = err.Error()
	}
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	for isAfterPanic, hasMore := false, true; hasMore; {
		var frame runtime.Frame
		frame, hasMore = frames.Next()
		if isAfterPanic && !strings.HasPrefix(frame.Function, "runtime.") {
			reason += fmt.Sprintf(" in %s:%d", filepath.Base(frame.Function), frame.Line)
			break
		}
		isAfterPanic = isAfterPanic || frame.Function == "runtime.gopanic"
	}
	return &recoveredPanic{value, debug.Stack(), reason}
}
