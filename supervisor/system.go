package supervisor

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"
)

// Options configures a System. The zero value is production, without logs.
type Options struct {
	Log      *slog.Logger
	Platform Platform
	// Host may be shared by the systems of one simulation.
	Host *Host
	// OnFatal is called when the root cannot recover.
	OnFatal func(error)
	// BeforeTurn is called in each turn, before the actor's code. A panic in it is the actor's.
	BeforeTurn func(path, kind, message string)
	// OnPanic is called with the raw value of every panic. For a panic in an effect, it runs outside the actor's turn.
	OnPanic func(path string, value any, stack []byte)
}

// Host is a protoactor system, which takes milliseconds and megabytes to create.
type Host struct{ protoactor *actor.ActorSystem }

// NewHost returns a host with protoactor's logging disabled.
//
// SECURITY: protoactor would log panic values and whole dead letters, which may contain secrets.
func NewHost() *Host {
	discardLogs := actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	})
	protoactor := actor.NewActorSystem(discardLogs)
	// The default stream throttles dead-letter logging with a goroutine and a real timer.
	protoactor.EventStream = eventstream.NewEventStream()
	return &Host{protoactor: protoactor}
}

// System is a running tree of actors. It is safe for concurrent use.
type System struct {
	options       Options
	platform      Platform
	log           *slog.Logger
	root          *actorNode
	schedulerPath string
	timerSequence atomic.Uint64
	stopped       chan struct{}

	mu         sync.RWMutex
	actorNodes map[string]*actorNode
	// getSortedNodes returns the actor nodes in path order. A change resets it to nil, and listNodes rebuilds it.
	getSortedNodes func() []*actorNode
}

// Start runs a tree, with the scheduler as the root's first child.
func Start(options Options, root Spec) *System {
	s := &System{
		options:       options,
		platform:      options.Platform,
		log:           cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		schedulerPath: root.Name + "/scheduler",
		stopped:       make(chan struct{}),
		actorNodes:    map[string]*actorNode{},
	}
	if s.platform == nil {
		s.platform = newRealPlatform()
	}
	root.Children = append([]Spec{{Name: "scheduler", Kind: "scheduler", New: newScheduler}}, root.Children...)
	host := options.Host
	if host == nil {
		host = NewHost()
	}
	s.root = s.registerNode(nil, root)
	s.root.launch(host.protoactor.Root)
	return s
}

// registerNode creates the actor nodes of spec and its static children under parent, unless they exist.
func (s *System) registerNode(parent *actorNode, spec Spec) *actorNode {
	path := spec.Name
	if parent != nil {
		path = parent.path + "/" + path
	}
	if node := s.findNode(path); node != nil {
		return node
	}
	node := &actorNode{system: s, parent: parent, spec: spec, path: path}
	s.mu.Lock()
	s.actorNodes[path], s.getSortedNodes = node, nil
	s.mu.Unlock()
	for _, child := range spec.Children {
		s.registerNode(node, child)
	}
	return node
}

// removeNode unregisters a stopped actor.
func (s *System) removeNode(node *actorNode) {
	s.mu.Lock()
	delete(s.actorNodes, node.path)
	s.getSortedNodes = nil
	s.mu.Unlock()
	if node == s.root {
		close(s.stopped)
	}
}

func (s *System) findNode(path string) *actorNode {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.actorNodes[path]
}

// listNodes returns an immutable list of the actor nodes in path order. It sorts outside the lock, which every send
// needs.
func (s *System) listNodes() []*actorNode {
	s.mu.Lock()
	if s.getSortedNodes == nil {
		actorNodes := slices.AppendSeq(make([]*actorNode, 0, len(s.actorNodes)), maps.Values(s.actorNodes))
		s.getSortedNodes = sync.OnceValue(func() []*actorNode {
			slices.SortFunc(actorNodes, func(a, b *actorNode) int { return strings.Compare(a.path, b.path) })
			return actorNodes
		})
	}
	getSortedNodes := s.getSortedNodes
	s.mu.Unlock()
	return getSortedNodes()
}

// TrySend queues message for path. It returns false if that actor is unavailable or its mailbox holds limit messages.
func (s *System) TrySend(path string, message Message, limit int) bool {
	to := s.findNode(path)
	return to != nil && to.postEnvelope(envelope{message: message}, limit) == nil
}

// Stop stops the tree, then cancels the effects and waits for them.
func (s *System) Stop(ctx context.Context) error {
	s.root.PostSystemMessage(&actor.Stop{})
	return cmp.Or(waitForClose(ctx, s.stopped), s.platform.Close(ctx))
}
