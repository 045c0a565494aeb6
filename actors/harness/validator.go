package harness

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

// validator is one host. All fields except worker and process survive a crash.
type validator struct {
	world  *world
	name   string
	member messages.Member
	// signer is nil for an observer.
	signer bls.Signer

	worker    *worker.Worker
	process   *sim.Process
	startedAt time.Duration

	disk      *disk
	ledger    *ledger
	link      *link
	providers []*provider

	// clockSkew is the offset of the wall clock, and maxClockSkew its largest value so far.
	clockSkew, maxClockSkew time.Duration

	panicTriggers []*panicTrigger
	unstaked      history[bool]
	byzantineMode string
	// hasUnrecordedSignature is true if the key has signed a payload that is not in the worker's store.
	hasUnrecordedSignature bool
	// storedTransactions holds the hash of every transaction that was ever on the disk.
	storedTransactions map[common.Hash]bool

	// eventCounts counts events by type. lastReply is the outcome of the last command that sent the worker a request.
	eventCounts map[string]int
	lastReply   string
}

func (w *world) newValidator(name string, isObserver bool) *validator {
	v := &validator{world: w, name: name, storedTransactions: map[common.Hash]bool{}, eventCounts: map[string]int{}}
	if !isObserver {
		v.signer = w.newSigner(name)
		v.member = messages.Member{Address: deriveAddress(name), Key: v.signer.PublicKey()}
	}
	v.link = &link{validator: v, published: map[string]int{}}
	for _, c := range w.chains {
		for _, endpoint := range c.Endpoints {
			v.providers = append(v.providers,
				&provider{Endpoint: endpoint, validator: v, chain: c, calls: map[string]int{}})
		}
	}
	v.replaceDisk()
	return v
}

func (v *validator) replaceDisk() {
	v.disk, v.ledger = &disk{validator: v}, newLedger(v)
	if err := store.New(&v.disk.Memory).RegisterNetworks(v.world.policy); err != nil {
		v.world.fail(err)
	}
}

func (v *validator) isRunning() bool { return v.worker != nil }

func (v *validator) wallTime() time.Time { return simulationStart.Add(v.world.now() + v.clockSkew) }

func (v *validator) findProvider(network, label string) *provider {
	return v.providers[slices.IndexFunc(v.providers, func(p *provider) bool {
		return p.chain.Name == network && p.Label == label
	})]
}

// hasSyncingHub reports whether no majority of the hub's providers has a node that was not syncing within duration.
func (v *validator) hasSyncingHub(duration time.Duration) bool {
	isInSync := map[string]bool{}
	for _, node := range v.findProviders(v.world.hub(), "all") {
		if !node.isSyncing || v.world.now() <= node.syncingSince+duration {
			isInSync[node.Provider] = true
		}
	}
	return 2*len(isInSync) <= len(v.world.hub().listProviderNames())
}

func (v *validator) start() {
	if v.isRunning() || v.world.isDryRun {
		return
	}
	w := v.world
	v.process, v.startedAt = w.sim.StartProcess(v.name), w.now()
	v.process.Skew, v.process.Jitter, v.process.BeforeTurn = v.clockSkew, w.setup.jitter, v.beforeTurn
	deps := worker.Dependencies{
		Policy:    w.policy,
		Intervals: w.setup.intervals,
		Store:     store.New(v.disk),
		Scheme:    w.scheme,
		Address:   v.member.Address,
		Signer:    v.signer,
		Reader: func(network chains.Network, endpoint chains.Endpoint) chains.Reader {
			p := v.findProvider(network.Name, endpoint.Label)
			p.nextChainCheckAt = 0
			return p
		},
		Transport: v.link,
		Observe:   v.onEvent,
		Runtime:   v.process.Options(v.onPanic),
	}
	deps.Runtime.Platform = slowDiskPlatform{v.process, v}
	deps.Runtime.Log = slog.New(slog.NewTextHandler(v, &slog.HandlerOptions{ReplaceAttr: dropTimeAttr}))
	deps.Runtime.OnFatal = func(err error) {
		w.logEvent("%s exits: %v", v.name, err)
		v.crash()
	}
	for _, f := range w.features {
		if f.configure != nil {
			f.configure(v, &deps)
		}
	}
	v.worker = worker.Start(deps)
}

func dropTimeAttr(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attr
}

func (v *validator) crash() {
	if v.isRunning() {
		v.checkBounds()
		v.process.Crash()
		v.worker = nil
	}
}

func (v *validator) onEvent(event messages.Event) {
	v.eventCounts[reflect.TypeOf(event).Name()]++
	v.checkEvent(event)
}

// slowDiskPlatform is the simulated process, with the disk's delay added to store effects.
type slowDiskPlatform struct {
	*sim.Process
	validator *validator
}

// Run treats every effect with a QueueKey as a store effect.
func (p slowDiskPlatform) Run(effect supervisor.Effect, work func(context.Context) error, done func(error)) {
	if w, delay, undelayedWork := p.validator.world, p.validator.disk.delay, work; delay > 0 && effect.QueueKey != "" {
		work = func(ctx context.Context) error {
			w.addLatency(ctx, w.drawDuration(delay))
			return undelayedWork(ctx)
		}
	}
	p.Process.Run(effect, work, done)
}

// injectedPanic is the value of the panics that the harness causes.
type injectedPanic struct{}

// panicTrigger makes matching actor turns panic. An empty path, kind or message matches any.
type panicTrigger struct {
	path, kind, message       string
	skipCount, remainingCount int
}

func (v *validator) beforeTurn(path, kind, message string) {
	v.world.turnCount++
	isMatch := func(pattern, actual string) bool { return pattern == "" || pattern == actual }
	for _, t := range v.panicTriggers {
		switch {
		case t.remainingCount == 0 || !isMatch(t.path, path) || !isMatch(t.kind, kind) || !isMatch(t.message, message):
		case t.skipCount > 0:
			t.skipCount--
		default:
			t.remainingCount--
			v.world.logEvent("%s panics in %s at %s", v.name, path, message)
			panic(injectedPanic{})
		}
	}
}

func (v *validator) onPanic(path string, value any, stack []byte) {
	if _, isInjected := value.(injectedPanic); !isInjected {
		v.reportViolation(invariantNoPanic, "panicked in %s: %v\n%s", path, value, stack)
	}
}

// checkBounds checks the queue limits. It need not run at every step, since a mailbox records its peak length.
func (v *validator) checkBounds() {
	if !v.isRunning() {
		return
	}
	for _, status := range v.worker.System().Snapshot("") {
		isOverLimit := status.MailboxPeak > maxMailboxLength
		switch s := status.Summary.(type) {
		case messages.QuorumSummary:
			isOverLimit = isOverLimit || s.PendingVotes > maxPendingVotes*len(v.world.validators)
		case messages.GossipSummary:
			isOverLimit = isOverLimit || s.Queued > maxQueuedFrames
		case messages.RequestsSummary:
			isOverLimit = isOverLimit || s.Leases > maxLeases*s.Routes
		}
		if isOverLimit {
			v.reportViolation(invariantBounds, "is over a limit in %s: mailbox peak %d, %v",
				status.Path, status.MailboxPeak, status.Summary)
		}
	}
}

// requestTimeout limits a request from the harness to an actor.
const requestTimeout = 5 * time.Minute

// sendRequest sends request to the actor at path, and advances virtual time until the reply arrives.
func sendRequest[R any](v *validator, path string, request supervisor.Request[R]) (reply R, err error) {
	err = supervisor.ErrUnavailable
	if !v.isRunning() {
		return reply, err
	}
	hasReply := false
	supervisor.SendRequest(v.worker.System(), path, request, func(r R, failure error) {
		reply, err, hasReply = r, failure, true
	})
	if !v.world.sim.RunUntil(requestTimeout, func() bool { return hasReply || !v.isRunning() }) {
		v.reportViolation(invariantLiveness, "did not reply to %T", request)
	}
	return reply, err
}
